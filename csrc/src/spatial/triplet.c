/* The triplet factor's schedule. Black pixels, whose scene row and column have an even sum, go first.
 *
 * An edge holds one message: whichever of its two pixels was updated last has overwritten the other's.
 * A strip keeps the edges to the right of its pixels and those above them.
 */
#include "smoother.h"

static orb_edges to_the_right(orb_strip strip) { return (orb_edges){strip.messages, strip.linked_right}; }

static orb_edges above(const orb_smoother *smoother, orb_strip strip) {
    return (orb_edges){strip.messages + 2 * smoother->classes * smoother->strip_pitch, strip.linked_up};
}

void orb_triplet_stage(const orb_smoother *smoother, uint32_t row, uint32_t stage) {
    uint32_t parity = (smoother->window.first_row + row + smoother->window.first_column + stage) % 2;
    orb_strip own = orb_ring_strip(smoother, row, parity);
    orb_edges left = to_the_right(orb_ring_strip(smoother, row, 1 - parity));
    if (parity == 0) left = (orb_edges){left.messages - 1, left.linked - 1};
    orb_triplet_row pixels = {
        .evidence = own.evidence,
        .left = left,
        .right = to_the_right(own),
        .up = above(smoother, own),
        .down = above(smoother, orb_ring_strip(smoother, row + 1, parity)),
        .pitch = smoother->strip_pitch,
        .classes = smoother->classes,
        .count = smoother->strip_width,
        .both = smoother->factor[0],
        .one = smoother->factor[1],
        .neither = smoother->factor[2],
        .scratch = smoother->scratch,
    };
    /* White pixels have heard all that they will by their last update; black ones need a pass more. */
    smoother->kernels->triplet(&pixels, stage < smoother->half_sweeps, stage + 1 >= smoother->half_sweeps);
}
