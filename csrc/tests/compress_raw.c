/* Compresses standard input to standard output, so that a benchmark can count the instructions. The input is
 * 16-bit counts, held as int32 in BIL order. The arguments are its rows, columns and bands, and the error. */
#include <stdio.h>
#include <stdlib.h>

#include "orbayes_raw.h"

static bool print(void *file, uint64_t offset, const void *bytes, size_t size) {
    (void)offset;
    return fwrite(bytes, 1, size, file) == size;
}

int main(int argc, char **argv) {
    uint32_t height, width, bands, error, *const arguments[] = {&height, &width, &bands, &error};
    if (argc != 5) return EXIT_FAILURE;
    for (int i = 1; i < argc; i++) *arguments[i - 1] = (uint32_t)atoi(argv[i]);
    orb_raw_settings settings = orb_raw_default_settings(height, width, bands, false, 16, error);
    size_t samples = (size_t)width * bands, arena_bytes = orb_raw_arena_bytes(&settings);
    int32_t *row = malloc(samples * sizeof *row);
    orb_storage out = {.size = UINT64_MAX, .context = stdout, .write = print};
    orb_raw_coder *encoder;
    orb_status status = orb_raw_encoder_open(&encoder, &settings, &out, malloc(arena_bytes), arena_bytes);
    while (status == ORB_OK && fread(row, sizeof *row, samples, stdin) == samples)
        status = orb_raw_encode_row(encoder, row);
    return (int)status;
}
