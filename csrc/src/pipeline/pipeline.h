/* Shared by the files of the row pipeline, and by the product, which sends what the network saw. */
#ifndef ORB_PIPELINE_H
#define ORB_PIPELINE_H

#include "../spatial/smoother.h"
#include "../storage.h"

/* ---- From stored samples, in any type and layout, to a tile of network inputs ---- */

/* A band that comes straight from the capture's band of the same number has its correction folded into its
 * centre and scale, and so costs nothing a pixel. The others are mixed first. */
typedef struct {
    const orb_kernels *kernels;
    const orb_model *model;
    const orb_correction *correction;
    orb_encoding encoding;
    uint32_t straight_bands; /* that the capture and the model both have, or 0 if all are mixed */
    bool mixes;
    float *centres, *scales; /* a mixed band has the scale 0 here */
    void *staging;
} orb_band_loader;

void orb_loader_lay_out(orb_band_loader *loader, const orb_kernels *kernels, const orb_model *model,
                        orb_arena *arena);

/* The correction is null or valid. */
void orb_loader_start(orb_band_loader *loader, const orb_encoding *encoding,
                      const orb_correction *correction);

/* Fills [band][TILE] of `out` with pixels from `column` of the scene on, and sets `valid` for `count` rounded
 * up to WIDEST_LANES pixels. */
void orb_load_tile(const orb_band_loader *loader, orb_pixels pixels, uint32_t column, uint32_t count,
                   int16_t *out, int32_t *valid);

/* ---- Neighbourhood means of the projected features, from running column sums ---- */

/* Sums are integers, so they do not drift and do not depend on where a window began. */
typedef struct {
    const orb_kernels *kernels;
    const orb_model *model;
    uint32_t features, width;
    uint32_t reach; /* the largest radius: how many rows the means lag behind */
    size_t pitch, sums_pitch;
    int16_t *ring;    /* [row][feature, then 1 where known, then 1 where there is data][pitch] */
    int16_t *nothing; /* a row outside the scene */
    int32_t *sums[ORB_MAX_RADII];
    uint32_t stored, advanced; /* rows taken; those and the empty ones that followed them */
} orb_context;

void orb_context_lay_out(orb_context *context, const orb_kernels *kernels, const orb_model *model,
                         uint32_t width, orb_arena *arena);

/* Keeps a tile of the coming row. Only its `known` pixels count in the means. */
void orb_context_store(const orb_context *context, uint32_t column, uint32_t lanes, const int16_t *features,
                       const int32_t *valid, const int32_t *known);

/* Moves down a row, past a stored one or past the scene's end. The row that can then be loaded is
 * `advanced - 1 - reach`. */
void orb_context_advance(orb_context *context, bool row_was_stored);

/* The masks that were stored with a tile of the current row. */
void orb_context_masks(const orb_context *context, uint32_t column, uint32_t lanes, int32_t *valid,
                       int32_t *known);

/* A tile of the current row: its features, then their means for each radius. */
void orb_context_load(const orb_context *context, uint32_t column, uint32_t lanes, int16_t *out);

/* ---- The second explanation of an ambiguous capture: that its light is new, and its ground is not ---- */

typedef struct {
    float odds; /* before a pixel is seen; 0: there is no second explanation */
    uint32_t projected, features;
    int32_t *shifts; /* of the projected features, since a gain adds to a logarithm */
    float *answers;  /* a tile's probabilities under this explanation, and then its novelty */
} orb_second_explanation;

void orb_second_lay_out(orb_second_explanation *second, const orb_model *model, orb_arena *arena);

/* Uses a tile of `bands` and one of `features` as scratch. */
void orb_second_start(orb_second_explanation *second, const orb_kernels *kernels, const orb_model *model,
                      const orb_correction *correction, int16_t *bands, int16_t *features);

/* Turns a tile's features, context means included, into those under this explanation. */
void orb_second_shift(const orb_second_explanation *second, uint32_t lanes, int16_t *features);

/* ---- Streams, beyond the public header ---- */

/* A stream that takes `window` and classifies only `inner`, which lies inside it, at most the context's reach
 * from its top. Without context the two are equal. Finished rows are those of `inner`. If that is null, the
 * stream serves orb_stream_project alone. */
size_t orb_stream_bytes_within(const orb_model *model, const orb_options *options, const orb_window *window,
                               const orb_window *inner);
orb_status orb_stream_open_within(orb_stream **stream, const orb_model *model, const orb_options *options,
                                  const orb_encoding *encoding, const orb_window *window,
                                  const orb_window *inner, void *arena);

/* A projected row is a run of tiles, each with the first layer's outputs and then 1 where there is data, or
 * 2 where it passes the screen too. This is a tile's size, or 0 if the first layer does not reduce the bands.
 */
size_t orb_projected_tile_bytes(const orb_model *model);

/* Writes a row's tiles at `offset`. False if storage failed. */
bool orb_stream_project(orb_stream *stream, orb_pixels row, const orb_storage *out, uint64_t offset);

/* As orb_stream_push, from the projected row at `offset`, in which the window starts at `first_column`. */
bool orb_stream_push_projected(orb_stream *stream, const orb_storage *in, uint64_t offset,
                               uint32_t first_column, const orb_row **finished);

/* [input][TILE]: what the second layer saw of the last tile that went through the network. */
const int16_t *orb_stream_features(const orb_stream *stream);

typedef struct {
    uint8_t label;
    const int16_t *features; /* as orb_stream_features gives them; null on failure */
} orb_seen_pixel;

/* For one pixel of a checked capture, under options that do not smooth. */
size_t orb_pixel_arena_bytes(const orb_model *model, const orb_options *options, const orb_capture *capture);
orb_seen_pixel orb_classify_pixel(const orb_model *model, const orb_options *options,
                                  const orb_capture *capture, uint32_t row, uint32_t column, void *arena);

/* Draws the row that the smoother has just finished towards even odds, and marks its unknown pixels. */
void orb_doubt_row(const orb_model *model, const orb_smoother *smoother);

orb_status orb_check_capture(const orb_model *model, const orb_options *options, const orb_capture *capture);

#endif
