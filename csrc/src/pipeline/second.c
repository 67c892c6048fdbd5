/* Features as they would be under the second explanation. */
#include "../sensor/arithmetic.h"
#include "pipeline.h"

void orb_second_lay_out(orb_second_explanation *second, const orb_model *model, orb_arena *arena) {
    const orb_model_parts *parts = parts_of(model);
    if (!parts->takes_logarithms || !orb_model_has_novelty(model)) return;
    second->projected = parts->layers[0].outputs;
    second->features = parts->layers[1].inputs;
    second->shifts = arena_take(arena, second->projected, sizeof(int32_t));
    second->answers = arena_take(arena, (model->classes + 1) * TILE, sizeof(float));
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

/* Saturates by clipping first, which stays within 16 bits. */
void orb_second_shift(const orb_second_explanation *second, uint32_t lanes, int16_t *features) {
    for (size_t i = 0, own = 0; i < second->features; i++, features += TILE) {
        int32_t shift = second->shifts[own];
        own = own + 1 < second->projected ? own + 1 : 0;
        int16_t low = (int16_t)(INT16_MIN - (shift < 0 ? shift : 0)),
                high = (int16_t)(INT16_MAX - (shift > 0 ? shift : 0));
        for (int16_t *run = features; run < features + lanes; run += RUN) EACH_PIXEL(x) {
                int16_t raised = run[x] > low ? run[x] : low;
                run[x] = (int16_t)((raised < high ? raised : high) + shift);
            }
    }
}
