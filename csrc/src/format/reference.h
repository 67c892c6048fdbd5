/* What a model expects of a capture, by which the first pass tells the camera's faults from ground and sky.
 *
 * A band's signal is (ln(value - zero + floor) - mean) / scale. All that ground and sky can do to the
 * signals lies along a few orthonormal factors. What lies across them is the camera's doing.
 */
#ifndef ORB_REFERENCE_H
#define ORB_REFERENCE_H

#include "container.h"

enum { MOST_FACTORS = 24, MOST_BINS = 16, MOST_GATE_UNITS = 64 };

#define LOADING_STEP (1.0f / 16384)

typedef struct {
    float zero, floor; /* stored values: of no light, and what keeps the logarithm of dark ground quiet */
    float mean;
    float scale;  /* about 2% of light; 0: the band is neither measured nor corrected */
    float weight; /* of its signal in its bin */
    uint32_t bin;
} orb_reference_band;

typedef struct {
    float sun;      /* the sine of its elevation in training; 0: the values do not depend on it */
    float exposure; /* in milliseconds; 0: likewise, or not known */
    float same_mix; /* how likely it is that a varied capture shows the mix of ground that training did */
} orb_reference_settings;

/* That of a model image of version 2 has no factors, and nothing else of it is read. */
typedef struct {
    uint32_t bands, factors, bins, gate_units;
    orb_reference_settings settings;
    const orb_reference_band *band;
    const int16_t *loadings; /* [band][factor] */
    const float *variances;  /* [factor]: of ground and sky together, which are uncorrelated */
    const float *ground;     /* [pair]: the covariance of ground alone */
    const float *unforeseen; /* [pair]: that of smooth changes of light which no sky causes */
    const float *gate;       /* the screen: [unit][a weight for each bin, bias, output weight], then a bias */
} orb_reference;

/* Where two factors meet in a lower triangle. */
static inline uint32_t pair(size_t one, size_t other) {
    return (uint32_t)(one > other ? one * (one + 1) / 2 + other : other * (other + 1) / 2 + one);
}

bool orb_read_reference(orb_reference *reference, orb_bytes bytes, uint32_t bands);

#endif
