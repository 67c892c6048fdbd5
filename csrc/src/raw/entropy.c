/* Golomb power-of-two codes of limited length, chosen by the running mean of each band's indices. */
#include "raw.h"

static void start(orb_statistics *statistics, const orb_raw_settings *settings) {
    uint32_t k = settings->first_accumulator;
    if (k + settings->bits > 30) k = 2 * k + settings->bits - 30;
    statistics->counter = 1u << settings->first_count_exponent;
    statistics->accumulator = ((3ull << (k + 6)) - 49) * statistics->counter >> 7;
}

/* The largest k up to D - 2 for which counter * 2^k is within the accumulator, or else 0. */
static uint32_t code_parameter(const orb_statistics *statistics, const orb_raw_settings *settings) {
    uint64_t counter = statistics->counter, total = statistics->accumulator + (49 * counter >> 7);
    if (2 * counter > total) return 0;
    uint32_t k = (uint32_t)(__builtin_clzll(counter) - __builtin_clzll(total));
    return smaller(k - (counter << k > total), settings->bits - 2);
}

static void count(orb_statistics *statistics, const orb_raw_settings *settings, uint32_t index) {
    statistics->accumulator += index;
    if (++statistics->counter >> settings->counter_bits) {
        statistics->accumulator = (statistics->accumulator + 1) / 2;
        statistics->counter /= 2;
    }
}

void orb_put_index(orb_bit_writer *writer, const orb_raw_settings *settings, orb_statistics *statistics,
                   uint32_t index) {
    if (!statistics->counter) {
        orb_put_bits(writer, index, settings->bits);
        start(statistics, settings);
        return;
    }
    uint32_t k = code_parameter(statistics, settings), zeros = smaller(index >> k, settings->unary_limit);
    orb_put_bits(writer, 0, zeros);
    if (zeros < settings->unary_limit) orb_put_bits(writer, 1u << k | (index & ((1u << k) - 1)), k + 1);
    else orb_put_bits(writer, index, settings->bits);
    count(statistics, settings, index);
}

uint32_t orb_take_index(orb_bit_reader *reader, const orb_raw_settings *settings,
                        orb_statistics *statistics) {
    if (!statistics->counter) {
        start(statistics, settings);
        return take_bits(reader, settings->bits);
    }
    uint32_t k = code_parameter(statistics, settings), next = orb_peek_bits(reader);
    uint32_t zeros = smaller(next ? (uint32_t)__builtin_clz(next) : 32, settings->unary_limit);
    bool escaped = zeros == settings->unary_limit;
    reader->place += zeros + !escaped;
    uint32_t index = escaped ? take_bits(reader, settings->bits) : zeros << k | take_bits(reader, k);
    count(statistics, settings, index);
    return index;
}
