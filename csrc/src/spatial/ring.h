/* The rows that belief propagation is working on, each split into its even and its odd columns. */
#ifndef ORB_RING_H
#define ORB_RING_H

#include "../arena.h"
#include "../kernels/kernels.h"

enum { UNLINKED = 1 }; /* a pixel with data that neither hears its neighbours nor speaks to them */

/* Pixels side by side: a whole row, or its even or odd columns. Arrays over classes have a row each. */
typedef struct {
    float *unary;
    float *novelty;
    int32_t *valid; /* all ones where there is data, or UNLINKED */
    int32_t *linked_right, *linked_up;
    float *messages; /* 4 * classes rows */
} orb_strip;

typedef struct {
    const orb_kernels *kernels;
    orb_window window;
    uint32_t classes, half_sweeps;
    float factor[6];
    uint32_t rows, strip_width;
    size_t strip_pitch;
    float *strips, *scratch;
} orb_ring;

/* Floats in a row of at least `width`: an odd number of cache lines, so that rows spread over the cache. */
static inline size_t row_pitch(uint32_t width) { return round_up(width, WIDEST_LANES) | WIDEST_LANES; }

void orb_ring_lay_out(orb_ring *ring, const orb_options *options, uint32_t classes, const orb_window *window,
                      orb_arena *arena);

orb_strip orb_ring_strip(const orb_ring *ring, uint32_t row, uint32_t parity);

/* Moves a whole row in, with messages of 1 and a link wherever two neighbours have data. */
void orb_ring_admit(const orb_ring *ring, uint32_t row, orb_strip input, size_t input_pitch);

/* For each factor. Stage `half_sweeps` is the last; after it the row's unary factors have become beliefs. */
void orb_triplet_stage(const orb_ring *ring, uint32_t row, uint32_t stage);
void orb_alternative_stage(const orb_ring *ring, uint32_t row, uint32_t stage);

#endif
