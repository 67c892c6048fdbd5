/* The checkerboard update for triplet factors: McGregor (2020), section 7.2, with its division cancelled.
 *
 * A pixel's cluster holds its class and four flags, each saying whether a neighbour agrees with it. A
 * message is indexed by the receiver's class and the flag that the two share, so an update is O(classes).
 *
 * Evidence is at least 1e-9, the factor at least 1e-4 and a message at least 1e-12, so no product here
 * is below 1e-35: none is denormal.
 */
#define MESSAGE_FLOOR 1e-12f

/* Values for a flag's two states. */
typedef struct {
    floats differ, agree;
} flagged;

typedef struct {
    floats both, one, neither;
} triplet_factor;

KERNEL void split(const float *in, uint32_t count, float floor, float *even, float *odd) {
    for (size_t x = 0; x < count; x += LANES) {
        floats evens, odds;
        f_unzip(f_load(in + 2 * x), f_load(in + 2 * x + LANES), &evens, &odds);
        f_store(even + x, f_max(evens, f_all(floor)));
        f_store(odd + x, f_max(odds, f_all(floor)));
    }
}

/* No triplet is centred on a pixel that lacks a neighbour along its axis. */
INLINE triplet_factor factor_between(const orb_triplet_row *row, orb_edges a, orb_edges b, size_t x) {
    ints whole = i_and(i_load(a.linked + x), i_load(b.linked + x));
    return (triplet_factor){f_pick(whole, f_all(row->both), f_all(1)),
                            f_pick(whole, f_all(row->one), f_all(1)),
                            f_pick(whole, f_all(row->neither), f_all(1))};
}

INLINE flagged received(const float *messages, size_t pitch) {
    return (flagged){f_load(messages), f_load(messages + pitch)};
}

/* Sums out one side's flag, which leaves a function of the opposite side's. */
INLINE flagged across(flagged message, triplet_factor factor) {
    return (flagged){f_mul_add(message.differ, factor.neither, f_mul(message.agree, factor.one)),
                     f_mul_add(message.differ, factor.one, f_mul(message.agree, factor.both))};
}

INLINE floats joined(flagged a, flagged b) { return f_mul_add(a.differ, b.differ, f_mul(a.agree, b.agree)); }

INLINE void draft(float *to, flagged value, floats weight) {
    f_store(to, f_mul(value.differ, weight));
    f_store(to + LANES, f_mul(value.agree, weight));
}

/* A receiver of class k agrees if the sender is k, and differs if the sender is any other class. */
INLINE void send_along(orb_edges edges, size_t x, const float *drafts, size_t pitch, uint32_t classes) {
    floats differ = f_all(0), agree = f_all(0);
    for (size_t k = 0; k < classes; k++) {
        differ = f_add(differ, f_load(drafts + k * 8 * LANES));
        agree = f_add(agree, f_load(drafts + k * 8 * LANES + LANES));
    }
    ints linked = i_load(edges.linked + x);
    floats share = f_pick(linked, f_reciprocal(f_add(differ, agree)), f_all(0));
    floats floor = f_pick(linked, f_all(MESSAGE_FLOOR), f_all(1));
    float *messages = edges.messages + x;
    for (size_t k = 0; k < classes; k++, drafts += 8 * LANES, messages += 2 * pitch) {
        f_store(messages, f_mul_add(f_sub(differ, f_load(drafts)), share, floor));
        f_store(messages + pitch, f_mul_add(f_load(drafts + LANES), share, floor));
    }
}

INLINE void update(const orb_triplet_row *shared_row, bool send, bool believe) {
    const orb_triplet_row row = *shared_row; /* a copy, which stores cannot alias */
    for (size_t x = 0; x < row.count; x += LANES) {
        triplet_factor along_row = factor_between(&row, row.left, row.right, x);
        triplet_factor along_column = factor_between(&row, row.up, row.down, x);
        for (size_t k = 0; k < row.classes; k++) {
            size_t at = 2 * k * row.pitch + x;
            flagged right = received(row.right.messages + at, row.pitch);
            flagged down = received(row.down.messages + at, row.pitch);
            flagged from_left = across(received(row.left.messages + at, row.pitch), along_row);
            flagged from_up = across(received(row.up.messages + at, row.pitch), along_column);
            floats evidence = f_load(row.evidence + k * row.pitch + x);
            floats vertical = joined(from_up, down);
            floats with_row = f_mul(evidence, joined(from_left, right));
            if (believe) f_store(row.evidence + k * row.pitch + x, f_mul(with_row, vertical));
            if (!send) continue;
            floats with_column = f_mul(evidence, vertical);
            float *drafts = row.scratch + k * 8 * LANES;
            draft(drafts, across(right, along_row), with_column);
            draft(drafts + 2 * LANES, from_left, with_column);
            draft(drafts + 4 * LANES, across(down, along_column), with_row);
            draft(drafts + 6 * LANES, from_up, with_row);
        }
        if (!send) continue;
        send_along(row.left, x, row.scratch, row.pitch, row.classes);
        send_along(row.right, x, row.scratch + 2 * LANES, row.pitch, row.classes);
        send_along(row.up, x, row.scratch + 4 * LANES, row.pitch, row.classes);
        send_along(row.down, x, row.scratch + 6 * LANES, row.pitch, row.classes);
    }
}

KERNEL void triplet(const orb_triplet_row *row, bool send, bool believe) {
    if (send) update(row, true, believe);
    else update(row, false, believe);
}
