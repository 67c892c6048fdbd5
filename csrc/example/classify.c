/* Turns a model and a raw capture into the same downlink product as `orbayes-flight classify`.
 *
 * The core allocates nothing. This program takes its buffers from malloc; a board may use statics.
 */
#define _FILE_OFFSET_BITS 64
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "orbayes_posix.h"

enum { SPECTRA = 64, LARGEST_MODEL = 64 << 20, LARGEST_HEADER = 1 << 20 };

static char draft[4096];

static _Noreturn void fail(const char *subject, const char *reason) {
    fprintf(stderr, "Error: %s: %s.\n", subject, reason);
    if (*draft) unlink(draft);
    exit(1);
}

static void check(const char *subject, orb_status status) {
    if (status != ORB_OK) fail(subject, orb_status_text(status));
}

static void *allocate(size_t size) {
    void *memory = malloc(size ? size : 1);
    if (!memory) fail("memory", strerror(errno));
    return memory;
}

static orb_storage open_file(const char *path, orb_file *file) {
    *file = (orb_file){.descriptor = open(path, O_RDONLY)};
    off_t size = file->descriptor < 0 ? -1 : lseek(file->descriptor, 0, SEEK_END);
    if (size < 0) fail(path, strerror(errno));
    return orb_file_storage(file, (uint64_t)size);
}

static orb_bytes read_file(const char *path, size_t largest) {
    orb_file file;
    orb_storage storage = open_file(path, &file);
    if (storage.size > largest) fail(path, "it is too large to be that kind of file");
    uint8_t *content = allocate((size_t)storage.size);
    if (!storage.read(&file, 0, content, (size_t)storage.size)) fail(path, strerror(file.error));
    close(file.descriptor);
    return (orb_bytes){content, (size_t)storage.size};
}

static size_t parse_bytes(const char *text) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (*text < '0' || *text > '9' || *end) fail(text, "give a whole number of bytes");
    return value;
}

static orb_isa forced_isa(void) {
    const char *name = getenv("ORBAYES_ISA");
    for (orb_isa isa = ORB_ISA_SCALAR; name && *name && isa <= ORB_ISA_NEON; isa++)
        if (orb_isa_name(isa) && strcmp(orb_isa_name(isa), name) == 0) return isa;
    if (name && *name) check("ORBAYES_ISA", ORB_NO_SUCH_KERNELS);
    return ORB_ISA_BEST;
}

static void check_budget(const char *budget, size_t given, size_t least) {
    char reason[80];
    snprintf(reason, sizeof reason, "it is too small; the smallest that works is %zu bytes", least);
    if (given < least) fail(budget, reason);
}

static int create_draft(const char *product_path) {
    int length = snprintf(draft, sizeof draft, "%s.%ld.draft", product_path, (long)getpid());
    int descriptor = (size_t)length < sizeof draft ? open(draft, O_RDWR | O_CREAT | O_EXCL, 0666) : -1;
    if (descriptor >= 0) return descriptor;
    *draft = 0;
    fail(product_path, strerror(errno));
}

int main(int argc, char **argv) {
    if (argc < 5 || argc > 7) {
        fprintf(stderr, "Usage: %s MODEL.orb CAPTURE CAPTURE.hdr PRODUCT [MEMORY_BYTES [DOWNLINK_BYTES]]\n",
                *argv);
        return 2;
    }
    const char *model_path = argv[1], *capture_path = argv[2], *header_path = argv[3],
               *product_path = argv[4];
    size_t memory = argc > 5 ? parse_bytes(argv[5]) : 4 << 20,
           downlink = argc > 6 ? parse_bytes(argv[6]) : 1 << 30;
    if (access(product_path, F_OK) == 0) fail(product_path, "it already exists; choose another name");

    static orb_model model;
    orb_bytes image = read_file(model_path, LARGEST_MODEL);
    check(model_path, orb_model_open(&model, image.data, image.size));
    orb_options options = orb_default_options(&model);
    options.isa = forced_isa();
    options.novelty = orb_model_has_novelty(&model);

    orb_file capture_file;
    orb_capture capture = {.storage = open_file(capture_path, &capture_file)};
    orb_bytes header = read_file(header_path, LARGEST_HEADER);
    const char *bad_key;
    static orb_band declared[ORB_MAX_BANDS];
    if (orb_envi_parse(&capture, header, &bad_key) != ORB_OK ||
        orb_envi_bands(declared, capture.bands, header, &bad_key) != ORB_OK)
        fail(bad_key, "the header lacks it, or flight cannot take its value");
    capture.declared = declared;
    orb_correction correction = {.bands = allocate(model.bands * sizeof *correction.bands),
                                 .stripes = allocate((size_t)model.bands * capture.width)};
    options.correction = &correction;
    uint8_t *place = allocate(orb_envi_georeferencing(header, NULL, 0));
    orb_bytes georeferencing = {place, orb_envi_georeferencing(header, place, SIZE_MAX)};

    /* The maps wait in a file without a name, so memory does not grow with the capture. */
    int scratch = create_draft(product_path);
    unlink(draft);
    uint64_t pixels = (uint64_t)capture.height * capture.width;
    orb_file labels = {scratch, 0, 0}, confidence = {scratch, pixels, 0}, novelty = {scratch, 5 * pixels, 0};
    orb_maps maps = {.labels = orb_file_storage(&labels, pixels),
                     .confidence = orb_file_storage(&confidence, 4 * pixels),
                     .novelty = orb_file_storage(&novelty, 4 * pixels)};
    orb_product_source source = {&model,
                                 &options,
                                 &capture,
                                 &maps,
                                 georeferencing,
                                 SPECTRA,
                                 .acquisition = orb_envi_acquisition(header)};

    size_t least = orb_classify_arena_bytes(&model, &options, &capture).least;
    if (least < orb_product_arena_bytes(&source)) least = orb_product_arena_bytes(&source);
    if (least < orb_self_test_arena_bytes(&model)) least = orb_self_test_arena_bytes(&model);
    size_t to_measure = orb_measure_arena_bytes(&model.sensor, &capture).least;
    if (least < to_measure) least = to_measure;
    check_budget("the memory budget", memory, least);
    check_budget("the downlink budget", downlink, orb_product_least_bytes(&source));
    void *arena = allocate(memory);
    check(model_path, orb_model_self_test(&model, options.isa, NULL, arena, memory));
    uint32_t missing_band;
    check(capture_path,
          orb_measure(&model.sensor, &capture, true, &correction, &missing_band, arena, memory));
    orb_file projection_file = {scratch, 9 * pixels, 0};
    orb_storage projection =
        orb_file_storage(&projection_file, orb_classify_scratch_bytes(&model, &options, &capture, memory));
    check(capture_path, orb_classify_with_scratch(&model, &options, &capture, 0, capture.height, &maps,
                                                  &projection, arena, memory));

    orb_file product_file = {.descriptor = create_draft(product_path)};
    orb_storage product = orb_file_storage(&product_file, downlink);
    uint32_t size;
    check(product_path, orb_product_write(&source, &product, &size, arena, memory));
    if (ftruncate(product_file.descriptor, size) || fsync(product_file.descriptor) ||
        rename(draft, product_path))
        fail(product_path, strerror(errno));
    printf("Wrote %s: %lu bytes (%s).\n", product_path, (unsigned long)size, orb_isa_name(options.isa));
    void *buffers[] = {
        (void *)image.data, (void *)header.data, correction.bands, correction.stripes, place, arena};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) free(buffers[i]);
    return 0;
}
