#include "second.h"

#include "../sensor/arithmetic.h"

void orb_second_lay_out(orb_second_explanation *second, const orb_model *model, orb_arena *arena) {
    const orb_model_parts *parts = parts_of(model);
    if (!parts->takes_logarithms || !orb_model_has_novelty(model)) return;
    *second = (orb_second_explanation){.projected = parts->layers[0].outputs,
                                       .features = parts->layers[1].inputs,
                                       .classes = model->classes};
    second->shifts = arena_take(arena, second->projected, sizeof(int32_t));
    second->probabilities = arena_take(arena, model->classes * TILE, sizeof(float));
    second->novelty = arena_take(arena, TILE, sizeof(float));
}

void orb_second_start(orb_second_explanation *second, const orb_kernels *kernels, const orb_model *model,
                      const orb_correction *correction, int16_t *bands, int16_t *features) {
    if (!second->projected || correction->other_odds == 0) return;
    second->odds = correction->other_odds / (1 - correction->other_odds);
    /* Inputs of 0 are a typical pixel, which no feature saturates at. */
    memset(bands, 0, model->bands * TILE * sizeof *bands);
    for (size_t band = 0; band < model->bands; band++)
        bands[band * TILE + 1] = (int16_t)f_round(OCTAVE * f_log2(correction->bands[band].other_gain));
    const orb_layer *projection = parts_of(model)->layers;
    kernels->layer[projection->kind](projection, bands, (orb_layer_output){.narrow = features}, WIDEST_LANES);
    for (size_t i = 0; i < second->projected; i++)
        second->shifts[i] = features[i * TILE + 1] - features[i * TILE];
}

void orb_second_shift(const orb_second_explanation *second, uint32_t lanes, int16_t *features) {
    for (size_t i = 0; i < second->features; i++, features += TILE) {
        int32_t shift = second->shifts[i % second->projected];
        for (size_t first = 0; first < lanes; first += RUN) EACH_PIXEL(x) {
                int32_t sum = features[first + x] + shift;
                features[first + x] = (int16_t)(sum < INT16_MIN   ? INT16_MIN
                                                : sum > INT16_MAX ? INT16_MAX
                                                                  : sum);
            }
    }
}

static void blend(float *restrict first, const float *restrict other, const float *restrict shares) {
    EACH_PIXEL(x) first[x] += shares[x] * (other[x] - first[x]);
}

void orb_second_blend(const orb_second_explanation *second, uint32_t lanes, float *probabilities,
                      size_t pitch, float *novelty) {
    for (size_t first = 0; first < lanes; first += RUN) {
        orb_run shares;
        EACH_PIXEL(x) {
            float odds =
                second->odds * exponential(clamped(novelty[first + x] - second->novelty[first + x], -8, 8));
            shares[x] = odds * f_reciprocal(1 + odds);
        }
        for (size_t k = 0; k < second->classes; k++)
            blend(probabilities + k * pitch + first, second->probabilities + k * TILE + first, shares);
        blend(novelty + first, second->novelty + first, shares);
    }
}
