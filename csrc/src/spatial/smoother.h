/* The spatial stage: rows of class probabilities in, finished rows out, a few rows later.
 *
 * Information moves one row a half-sweep, so each new row lets every half-sweep advance by one row. That
 * wavefront gives exactly what whole-image sweeps would, from a ring of 2 * sweeps + 2 rows.
 */
#ifndef ORB_SMOOTHER_H
#define ORB_SMOOTHER_H

#include "../arena.h"
#include "../kernels/kernels.h"

/* Pixels side by side: a whole row, or its even or odd columns. Arrays over classes have a row each. */
typedef struct {
    float *evidence;
    float *novelty;
    int32_t *valid; /* all ones where there is data */
    int32_t *linked_right, *linked_up;
    float *messages; /* 4 * classes rows */
} orb_strip;

typedef struct {
    const orb_kernels *kernels;
    orb_options options;
    orb_window window;
    uint32_t classes;
    float factor[6]; /* the table at its strength, largest entry 1 */

    orb_strip input; /* the caller fills in evidence, valid and novelty, then pushes */
    size_t input_pitch;

    uint32_t half_sweeps; /* 0: no smoothing */
    uint32_t ring_rows, strip_width;
    size_t strip_pitch;
    float *ring, *scratch;
    uint32_t pushed, advanced; /* rows taken; those and the empty ones that followed them */

    int32_t *decided_labels;
    float *decided_confidence;
    uint8_t *labels;
    float *confidence, *novelty, *probabilities;
    orb_row row;
} orb_smoother;

bool orb_smoothing_is_valid(const orb_smoothing *smoothing);
orb_status orb_check_options(const orb_options *options, uint32_t classes, uint32_t width);
uint32_t orb_smoothing_halo(const orb_smoothing *smoothing);

/* Measures, or with a real arena makes the smoother ready. The options have been checked. */
void orb_smoother_lay_out(orb_smoother *smoother, const orb_options *options, uint32_t classes,
                          const orb_window *window, orb_arena *arena);
const orb_row *orb_smoother_push(orb_smoother *smoother);
const orb_row *orb_smoother_drain(orb_smoother *smoother);

/* Between the files of this folder. */
void orb_factor_at_strength(const orb_smoothing *smoothing, float factor[6]);
orb_strip orb_ring_strip(const orb_smoother *smoother, uint32_t row, uint32_t parity);
void orb_weigh_evidence(const orb_smoother *smoother);
/* Stage `half_sweeps` is the last; after it the row's evidence has become its belief. */
void orb_triplet_stage(const orb_smoother *smoother, uint32_t row, uint32_t stage);
void orb_alternative_stage(const orb_smoother *smoother, uint32_t row, uint32_t stage);

/* Floats in a row of at least `width`: an odd number of cache lines, so that rows spread over the cache. */
static inline size_t row_pitch(uint32_t width) { return round_up(width, WIDEST_LANES) | WIDEST_LANES; }

#endif
