/* An adaptive linear prediction of each sample from its neighbours and earlier bands, and the quantiser.
 * Right shifts of negative values round down, as they do in GCC and Clang. one_band.c shows what must be
 * defined first. Compilers turn the loops over lanes into vector code, which a new branch there can stop. */

/* What the samples of a stream may be, and the quantiser's bins. */
typedef struct {
    number low, high;
    uint32_t error; /* a bin reaches this far from its centre */
} quantiser;

/* The terms of a local sum, and the samples to the north, west and north-west. Each points to LANES. */
typedef struct {
    const int32_t *terms[4], *directions[DIRECTIONS];
} neighbours;

INLINE number least(number a, number b) { return a < b ? a : b; }
INLINE number clipped(number a, number low, number high) { return least(a < low ? low : a, high); }
INLINE uint32_t middle(const orb_raw_settings *s) { return s->is_signed ? 0 : 1u << (s->bits - 1); }

/* Gives the predictor its default shape, in constants that a compiler can use. False if it had another. */
INLINE bool make_usual(orb_raw_settings *s) {
    bool was = s->prediction_bands == 3 && !s->reduced && s->local_sum == ORB_SUM_WIDE_NEIGHBOUR &&
               s->weight_bits == 19;
    s->prediction_bands = 3, s->reduced = false, s->local_sum = ORB_SUM_WIDE_NEIGHBOUR, s->weight_bits = 19;
    return was;
}

/* Copies a band's samples into a lane, less the middle of their range. False if one lies outside it. */
INLINE bool centre(const orb_raw_settings *settings, const int32_t *samples, uint32_t *lane) {
    uint32_t half = 1u << (settings->bits - 1), seen = 0;
    UNROLL
    for (const int32_t *end = samples + settings->width; samples < end; lane += LANES)
        seen |= (*lane = (uint32_t)*samples++ - middle(settings)) + half;
    return seen / 2 < half;
}

/* Sections 4.4 and 4.5. A line holds this row before column `x`, and the row above from there on. */
INLINE neighbours neighbours_of(const orb_raw_settings *settings, uint32_t row, uint32_t band, uint32_t x,
                                const int32_t *north, const int32_t *north_west) {
    static const int32_t zeros[LANES];
    bool wide = settings->local_sum == ORB_SUM_WIDE_NEIGHBOUR || settings->local_sum == ORB_SUM_WIDE_COLUMN;
    const int32_t *west = x ? north - LANES : north;
    if (row == 0) north = north_west = west = wide ? west : band ? west - settings->width : zeros;
    neighbours near = {{north, north, north, north}, {north, west, x ? north_west : north}};
    if (row == 0 || settings->local_sum >= ORB_SUM_WIDE_COLUMN) return near;
    near.terms[0] = x ? north_west : north + LANES;
    near.terms[1] = wide ? west : north;
    near.terms[2] = x + 1 < settings->width ? north + LANES : wide ? north : north_west;
    return near;
}

/* Distances fit in 32 bits, which spares small processors a 64-bit division. */
INLINE number bins_within(const quantiser *bins, number distance) {
    if (!bins->error) return distance;
    uint32_t width = 2 * bins->error + 1;
    return (number)((uint32_t)distance / width + ((uint32_t)distance % width > bins->error));
}

/* Sections 4.8 and 4.11. Indices alternate about the prediction until one side runs out of range. */
INLINE bool quantise(const quantiser *bins, number doubled, number *sample, uint32_t *index, bool encoding) {
    number predicted = doubled >> 1, odd = doubled & 1, bin;
    number below = bins_within(bins, predicted - bins->low), over = bins_within(bins, bins->high - predicted);
    number both = least(below, over);
    if (encoding) {
        number residual = *sample - predicted, size = bins_within(bins, residual < 0 ? -residual : residual);
        *index = (uint32_t)clipped(2 * size - (residual < 0 ? 1 - odd : odd), 0, size + both);
        if (!bins->error) return true;
        bin = residual < 0 ? -size : size;
    } else {
        number mapped = (number)*index;
        if (mapped > below + over) return false;
        if (mapped > 2 * both) bin = below < over ? mapped - both : both - mapped;
        else bin = (mapped & 1) != odd ? -((mapped + 1) >> 1) : (mapped + 1) >> 1;
    }
    *sample = clipped(predicted + bin * (number)(2 * bins->error + 1), bins->low, bins->high);
    return true;
}

/* Section 4.10: the exponent of the steps of sign-error least mean squares, which shrink as samples go by. */
INLINE int32_t step_exponent(const orb_raw_settings *settings, uint32_t row, uint32_t x) {
    uint32_t intervals = row ? ((row - 1) * settings->width + x) >> settings->interval_exponent : 0;
    uint32_t rise = smaller(intervals, (uint32_t)(settings->last_exponent - settings->first_exponent));
    return settings->first_exponent + (int32_t)(rise + settings->bits) - (int32_t)settings->weight_bits;
}

/* This row of LANES bands, the bands in order. Encoding turns `values` from centred samples into mapped
 * quantiser indices, and decoding reads those. Both leave the reconstruction in `above`. One body of code
 * runs both ways, so the two cannot drift apart. False if an index is out of range. */
INLINE bool predict(orb_raw_coder *coder, const orb_raw_settings *settings, uint32_t band,
                    uint32_t *restrict values, bool encoding) {
    uint32_t row = coder->row, spectral = settings->prediction_bands;
    uint32_t directions = settings->reduced ? 0 : DIRECTIONS, count = directions + spectral;
    int32_t *here = coder->above + (size_t)band * settings->width, *saved = coder->weights + band * count;
    int32_t weights[MOST_WEIGHTS * LANES], north_west[LANES];
    for (uint32_t i = directions * LANES; row == 0 && i < count * LANES; i++)
        saved[i] = (int32_t)((7ull << settings->weight_bits) >> 3 * (i / LANES - directions + 1));
    memcpy(weights, saved, count * LANES * sizeof *weights);
    /* A band that is not there has no differences, so its weight does nothing. */
    number *kept = coder->differences, central[MOST_WEIGHTS - DIRECTIONS + LANES], *own = central + spectral;
    if (band == 0) memset(kept, 0, spectral * settings->width * sizeof *kept);
    number half = (number)1 << (settings->bits - 1), limit = (number)4 << settings->weight_bits;
    const quantiser exact = {-half, half - 1, 0}, bins = {-half, half - 1, settings->error};

    for (uint32_t x = 0; x < settings->width; x++, here += LANES, values += LANES, kept += spectral) {
        UNROLL
        for (size_t i = 0; i < spectral; i++) central[i] = kept[i];
        if (row == 0 && x == 0) { /* the band before predicts it, and kept its sample for that */
            for (size_t lane = 0; lane < LANES; lane++) {
                number sample = (int32_t)values[lane], before = spectral ? central[lane + spectral - 1] : 0;
                if (!quantise(&exact, 2 * before, &sample, values + lane, encoding)) return false;
                own[lane] = here[lane] = (int32_t)sample;
            }
        } else {
            const neighbours near = neighbours_of(settings, row, band, x, here, north_west);
            number directional[DIRECTIONS][LANES];
            for (size_t lane = 0; lane < LANES; lane++) {
                number sum = 0;
                UNROLL
                for (size_t i = 0; i < 4; i++) sum += near.terms[i][lane];
                UNROLL
                for (size_t i = 0; i < DIRECTIONS; i++)
                    directional[i][lane] = 4 * (number)near.directions[i][lane] - sum;
                own[lane] = 4 * (number)(int32_t)values[lane] - sum;
            }
            number exponent = step_exponent(settings, row, x), shift = clipped(exponent, 1, MOST_EXPONENT);
            number rate = (number)1 << (shift - exponent), tie = (number)1 << shift;
            for (size_t lane = 0; lane < LANES; lane++) {
                number sample = (int32_t)values[lane], sum = 4 * sample - own[lane], inputs[MOST_WEIGHTS];
                UNROLL
                for (size_t i = 0; i < count; i++)
                    inputs[i] = i < directions ? directional[i][lane] : central[lane + count - 1 - i];
                number fine = fine_prediction(settings, weights + lane, inputs, count, sum);
                number doubled = clipped((fine >> 1) + 1, 2 * bins.low, 2 * bins.high + 1);
                if (!quantise(&bins, doubled, &sample, values + lane, encoding)) return false;
                number factor = fine < 4 * sample ? rate : -rate;
                UNROLL
                for (size_t i = 0; i < count; i++) {
                    number moved = weights[i * LANES + lane] + ((inputs[i] * factor + tie) >> (shift + 1));
                    weights[i * LANES + lane] = (int32_t)clipped(moved, -limit, limit - 1);
                }
                if (LANES == 1) *own = 4 * sample - sum; /* only now is a reconstruction known */
                north_west[lane] = here[lane];
                here[lane] = (int32_t)sample;
            }
        }
        UNROLL
        for (size_t i = 0; i < spectral; i++) kept[i] = central[LANES + i];
    }
    memcpy(saved, weights, count * LANES * sizeof *weights);
    return true;
}
