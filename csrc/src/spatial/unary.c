/* Unary factors: a pixel's probabilities as its neighbours see them. McGregor (2020), section 7.3.1. */
#include "smoother.h"

#include "../kernels/scalar_lanes.h"
#include "../kernels/shared/maths.h"

/* Far below the softmax's floor, so that a class with no weight loses to any that has some. */
#define WEIGHED_FLOOR 1e-24f

static void blanket(float *pixel, size_t pitch, uint32_t classes, float error_rate) {
    size_t top = 0;
    for (size_t k = 1; k < classes; k++)
        if (pixel[k * pitch] > pixel[top * pitch]) top = k;
    float wrong = error_rate * f_reciprocal((float)(classes - 1));
    for (size_t k = 0; k < classes; k++) pixel[k * pitch] = k == top ? 1 - error_rate : wrong;
}

static void weigh(float *pixel, size_t pitch, uint32_t classes, const float *weights) {
    float sum = 0;
    for (size_t k = 0; k < classes; k++) sum += pixel[k * pitch] *= weights[k];
    float share = f_reciprocal(sum);
    for (size_t k = 0; k < classes; k++) pixel[k * pitch] = f_max(pixel[k * pitch] * share, WEIGHED_FLOOR);
}

void orb_weigh_unary(const orb_smoother *smoother) {
    const orb_options *options = &smoother->options;
    orb_window window = smoother->window;
    float *pixels = smoother->input.unary;
    uint32_t pitch = (uint32_t)smoother->input_pitch, classes = smoother->classes;
    if (smoother->ring.half_sweeps && options->smoothing.error_rate != 0)
        for (uint32_t x = 0; x < window.width; x++)
            blanket(pixels + x, pitch, classes, options->smoothing.error_rate);

    uint32_t row = window.first_row + smoother->pushed;
    for (uint32_t i = 0; i < options->prior_count; i++) {
        const orb_prior *prior = &options->priors[i];
        if (row < prior->first_row || row >= prior->end_row) continue;
        uint32_t end = smaller(prior->end_column, window.first_column + window.width);
        for (uint32_t column = larger(prior->first_column, window.first_column); column < end; column++)
            weigh(pixels + (column - window.first_column), pitch, classes, prior->weights);
    }
}
