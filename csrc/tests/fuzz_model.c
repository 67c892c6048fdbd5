/* Whatever the parser accepts must also run safely, on the portable and the best kernels, to equal bits. */
#include <stdlib.h>
#include <string.h>

#include "orbayes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *image = memcpy(malloc(size ? size : 1), data, size);
    uint32_t declared = (uint32_t)size; /* like the checksum, a barrier that hides everything behind it */
    if (size >= 12) memcpy(image + 8, &declared, sizeof declared);
    orb_model model;
    if (orb_model_open(&model, image, size) == ORB_OK && orb_self_test_arena_bytes(&model) < 8 << 20) {
        size_t arena_bytes = orb_self_test_arena_bytes(&model);
        void *arena = malloc(arena_bytes);
        uint32_t portable = 0, best = 1;
        orb_model_self_test(&model, ORB_ISA_SCALAR, &portable, arena, arena_bytes);
        orb_model_self_test(&model, ORB_ISA_BEST, &best, arena, arena_bytes);
        if (portable != best) abort();
        free(arena);
    }
    free(image);
    return 0;
}
