/* A model proves itself, and the kernels prove themselves, on a small generated scene. */
#include "../arena.h"
#include "../format/model.h"

enum { TEST_WIDTH = 19, TEST_HEIGHT = 6, TYPICAL_LEVEL = 181 };

static orb_options test_options(const orb_model *model, orb_isa isa) {
    orb_options options = orb_default_options(model);
    options.isa = isa;
    options.doubt = parts_of(model)->screen[0].outputs != 0;
    options.probabilities = true;
    options.novelty = orb_model_has_novelty(model);
    return options;
}

static uint32_t row_bytes(const orb_model *model) { return TEST_WIDTH * model->bands * sizeof(float); }

size_t orb_self_test_arena_bytes(const orb_model *model) {
    orb_options options = test_options(model, ORB_ISA_SCALAR);
    return arena_of_two(row_bytes(model), orb_stream_arena_bytes(model, &options, TEST_WIDTH));
}

static uint32_t next_random(uint32_t *state) {
    *state = *state * 1664525u + 1013904223u;
    return *state >> 16;
}

/* Pixels range from barely off the bands' centres to saturating, so that every layer's rounding shows. */
static void generate_row(const orb_model *model, uint32_t *state, float *samples) {
    for (size_t x = 0; x < TEST_WIDTH; x++) {
        float loudness = 1.0f / (float)(1 << next_random(state) % 14);
        for (size_t band = 0; band < model->bands; band++) {
            float scale = parts_of(model)->band_scales[band],
                  level = ((float)next_random(state) - 32768) * loudness;
            if (parts_of(model)->takes_logarithms) level = TYPICAL_LEVEL * (1 + level / 32768);
            *samples++ = scale == 0 ? 0 : parts_of(model)->band_centres[band] + level / scale;
        }
    }
}

static uint32_t hash_row(uint32_t hash, const orb_model *model, const orb_row *row) {
    hash = orb_crc32(hash, row->labels, TEST_WIDTH);
    hash = orb_crc32(hash, row->probabilities, TEST_WIDTH * model->classes * sizeof(float));
    return row->novelty ? orb_crc32(hash, row->novelty, TEST_WIDTH * sizeof(float)) : hash;
}

orb_status orb_model_self_test(const orb_model *model, orb_isa isa, uint32_t *hash, void *memory,
                               size_t arena_bytes) {
    if (arena_bytes < orb_self_test_arena_bytes(model)) return ORB_ARENA_TOO_SMALL;
    orb_options options = test_options(model, isa);
    orb_arena arena = arena_over(memory);
    float *samples = arena_take(&arena, row_bytes(model), 1);
    orb_stream *stream;
    orb_status status = orb_stream_open(&stream, model, &options, &(orb_encoding){.sample = ORB_F32},
                                        &(orb_window){0, 0, TEST_WIDTH}, arena.base + arena.used,
                                        orb_stream_arena_bytes(model, &options, TEST_WIDTH));
    if (status != ORB_OK) return status;

    uint32_t state = parts_of(model)->test_seed, found = 0;
    const orb_row *row;
    for (size_t y = 0; y < TEST_HEIGHT; y++) {
        generate_row(model, &state, samples);
        row = orb_stream_push(stream, samples, model->bands * sizeof(float), sizeof(float));
        if (row) found = hash_row(found, model, row);
    }
    while ((row = orb_stream_drain(stream))) found = hash_row(found, model, row);
    if (hash) *hash = found;
    return found == parts_of(model)->test_hash ? ORB_OK : ORB_SELF_TEST_FAILED;
}
