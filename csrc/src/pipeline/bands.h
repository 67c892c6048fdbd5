/* From stored samples, in any type and layout, to a tile of network inputs. */
#ifndef ORB_BANDS_H
#define ORB_BANDS_H

#include "../kernels/kernels.h"

typedef struct {
    const uint8_t *first;
    size_t pixel_stride, band_stride;
} orb_pixels;

/* 0 for a type that does not exist. */
size_t orb_sample_bytes(orb_sample sample);

float orb_sample_value(const orb_encoding *encoding, const uint8_t *sample);

/* Fills [band][TILE] of `out`, and sets `valid` for `count` rounded up to WIDEST_LANES pixels. `staging`
 * holds BAND_BLOCK * TILE floats. */
void orb_load_tile(const orb_kernels *kernels, const orb_model *model, const orb_encoding *encoding,
                   orb_pixels pixels, uint32_t count, void *staging, int16_t *out, int32_t *valid);

#endif
