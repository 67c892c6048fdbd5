#include "ring.h"

#include "settings.h"

#define UNARY_FLOOR 1e-9f

/* Narrow strips are packed tightly, to a multiple of this, so that a small arena holds wider windows. */
enum { NARROW_STRIP = 64, NARROW_LANES = 8 };

/* A unary and four messages a class, novelty and three masks, and a spare vector before two of them. */
static size_t strip_floats(const orb_ring *ring) {
    return (5 * ring->classes + 4) * ring->strip_pitch + 2 * WIDEST_LANES;
}

/* The edge left of a row's first pixel is the element before it: a spare one, or the last of the row
 * before, which is never linked either. */
orb_strip orb_ring_strip(const orb_ring *ring, uint32_t row, uint32_t parity) {
    size_t pitch = ring->strip_pitch;
    float *unary = ring->strips + (row % ring->rows * 2 + parity) * strip_floats(ring);
    float *messages = unary + ring->classes * pitch + WIDEST_LANES;
    float *novelty = messages + 4 * ring->classes * pitch;
    int32_t *valid = (void *)(novelty + pitch), *linked = valid + pitch + WIDEST_LANES;
    return (orb_strip){unary, novelty, valid, linked, linked + pitch, messages};
}

void orb_ring_lay_out(orb_ring *ring, const orb_options *options, uint32_t classes, const orb_window *window,
                      orb_arena *arena) {
    *ring = (orb_ring){
        .kernels = orb_select_kernels(options->isa),
        .window = *window,
        .classes = classes,
        .half_sweeps = options->smoothing.factor == ORB_FACTOR_NONE ? 0 : 2 * options->smoothing.sweeps,
    };
    if (!ring->half_sweeps) return;
    orb_factor_at_strength(&options->smoothing, ring->factor);
    ring->rows = ring->half_sweeps + 2;
    ring->strip_width = (window->width + 1) / 2;
    ring->strip_pitch = ring->strip_width <= NARROW_STRIP ? round_up(ring->strip_width, NARROW_LANES)
                                                          : row_pitch(ring->strip_width);
    if (ring->strip_pitch % ring->kernels->lanes) ring->kernels = orb_avx2_kernels(); /* for AVX-512 */
    ring->strips = arena_take(arena, (uint64_t)2 * ring->rows * strip_floats(ring), sizeof(float));
    ring->scratch = arena_take(arena, 8 * classes * WIDEST_LANES, sizeof(float));
}

void orb_ring_admit(const orb_ring *ring, uint32_t row, orb_strip input, size_t input_pitch) {
    size_t pitch = ring->strip_pitch;
    orb_strip even = orb_ring_strip(ring, row, 0), odd = orb_ring_strip(ring, row, 1);
    for (size_t k = 0; k < ring->classes; k++)
        ring->kernels->split(input.unary + k * input_pitch, ring->strip_width, UNARY_FLOOR,
                             even.unary + k * pitch, odd.unary + k * pitch);
    const int32_t *valid = input.valid;
    for (uint32_t parity = 0; parity < 2; parity++) {
        orb_strip strip = parity ? odd : even;
        const int32_t *valid_above = orb_ring_strip(ring, row + ring->rows - 1, parity).valid;
        for (size_t i = 0, x = parity, count = ring->strip_width; i < count; i++, x += 2) {
            strip.novelty[i] = input.novelty[x];
            strip.valid[i] = valid[x];
            strip.linked_right[i] = -((valid[x] & valid[x + 1]) < 0);
            strip.linked_up[i] = -((valid[x] & valid_above[i]) < 0);
        }
        ring->kernels->fill(strip.messages - WIDEST_LANES, 4 * ring->classes * pitch + WIDEST_LANES, 1);
    }
}
