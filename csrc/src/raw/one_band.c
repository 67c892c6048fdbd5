/* The predictor and the entropy coder for one band at a time, in arithmetic that suits every setting. */
#include "raw.h"

/* Bands side by side, weights of each, and the largest exponent of a weight's step. */
enum { LANES = 1, MOST_WEIGHTS = DIRECTIONS + MOST_PREDICTION_BANDS, MOST_EXPONENT = 37 };
typedef int64_t number;

/* Section 4.7: four times the predicted sample, from a register of R bits that may wrap. */
INLINE number fine_prediction(const orb_raw_settings *settings, const int32_t *weights, const number *inputs,
                              uint32_t count, number sum) {
    uint32_t omega = settings->weight_bits, spare = 64 - settings->register_bits;
    uint64_t weighted = (uint64_t)sum << omega;
    UNROLL
    for (size_t i = 0; i < count; i++) weighted += (uint64_t)(weights[i] * inputs[i]);
    return (int64_t)(weighted << spare) >> spare >> omega;
}

/* Rounded down, where it is above 0. */
INLINE int32_t log2_of_ratio(number over, uint32_t under) {
    int32_t k = __builtin_clzll(under | 1) - __builtin_clzll((uint64_t)over | 1);
    return k - (k > 0 && (number)under << k > over);
}

#include "entropy.h"
#include "predictor.h"

bool orb_predict_line(orb_raw_coder *coder, uint32_t band, int32_t *samples, uint32_t *indices,
                      bool encoding) {
    orb_raw_settings settings = coder->settings, usual = settings;
    if (encoding && !centre(&settings, samples, indices)) return false;
    if (make_usual(&usual) ? !predict(coder, &usual, band, indices, encoding)
                           : !predict(coder, &settings, band, indices, encoding))
        return false;
    const int32_t *line = coder->above + (size_t)band * settings.width;
    for (size_t x = 0; x < settings.width; x++) samples[x] = (int32_t)((uint32_t)line[x] + middle(&settings));
    return true;
}

void orb_put_index(orb_raw_coder *encoder, orb_statistics *band, uint32_t index) {
    uint32_t length, word = codeword(&encoder->settings, band->accumulator, band->counter, index, &length);
    if (length > 32) orb_put_bits(encoder->writer, 0, length - 32);
    orb_put_bits(encoder->writer, word, smaller(length, 32));
    count(&encoder->settings, &band->accumulator, &band->counter, &index);
}

uint32_t orb_take_index(orb_raw_coder *decoder, orb_statistics *band) {
    const orb_raw_settings *settings = &decoder->settings;
    orb_bit_reader *reader = &decoder->reader;
    uint32_t k = code_parameter(settings, band->accumulator, band->counter), next = orb_peek_bits(reader);
    uint32_t limit = unary_limit(settings, band->counter);
    uint32_t zeros = smaller(next ? (uint32_t)__builtin_clz(next) : 32, limit);
    reader->place += zeros + (zeros < limit);
    uint32_t index = zeros < limit ? zeros << k | take_bits(reader, k) : take_bits(reader, settings->bits);
    count(settings, &band->accumulator, &band->counter, &index);
    return index;
}
