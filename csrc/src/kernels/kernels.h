/* A kernel set: the pipeline's inner loops for one instruction set.
 *
 * The network works on tiles of TILE pixels, held as [unit][pixel], so that a weight is one broadcast
 * and needs no gather. A kernel may work on `count` rounded up to its vector width; buffers allow it.
 */
#ifndef ORB_KERNELS_H
#define ORB_KERNELS_H

#include "../format/model.h"
#include "../sensor/samples.h"

enum {
    TILE = 64,
    WIDEST_LANES = 16, /* floats in the widest vector */
    BAND_BLOCK = 8     /* bands that are transposed together */
};

_Static_assert(TILE * sizeof(int16_t) == JUMP_BYTES, "model images count in bytes of a tile");

/* A prefetch past the end is harmless. */
#define PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)

#define NO_SUCH_VALUE INT32_MAX /* the bits of a NaN, which no sample equals */

static inline bool any_of(const int32_t *masks, size_t count) {
    int32_t any = 0;
    for (size_t i = 0; i < count; i++) any |= masks[i];
    return any;
}

/* Some of a tile's pixels. */
typedef struct {
    uint32_t first, count;
} orb_lanes;

/* The first `count` pixels in whole groups of WIDEST_LANES, less the groups at each end with no mask set. */
static inline orb_lanes trimmed(const int32_t *masks, uint32_t count) {
    uint32_t first = 0, end = round_up(count, WIDEST_LANES);
    while (first < end && !any_of(masks + first, WIDEST_LANES)) first += WIDEST_LANES;
    while (first < end && !any_of(masks + end - WIDEST_LANES, WIDEST_LANES)) end -= WIDEST_LANES;
    return (orb_lanes){first, end - first};
}

/* Where a layer writes: shifted and saturated to 16 bits, or else its sums as they are. Either has room for
 * whole groups of outputs. */
typedef struct {
    int16_t *narrow;
    int32_t *wide;
} orb_layer_output;

/* Some bands of a tile on their way from stored values to network inputs. */
typedef struct {
    const void *samples; /* [band][pitch] of uint16, int16 or float */
    size_t pitch;
    orb_sample sample;
    uint32_t bands;
    const float *centres, *scales;
    float limit;
    bool takes_logarithms; /* in place of the limit */
    int32_t nodata_bits;   /* of a float, or NO_SUCH_VALUE */
} orb_band_block;

/* The edges on one side of a run of pixels. `messages` is [class][disagree, agree][pitch]; it holds what
 * the neighbour sent, until an update replaces that with the reply. `linked` is all ones where both
 * pixels have data. */
typedef struct {
    float *messages;
    const int32_t *linked;
} orb_edges;

/* One colour of one row. */
typedef struct {
    float *unary;         /* [class][pitch] */
    const int32_t *valid; /* a vector of pixels without data is passed over */
    orb_edges left, right, up, down;
    size_t pitch;
    uint32_t classes, count;
    float both, one, neither; /* the factor, by how many neighbours agree */
    float *scratch;           /* 8 * classes * WIDEST_LANES */
} orb_triplet_row;

typedef struct {
    const char *name;
    uint32_t lanes; /* floats in a vector */

    /* BAND_BLOCK adjacent 16-bit samples from each pixel, to [band][TILE]. Reads exactly `count` pixels,
     * a multiple of 8. */
    void (*transpose)(const uint8_t *samples, size_t pixel_stride, uint32_t count, uint16_t *out);
    /* Clears `valid` where there is no data. */
    void (*quantise)(const orb_band_block *block, uint32_t count, int16_t *out, int32_t *valid);
    /* Adds [band][pitch] stripes to logarithms. Reads exactly `count` pixels. */
    void (*destripe)(const int8_t *stripes, size_t pitch, uint32_t bands, uint32_t count, int16_t *out);
    void (*layer[LAYER_KINDS])(const orb_layer *layer, const int16_t *in, orb_layer_output out,
                               uint32_t count);
    void (*softmax)(const int32_t *logits, const float *scales, uint32_t classes, uint32_t count, float *out,
                    size_t pitch);
    void (*novelty)(const orb_novelty_head *head, const int16_t *whitened, const int32_t *sums,
                    const float *probabilities, size_t pitch, uint32_t classes, uint32_t count, float *out);
    /* Mixes in a tile of `other` probabilities, whose last row is their novelty. Each explanation counts as
     * far as it makes the pixel familiar, and the other by its `odds` too. */
    void (*blend)(const float *other, float odds, uint32_t classes, uint32_t count, float *probabilities,
                  size_t pitch, float *novelty);

    /* Copies `features` rows of a tile, zero where not valid, and then a row of 1 where valid. */
    void (*keep)(const int16_t *tile, const int32_t *valid, uint32_t features, uint32_t count, int16_t *out,
                 size_t pitch);
    void (*slide)(int32_t *sums, const int16_t *entering, const int16_t *leaving, uint32_t count);
    /* Window means from column sums, whose last row counts the valid pixels. */
    void (*means)(const int32_t *sums, size_t pitch, uint32_t features, uint32_t radius, uint32_t count,
                  int16_t *out);

    void (*fill)(float *values, size_t count, float value);
    /* `count` pairs of floats to two runs, raised to at least `floor`. */
    void (*split)(const float *in, uint32_t count, float floor, float *even, float *odd);
    /* Each stage but the last sends the four messages. The last two replace the unary with the belief. */
    void (*triplet)(const orb_triplet_row *row, uint32_t stage, uint32_t half_sweeps);
    /* Raises up to a tile of [class][pitch] beliefs to a power and may normalise them, in place. Ties go to
     * the first class. */
    void (*decide)(float *beliefs, size_t pitch, uint32_t classes, uint32_t count, float power,
                   bool normalises, int32_t *labels, float *confidence);
} orb_kernels;

/* Null if this build or processor lacks the set. */
const orb_kernels *orb_select_kernels(orb_isa isa);

const orb_kernels *orb_scalar_kernels(void);
const orb_kernels *orb_avx2_kernels(void);
const orb_kernels *orb_avx512_kernels(void);
const orb_kernels *orb_avx512_vnni_kernels(void);
const orb_kernels *orb_neon_kernels(void);

#endif
