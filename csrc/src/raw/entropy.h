/* Golomb power-of-two codes of limited length, chosen by the running mean of each band's indices. */

/* The largest k up to D - 2 for which counter * 2^k is within the accumulator, or else 0. */
INLINE uint32_t code_parameter(const orb_raw_settings *settings, number accumulator, uint32_t counter) {
    int32_t k = log2_of_ratio(accumulator + (number)(49 * counter >> 7), counter);
    return smaller((uint32_t)(k < 0 ? 0 : k), settings->bits - 2);
}

/* After this many zeros an index follows as it is. A band's first, whose counter is 0, needs none. */
INLINE uint32_t unary_limit(const orb_raw_settings *settings, uint32_t counter) {
    return smaller(32 * counter, settings->unary_limit); /* a branch here would stop vector code */
}

/* Its `length` counts the zeros that lead it. */
INLINE uint32_t codeword(const orb_raw_settings *settings, number accumulator, uint32_t counter,
                         uint32_t index, uint32_t *length) {
    uint32_t k = code_parameter(settings, accumulator, counter), zeros = index >> k;
    uint32_t limit = unary_limit(settings, counter);
    *length = zeros < limit ? zeros + k + 1 : limit + settings->bits;
    return index + (zeros < limit ? (1 - zeros) << k : 0);
}

INLINE void count(const orb_raw_settings *settings, number *accumulators, uint32_t *counter,
                  const uint32_t *indices) {
    if (!*counter) {
        uint32_t k = settings->first_accumulator;
        if (k + settings->bits > 30) k = 2 * k + settings->bits - 30;
        *counter = 1u << settings->first_count_exponent;
        for (size_t lane = 0; lane < LANES; lane++)
            accumulators[lane] = (number)(((3ull << (k + 6)) - 49) * *counter >> 7);
        return;
    }
    uint32_t halves = ++*counter >> settings->counter_bits;
    *counter >>= halves;
    for (size_t lane = 0; lane < LANES; lane++)
        accumulators[lane] = (accumulators[lane] + (number)indices[lane] + (number)halves) >> halves;
}
