/* What the rest of the core needs of a stream beyond the public header. */
#ifndef ORB_STREAM_H
#define ORB_STREAM_H

#include "bands.h"

/* [input][TILE]: what the second layer saw of the last tile that went through the network. */
const int16_t *orb_stream_features(const orb_stream *stream);

orb_status orb_check_capture(const orb_model *model, const orb_capture *capture);

/* Bytes of buffer that orb_fetch_pixels needs. */
uint64_t orb_fetch_bytes(const orb_capture *capture, uint32_t count);

/* Makes `count` pixels of a row of a checked capture available. Their `first` is null on failure. */
orb_pixels orb_fetch_pixels(const orb_capture *capture, uint32_t row, uint32_t column, uint32_t count,
                            uint8_t *buffer);

#endif
