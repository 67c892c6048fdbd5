/* The first pass's arithmetic. It has no kernels: loops over RUN pixels, which compilers vectorise without
 * reordering any sum, give the same bits on every processor. */
#ifndef ORB_ARITHMETIC_H
#define ORB_ARITHMETIC_H

#include "../kernels/scalar_lanes.h"
#include "../kernels/shared/maths.h"
#include "orbayes.h"

enum { RUN = 16 };
typedef float orb_run[RUN];

#define EACH_PIXEL(x) for (size_t x = 0; x < RUN; x++)

static inline float magnitude(float value) { return value < 0 ? -value : value; }

/* NaN gives `low`. */
static inline float clamped(float value, float low, float high) { return f_min(f_max(value, low), high); }

static inline float natural_log(float value) { return f_log2(clamped(value, 1e-30f, 1e30f)) * 0.69314718f; }
static inline float exponential(float value) { return f_exp2(clamped(value, -60, 60) * 1.44269504f); }

static inline float total(const orb_run values) {
    float sum = 0;
    EACH_PIXEL(x) sum += values[x];
    return sum;
}

static inline float dot(const orb_run one, const orb_run other) {
    float sums[4] = {0};
    for (size_t x = 0; x < RUN; x += 4)
        for (size_t lane = 0; lane < 4; lane++) sums[lane] += one[x + lane] * other[x + lane];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static inline void add_scaled(float *restrict sums, float scale, const float *restrict values) {
    EACH_PIXEL(x) sums[x] += scale * values[x];
}

/* Solves a symmetric positive definite system in place, reading the lower triangle of `matrix`, whose rows
 * are `size` long. False if it is not positive definite. */
bool orb_solve(double *matrix, double *vector, size_t size);

#endif
