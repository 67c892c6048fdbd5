/* The spatial stage by itself, for probabilities that came from elsewhere. */
#include "smoother.h"

#define LEAST_PROBABILITY 1e-12f

size_t orb_smooth_arena_bytes(const orb_options *options, uint32_t classes, uint32_t width) {
    if (orb_check_options(options, classes, width) != ORB_OK) return 0;
    orb_options wanted = *options;
    wanted.probabilities = true;
    orb_smoother smoother;
    orb_arena arena = {0};
    orb_smoother_lay_out(&smoother, &wanted, classes, &(orb_window){0, 0, width}, &arena);
    return arena_measured(&arena);
}

/* Scalar arithmetic is IEEE on every processor, so this may divide, and may meet denormals. */
static void take_row(const orb_smoother *smoother, const float *pixel) {
    uint32_t classes = smoother->classes;
    for (size_t x = 0; x < smoother->window.width; x++, pixel += classes) {
        double sum = 0;
        for (size_t k = 0; k < classes; k++) sum += pixel[k];
        bool valid = sum > 0 && sum < 1e300;
        double share = valid ? 1 / sum : 0;
        smoother->input.valid[x] = -(int32_t)valid;
        for (size_t k = 0; k < classes; k++) {
            double value = valid && pixel[k] * share < 1 ? pixel[k] * share : 1;
            smoother->input.unary[k * smoother->input_pitch + x] =
                value > LEAST_PROBABILITY ? (float)value : LEAST_PROBABILITY;
        }
    }
}

orb_status orb_smooth(float *probabilities, uint32_t height, uint32_t width, uint32_t classes,
                      const orb_options *options, void *memory, size_t arena_bytes) {
    orb_status status = orb_check_options(options, classes, width);
    if (status != ORB_OK) return status;
    if (options->novelty) return ORB_BAD_OPTIONS;
    if (height > ORB_MAX_HEIGHT) return ORB_BAD_CAPTURE;
    if (arena_bytes < orb_smooth_arena_bytes(options, classes, width)) return ORB_ARENA_TOO_SMALL;
    orb_options wanted = *options;
    wanted.probabilities = true;
    orb_smoother smoother;
    orb_arena arena = arena_over(memory);
    orb_smoother_lay_out(&smoother, &wanted, classes, &(orb_window){0, 0, width}, &arena);

    size_t row_values = (size_t)width * classes;
    for (uint32_t next = 0, given = 0; given < height; next++) {
        if (next < height) take_row(&smoother, probabilities + next * row_values);
        const orb_row *row = next < height ? orb_smoother_push(&smoother) : orb_smoother_drain(&smoother);
        if (row) memcpy(probabilities + given++ * row_values, row->probabilities, row_values * sizeof(float));
    }
    return ORB_OK;
}
