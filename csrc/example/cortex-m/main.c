/* A capture becomes a downlink product on a Cortex-M, with no operating system.
 *
 * All of the core's memory is static. Files on the debugger's computer, reached by semihosting, stand in
 * for the board's mass memory: replace read_part and write_part with your own driver.
 */
#include <stdio.h>
#include <stdlib.h>

#include "orbayes.h"

enum { MOST_BANDS = 256, SPECTRA = 64, LARGEST_PRODUCT = 1 << 24 };

static _Alignas(64) uint8_t arena[384 << 10], model_image[256 << 10];
static uint8_t header_text[16 << 10], georeferencing[2 << 10];
static orb_band declared[MOST_BANDS];
static orb_band_correction corrected[MOST_BANDS];
static int8_t stripes[160 << 10]; /* one for each band and column */

typedef struct {
    FILE *file;
    uint64_t start;
} part;

static _Noreturn void fail(const char *subject, const char *reason) {
    fprintf(stderr, "Error: %s: %s.\n", subject, reason);
    exit(1);
}

static void check(const char *subject, orb_status status) {
    if (status != ORB_OK) fail(subject, orb_status_text(status));
}

static FILE *open_unbuffered(const char *name, const char *mode) {
    FILE *file = fopen(name, mode);
    if (!file) fail(name, "it cannot be opened");
    setvbuf(file, NULL, _IONBF, 0);
    return file;
}

static orb_bytes load(const char *name, uint8_t *buffer, size_t capacity) {
    FILE *file = open_unbuffered(name, "rb");
    size_t size = fread(buffer, 1, capacity, file);
    if (size == capacity) fail(name, "it does not fit its buffer");
    fclose(file);
    return (orb_bytes){buffer, size};
}

static FILE *seek(const part *place, uint64_t offset) {
    if (fseek(place->file, (long)(place->start + offset), SEEK_SET)) fail("mass memory", "it cannot seek");
    return place->file;
}

static bool read_part(void *place, uint64_t offset, void *destination, size_t size) {
    return fread(destination, 1, size, seek(place, offset)) == size;
}

static bool write_part(void *place, uint64_t offset, const void *source, size_t size) {
    return fwrite(source, 1, size, seek(place, offset)) == size;
}

static orb_storage storage_in(part *place, uint64_t size) {
    return (orb_storage){.size = size, .context = place, .read = read_part, .write = write_part};
}

int main(void) {
    static orb_model model;
    orb_bytes image = load("model.orb", model_image, sizeof model_image);
    check("model.orb", orb_model_open(&model, image.data, image.size));
    orb_options options = orb_default_options(&model);
    options.novelty = orb_model_has_novelty(&model);
    check("model.orb", orb_model_self_test(&model, options.isa, NULL, arena, sizeof arena));

    part samples = {open_unbuffered("capture.raw", "rb"), 0};
    fseek(samples.file, 0, SEEK_END);
    orb_capture capture = {.storage = storage_in(&samples, (uint64_t)ftell(samples.file))};
    orb_bytes header = load("capture.hdr", header_text, sizeof header_text);
    const char *bad_key;
    if (orb_envi_parse(&capture, header, &bad_key) != ORB_OK)
        fail(bad_key, "capture.hdr has no usable value");
    if (capture.bands > MOST_BANDS || model.bands > MOST_BANDS ||
        capture.width > sizeof stripes / model.bands)
        fail("capture.hdr", "the capture has too many bands or columns for this firmware's buffers");
    if (orb_envi_bands(declared, capture.bands, header, &bad_key) != ORB_OK)
        fail(bad_key, "capture.hdr has no usable value");
    capture.declared = declared;
    orb_bytes place = {georeferencing,
                       orb_envi_georeferencing(header, georeferencing, sizeof georeferencing)};
    if (place.size > sizeof georeferencing) fail("capture.hdr", "its georeferencing does not fit its buffer");

    orb_correction correction = {.bands = corrected, .stripes = stripes};
    uint32_t missing_band;
    check("capture.raw",
          orb_measure(&model.sensor, &capture, true, &correction, &missing_band, arena, sizeof arena));
    options.correction = &correction;

    FILE *scratch = open_unbuffered("scratch", "w+b");
    uint64_t pixels = (uint64_t)capture.height * capture.width;
    part labels = {scratch, 0}, confidence = {scratch, pixels}, novelty = {scratch, 5 * pixels};
    orb_maps maps = {.labels = storage_in(&labels, pixels),
                     .confidence = storage_in(&confidence, 4 * pixels),
                     .novelty = storage_in(&novelty, 4 * pixels)};
    check("capture.raw",
          orb_classify(&model, &options, &capture, 0, capture.height, &maps, arena, sizeof arena));

    orb_product_source source = {
        &model, &options, &capture, &maps, place, SPECTRA, .acquisition = orb_envi_acquisition(header)};
    part downlink = {open_unbuffered("product.orbp", "w+b"), 0};
    orb_storage product = storage_in(&downlink, LARGEST_PRODUCT);
    uint32_t size;
    check("product.orbp", orb_product_write(&source, &product, &size, arena, sizeof arena));
    remove("scratch");
    printf("Wrote product.orbp: %lu bytes.\n", (unsigned long)size);
    return 0;
}
