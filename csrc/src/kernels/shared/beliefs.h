/* The checkerboard update for triplet factors: McGregor (2020), section 7.2, with its division cancelled.
 *
 * A pixel's cluster holds its class and four flags, each saying whether a neighbour agrees with it. A
 * message is indexed by the receiver's class and the flag that the two share, so an update is O(classes).
 *
 * A unary is at least 1e-9, the factor at least 1e-4 and a message at least 1e-12, so no product here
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

KERNEL void fill(float *values, size_t count, float value) {
    for (size_t run = count / WIDEST_LANES; run > 0; run--) {
        UNROLL
        for (size_t v = 0; v < WIDEST_LANES / LANES; v++) f_store_on(&values, LANES, f_all(value));
    }
}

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

INLINE flagged received(const float **messages, size_t pitch) {
    floats differ = f_load_on(messages, pitch);
    return (flagged){differ, f_load_on(messages, pitch)};
}

/* Sums out one side's flag, which leaves a function of the opposite side's. */
INLINE flagged across(flagged message, triplet_factor factor) {
    return (flagged){f_mul_add(message.differ, factor.neither, f_mul(message.agree, factor.one)),
                     f_mul_add(message.differ, factor.one, f_mul(message.agree, factor.both))};
}

INLINE floats joined(flagged a, flagged b) { return f_mul_add(a.differ, b.differ, f_mul(a.agree, b.agree)); }

INLINE void draft(float **to, flagged value, floats weight) {
    f_store_on(to, LANES, f_mul(value.differ, weight));
    f_store_on(to, LANES, f_mul(value.agree, weight));
}

/* A receiver of class k agrees if the sender is k, and differs if the sender is any other class. */
INLINE void send_along(orb_edges edges, size_t x, const float *drafts, flagged sums, size_t pitch,
                       uint32_t classes) {
    ints linked = i_load(edges.linked + x);
    floats share = f_pick(linked, f_reciprocal(f_add(sums.differ, sums.agree)), f_all(0));
    floats floor = f_pick(linked, f_all(MESSAGE_FLOOR), f_all(1));
    float *messages = edges.messages + x;
    size_t to_next_class = 7 * LANES;
    KEEP_WALKING(to_next_class);
    UNROLL_TWICE
    for (size_t k = classes; k > 0; k--) {
        f_store_on(&messages, pitch, f_mul_add(f_sub(sums.differ, f_load_on(&drafts, LANES)), share, floor));
        f_store_on(&messages, pitch, f_mul_add(f_load_on(&drafts, to_next_class), share, floor));
    }
}

INLINE void send_drafts(const orb_triplet_row *row, size_t x) {
    flagged sums[4];
    UNROLL
    for (size_t side = 0; side < 4; side++) sums[side] = (flagged){f_all(0), f_all(0)};
    const float *drafts = row->scratch;
    for (size_t k = row->classes; k > 0; k--) {
        UNROLL
        for (size_t side = 0; side < 4; side++) {
            flagged drafted = received(&drafts, LANES);
            sums[side] =
                (flagged){f_add(sums[side].differ, drafted.differ), f_add(sums[side].agree, drafted.agree)};
        }
    }
    send_along(row->left, x, row->scratch, sums[0], row->pitch, row->classes);
    send_along(row->right, x, row->scratch + 2 * LANES, sums[1], row->pitch, row->classes);
    send_along(row->up, x, row->scratch + 4 * LANES, sums[2], row->pitch, row->classes);
    send_along(row->down, x, row->scratch + 6 * LANES, sums[3], row->pitch, row->classes);
}

INLINE flagged heard(bool first, const float **messages, size_t pitch) {
    return first ? (flagged){f_all(1), f_all(1)} : received(messages, pitch);
}

INLINE void update(const orb_triplet_row *shared_row, bool first, bool send, bool believe) {
    const orb_triplet_row row = *shared_row; /* a copy, which stores cannot alias */
    for (size_t x = 0; x < row.count; x += LANES) {
        if (!any_of(row.valid + x, LANES)) continue;
        triplet_factor along_row = factor_between(&row, row.left, row.right, x);
        triplet_factor along_column = factor_between(&row, row.up, row.down, x);
        const float *lefts = row.left.messages + x, *rights = row.right.messages + x;
        const float *ups = row.up.messages + x, *downs = row.down.messages + x;
        float *drafts = row.scratch, *own = row.unary + x;
        for (size_t k = row.classes; k > 0; k--, own += row.pitch) {
            flagged from_left = across(heard(first, &lefts, row.pitch), along_row);
            flagged from_up = across(heard(first, &ups, row.pitch), along_column);
            flagged right = heard(first, &rights, row.pitch), down = heard(first, &downs, row.pitch);
            floats unary = f_load(own);
            floats vertical = joined(from_up, down);
            floats with_row = f_mul(unary, joined(from_left, right));
            if (believe) f_store(own, f_mul(with_row, vertical));
            if (!send) continue;
            floats with_column = f_mul(unary, vertical);
            draft(&drafts, across(right, along_row), with_column);
            draft(&drafts, from_left, with_column);
            draft(&drafts, across(down, along_column), with_row);
            draft(&drafts, from_up, with_row);
        }
        if (send) send_drafts(&row, x);
    }
}

KERNEL void triplet(const orb_triplet_row *row, uint32_t stage, uint32_t half_sweeps) {
    /* White pixels have heard all that they will by their last update; black ones need a pass more. */
    if (stage == 0) update(row, true, true, false);
    else if (stage + 1 < half_sweeps) update(row, false, true, false);
    else if (stage < half_sweeps) update(row, false, true, true);
    else update(row, false, false, true);
}
