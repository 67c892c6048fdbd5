/* Kernels that make the network's inputs: band quantisation and context means. */

/* Works on the bits, because ARMv7 NEON flushes denormals and processors disagree about NaN. */
INLINE floats finite_or_zero(floats value, ints *valid) {
    ints magnitude = i_and(f_bits(value), i_all(INT32_MAX));
    ints finite = i_greater(i_all(0x7f800000), magnitude);
    *valid = i_and(*valid, finite);
    return f_from_bits(i_and(f_bits(value), i_and(finite, i_greater(magnitude, i_all(0x007fffff)))));
}

/* Clears `valid` where the samples have no data, if they can lack it. */
INLINE floats load_samples(orb_sample sample, bool can_lack_data, const void *samples, ints nodata,
                           int32_t *valid) {
    ints has_data = i_load(valid);
    floats value = sample == ORB_U16   ? f_convert(i_load_u16(samples))
                   : sample == ORB_I16 ? f_convert(i_load_i16(samples))
                                       : finite_or_zero(f_load(samples), &has_data);
    if (can_lack_data) i_store(valid, i_clear(has_data, i_equal(f_bits(value), nodata)));
    return value;
}

INLINE shorts s_fraction(float value) { return (shorts)((shorts){0} + (uint16_t)(int16_t)(value * 32768)); }

/* A float's bits are its logarithm but for a bow between powers of two, which a quartic cuts to 0.03%. */
INLINE void store_logarithms(int16_t *to, floats first, floats second) {
    const uint16_t offset = (uint16_t)(127 * OCTAVE + DEEPEST_INPUT);
    shorts straight[2 * LANES * sizeof *to / sizeof(shorts)];
    s_middle_bits(f_bits(first), f_bits(second), straight);
    UNROLL
    for (size_t v = 0; v < sizeof straight / sizeof *straight; v++) {
        shorts counts = straight[v] & (OCTAVE - 1), part = (shorts)(counts << 3);
        shorts bow = (shorts)(s_mul(part, s_fraction(-0.08604f)) + s_fraction(0.32829f));
        bow = (shorts)(s_mul(part, bow) + s_fraction(-0.68176f));
        bow = (shorts)(s_mul(part, bow) + s_fraction(0.43933f));
        shorts input = (shorts)(straight[v] + s_mul(counts, bow) - offset);
        memcpy(to + v, &input, sizeof input);
    }
}

INLINE void quantise_as(orb_sample sample, bool can_lack_data, bool takes_logarithms,
                        const orb_band_block *shared_block, uint32_t count, int16_t *out, int32_t *valid) {
    const orb_band_block block = *shared_block; /* a copy, which stores cannot alias */
    size_t size = sample == ORB_F32 ? sizeof(float) : sizeof(int16_t);
    floats highest = f_all(takes_logarithms ? 32768 : block.limit);
    floats lowest = f_all(takes_logarithms ? 1 : -block.limit);
    ints nodata = i_all(block.nodata_bits);
    for (size_t band = 0; band < block.bands; band++, out += TILE) {
        if (block.scales[band] == 0) {
            memset(out, 0, TILE * sizeof *out);
            continue;
        }
        floats centre = f_all(block.centres[band]), scale = f_all(block.scales[band]);
        const uint8_t *samples = (const uint8_t *)block.samples + band * block.pitch * size;
        /* The next tile, since no hardware prefetcher follows so many bands. */
        UNROLL
        for (size_t line = 1; line <= size; line++) PREFETCH((uintptr_t)samples + TILE * (size + line));
        int16_t *to = out;
        for (size_t x = 0; to < out + count; x += 2 * LANES, to += 2 * LANES) {
            floats values[2];
            UNROLL
            for (size_t v = 0; v < 2; v++) {
                floats value = load_samples(sample, can_lack_data, samples, nodata, valid + x + v * LANES);
                samples += LANES * size;
                KEEP_WALKING(samples);
                values[v] = f_max(f_min(f_mul(f_sub(value, centre), scale), highest), lowest);
            }
            if (takes_logarithms) store_logarithms(to, values[0], values[1]);
            else f_store_i16(to, values[0], values[1]);
        }
    }
}

INLINE void quantise_by(bool logarithms, const orb_band_block *block, uint32_t count, int16_t *out,
                        int32_t *valid) {
    if (block->sample == ORB_F32) quantise_as(ORB_F32, true, logarithms, block, count, out, valid);
    else if (block->sample == ORB_I16) quantise_as(ORB_I16, true, logarithms, block, count, out, valid);
    else if (block->nodata_bits != NO_SUCH_VALUE)
        quantise_as(ORB_U16, true, logarithms, block, count, out, valid);
    else quantise_as(ORB_U16, false, logarithms, block, count, out, valid);
}

KERNEL void quantise(const orb_band_block *block, uint32_t count, int16_t *out, int32_t *valid) {
    if (block->takes_logarithms) quantise_by(true, block, count, out, valid);
    else quantise_by(false, block, count, out, valid);
}

/* These two are plain C in runs of a fixed length, which compilers vectorise. */
KERNEL void destripe(const int8_t *restrict stripes, size_t pitch, uint32_t bands, uint32_t count,
                     int16_t *restrict out) {
    int8_t part[TILE] = {0};
    for (size_t band = 0; band < bands; band++, stripes += pitch, out += TILE) {
        const int8_t *own = count == TILE ? stripes : memcpy(part, stripes, count);
        for (size_t x = 0; x < TILE; x++) out[x] = (int16_t)(out[x] + own[x] * (OCTAVE / STRIPES_AN_OCTAVE));
    }
}

KERNEL void keep(const int16_t *restrict tile, const int32_t *restrict valid, uint32_t features,
                 uint32_t count, int16_t *restrict out, size_t pitch) {
    for (size_t x = 0; x < count; x += WIDEST_LANES) {
        int16_t mask[WIDEST_LANES];
        for (size_t i = 0; i < WIDEST_LANES; i++) mask[i] = (int16_t)valid[x + i];
        for (size_t feature = 0; feature < features; feature++)
            for (size_t i = 0; i < WIDEST_LANES; i++)
                out[feature * pitch + x + i] = tile[feature * TILE + x + i] & mask[i];
        for (size_t i = 0; i < WIDEST_LANES; i++) out[features * pitch + x + i] = mask[i] & 1;
    }
}

KERNEL void slide(int32_t *sums, const int16_t *entering, const int16_t *leaving, uint32_t count) {
    enum { VECTORS = WIDEST_LANES / LANES };
    for (size_t x = 0; x < count; x += WIDEST_LANES) {
        UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            i_store(sums, i_add(i_load(sums), i_gap_i16(entering, leaving)));
            sums += LANES, entering += LANES, leaving += LANES;
            KEEP_WALKING(sums);
            KEEP_WALKING(entering);
            KEEP_WALKING(leaving);
        }
    }
}

/* Sums of windows for two vectors of pixels. */
INLINE void window_sums(const int32_t *centre, uint32_t radius, ints sums[2]) {
#ifdef HAS_FOUR_SHIFTS
    if (radius == 2 || radius == 6) {
        ints runs[5], thirds[3];
        const int32_t *next = centre - radius;
        UNROLL
        for (size_t i = 0; i < 2 + radius / 2; i++, next += LANES) {
            KEEP_WALKING(next);
            runs[i] = i_load(next);
        }
        UNROLL
        for (size_t i = 0; i < 3; i++)
            thirds[i] = radius == 2 ? runs[i] : i_add(runs[i], i_add(runs[i + 1], runs[i + 2]));
        UNROLL
        for (size_t v = 0; v < 2; v++)
            sums[v] = i_add(four_shifts(thirds[v], thirds[v + 1]), runs[v + radius / 2]);
        return;
    }
#endif
    sums[0] = i_load(centre);
    sums[1] = i_load(centre + LANES);
    UNROLL
    for (size_t step = 1; step <= radius; step++) {
        sums[0] = i_add(sums[0], i_add(i_load(centre - step), i_load(centre + step)));
        sums[1] = i_add(sums[1], i_add(i_load(centre + LANES - step), i_load(centre + LANES + step)));
    }
}

INLINE void means_within(uint32_t radius, const int32_t *sums, size_t pitch, uint32_t features,
                         uint32_t count, int16_t *out) {
    for (size_t x = 0; x < count; x += 2 * LANES) {
        ints totals[2];
        window_sums(sums + features * pitch + x, radius, totals);
        floats first_share = f_reciprocal(f_max(f_convert(totals[0]), f_all(1)));
        floats second_share = f_reciprocal(f_max(f_convert(totals[1]), f_all(1)));
        for (size_t feature = 0; feature < features; feature++) {
            window_sums(sums + feature * pitch + x, radius, totals);
            f_store_i16(out + feature * TILE + x, f_mul(f_convert(totals[0]), first_share),
                        f_mul(f_convert(totals[1]), second_share));
        }
    }
}

KERNEL void means(const int32_t *sums, size_t pitch, uint32_t features, uint32_t radius, uint32_t count,
                  int16_t *out) {
    /* The default radii get unrolled loops. */
    if (radius == 2) means_within(2, sums, pitch, features, count, out);
    else if (radius == 6) means_within(6, sums, pitch, features, count, out);
    else means_within(radius, sums, pitch, features, count, out);
}
