#include "smoother.h"

#include "../kernels/scalar_lanes.h"
#include "../kernels/shared/maths.h"

#define SURE 0.8f

void orb_smoother_lay_out(orb_smoother *smoother, const orb_options *options, uint32_t classes,
                          const orb_window *window, orb_arena *arena) {
    uint32_t width = window->width;
    size_t pitch = row_pitch(round_up(width, 2 * WIDEST_LANES));
    *smoother = (orb_smoother){
        .options = *options,
        .window = *window,
        .classes = classes,
        .input_pitch = pitch,
    };
    smoother->input.unary = arena_take(arena, (uint64_t)classes * pitch, sizeof(float));
    smoother->input.novelty = arena_take(arena, pitch, sizeof(float));
    smoother->input.valid = arena_take(arena, pitch, sizeof(int32_t));
    orb_ring_lay_out(&smoother->ring, options, classes, window, arena);
    smoother->decided_labels = arena_take(arena, pitch, sizeof(int32_t));
    smoother->decided_confidence = arena_take(arena, pitch, sizeof(float));
    smoother->labels = arena_take(arena, width, 1);
    smoother->confidence = arena_take(arena, width, sizeof(float));
    if (options->novelty) smoother->novelty = arena_take(arena, width, sizeof(float));
    if (options->probabilities)
        smoother->probabilities = arena_take(arena, (uint64_t)width * classes, sizeof(float));
    smoother->row =
        (orb_row){0, smoother->labels, smoother->confidence, smoother->novelty, smoother->probabilities};
}

/* Decides a strip's pixels, which are every `step`th of the row from `first`. */
static void decide(orb_smoother *smoother, orb_strip strip, size_t pitch, uint32_t first, uint32_t step,
                   float power) {
    uint32_t classes = smoother->classes, count = (smoother->window.width - first + step - 1) / step;
    for (uint32_t tile = 0; tile < count; tile += TILE) {
        orb_lanes lanes = trimmed(strip.valid + tile, smaller(count - tile, TILE));
        uint32_t at = tile + lanes.first;
        if (!lanes.count) continue;
        smoother->ring.kernels->decide(strip.unary + at, pitch, classes, smaller(lanes.count, count - at),
                                       power, smoother->probabilities, smoother->decided_labels + at,
                                       smoother->decided_confidence + at);
    }
    uint8_t *labels = smoother->labels;
    float *confidence = smoother->confidence;
    for (size_t i = 0, x = first; i < count; i++, x += step) {
        labels[x] = strip.valid[i] ? (uint8_t)smoother->decided_labels[i] : ORB_NO_DATA;
        confidence[x] = strip.valid[i] ? smoother->decided_confidence[i] : not_a_number();
    }
    for (size_t i = 0, x = first; smoother->novelty && i < count; i++, x += step) {
        smoother->novelty[x] = strip.novelty[i];
        if (smoother->options.mark_unknown && smoother->novelty[x] > smoother->options.novel_above)
            labels[x] = ORB_UNKNOWN;
    }
    for (size_t i = 0, x = first; smoother->probabilities && i < count; i++, x += step)
        for (size_t k = 0; k < classes; k++)
            smoother->probabilities[x * classes + k] =
                strip.valid[i] ? strip.unary[k * pitch + i] : not_a_number();
}

/* A rare thing may be one pixel wide, so its neighbours are no evidence against it. */
static void spare_rare_pixels(orb_smoother *smoother) {
    const orb_smoothing *smoothing = &smoother->options.smoothing;
    size_t pitch = smoother->input_pitch;
    for (size_t rare = 0; rare < smoother->classes; rare++) {
        if (!(smoothing->rare[rare / 8] >> rare % 8 & 1)) continue;
        for (size_t x = 0; x < smoother->window.width; x++) {
            float *pixel = smoother->input.unary + x;
            if (smoother->input.valid[x] >= 0 || !(pixel[rare * pitch] > SURE)) continue;
            smoother->input.valid[x] = UNLINKED;
            float top = f_log2(pixel[rare * pitch]);
            for (size_t k = 0; k < smoother->classes; k++) /* which the temperature then undoes */
                pixel[k * pitch] =
                    f_exp2(f_max((f_log2(pixel[k * pitch]) - top) * smoothing->temperature, -100));
        }
    }
}

static const orb_row *advance(orb_smoother *smoother) {
    uint32_t newest = smoother->advanced++;
    spare_rare_pixels(smoother);
    orb_ring_admit(&smoother->ring, newest, smoother->input, smoother->input_pitch);
    for (uint32_t stage = 0; stage <= smoother->ring.half_sweeps && stage < newest; stage++) {
        uint32_t row = newest - 1 - stage;
        if (row >= smoother->pushed) continue;
        if (smoother->options.smoothing.factor == ORB_FACTOR_TRIPLET)
            orb_triplet_stage(&smoother->ring, row, stage);
        else orb_alternative_stage(&smoother->ring, row, stage);
    }
    if (newest <= smoother->ring.half_sweeps) return NULL;
    uint32_t row = smoother->row.index = newest - 1 - smoother->ring.half_sweeps;
    float temperature = smoother->options.smoothing.temperature;
    for (uint32_t parity = 0; parity < 2; parity++)
        decide(smoother, orb_ring_strip(&smoother->ring, row, parity), smoother->ring.strip_pitch, parity, 2,
               temperature == 1 ? 1 : f_reciprocal(temperature));
    return &smoother->row;
}

const orb_row *orb_smoother_push(orb_smoother *smoother) {
    orb_weigh_unary(smoother);
    smoother->pushed++;
    if (smoother->ring.half_sweeps) return advance(smoother);
    decide(smoother, smoother->input, smoother->input_pitch, 0, 1, 1);
    smoother->row.index = smoother->pushed - 1;
    return &smoother->row;
}

/* Below the last row lie rows without data. */
const orb_row *orb_smoother_drain(orb_smoother *smoother) {
    const orb_row *row = NULL;
    memset(smoother->input.valid, 0, smoother->input_pitch * sizeof(int32_t));
    while (!row && smoother->ring.half_sweeps &&
           smoother->advanced <= smoother->pushed + smoother->ring.half_sweeps)
        row = advance(smoother);
    return row;
}
