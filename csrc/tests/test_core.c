/* Tests of the C interface, meant to run under sanitisers: every buffer has exactly the size asked for.
 * Usage: test_core MODEL.orb */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "../src/format/container.h"
#include "../src/kernels/scalar_lanes.h"
#include "../src/kernels/shared/maths.h"
#include "orbayes_raw.h"

#define EXPECT(condition)                                                                                    \
    ((condition) ? (void)0                                                                                   \
                 : (fprintf(stderr, "%s:%d: expected %s\n", __func__, __LINE__, #condition), exit(1)))

static orb_model model;
static uint32_t random_state = 1;

static uint32_t random_below(uint32_t bound) {
    random_state = random_state * 1664525u + 1013904223u;
    return (random_state >> 8) % bound;
}

static orb_storage in_memory(size_t size) {
    return (orb_storage){.memory = calloc(size ? size : 1, 1), .size = size};
}

/* Memory behind callbacks that fail once `calls_left` runs out. */
typedef struct {
    uint8_t *memory;
    long *calls_left;
} device;

static bool device_read(void *context, uint64_t offset, void *destination, size_t size) {
    device *from = context;
    return (*from->calls_left)-- != 0 && memcpy(destination, from->memory + offset, size);
}

static bool device_write(void *context, uint64_t offset, const void *source, size_t size) {
    device *to = context;
    return (*to->calls_left)-- != 0 && memcpy(to->memory + offset, source, size);
}

static orb_storage behind(device *hardware, orb_storage storage, long *calls_left) {
    *hardware = (device){storage.memory, calls_left};
    return (orb_storage){NULL, storage.size, hardware, device_read, device_write};
}

/* Random bytes: as floats they hold NaNs, infinities and denormals, and as integers they saturate. */
static orb_capture random_capture(uint32_t height, uint32_t width, orb_sample sample, bool by_pixel) {
    const size_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 8}, size = sizes[sample];
    orb_capture capture = {
        .storage = in_memory(height * width * model.bands * size),
        .encoding = {.sample = sample, .big_endian = random_below(4) == 0, .has_nodata = true, .nodata = 7},
        .height = height,
        .width = width,
        .bands = model.bands,
        .row_stride = width * model.bands * size,
        .pixel_stride = by_pixel ? model.bands * size : size,
        .band_stride = by_pixel ? size : width * size,
    };
    for (size_t i = 0; i < capture.storage.size; i++)
        capture.storage.memory[i] = (uint8_t)random_below(i % size ? 12 : 256);
    for (size_t i = 0; i < capture.storage.size / 16; i++)
        capture.storage.memory[random_below((uint32_t)capture.storage.size)] = (uint8_t)random_below(256);
    return capture;
}

static orb_maps new_maps(const orb_capture *capture) {
    size_t pixels = capture->height * capture->width;
    return (orb_maps){in_memory(pixels), in_memory(4 * pixels), in_memory(4 * pixels),
                      in_memory(4 * pixels * model.classes)};
}

static void free_maps(orb_maps maps) {
    free(maps.labels.memory);
    free(maps.confidence.memory);
    free(maps.novelty.memory);
    free(maps.probabilities.memory);
}

static bool same(orb_storage a, orb_storage b) { return memcmp(a.memory, b.memory, (size_t)a.size) == 0; }

static orb_options every_output(void) {
    orb_options options = orb_default_options(&model);
    options.probabilities = true;
    options.novelty = orb_model_has_novelty(&model);
    return options;
}

/* Misaligned and dirty, and valid until the next one. */
static void *awkward_arena(size_t size) {
    static uint8_t *memory;
    free(memory);
    memory = memset(malloc(size + 1), 0xff, size + 1);
    return memory + 1;
}

static orb_status classify(const orb_options *options, const orb_capture *capture, uint32_t first,
                           uint32_t end, const orb_maps *maps, size_t arena_bytes) {
    return orb_classify(&model, options, capture, first, end, maps, awkward_arena(arena_bytes), arena_bytes);
}

static orb_status write_product(const orb_product_source *source, const orb_storage *out, uint32_t *size) {
    size_t arena_bytes = orb_product_arena_bytes(source);
    return orb_product_write(source, out, size, awkward_arena(arena_bytes), arena_bytes);
}

static void test_own_maths_agrees_with_libm(void) {
    for (float x = 1e-35f; x < 1e35f; x *= 1.003f) {
        EXPECT(fabs((double)f_reciprocal(x) * x - 1) < 3e-7);
        EXPECT(fabs(f_log2(x) - log2(x)) < 3e-7 * (1 + fabs(log2(x))));
    }
    for (float x = -100; x < 100; x += 0.0013f) EXPECT(fabs(f_exp2(x) / exp2(x) - 1) < 4e-7);
}

static void test_every_kernel_set_passes_the_self_test(void) {
    size_t size = orb_self_test_arena_bytes(&model);
    void *arena = malloc(size);
    for (orb_isa isa = ORB_ISA_BEST; isa <= ORB_ISA_NEON; isa++)
        EXPECT(orb_model_self_test(&model, isa, NULL, arena, size) ==
               (orb_isa_name(isa) ? ORB_OK : ORB_NO_SUCH_KERNELS));
    EXPECT(orb_model_self_test(&model, ORB_ISA_BEST, NULL, arena, size - 1) == ORB_ARENA_TOO_SMALL);
    free(arena);
}

static void test_every_truncation_and_flip_of_an_image_is_refused(void) {
    orb_model damaged;
    for (size_t size = 0; size < model.image.size; size += 1 + size / 50) {
        uint8_t *image = memcpy(malloc(size ? size : 1), model.image.data, size);
        EXPECT(orb_model_open(&damaged, image, size) == ORB_TRUNCATED);
        free(image);
        image = memcpy(malloc(model.image.size), model.image.data, model.image.size);
        image[size] ^= (uint8_t)(1 << random_below(8));
        EXPECT(orb_model_open(&damaged, image, model.image.size) != ORB_OK);
        free(image);
    }
}

static void test_a_refused_image_leaves_the_model_cleared(void) {
    orb_model opened = model;
    EXPECT(orb_model_open(&opened, model.image.data, model.image.size - 4) == ORB_TRUNCATED);
    EXPECT(opened.bands == 0 && orb_model_layer_width(&opened, 0) == 0 && !opened.image.data);
}

static void test_kernels_windows_and_row_ranges_change_no_bit(void) {
    for (uint32_t round = 0; round < 48; round++) {
        orb_capture capture = random_capture(1 + random_below(16), 1 + random_below(round % 2 ? 140 : 20),
                                             (orb_sample)(round % 8), random_below(2));
        orb_options options = every_output();
        options.smoothing = (orb_smoothing){
            (orb_factor)(round % 3),   random_below(4),      {.35f, .1f, .05f, .32f, .08f, .03f},
            round % 5 ? 1 : 3.7f,      round % 7 ? 0 : 0.2f, round % 4 ? 1.3f : 1,
            {(uint8_t)random_below(4)}};
        orb_arena_range arena = orb_classify_arena_bytes(&model, &options, &capture);
        orb_maps expected = new_maps(&capture);
        options.isa = ORB_ISA_SCALAR;
        EXPECT(classify(&options, &capture, 0, capture.height, &expected, arena.least - 1) ==
               ORB_ARENA_TOO_SMALL);
        EXPECT(classify(&options, &capture, 0, capture.height, &expected, arena.ample) == ORB_OK);
        for (options.isa = ORB_ISA_SCALAR; options.isa <= ORB_ISA_NEON; options.isa++) {
            if (!orb_isa_name(options.isa)) continue;
            orb_maps maps = new_maps(&capture);
            uint32_t cut = random_below(capture.height);
            EXPECT(classify(&options, &capture, 0, cut, &maps, arena.ample) == ORB_OK);
            EXPECT(classify(&options, &capture, cut, capture.height, &maps, arena.least) == ORB_OK);
            EXPECT(same(maps.labels, expected.labels) && same(maps.confidence, expected.confidence));
            EXPECT(same(maps.novelty, expected.novelty) && same(maps.probabilities, expected.probabilities));
            free_maps(maps);
        }
        free_maps(expected);
        free(capture.storage.memory);
    }
}

static orb_status classify_through(const orb_options *options, const orb_capture *capture,
                                   const orb_maps *maps, const orb_storage *scratch, size_t arena_bytes) {
    return orb_classify_with_scratch(&model, options, capture, 0, capture->height, maps, scratch,
                                     awkward_arena(arena_bytes), arena_bytes);
}

static void test_scratch_saves_reads_changes_no_bit_and_may_fail(void) {
    orb_capture stored = random_capture(14, 150, ORB_U16, false), capture = stored;
    orb_options options = every_output();
    orb_maps expected = new_maps(&capture), maps = new_maps(&capture);
    EXPECT(classify(&options, &stored, 0, capture.height, &expected, 1 << 20) == ORB_OK);
    long reads_left = -1, calls_left = -1;
    device devices[2];
    capture.storage = behind(&devices[0], stored.storage, &reads_left);
    size_t arena_bytes = orb_classify_arena_bytes(&model, &options, &capture).least;
    EXPECT(orb_classify_scratch_bytes(&model, &options, &capture, 1 << 20) == 0);
    orb_storage memory =
        in_memory((size_t)orb_classify_scratch_bytes(&model, &options, &capture, arena_bytes));
    orb_storage scratch = behind(&devices[1], memory, &calls_left);

    EXPECT(classify_through(&options, &capture, &maps, &scratch, arena_bytes) == ORB_OK);
    EXPECT(same(maps.labels, expected.labels) && same(maps.probabilities, expected.probabilities));
    EXPECT(same(maps.novelty, expected.novelty));
    long reads = -1 - reads_left, calls = -1 - calls_left;
    for (long failing_call = 0; failing_call < calls; failing_call += 1 + failing_call) {
        calls_left = failing_call;
        EXPECT(classify_through(&options, &capture, &maps, &scratch, arena_bytes) == ORB_STORAGE_FAILED);
    }
    scratch.size--;
    reads_left = -1, calls_left = 0;
    EXPECT(classify_through(&options, &capture, &maps, &scratch, arena_bytes) == ORB_OK);
    EXPECT(-1 - reads_left > 3 * reads);
    free_maps(expected);
    free_maps(maps);
    free(memory.memory);
    free(stored.storage.memory);
}

static void test_a_product_fits_every_budget_and_decodes(void) {
    orb_capture capture = random_capture(9, 270, ORB_U16, true);
    orb_options options = every_output();
    orb_maps maps = new_maps(&capture);
    EXPECT(classify(&options, &capture, 0, capture.height, &maps, 1 << 20) == ORB_OK);
    for (size_t i = 0; i < maps.labels.size; i++) /* class 0 becomes rare */
        if (i % 131 == 0 || maps.labels.memory[i] == 0) maps.labels.memory[i] = i % 131 != 0;
    orb_bytes text = {(const uint8_t *)"here", 4};
    orb_product_source source = {&model, &options, &capture, &maps, text, 3, {.time = text}, .places = text};
    size_t least = orb_product_least_bytes(&source), exact_maps = 0;
    void *arena = malloc(orb_plane_arena_bytes());
    for (size_t budget = least - 1; budget < least + 12000; budget += 1 + (budget + 1 - least) / 12) {
        orb_storage out = in_memory(budget);
        orb_product product;
        uint32_t size;
        EXPECT(write_product(&source, &out, &size) == (budget < least ? ORB_BUDGET_TOO_SMALL : ORB_OK));
        if (budget >= least) {
            EXPECT(size <= budget && orb_product_open(&product, out.memory, size) == ORB_OK);
            orb_storage cells = in_memory(product.map.rows * product.map.columns);
            EXPECT(orb_plane_decode(&product.map, cells.memory, arena, orb_plane_arena_bytes()) == ORB_OK);
            EXPECT(product.map.scale != 1 || same(cells, maps.labels));
            exact_maps += product.map.scale == 1;
            free(cells.memory);
        }
        free(out.memory);
    }
    EXPECT(exact_maps > 0);
    free(arena);
    free_maps(maps);
    free(capture.storage.memory);
}

static void test_a_failure_of_any_storage_call_is_reported(void) {
    orb_capture stored = random_capture(3, 5, ORB_I16, true), capture = stored;
    orb_options options = every_output();
    orb_maps memory = new_maps(&capture);
    orb_storage out_memory = in_memory(4000);
    long calls_left = 0;
    device devices[6];
    capture.storage = behind(&devices[0], stored.storage, &calls_left);
    orb_maps maps = {behind(&devices[1], memory.labels, &calls_left),
                     behind(&devices[2], memory.confidence, &calls_left),
                     behind(&devices[3], memory.novelty, &calls_left),
                     behind(&devices[4], memory.probabilities, &calls_left)};
    orb_storage out = behind(&devices[5], out_memory, &calls_left);
    orb_product_source source = {&model, &options, &capture, &maps, .spectra = 2};
    orb_status status = ORB_STORAGE_FAILED;
    for (long failing_call = 0; status != ORB_OK; failing_call++) {
        uint32_t size;
        calls_left = failing_call;
        status = classify(&options, &capture, 0, capture.height, &maps, 1 << 19);
        if (status == ORB_OK) status = write_product(&source, &out, &size);
        EXPECT(status == (calls_left < 0 ? ORB_STORAGE_FAILED : ORB_OK));
    }
    free_maps(memory);
    free(out_memory.memory);
    free(stored.storage.memory);
}

static void test_a_capture_larger_than_its_storage_is_refused(void) {
    orb_capture capture = random_capture(4, 6, ORB_F32, false);
    orb_options options = every_output();
    orb_maps maps = new_maps(&capture);
    capture.offset = 1;
    EXPECT(classify(&options, &capture, 0, 4, &maps, 1 << 19) == ORB_TRUNCATED);
    capture.offset = 0;
    capture.row_stride = UINT64_MAX / 3 + 1; /* wraps round to 2 */
    EXPECT(classify(&options, &capture, 0, 4, &maps, 1 << 19) == ORB_TRUNCATED);
    free_maps(maps);
    free(capture.storage.memory);
}

/* If `room` is enough, it becomes the stream's length. The stream must then have this checksum, and decode to
 * what the encoder left in the cube. */
static orb_status code_raw(orb_raw_settings settings, int32_t *cube, size_t *room, uint32_t checksum) {
    size_t arena_bytes = orb_raw_arena_bytes(&settings), samples = settings.bands * settings.width;
    void *arena = awkward_arena(arena_bytes);
    orb_storage out = in_memory(*room);
    orb_raw_coder *coder;
    EXPECT(orb_raw_encoder_open(&coder, &settings, &out, arena, arena_bytes - 1) == ORB_ARENA_TOO_SMALL);
    orb_status status = orb_raw_encoder_open(&coder, &settings, &out, arena, arena_bytes);
    for (size_t y = 0; y < settings.height && status == ORB_OK; y++)
        status = orb_raw_encode_row(coder, cube + y * samples);
    if (status != ORB_OK) {
        free(out.memory);
        return status;
    }
    *room = (size_t)orb_raw_stream_bytes(coder);
    EXPECT(orb_crc32(0, out.memory, *room) == checksum);
    EXPECT(orb_raw_decoder_open(&coder, (orb_bytes){out.memory, *room}, arena, arena_bytes) == ORB_OK);
    int32_t *row = malloc(samples * sizeof *row);
    for (size_t y = 0; y < settings.height; y++, cube += samples)
        EXPECT(orb_raw_decode_row(coder, row) == ORB_OK && !memcmp(row, cube, samples * sizeof *row));
    free(row);
    free(out.memory);
    return ORB_OK;
}

/* Samples of 32 bits with an error take the widest arithmetic, which a 32-bit processor does in parts. */
static void test_raw_data_is_the_same_bytes_on_every_processor(void) {
    enum { HEIGHT = 5, WIDTH = 7, BANDS = 6, ROW = BANDS * WIDTH };
    orb_raw_settings settings = orb_raw_default_settings(HEIGHT, WIDTH, BANDS, true, 32, 1000);
    int32_t cube[HEIGHT * ROW];
    for (uint32_t y = 0; y < HEIGHT; y++)
        for (uint32_t i = 0; i < ROW; i++) cube[y * ROW + i] = (int32_t)((y + 1) * i * i * 2654435761u);
    size_t room = 2000;
    EXPECT(code_raw(settings, cube, &room, 0xacb245b7u) == ORB_OK);
    room--;
    EXPECT(code_raw(settings, cube, &room, 0) == ORB_BUDGET_TOO_SMALL);
}

/* The encoder takes many bands at a time, in vectors of any width, and the decoder takes one. Rows go from
 * calm to swings between black and white, which give the longest codewords and the largest sums. */
static void test_lossless_raw_data_is_the_same_bytes_in_any_vectors(void) {
    enum { HEIGHT = 20, WIDTH = 33, BANDS = 19, ROW = BANDS * WIDTH };
    orb_raw_settings settings = orb_raw_default_settings(HEIGHT, WIDTH, BANDS, false, 16, 0);
    static int32_t cube[HEIGHT * ROW];
    for (uint32_t y = 0; y < HEIGHT; y++) {
        for (uint32_t i = 0; i < ROW; i++) {
            uint32_t noise = (y + 1) * i * i * 2654435761u;
            cube[y * ROW + i] = (int32_t)(y < 16 && i % 97 ? noise >> (31 - y) : (noise >> 31) * 65535);
        }
    }
    EXPECT(code_raw(settings, cube, &(size_t){30000}, 0x206631d8u) == ORB_OK);
}

int main(int argc, char **argv) {
    static uint32_t image[1 << 18];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    EXPECT(file && orb_model_open(&model, image, fread(image, 1, sizeof image, file)) == ORB_OK);
    fclose(file);
    test_own_maths_agrees_with_libm();
    test_every_kernel_set_passes_the_self_test();
    test_every_truncation_and_flip_of_an_image_is_refused();
    test_a_refused_image_leaves_the_model_cleared();
    test_kernels_windows_and_row_ranges_change_no_bit();
    test_scratch_saves_reads_changes_no_bit_and_may_fail();
    test_a_product_fits_every_budget_and_decodes();
    test_a_failure_of_any_storage_call_is_reported();
    test_a_capture_larger_than_its_storage_is_refused();
    test_raw_data_is_the_same_bytes_on_every_processor();
    test_lossless_raw_data_is_the_same_bytes_in_any_vectors();
    printf("The C tests passed; the best kernel set is %s.\n", orb_isa_name(ORB_ISA_BEST));
    return 0;
}
