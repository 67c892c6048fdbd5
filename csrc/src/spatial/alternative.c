/* Belief propagation for the alternative factor: McGregor (2020), Table D.1.
 *
 * Each 2 x 2 block has a factor that depends on which of the other three pixels agree with its top right
 * one. Blocks update in four phases, by the parity of their scene row and then column, and blocks of one
 * phase never overlap. A block with a pixel missing has no factor.
 */
#include "ring.h"

#include "../kernels/scalar_lanes.h"
#include "../kernels/shared/maths.h"

/* A pixel is in four blocks, once in each role, and keeps a message from each. */
enum { CENTRE, LEFT, BELOW, CORNER, ROLES };

typedef struct {
    float *unary, *messages;
    bool valid;
} pixel;

static pixel pixel_at(const orb_ring *ring, uint32_t row, uint32_t column) {
    orb_strip strip = orb_ring_strip(ring, row, column % 2);
    return (pixel){strip.unary + column / 2, strip.messages + column / 2, strip.valid[column / 2] < 0};
}

static float *message(const orb_ring *ring, pixel to, size_t role, size_t k) {
    return to.messages + (ROLES * k + role) * ring->strip_pitch;
}

static float belief_without(const orb_ring *ring, pixel at, size_t left_out, size_t k) {
    float belief = at.unary[k * ring->strip_pitch];
    for (size_t role = 0; role < ROLES; role++)
        if (role != left_out) belief *= *message(ring, at, role, k);
    return belief;
}

static float mix(float agreeing, float differing, float chance) {
    return differing + chance * (agreeing - differing);
}

/* The factor's mean when the two sides and the corner agree with the centre by these chances. */
static float expected(const float *factor, const float chance[ROLES]) {
    float by_corner[3];
    for (size_t i = 0; i < 3; i++) by_corner[i] = mix(factor[i], factor[3 + i], chance[CORNER]);
    return mix(mix(by_corner[0], by_corner[1], chance[LEFT]), mix(by_corner[1], by_corner[2], chance[LEFT]),
               chance[BELOW]);
}

static void update_block(const orb_ring *ring, const pixel pixels[ROLES]) {
    uint32_t classes = ring->classes;
    float(*incoming)[ROLES] = (float(*)[ROLES])ring->scratch;
    for (size_t role = 0; role < ROLES; role++) {
        float sum = 0;
        for (size_t k = 0; k < classes; k++)
            sum += incoming[k][role] = belief_without(ring, pixels[role], role, k);
        float share = f_reciprocal(sum);
        for (size_t k = 0; k < classes; k++) incoming[k][role] *= share;
    }
    for (size_t k = 0; k < classes; k++)
        *message(ring, pixels[CENTRE], CENTRE, k) = expected(ring->factor, incoming[k]);

    /* Whatever a neighbour's class, it differs from the centre's unless the centre has that very class. */
    for (size_t role = LEFT; role < ROLES; role++) {
        float differing_sum = 0;
        for (size_t k = 0; k < classes; k++) {
            float chance[ROLES];
            memcpy(chance, incoming[k], sizeof chance);
            chance[role] = 0;
            float differing = chance[CENTRE] * expected(ring->factor, chance);
            chance[role] = 1;
            *message(ring, pixels[role], role, k) =
                chance[CENTRE] * expected(ring->factor, chance) - differing;
            differing_sum += differing;
        }
        for (size_t k = 0; k < classes; k++) *message(ring, pixels[role], role, k) += differing_sum;
    }
}

static void update_blocks(const orb_ring *ring, uint32_t row, uint32_t first_column) {
    for (uint32_t column = first_column; column + 1 < ring->window.width; column += 2) {
        pixel pixels[ROLES] = {
            [CENTRE] = pixel_at(ring, row, column + 1),
            [LEFT] = pixel_at(ring, row, column),
            [BELOW] = pixel_at(ring, row + 1, column + 1),
            [CORNER] = pixel_at(ring, row + 1, column),
        };
        if (pixels[CENTRE].valid && pixels[LEFT].valid && pixels[BELOW].valid && pixels[CORNER].valid)
            update_block(ring, pixels);
    }
}

void orb_alternative_stage(const orb_ring *ring, uint32_t row, uint32_t stage) {
    if (stage == ring->half_sweeps) {
        for (uint32_t column = 0; column < ring->window.width; column++) {
            pixel at = pixel_at(ring, row, column);
            for (size_t k = 0; k < ring->classes; k++)
                at.unary[k * ring->strip_pitch] = belief_without(ring, at, ROLES, k);
        }
    } else if ((ring->window.first_row + row + stage) % 2 == 0) {
        update_blocks(ring, row, ring->window.first_column % 2);
        update_blocks(ring, row, 1 - ring->window.first_column % 2);
    }
}
