/* Whatever the parser accepts must decode to cells that exist, or be refused. */
#include <stdlib.h>

#include "orbayes.h"

static void decode(const orb_plane *plane) {
    size_t count = (size_t)plane->rows * plane->columns;
    if (count == 0 || count > 1 << 17) return;
    uint8_t *cells = malloc(count);
    void *arena = malloc(orb_plane_arena_bytes());
    if (orb_plane_decode(plane, cells, arena, orb_plane_arena_bytes()) == ORB_OK)
        for (size_t i = 0; i < count; i++)
            if (cells[i] >= plane->levels && cells[i] < ORB_UNKNOWN) abort();
    free(arena);
    free(cells);
}

/* Lets the address sanitiser see that a view lies inside the product. */
static void touch(orb_bytes view) {
    volatile uint8_t last = view.size ? view.data[view.size - 1] : 0;
    (void)last;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    orb_product product;
    if (orb_product_open(&product, data, size) == ORB_OK) {
        decode(&product.map);
        decode(&product.confidence);
        decode(&product.novelty);
        for (size_t i = 0; i < 3; i++) decode(product.quicklook + i);
        touch(product.places);
        touch(product.patches);
        touch(product.rare_pixels);
        touch(product.legend);
        touch(product.georeferencing);
        touch(product.acquisition.time);
        touch(product.acquisition.target);
        touch(product.spectra.steps);
        touch(product.spectra.records);
    }
    return 0;
}
