/* What the rest of the core needs of a stream beyond the public header. */
#ifndef ORB_STREAM_H
#define ORB_STREAM_H

#include "../spatial/smoother.h"
#include "bands.h"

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

/* What stands for the score of a pixel that fails the screen: well past any that the model knows. */
float orb_screened_novelty(const orb_model *model);

/* Draws the row that the smoother has just finished towards even odds, and marks its unknown pixels. */
void orb_doubt_row(const orb_model *model, const orb_smoother *smoother);

orb_status orb_check_capture(const orb_model *model, const orb_options *options, const orb_capture *capture);

/* Bytes of buffer that orb_fetch_pixels needs. */
uint64_t orb_fetch_bytes(const orb_capture *capture, uint32_t count);

/* Makes `count` pixels of a row of a checked capture available. Their `first` is null on failure. */
orb_pixels orb_fetch_pixels(const orb_capture *capture, uint32_t row, uint32_t column, uint32_t count,
                            uint8_t *buffer);

#endif
