/* An adaptive linear prediction of each sample from its neighbours and earlier bands, and the quantiser.
 * Right shifts of negative values round down, as they do in GCC and Clang. */
#include "raw.h"

/* What the samples of a stream may be, and the quantiser's bins. */
typedef struct {
    int64_t low, high;
    uint32_t error; /* a bin reaches this far from its centre */
} quantiser;

/* One band's neighbourhood. `above` is null in the first row, and `earlier` in the first band. */
typedef struct {
    const int32_t *line, *above, *earlier;
    uint32_t last_column;
} neighbours;

static inline int64_t clipped(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

void orb_predictor_lay_out(orb_predictor *predictor, const orb_raw_settings *settings, orb_arena *arena) {
    uint64_t width = settings->width, bands = settings->bands;
    predictor->settings = settings;
    predictor->above = arena_take(arena, bands * width, sizeof(int32_t));
    predictor->line = arena_take(arena, width, sizeof(int32_t));
    predictor->differences = arena_take(arena, (settings->prediction_bands + 1) * width, sizeof(int64_t));
    predictor->weights =
        arena_take(arena, bands * (DIRECTIONS + settings->prediction_bands), sizeof(int32_t));
}

/* Section 4.4. Not defined for a band's first sample. */
static inline int64_t local_sum(const neighbours *near, orb_local_sum kind, uint32_t x) {
    bool wide = kind == ORB_SUM_WIDE_NEIGHBOUR || kind == ORB_SUM_WIDE_COLUMN;
    if (!near->above)
        return 4 * (int64_t)(wide ? near->line[x - 1] : near->earlier ? near->earlier[x - 1] : 0);
    int64_t north = near->above[x];
    if (kind >= ORB_SUM_WIDE_COLUMN) return 4 * north;
    if (x == 0) return 2 * (north + near->above[1]);
    int64_t north_west = near->above[x - 1];
    if (x == near->last_column)
        return wide ? near->line[x - 1] + north_west + 2 * north : 2 * (north_west + north);
    return (wide ? near->line[x - 1] : north) + north_west + north + near->above[x + 1];
}

/* Section 4.7: twice the predicted sample, from a register of R bits that may wrap. */
static inline int64_t doubled_prediction(const orb_raw_settings *settings, const quantiser *bins,
                                         int64_t weighted, int64_t sum) {
    uint32_t omega = settings->weight_bits, spare = 64 - settings->register_bits;
    int64_t wrapped = (int64_t)(((uint64_t)weighted + ((uint64_t)sum << omega)) << spare) >> spare;
    return clipped((wrapped >> (omega + 1)) + 1, 2 * bins->low, 2 * bins->high + 1);
}

/* Distances fit in 32 bits, which spares small processors a 64-bit division. */
static inline int64_t bins_within(const quantiser *bins, int64_t distance) {
    if (!bins->error) return distance;
    uint32_t width = 2 * bins->error + 1;
    return (uint32_t)distance / width + ((uint32_t)distance % width > bins->error);
}

/* Sections 4.8 and 4.11. Indices alternate about the prediction until one side runs out of range. */
static inline bool quantise(const quantiser *bins, int64_t doubled, int64_t *sample, uint32_t *index,
                            bool encoding) {
    int64_t predicted = doubled >> 1, bin;
    int64_t below = bins_within(bins, predicted - bins->low),
            over = bins_within(bins, bins->high - predicted);
    int64_t both = below < over ? below : over;
    bool odd = doubled & 1;
    if (encoding) {
        if (*sample < bins->low || *sample > bins->high) return false;
        bool negative = *sample < predicted;
        int64_t size = bins_within(bins, negative ? predicted - *sample : *sample - predicted);
        *index = (uint32_t)(size > both ? size + both : 2 * size - (size && negative != odd));
        bin = negative ? -size : size;
    } else {
        int64_t mapped = *index;
        if (mapped > below + over) return false;
        if (mapped > 2 * both) bin = below < over ? mapped - both : both - mapped;
        else bin = (mapped & 1) != odd ? -((mapped + 1) >> 1) : (mapped + 1) >> 1;
    }
    *sample = clipped(predicted + bin * (2 * bins->error + 1), bins->low, bins->high);
    return true;
}

/* Section 4.10: a step of sign-error least mean squares, which shrinks as samples go by. */
static inline void learn(const orb_raw_settings *settings, int64_t after_first_row, bool too_high,
                         const int64_t *inputs, int32_t *weights, uint32_t count) {
    int64_t exponent = clipped(settings->first_exponent + (after_first_row >> settings->interval_exponent),
                               settings->first_exponent, settings->last_exponent) +
                       settings->bits - settings->weight_bits;
    int64_t factor = (too_high ? -1 : 1) * ((int64_t)1 << (exponent < 0 ? -exponent : 0));
    int64_t shift = exponent < 0 ? 0 : exponent, limit = (int64_t)4 << settings->weight_bits;
    for (uint32_t i = 0; i < count; i++)
        weights[i] =
            (int32_t)clipped(weights[i] + (((inputs[i] * factor >> shift) + 1) >> 1), -limit, limit - 1);
}

bool orb_predict_line(const orb_predictor *predictor, uint32_t row, uint32_t band, int32_t *samples,
                      uint32_t *indices, bool encoding) {
    const orb_raw_settings settings = *predictor->settings;
    size_t width = settings.width;
    uint32_t ring = settings.prediction_bands + 1, spectral = smaller(band, settings.prediction_bands);
    uint32_t directions = settings.reduced ? 0 : DIRECTIONS, count = directions + spectral;
    int32_t *line = predictor->line, *above = predictor->above + band * width;
    int32_t *weights = predictor->weights + (size_t)band * (DIRECTIONS + settings.prediction_bands);
    int64_t *central = predictor->differences + band % ring * width, inputs[MOST_WEIGHTS] = {0};
    const int64_t *earlier[MOST_PREDICTION_BANDS];
    for (uint32_t i = 0; i < spectral; i++) {
        earlier[i] = predictor->differences + (band - 1 - i) % ring * width;
        if (row == 0)
            weights[directions + i] = i ? weights[directions + i - 1] / 8 : 7 << (settings.weight_bits - 3);
    }
    const neighbours near = {line, row ? above : NULL, band ? above - width : NULL, settings.width - 1};
    int64_t half = (int64_t)1 << (settings.bits - 1);
    uint32_t middle = settings.is_signed ? 0 : (uint32_t)half;
    const quantiser exact = {-half, half - 1, 0}, bins = {-half, half - 1, settings.error};

    for (uint32_t x = 0; x < width; x++) {
        int64_t sample = encoding ? (int32_t)((uint32_t)samples[x] - middle) : 0;
        if (row == 0 && x == 0) {
            if (!quantise(&exact, spectral ? 2 * (int64_t)near.earlier[0] : 0, &sample, indices, encoding))
                return false;
        } else {
            int64_t sum = local_sum(&near, settings.local_sum, x), weighted = 0;
            if (directions && row) {
                inputs[0] = 4 * (int64_t)above[x] - sum;
                inputs[1] = x ? 4 * (int64_t)line[x - 1] - sum : inputs[0];
                inputs[2] = x ? 4 * (int64_t)above[x - 1] - sum : inputs[0];
            }
            for (uint32_t i = 0; i < spectral; i++) inputs[directions + i] = earlier[i][x];
            for (uint32_t i = 0; i < count; i++) weighted += weights[i] * inputs[i];
            int64_t doubled = doubled_prediction(&settings, &bins, weighted, sum);
            if (!quantise(&bins, doubled, &sample, indices + x, encoding)) return false;
            central[x] = 4 * sample - sum;
            learn(&settings, ((int64_t)row - 1) * settings.width + x, 2 * sample < doubled, inputs, weights,
                  count);
        }
        line[x] = (int32_t)sample;
        samples[x] = (int32_t)((uint32_t)sample + middle);
    }
    memcpy(above, line, width * sizeof *line);
    return true;
}
