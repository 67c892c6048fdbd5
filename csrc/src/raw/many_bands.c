/* Lossless encoding of many bands at a time, in 32 bits, which compilers turn into vector code. No band waits
 * for another's prediction here, since the reconstruction is the sample itself. */
#include "raw.h"

enum { LANES = MANY_BANDS, MOST_WEIGHTS = 6, MOST_EXPONENT = 1 };
typedef int32_t number;

/* The weighted sum has 42 bits. Weights without their last 11 give it to within 2^31, and products that wrap
 * at 32 bits give the rest. */
INLINE number fine_prediction(const orb_raw_settings *settings, const int32_t *weights, const number *inputs,
                              uint32_t count, number sum) {
    number coarse = 0;
    uint32_t wrapped = 0;
    UNROLL
    for (size_t i = 0; i < count; i++) {
        coarse += ((weights[i * LANES] + 1024) >> 11) * inputs[i];
        wrapped += (uint32_t)weights[i * LANES] * (uint32_t)inputs[i];
    }
    number rest = (number)(wrapped - ((uint32_t)coarse << 11));
    return sum + ((coarse + (rest >> 11)) >> (settings->weight_bits - 11));
}

/* Exact below 2^24: the difference of two floats' bits borrows from the exponent when it should. */
INLINE int32_t log2_of_ratio(number over, uint32_t under) {
    return (bits_of((float)over) - bits_of((float)under)) >> 23;
}

#include "entropy.h"
#include "predictor.h"

bool orb_takes_many_bands(orb_raw_settings s) {
    return make_usual(&s) && !s.error && s.interleave == 1 && s.bits <= 16 && s.register_bits == 64 &&
           s.last_exponent <= 4 && s.counter_bits <= 8;
}

/* From indices to what orb_put_codewords takes. Every band's counter is the same. */
INLINE void code(const orb_raw_settings *settings, orb_statistics *bands, uint32_t *values) {
    number accumulators[LANES];
    uint32_t counter = bands->counter, indices[LANES], length;
    for (size_t lane = 0; lane < LANES; lane++) accumulators[lane] = (number)bands[lane].accumulator;
    for (size_t x = 0; x < settings->width; x++, values += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            uint32_t word = codeword(settings, accumulators[lane], counter, values[lane], &length);
            indices[lane] = values[lane];
            values[lane] = word << 8 | length;
        }
        count(settings, accumulators, &counter, indices);
    }
    for (size_t lane = 0; lane < LANES; lane++) bands[lane] = (orb_statistics){accumulators[lane], counter};
}

INLINE bool encode(orb_raw_coder *encoder, const int32_t *row) {
    orb_raw_settings settings = encoder->settings;
    make_usual(&settings), settings.error = 0; /* as they are, but only constants give vector code */
    for (uint32_t band = 0; band < settings.bands; band += LANES) {
        size_t bands = smaller(LANES, settings.bands - band), width = settings.width;
        for (size_t i = 0; i < LANES; i++) /* spare lanes repeat a band */
            if (!centre(&settings, row + (band + (i < bands ? i : 0)) * width, encoder->indices + i))
                return false;
        predict(encoder, &settings, band, encoder->indices, true);
        code(&settings, encoder->statistics + band, encoder->indices);
        for (size_t i = 0; i < bands; i++) orb_put_codewords(encoder->writer, encoder->indices + i, width);
    }
    return true;
}

#ifdef __x86_64__
#define FOR(features) static __attribute__((target(features)))
FOR("avx512f") bool with_avx512(orb_raw_coder *encoder, const int32_t *row) { return encode(encoder, row); }
FOR("avx2") bool with_avx2(orb_raw_coder *encoder, const int32_t *row) { return encode(encoder, row); }
#endif

bool orb_encode_many_bands(orb_raw_coder *encoder, const int32_t *row) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return with_avx512(encoder, row);
    if (__builtin_cpu_supports("avx2")) return with_avx2(encoder, row);
#endif
    return encode(encoder, row);
}
