/* Whatever the parser accepts must also run safely, on the portable and the best kernels, to equal bits. */
#include <stdlib.h>

#include "orbayes.h"

/* Measures a capture that is made of the image's own bytes, and classifies it so corrected. */
static void measure(const orb_model *model) {
    enum { SIDE = 32, PIXELS = SIDE * SIDE };
    if (model->image.size < 4 * SIDE + model->bands + 3 * SIDE) return;
    orb_capture capture = {
        .storage = {.memory = (uint8_t *)(uintptr_t)model->image.data, .size = model->image.size},
        .height = SIDE,
        .width = SIDE,
        .bands = model->bands,
        .row_stride = 4,
        .pixel_stride = 3,
        .band_stride = 1};
    orb_correction correction = {.bands = malloc(model->bands * sizeof *correction.bands),
                                 .stripes = malloc(model->bands * SIDE)};
    orb_options options = orb_default_options(model);
    options.correction = &correction;
    size_t arena_bytes = orb_measure_arena_bytes(&model->sensor, &capture).least +
                         orb_classify_arena_bytes(model, &options, &capture).ample;
    void *arena = malloc(arena_bytes);
    static uint8_t labels[PIXELS], confidence[4 * PIXELS];
    orb_maps maps = {.labels = {.memory = labels, .size = sizeof labels},
                     .confidence = {.memory = confidence, .size = sizeof confidence}};
    uint32_t missing;
    if (orb_measure(&model->sensor, &capture, true, &correction, &missing, arena, arena_bytes) == ORB_OK)
        orb_classify(model, &options, &capture, 0, 2, &maps, arena, arena_bytes);
    free(arena);
    free(correction.bands);
    free(correction.stripes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    orb_model model;
    if (orb_model_open(&model, data, size) == ORB_OK && orb_self_test_arena_bytes(&model) < 8 << 20) {
        size_t arena_bytes = orb_self_test_arena_bytes(&model);
        void *arena = malloc(arena_bytes);
        uint32_t portable = 0, best = 1;
        orb_model_self_test(&model, ORB_ISA_SCALAR, &portable, arena, arena_bytes);
        orb_model_self_test(&model, ORB_ISA_BEST, &best, arena, arena_bytes);
        if (portable != best) abort();
        free(arena);
        measure(&model);
    }
    return 0;
}
