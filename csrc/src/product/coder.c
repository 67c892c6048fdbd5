/* The cell coder: binary decisions, whose chances adapt, through a carry-less range coder. */
#include "product.h"

/* Where each kind of decision keeps its chances. A map and a graded plane never share a coder. */
enum { MAP_ESCAPE = 0, MAP_MATCH = 256, GRADED_MISSING = 0, GRADED_LEVEL = 32 };
enum { SLOWEST_LEARNING = 250, LEAST_CHANCE = 24 };

/* Stands outside the tile. It is no cell's value. */
enum { OUTSIDE = 253 };

typedef struct {
    uint8_t west, north, north_east, north_west, far_west, far_north, far_north_east;
} neighbours;

static uint8_t next_byte(orb_coder *coder) { return (uint8_t)orb_read_unsigned(&coder->reader, 1); }

void orb_coder_start(orb_coder *coder, const orb_plane *plane, orb_writer *writer, orb_bytes tile) {
    coder->writer = writer;
    coder->reader = (orb_reader){tile.data, tile.size, false};
    coder->low = coder->code = 0;
    coder->range = UINT32_MAX;
    coder->symbols = plane->levels;
    coder->is_map = plane->is_map;
    memset(coder->rows, OUTSIDE, sizeof coder->rows);
    memset(coder->seen, 0, sizeof coder->seen);
    for (size_t i = 0; i < CODER_CONTEXTS; i++) coder->chances[i] = 1 << 15;
    for (size_t i = 0; !writer && i < 4; i++) coder->code = coder->code << 8 | next_byte(coder);
}

/* Shifts out settled bytes. A range that is too small to settle is cut short, so nothing ever carries. */
static void renormalise(orb_coder *coder) {
    for (;;) {
        if ((coder->low ^ (coder->low + coder->range)) >= 1u << 24) {
            if (coder->range >= 1u << 16) return;
            coder->range = (0 - coder->low) & 0xffff;
        }
        if (coder->writer) orb_put_byte(coder->writer, (uint8_t)(coder->low >> 24));
        else coder->code = coder->code << 8 | next_byte(coder);
        coder->low <<= 8;
        coder->range <<= 8;
    }
}

/* Encodes `bit` or, when decoding, ignores it. Returns the bit. */
static bool code_bit(orb_coder *coder, size_t context, bool bit) {
    uint32_t chance = coder->chances[context];
    uint32_t share = (uint32_t)((uint64_t)coder->range * chance >> 16);
    if (!coder->writer) bit = coder->code - coder->low < share;
    coder->low += bit ? 0 : share;
    coder->range = bit ? share : coder->range - share;
    renormalise(coder);

    /* A running mean at first, then a slowly forgetting one. Its divisor is a constant, because a
     * Cortex-A9 has no divide. */
    uint32_t gap = bit ? 65536 - LEAST_CHANCE - chance : chance - LEAST_CHANCE;
    uint32_t step = coder->seen[context] < SLOWEST_LEARNING ? gap / (coder->seen[context]++ + 2u)
                                                            : gap / (SLOWEST_LEARNING + 2);
    coder->chances[context] = (uint16_t)(bit ? chance + step : chance - step);
    return bit;
}

/* Any value below `count`, bit by bit down a tree of contexts. */
static uint32_t code_value(orb_coder *coder, size_t contexts, uint32_t count, uint32_t value) {
    uint32_t bits = 0, node = 1;
    while (1u << bits < count) bits++;
    for (uint32_t bit = bits; bit-- > 0;)
        node = 2 * node + code_bit(coder, contexts + node, value >> bit & 1);
    return node - (1u << bits);
}

/* Fields are large, so a label is nearly always a neighbour's. Which neighbours equal each other says
 * which one, whatever the classes are. */
static uint32_t code_label(orb_coder *coder, neighbours near, uint8_t label) {
    size_t pattern = (size_t)((near.west == near.north) | (near.north == near.north_east) << 1 |
                              (near.north == near.north_west) << 2 | (near.west == near.north_west) << 3 |
                              (near.west == near.north_east) << 4 | (near.west == near.far_west) << 5 |
                              (near.north == near.far_north) << 6);
    const uint8_t candidates[] = {near.west, near.north, near.north_east, near.far_north_east,
                                  near.north_west};
    for (size_t i = 0; i < sizeof candidates; i++) {
        bool is_new = candidates[i] != OUTSIDE;
        for (size_t j = 0; j < i; j++) is_new &= candidates[j] != candidates[i];
        if (is_new && code_bit(coder, MAP_MATCH + 8 * pattern + i, label == candidates[i]))
            return candidates[i];
    }
    /* No-data and unknown wrap round to 1 and 0. */
    uint32_t value = code_value(coder, MAP_ESCAPE, coder->symbols + 2, (uint8_t)(label + 2));
    return value < coder->symbols + 2 ? (uint8_t)(value - 2) : OUTSIDE;
}

static uint32_t code_level(orb_coder *coder, neighbours near, uint8_t level) {
    size_t missing = (size_t)((near.west == ORB_NO_DATA) | (near.north == ORB_NO_DATA) << 1 |
                              (near.north_east == ORB_NO_DATA) << 2);
    if (code_bit(coder, GRADED_MISSING + missing, level == ORB_NO_DATA)) return ORB_NO_DATA;
    uint32_t west = near.west < LEVELS ? near.west : near.north < LEVELS ? near.north : LEVELS - 1;
    uint32_t north = near.north < LEVELS ? near.north : west;
    size_t guess = (west + north) / 2, rough = west > north + 2 || north > west + 2;
    return code_value(coder, GRADED_LEVEL + (2 * guess + rough) * LEVELS, LEVELS, level);
}

bool orb_code_row(orb_coder *coder, uint8_t *cells, uint32_t count) {
    memmove(coder->rows[1], coder->rows[0], 2 * sizeof coder->rows[0]);
    uint8_t *row = coder->rows[0] + CODER_MARGIN;
    const uint8_t *above = coder->rows[1] + CODER_MARGIN, *far_above = coder->rows[2] + CODER_MARGIN;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)count; x++) {
        neighbours near = {row[x - 1], above[x],     above[x + 1], above[x - 1],
                           row[x - 2], far_above[x], above[x + 2]};
        uint8_t given = coder->writer ? cells[x] : 0;
        cells[x] = row[x] =
            (uint8_t)(coder->is_map ? code_label(coder, near, given) : code_level(coder, near, given));
        if (row[x] == OUTSIDE) return false;
    }
    return true;
}

/* The decoder reads zeros past the end, so the shortest value in the range will do. */
void orb_coder_finish(orb_coder *coder) {
    uint32_t value = (coder->low + 0xffff) & 0xffff0000;
    orb_put_byte(coder->writer, (uint8_t)(value >> 24));
    orb_put_byte(coder->writer, (uint8_t)(value >> 16));
}
