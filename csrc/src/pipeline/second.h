/* The second explanation of an ambiguous capture: that its light is new, and its ground is not. */
#ifndef ORB_SECOND_H
#define ORB_SECOND_H

#include "../arena.h"
#include "../kernels/kernels.h"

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

#endif
