/* From stored samples, in any type and layout, to a tile of network inputs. */
#ifndef ORB_BANDS_H
#define ORB_BANDS_H

#include "../arena.h"
#include "../kernels/kernels.h"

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

#endif
