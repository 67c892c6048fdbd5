/* The triplet factor's schedule. Black pixels, whose scene row and column have an even sum, go first.
 *
 * An edge holds one message: whichever of its two pixels was updated last has overwritten the other's.
 * A strip keeps the edges to the right of its pixels and those above them.
 */
#include "ring.h"

static orb_edges to_the_right(orb_strip strip) { return (orb_edges){strip.messages, strip.linked_right}; }

static orb_edges above(const orb_ring *ring, orb_strip strip) {
    return (orb_edges){strip.messages + 2 * ring->classes * ring->strip_pitch, strip.linked_up};
}

void orb_triplet_stage(const orb_ring *ring, uint32_t row, uint32_t stage) {
    uint32_t parity = (ring->window.first_row + row + ring->window.first_column + stage) % 2;
    orb_strip own = orb_ring_strip(ring, row, parity);
    orb_edges left = to_the_right(orb_ring_strip(ring, row, 1 - parity));
    if (parity == 0) left = (orb_edges){left.messages - 1, left.linked - 1};
    orb_triplet_row pixels = {
        .unary = own.unary,
        .valid = own.valid,
        .left = left,
        .right = to_the_right(own),
        .up = above(ring, own),
        .down = above(ring, orb_ring_strip(ring, row + 1, parity)),
        .pitch = ring->strip_pitch,
        .classes = ring->classes,
        .count = ring->strip_width,
        .both = ring->factor[0],
        .one = ring->factor[1],
        .neither = ring->factor[2],
        .scratch = ring->scratch,
    };
    ring->kernels->triplet(&pixels, stage, ring->half_sweeps);
}
