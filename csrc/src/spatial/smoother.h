/* The spatial stage: rows of class probabilities in, finished rows out, a few rows later.
 *
 * Information moves one row a half-sweep, so each new row lets every half-sweep advance by one row. That
 * wavefront gives exactly what whole-image sweeps would, from a ring of 2 * sweeps + 2 rows.
 */
#ifndef ORB_SMOOTHER_H
#define ORB_SMOOTHER_H

#include "ring.h"
#include "settings.h"

typedef struct {
    orb_options options;
    orb_window window;
    uint32_t classes;

    orb_strip input; /* the caller fills in unary, valid and novelty (NaN for no data), then pushes */
    size_t input_pitch;

    orb_ring ring;             /* no half-sweeps: no smoothing */
    uint32_t pushed, advanced; /* rows taken; those and the empty ones that followed them */

    int32_t *decided_labels;
    float *decided_confidence;
    uint8_t *labels;
    float *confidence, *novelty, *probabilities;
    orb_row row;
} orb_smoother;

/* Measures, or with a real arena makes the smoother ready. The options have been checked. */
void orb_smoother_lay_out(orb_smoother *smoother, const orb_options *options, uint32_t classes,
                          const orb_window *window, orb_arena *arena);
const orb_row *orb_smoother_push(orb_smoother *smoother);
const orb_row *orb_smoother_drain(orb_smoother *smoother);

/* Applies the blanket error rate and the priors to the input. */
void orb_weigh_unary(const orb_smoother *smoother);

#endif
