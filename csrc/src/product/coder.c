/* The cell coder: binary decisions, whose chances adapt, through a carry-less range coder. */
#include "product.h"

/* Where each kind of decision keeps its chances. A map and a graded plane never share a coder. */
enum { MAP_ESCAPE = 0, MAP_MATCH = 256, GRADED_MISSING = 0, GRADED_LEVEL = 32 };
_Static_assert(GRADED_LEVEL + 2 * LEVELS * LEVELS <= CODER_CONTEXTS, "too few contexts");
enum { LEAST_CHANCE = 24 };

/* Stands outside the tile. It is no cell's value. */
enum { OUTSIDE = 253 };

typedef struct {
    uint8_t west, north, north_east, north_west, far_west, far_north, far_north_east;
} neighbours;

static uint8_t next_byte(orb_coder *coder) { return (uint8_t)orb_read_unsigned(&coder->reader, 1); }

void orb_coder_start(orb_coder *coder, const orb_plane *plane, orb_writer *writer, orb_reader *tiles) {
    coder->writer = writer;
    if (writer) coder->start = orb_begin_section(writer, "");
    else coder->reader = orb_read_sized(tiles, 4);
    coder->low = coder->code = 0;
    coder->range = UINT32_MAX;
    coder->symbols = plane->levels;
    coder->is_map = plane->is_map;
    memset(coder->rows, OUTSIDE, sizeof coder->rows);
    for (size_t i = 0; i < CODER_CONTEXTS; i++) coder->odds[i] = (orb_odds){1 << 15, 0};
    for (uint32_t seen = 0; seen <= SLOWEST_LEARNING; seen++) {
        coder->inverses[seen] = UINT32_MAX / (seen + 2) + 1;
        coder->next_seen[seen] = (uint8_t)smaller(seen + 1, SLOWEST_LEARNING);
    }
    for (size_t i = 0; !writer && i < 4; i++) coder->code = coder->code << 8 | next_byte(coder);
}

/* A row's work is inlined whole, once for each direction, so that this stays in registers. */
#define INLINE static inline __attribute__((always_inline))

typedef struct {
    orb_coder *coder;
    bool encodes;
    uint32_t low, range;
} interval;

static void shift_out(orb_coder *coder, uint32_t low) {
    if (coder->writer) orb_put_byte(coder->writer, (uint8_t)(low >> 24));
    else coder->code = coder->code << 8 | next_byte(coder);
}

/* Shifts out settled bytes. A range that is too small to settle is cut short, so nothing ever carries. */
INLINE void renormalise(interval *now) {
    while (now->range < 1u << 24) {
        if ((now->low ^ (now->low + now->range)) >= 1u << 24) {
            if (now->range >= 1u << 16) return;
            now->range = (0 - now->low) & 0xffff;
        }
        shift_out(now->coder, now->low);
        now->low <<= 8;
        now->range <<= 8;
    }
}

/* Encodes `bit` or, when decoding, ignores it. Returns the bit. */
INLINE bool code_bit(interval *now, orb_odds *odds, bool bit) {
    uint32_t chance = odds->chance;
    uint32_t share = (uint32_t)((uint64_t)now->range * (chance << 16) >> 32);
    if (!now->encodes) bit = now->coder->code - now->low < share;

    /* A running mean at first, then a slowly forgetting one. A Cortex-A9 has no divide, so this multiplies
     * by the divisor's inverse, which is exact for gaps of 16 bits. */
    uint32_t inverse = now->coder->inverses[odds->seen];
    odds->seen = now->coder->next_seen[odds->seen];
    if (bit) {
        now->range = share;
        odds->chance = (uint16_t)(chance + ((uint64_t)(65536 - LEAST_CHANCE - chance) * inverse >> 32));
    } else {
        now->low += share;
        now->range -= share;
        odds->chance = (uint16_t)(chance - ((uint64_t)(chance - LEAST_CHANCE) * inverse >> 32));
    }
    renormalise(now);
    return bit;
}

/* Any value of `bits` bits, one by one down a tree of contexts. */
INLINE uint32_t code_value(interval *now, orb_odds *contexts, uint32_t bits, uint32_t value) {
    uint32_t node = 1;
#pragma GCC unroll 5
    for (uint32_t bit = bits; bit-- > 0;) node = 2 * node + code_bit(now, contexts + node, value >> bit & 1);
    return node - (1u << bits);
}

/* Fields are large, so a label is nearly always a neighbour's. Which neighbours equal each other says
 * which one, whatever the classes are. */
INLINE uint32_t code_label(interval *now, neighbours near, uint8_t label) {
    size_t pattern = (size_t)((near.west == near.north) | (near.north == near.north_east) << 1 |
                              (near.north == near.north_west) << 2 | (near.west == near.north_west) << 3 |
                              (near.west == near.north_east) << 4 | (near.west == near.far_west) << 5 |
                              (near.north == near.far_north) << 6);
    orb_odds *contexts = now->coder->odds + MAP_MATCH + 8 * pattern;
    if (near.west != OUTSIDE && code_bit(now, contexts, label == near.west)) return near.west;
    const uint8_t candidates[] = {near.west, near.north, near.north_east, near.far_north_east,
                                  near.north_west};
    for (size_t i = 1; i < sizeof candidates; i++) {
        bool is_new = candidates[i] != OUTSIDE;
        for (size_t j = 0; j < i; j++) is_new &= candidates[j] != candidates[i];
        if (is_new && code_bit(now, contexts + i, label == candidates[i])) return candidates[i];
    }
    /* No-data and unknown wrap round to 1 and 0. */
    uint32_t count = now->coder->symbols + 2, bits = 0;
    while (1u << bits < count) bits++;
    uint32_t value = code_value(now, now->coder->odds + MAP_ESCAPE, bits, (uint8_t)(label + 2));
    return value < count ? (uint8_t)(value - 2) : OUTSIDE;
}

INLINE uint32_t code_level(interval *now, neighbours near, uint8_t level) {
    uint32_t west = near.west, north = near.north;
    size_t missing = 0;
    if ((west | north | near.north_east) >= LEVELS) {
        missing = (size_t)((west == ORB_NO_DATA) | (north == ORB_NO_DATA) << 1 |
                           (near.north_east == ORB_NO_DATA) << 2);
        if (west >= LEVELS) west = north < LEVELS ? north : LEVELS - 1;
        if (north >= LEVELS) north = west;
    }
    if (code_bit(now, now->coder->odds + GRADED_MISSING + missing, level == ORB_NO_DATA)) return ORB_NO_DATA;
    size_t guess = (west + north) / 2, rough = west - north + 2 > 4; /* they differ by more than two */
    return code_value(now, now->coder->odds + GRADED_LEVEL + (2 * guess + rough) * LEVELS, LEVEL_BITS, level);
}

INLINE bool code_cells(orb_coder *coder, bool encodes, bool is_map, uint8_t *cells, uint32_t count) {
    interval now = {coder, encodes, coder->low, coder->range};
    uint8_t *row = coder->rows[0] + CODER_MARGIN;
    const uint8_t *above = coder->rows[1] + CODER_MARGIN, *far_above = coder->rows[2] + CODER_MARGIN;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)count; x++) {
        neighbours near = {row[x - 1], above[x],     above[x + 1], above[x - 1],
                           row[x - 2], far_above[x], above[x + 2]};
        uint8_t given = encodes ? cells[x] : 0;
        uint8_t coded = (uint8_t)(is_map ? code_label(&now, near, given) : code_level(&now, near, given));
        if (coded == OUTSIDE) return false;
        cells[x] = row[x] = coded;
    }
    coder->low = now.low;
    coder->range = now.range;
    return true;
}

bool orb_code_row(orb_coder *coder, uint8_t *cells, uint32_t count) {
    memmove(coder->rows[1], coder->rows[0], 2 * sizeof coder->rows[0]);
    if (!coder->writer) return code_cells(coder, false, coder->is_map, cells, count);
    return coder->is_map ? code_cells(coder, true, true, cells, count)
                         : code_cells(coder, true, false, cells, count);
}

/* The decoder reads zeros past the end, so the shortest value in the range will do. */
void orb_coder_finish(orb_coder *coder) {
    uint32_t value = (coder->low + 0xffff) & 0xffff0000;
    orb_put_byte(coder->writer, (uint8_t)(value >> 24));
    orb_put_byte(coder->writer, (uint8_t)(value >> 16));
    orb_end_length(coder->writer, coder->start);
}
