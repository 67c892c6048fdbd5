/* The Orbayes flight core: model image and capture in, map and downlink product out.
 *
 * The caller owns every buffer. The core has no heap, no libm, no recursion and no mutable globals, so
 * calls that share neither an arena nor an output may run in parallel. Its results are the same bits on
 * every little-endian processor, kernel set and arena size. Arenas need no alignment.
 *
 * Corrupt data and values out of range return a status. A null pointer where none is allowed is a bug
 * in the caller and is not checked. An arena's size means nothing for arguments that the call which takes
 * the arena would refuse.
 */
#ifndef ORBAYES_H
#define ORBAYES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ORB_MODEL_VERSION = 3,
    ORB_PRODUCT_VERSION = 3,

    ORB_MAX_BANDS = 4096,
    ORB_MAX_CLASSES = 250,
    ORB_MAX_LAYERS = 16,
    ORB_MAX_UNITS = 4096, /* in or out of one layer */
    ORB_MAX_RADII = 3,
    ORB_MAX_RADIUS = 15,
    ORB_MAX_SWEEPS = 64,
    ORB_MAX_WIDTH = 1048576,
    ORB_MAX_HEIGHT = 1073741824,
    ORB_MAX_SPECTRA = 1024,
    ORB_MAX_PATCHES = 8,
    ORB_MAX_TEXT = 255, /* bytes of a capture's time, and of its target */
    ORB_TAPS = 4,       /* bands of a capture that can make one band of a model */

    /* Labels are class indices, or one of these. */
    ORB_UNKNOWN = 254,
    ORB_NO_DATA = 255
};

typedef enum {
    ORB_OK = 0,
    ORB_WRONG_MAGIC,
    ORB_NEWER_VERSION,
    ORB_TRUNCATED,
    ORB_BAD_CHECKSUM,
    ORB_MALFORMED,
    ORB_COULD_OVERFLOW,
    ORB_SELF_TEST_FAILED,
    ORB_MISALIGNED,
    ORB_BAD_OPTIONS,
    ORB_NO_SUCH_KERNELS,
    ORB_BAD_CAPTURE,
    ORB_WRONG_BANDS,
    ORB_ARENA_TOO_SMALL,
    ORB_BUDGET_TOO_SMALL,
    ORB_STORAGE_FAILED,
    ORB_MISSING_BAND
} orb_status;

/* A constant phrase, such as "its checksum does not match". */
const char *orb_status_text(orb_status status);

typedef struct {
    const uint8_t *data;
    size_t size;
} orb_bytes;

/* ---- Kernel sets ---- */

typedef enum {
    ORB_ISA_BEST = 0,
    ORB_ISA_SCALAR,
    ORB_ISA_AVX2,
    ORB_ISA_AVX512,
    ORB_ISA_AVX512_VNNI,
    ORB_ISA_NEON
} orb_isa;

/* The name of the kernel set that `isa` selects, or null if this build or processor lacks it. */
const char *orb_isa_name(orb_isa isa);

/* ---- The spatial model ---- */

typedef enum { ORB_FACTOR_NONE = 0, ORB_FACTOR_TRIPLET, ORB_FACTOR_ALTERNATIVE } orb_factor;

typedef struct {
    orb_factor factor;
    uint32_t sweeps;
    /* For two, one and no agreeing sides. The alternative factor uses all six: first with the corner
     * agreeing, then without. Raised to `strength`, entries may differ by at most 10,000 times. */
    float table[6];
    float strength;
    float error_rate;  /* 0: trust the probabilities. Otherwise trust the top class, wrong this often. */
    float temperature; /* calibrates the smoothed beliefs; 0.05 to 20 */
    uint8_t rare[32];  /* a bit for each class, from the lowest: its sure pixels are left as they are */
} orb_smoothing;

/* Class weights for a rectangle of the scene. Ranges are half-open; overlapping priors multiply. */
typedef struct {
    uint32_t first_row, end_row, first_column, end_column;
    const float *weights; /* one a class, each 0 or 1e-9 to 1e9 */
} orb_prior;

/* ---- Bands, and how a capture's become a model's ---- */

/* A band of a model, or what a capture's header declares of one. What is not known is 0. */
typedef struct {
    float wavelength, width; /* nanometres; the width is at half maximum */
    float gain, offset;      /* a stored value times the gain, plus the offset, is the physical value */
    float mean, deviation;   /* of the stored values */
    uint32_t unused;         /* not 0: the model never reads it */
} orb_band;

/* The captures that a model was trained on. */
typedef struct {
    uint32_t count;
    const orb_band *bands; /* null: nothing is known of them, as in a model image of version 1 */
    bool has_nodata;
    float nodata;
    orb_bytes reference; /* what it expects of a capture, 4-byte aligned; empty: nothing is corrected */
} orb_sensor;

typedef enum { ORB_SOUND = 0, ORB_DEAD, ORB_SATURATED } orb_fault;

/* One band of a model is (bias + the sum of weights times the capture's source bands) * gain + offset.
 * The sum orders, resamples, converts and replaces bands. The gain and offset undo the declared sun and
 * exposure, and the camera's ripple. */
typedef struct {
    uint16_t sources[ORB_TAPS];
    float weights[ORB_TAPS];
    float bias, gain, offset;
    uint32_t fault;   /* an orb_fault; such a band is made from its neighbours */
    float other_gain; /* what the second explanation multiplies its light by */
} orb_band_correction;

typedef enum {
    ORB_NOT_MEASURED = 0,
    ORB_TOO_SMALL, /* too few pixels to tell */
    ORB_UNCHANGED, /* no evidence of change */
    ORB_CORRECTED,
    ORB_UNFAMILIAR,  /* next to none of it is like the training data: all cloud, perhaps */
    ORB_OTHER_UNITS, /* far too bright or too dark for any sky */
    ORB_AMBIGUOUS    /* its ground or its light is new, and the probabilities allow for either */
} orb_verdict;

/* What was found and done, as a product carries it. */
typedef struct {
    orb_verdict verdict;
    bool reordered, resampled, converted, destriped;
    uint32_t dead_bands, saturated_bands;
    float brightness; /* of the capture over that of training, by the declared sun and exposure */
    float trust;      /* 0 to 1; scales confidence, and at 0 every pixel is unknown */
} orb_findings;

/* The caller gives the two arrays, which must outlive any work that uses the correction. */
typedef struct {
    orb_band_correction *bands; /* one for each band of the model */
    int8_t *stripes;            /* [band of the model][column], in 512ths of an octave; null: left in */
    uint32_t capture_bands;
    uint32_t first_column, columns; /* that `stripes` covers, in the scene */
    orb_findings findings;
    float other_odds; /* the second explanation's probability, before a pixel is seen; usually 0 */
} orb_correction;

/* Works out how `count` declared bands, or null for bands of which nothing is declared, give the sensor's:
 * their order, small shifts and units. Their means, where known, settle units that only one side declares.
 * With ORB_MISSING_BAND, `missing` is the first of the sensor's bands that has no match. */
orb_status orb_match_bands(const orb_sensor *sensor, const orb_band *declared, uint32_t count,
                           orb_correction *correction, uint32_t *missing);

/* ---- Models ---- */

/* A checked view of a model image, which must outlive it. Read its fields; do not change them. */
typedef struct {
    orb_bytes image;
    uint8_t id[8];
    uint32_t bands, classes;
    uint32_t weight_count; /* those that are not zero */
    bool has_nodata;
    float nodata;
    uint32_t radius_count, radii[ORB_MAX_RADII];
    orb_smoothing smoothing;
    orb_sensor sensor;
    orb_bytes legend, notes; /* not read by the core */
    uint64_t opaque[256];    /* the core's own; here so that the caller can own the memory */
} orb_model;

/* Checks the checksum, every offset and index, and that no input can overflow an accumulator. The image
 * is read in place and must be 4-byte aligned. Call it again to detect flipped bits: into another
 * orb_model while this one is in use, because it clears `model` first and leaves it so on failure. */
orb_status orb_model_open(orb_model *model, const void *image, size_t image_bytes);

bool orb_model_has_novelty(const orb_model *model);

/* The novelty score above which a pixel is nothing like the training data. */
float orb_model_unknown_above(const orb_model *model);

/* The outputs of a layer, counted from 0. Past the last layer it is 0. */
uint32_t orb_model_layer_width(const orb_model *model, uint32_t layer);

/* Bytes of arena that orb_model_self_test needs. */
size_t orb_self_test_arena_bytes(const orb_model *model);

/* Classifies a generated scene and compares the hash of the result with the one in the image. The hash
 * is also stored in `hash`, unless that is null. */
orb_status orb_model_self_test(const orb_model *model, orb_isa isa, uint32_t *hash, void *arena,
                               size_t arena_bytes);

typedef struct {
    orb_isa isa;
    orb_smoothing smoothing;
    const orb_prior *priors; /* must outlive the work */
    uint32_t prior_count;
    bool probabilities; /* give every class's, not only the top one */
    bool novelty;       /* needs a model with a novelty head */
    bool mark_unknown;  /* needs `novelty` */
    float novel_above;  /* the score above which a pixel counts as novel */
    /* Confidence falls with novelty and with the correction's trust, and pixels that are nothing like the
     * training data are unknown: those that fail the model's screen, and by its own limit or with
     * `mark_unknown` above `novel_above`. */
    bool doubt;
    const orb_correction *correction; /* must outlive the work; null: samples are taken as they are */
} orb_options;

/* The best kernels, the model's own smoothing, and its novelty threshold for 1% false alarms, and doubt.
 * No priors, no correction and no optional outputs. */
orb_options orb_default_options(const orb_model *model);

/* How far, in pixels, one pixel's value can reach. A window with this margin is exact inside it. */
uint32_t orb_halo(const orb_model *model, const orb_options *options);

/* ---- Rows, as a pushbroom camera delivers them ---- */

typedef enum { ORB_U8, ORB_I8, ORB_U16, ORB_I16, ORB_U32, ORB_I32, ORB_F32, ORB_F64 } orb_sample;

/* A pixel has no data if any band that the model uses is not finite or equals the no-data value, or if
 * its model is one of light, and three or more bands all hold one value of 0 or less, or of 65535 or more. */
typedef struct {
    orb_sample sample;
    bool big_endian;
    bool has_nodata; /* false: the model's value, if it has one */
    float nodata;    /* NaN: none, whatever the model says */
} orb_encoding;

/* Where rows lie in their scene, which decides their checkerboard colours and their priors. */
typedef struct {
    uint32_t first_row, first_column, width;
} orb_window;

/* One finished row, valid until the next call on its stream. Floats are NaN where there is no data. */
typedef struct {
    uint32_t index; /* counted from the first row pushed */
    const uint8_t *labels;
    const float *confidence;
    const float *novelty;       /* null unless asked for */
    const float *probabilities; /* [pixel][class]; null unless asked for */
} orb_row;

typedef struct orb_stream orb_stream;

/* Bytes of arena that orb_stream_open needs for rows of `width` pixels. Does not depend on height. */
size_t orb_stream_arena_bytes(const orb_model *model, const orb_options *options, uint32_t width);

/* The stream lives in the arena and needs no closing. */
orb_status orb_stream_open(orb_stream **stream, const orb_model *model, const orb_options *options,
                           const orb_encoding *encoding, const orb_window *window, void *arena,
                           size_t arena_bytes);

/* Takes one row of the model's bands, or of those that the correction was measured on, with strides in
 * bytes. Returns an earlier row that it finished, or null while the pipeline fills. A stream takes
 * ORB_MAX_HEIGHT rows at most, which is not checked. */
const orb_row *orb_stream_push(orb_stream *stream, const void *samples, size_t pixel_stride,
                               size_t band_stride);

/* After the last push, call this until it returns null. A drained stream takes no more rows. */
const orb_row *orb_stream_drain(orb_stream *stream);

/* ---- Any classifier's probabilities ---- */

size_t orb_smooth_arena_bytes(const orb_options *options, uint32_t classes, uint32_t width);

/* Smooths [row][column][class] in place. Values need not sum to one. A pixel with a value that is not
 * finite, or whose sum is not above zero, has no data and comes back as NaN. */
orb_status orb_smooth(float *probabilities, uint32_t height, uint32_t width, uint32_t classes,
                      const orb_options *options, void *arena, size_t arena_bytes);

/* ---- Stored captures ---- */

/* Bytes in memory or, where `memory` is null, behind callbacks that return true on success. */
typedef struct {
    uint8_t *memory;
    uint64_t size; /* the core never reads or writes past it */
    void *context;
    bool (*read)(void *context, uint64_t offset, void *destination, size_t size);
    bool (*write)(void *context, uint64_t offset, const void *source, size_t size);
} orb_storage;

typedef struct {
    orb_storage storage;
    orb_encoding encoding;
    uint32_t height, width, bands;
    uint32_t first_row, first_column;                       /* in the scene; usually 0 */
    uint64_t offset, row_stride, pixel_stride, band_stride; /* bytes */
    const orb_band *declared;                               /* one for each band, or null */
    float sun_elevation;                                    /* degrees; 0: not declared */
    float exposure_time;                                    /* milliseconds; 0: not declared */
} orb_capture;

/* Fills in all of `capture` but its storage and `declared` from the text of an ENVI header. On failure
 * `bad_key` names the key that is missing or has a value that the core cannot take. */
orb_status orb_envi_parse(orb_capture *capture, orb_bytes header, const char **bad_key);

/* Reads the wavelengths, widths, gains and offsets that the header declares for its `count` bands. */
orb_status orb_envi_bands(orb_band *bands, uint32_t count, orb_bytes header, const char **bad_key);

/* The value of a lower-case `key`, braces included; null data if the header lacks it. */
orb_bytes orb_envi_value(orb_bytes header, const char *key);

/* Returns the length of the header's georeferencing lines, and copies them if that is within `capacity`.
 * Otherwise `destination` holds scrap; it may be null if `capacity` is 0. */
size_t orb_envi_georeferencing(orb_bytes header, uint8_t *destination, size_t capacity);

/* When a capture was taken and of what, as text that the core does not read. Either may be empty. */
typedef struct {
    orb_bytes time, target;
} orb_acquisition;

/* Views of the header's `acquisition time` and `target`, without braces or quotes, cut to ORB_MAX_TEXT. */
orb_acquisition orb_envi_acquisition(orb_bytes header);

/* Row-major planes of the capture's size: a byte a label, and floats. Those that the options do not ask
 * for are not touched. */
typedef struct {
    orb_storage labels, confidence, novelty, probabilities;
} orb_maps;

typedef struct {
    size_t least; /* the smallest arena that works */
    size_t ample; /* more than this is not used */
} orb_arena_range;

orb_arena_range orb_measure_arena_bytes(const orb_sensor *sensor, const orb_capture *capture);

/* The first pass, over a grid of about 512 pixels. It checks the capture as orb_match_bands does, applies
 * its declared sun and exposure and, if `correct` is set, finds faulty bands, stripes and ripple.
 * `correction->stripes`, unless null, holds a byte for each of the sensor's bands and the capture's columns.
 */
orb_status orb_measure(const orb_sensor *sensor, const orb_capture *capture, bool correct,
                       orb_correction *correction, uint32_t *missing, void *arena, size_t arena_bytes);

/* The rows that orb_measure reads, for `index` from 0 until it gives `height`. A capture made of just these
 * rows measures the same. */
uint32_t orb_measured_row(uint32_t height, uint32_t width, uint32_t index);

/* Writes a capture in memory as the network would see it: [row][column][band of the sensor], with NaN for
 * each value that has no data. */
orb_status orb_correct(const orb_sensor *sensor, const orb_correction *correction, const orb_capture *capture,
                       float *out);

orb_arena_range orb_classify_arena_bytes(const orb_model *model, const orb_options *options,
                                         const orb_capture *capture);

/* Classifies rows `first_row` up to `end_row`, in as many windows as the arena makes necessary. Threads
 * split a capture by taking a range of rows and an arena each. */
orb_status orb_classify(const orb_model *model, const orb_options *options, const orb_capture *capture,
                        uint32_t first_row, uint32_t end_row, const orb_maps *maps, void *arena,
                        size_t arena_bytes);

/* An arena that holds only narrow windows makes for many small reads of a capture that is stored band by
 * band. Scratch storage cures that: the capture is read once, and windows read its projection. This is how
 * much it takes, or 0 where it would not help. */
uint64_t orb_classify_scratch_bytes(const orb_model *model, const orb_options *options,
                                    const orb_capture *capture, size_t arena_bytes);

/* As orb_classify, with the same results. Less scratch than is asked for is not used. Threads may share a
 * file, in which they write equal bytes where their halos overlap. */
orb_status orb_classify_with_scratch(const orb_model *model, const orb_options *options,
                                     const orb_capture *capture, uint32_t first_row, uint32_t end_row,
                                     const orb_maps *maps, const orb_storage *scratch, void *arena,
                                     size_t arena_bytes);

/* ---- Patches: pixels of one class that touch, at a side or a corner ---- */

typedef struct {
    uint32_t row, column;                                  /* nearest to its centroid */
    uint32_t first_row, end_row, first_column, end_column; /* its box; half-open */
    uint32_t pixels, percent;                              /* the percent is their mean confidence */
} orb_patch;

typedef struct {
    uint32_t count;
    orb_patch patches[ORB_MAX_PATCHES];
} orb_patches;

/* Does not depend on height. */
size_t orb_patches_arena_bytes(uint32_t width);

/* Finds the largest and surest patches of a label: those whose pixels' confidence sums highest, best first.
 */
orb_status orb_find_patches(const orb_maps *maps, uint32_t height, uint32_t width, uint8_t label,
                            orb_patches *best, void *arena, size_t arena_bytes);

/* ---- Downlink products ---- */

/* What a product may go without. Without its map, it has nothing that follows the map either. */
enum { ORB_PART_MAP = 1, ORB_PART_QUICKLOOK = 2, ORB_PART_CONFIDENCE = 4, ORB_PART_NOVELTY = 8 };

typedef struct {
    const orb_model *model;
    const orb_options *options; /* those that made `maps` */
    const orb_capture *capture; /* fewer than 2^32 pixels */
    const orb_maps *maps;
    orb_bytes georeferencing; /* opaque; may be empty */
    uint32_t spectra;         /* at most this many: the least sure pixel of each cell of a grid */
    orb_acquisition acquisition;
    orb_bytes places;   /* opaque; may be empty */
    uint32_t leave_out; /* a sum of ORB_PART_ values */
} orb_product_source;

size_t orb_product_arena_bytes(const orb_product_source *source);

/* The smallest budget that works: class shares and no map. */
size_t orb_product_least_bytes(const orb_product_source *source);

/* Writes the most valuable product that fits in `out->size` bytes, and sets `product_bytes` to its
 * length. What lies past that length is scrap. `out` must be readable too. */
orb_status orb_product_write(const orb_product_source *source, const orb_storage *out,
                             uint32_t *product_bytes, void *arena, size_t arena_bytes);

/* A coded raster. One cell stands for `scale` by `scale` pixels; scale 0 means that it was not sent. */
typedef struct {
    uint32_t scale, rows, columns;
    uint32_t levels; /* a cell is below this, or is ORB_NO_DATA or, in the map, ORB_UNKNOWN */
    float low, high; /* what the first and last level stand for; not used by the map */
    bool is_map;
    orb_bytes tiles;
} orb_plane;

/* Records of: row and column (uint32), `bands` samples, `features` int16 network inputs. Input i stands
 * for its value times steps[i % projected]. All are little-endian and may be unaligned. */
typedef struct {
    uint32_t count, bands, features, projected;
    orb_sample sample;
    orb_bytes steps, records;
} orb_spectra;

/* A checked view of a product, which must outlive it. */
typedef struct {
    uint8_t model_id[8];
    uint32_t height, width, classes;
    uint32_t counts[ORB_MAX_CLASSES], unknown_count, no_data_count;
    bool has_novel_count;
    uint32_t novel_count;
    orb_findings findings;                                          /* ORB_NOT_MEASURED if it carries none */
    orb_bytes legend, georeferencing, places, patches, rare_pixels; /* not read by the core */
    orb_acquisition acquisition;
    orb_plane map, confidence, novelty;
    orb_plane quicklook[3]; /* red less green, brightness, blue less green */
    orb_spectra spectra;
} orb_product;

orb_status orb_product_open(orb_product *product, const void *bytes, size_t size);

size_t orb_plane_arena_bytes(void);

/* Decodes into `cells`, which holds plane->rows * plane->columns bytes. */
orb_status orb_plane_decode(const orb_plane *plane, uint8_t *cells, void *arena, size_t arena_bytes);

#ifdef __cplusplus
}
#endif

#endif
