/* The one check of a capture against its model: which bands give the model's, and in what units. */
#include "arithmetic.h"

#define LEAST_TOLERANCE 5.0f   /* nanometres; more than a recalibration moves a band */
#define WIDEST_GUESS 40.0f     /* nanometres; a multispectral sensor's bands are narrower than their steps */
#define WIDEST_RATIO 2.0f      /* between the widths of bands that match */
#define NEGLIGIBLE_SHIFT 0.02f /* of a band's width */
#define CLEARLY_NEARER 4.0f    /* in squared distance */
/* A change of units is usually by 100 or more. Cloud or snow is up to about eight times as bright as land,
 * and water a twentieth. */
#define BRIGHTEST_RATIO 12.0
#define DARKEST_RATIO 50.0

enum { NO_BAND = ORB_MAX_BANDS };

typedef struct {
    const orb_band *bands;
    uint32_t count;
} band_list;

static bool has_wavelengths(band_list list) {
    for (uint32_t i = 0; list.bands && i < list.count; i++)
        if (!within(list.bands[i].wavelength, 1e-3f, 1e12f)) return false;
    return list.bands;
}

/* The stated width, or else the step to the nearer of the two bands beside it. */
static float width_of(band_list list, uint32_t band) {
    const orb_band *own = list.bands + band;
    if (within(own->width, 1e-3f, 1e12f)) return own->width;
    float before = band > 0 ? magnitude(own->wavelength - own[-1].wavelength) : 0;
    float after = band + 1 < list.count ? magnitude(own[1].wavelength - own->wavelength) : 0;
    float step = before > 0 && after > 0 ? f_min(before, after) : before + after;
    return step > 0 ? f_min(step, WIDEST_GUESS) : WIDEST_GUESS;
}

static bool are_as_wide(const orb_band *one, const orb_band *other) {
    return !(one->width > 0 && other->width > 0) ||
           within(one->width, other->width / WIDEST_RATIO, other->width * WIDEST_RATIO);
}

/* The band nearest to `wavelength` between `low` and `high`. Among equals, as in a stack of dates, it passes
 * over the first `skipped`. */
static uint32_t nearest(band_list have, const orb_band *wanted, float low, float high, uint32_t skipped) {
    uint32_t best = NO_BAND;
    for (uint32_t i = 0; i < have.count; i++) {
        const orb_band *band = have.bands + i;
        if (within(band->wavelength, low, high) && are_as_wide(band, wanted) &&
            (best == NO_BAND || magnitude(band->wavelength - wanted->wavelength) <
                                    magnitude(have.bands[best].wavelength - wanted->wavelength)))
            best = i;
    }
    for (uint32_t i = best; i < have.count; i++)
        if (have.bands[i].wavelength == have.bands[best].wavelength && skipped-- == 0) return i;
    return NO_BAND;
}

/* The capture's band that stands for `band`, and the polynomial through it and its neighbours. */
static bool resample(band_list want, uint32_t band, band_list have, orb_band_correction *mix) {
    const orb_band *wanted = want.bands + band;
    float width = width_of(want, band), at = wanted->wavelength;
    float tolerance = f_max(LEAST_TOLERANCE, wanted->width > 0 ? width / 2 : width / 4);
    uint32_t twins = 0;
    for (uint32_t i = 0; i < band; i++) twins += want.bands[i].wavelength == at;
    /* Where two spectrometers overlap, the other's band may be nearer than the shifted band itself. */
    bool is_in_place = have.count == want.count && are_as_wide(have.bands + band, wanted) &&
                       magnitude(have.bands[band].wavelength - at) <= f_min(tolerance, width / 2);
    uint32_t taps[3] = {is_in_place ? band : nearest(have, wanted, at - tolerance, at + tolerance, twins)};
    if (taps[0] == NO_BAND) return false;

    float centre = have.bands[taps[0]].wavelength;
    uint32_t count = 1;
    for (float side = -width; side <= width && magnitude(centre - at) > NEGLIGIBLE_SHIFT * width;
         side += 2 * width) {
        float near = centre + side / 2, far = centre + side * 1.5f;
        taps[count] = nearest(have, wanted, f_min(near, far), f_max(near, far), twins);
        count += taps[count] != NO_BAND && magnitude(have.bands[taps[count]].wavelength - centre) > 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        mix->sources[i] = (uint16_t)taps[i];
        mix->weights[i] = 1;
        for (uint32_t j = 0; j < count; j++) {
            float own = have.bands[taps[i]].wavelength, other = have.bands[taps[j]].wavelength;
            if (j != i) mix->weights[i] *= (at - other) / (own - other);
        }
    }
    return true;
}

/* How a capture's stored values may relate to the model's. */
typedef enum {
    AS_STORED,
    BY_DECLARATION, /* a side that declares nothing holds physical values */
    BY_OFFSET_ALONE /* it holds the other's counts without their offset, as Sentinel-2's before 2022 */
} units;

static float gain_of(const orb_band *band) {
    return within(magnitude(band->gain), 1e-15f, 1e15f) ? band->gain : 1;
}

static bool declares_units(const orb_band *band) { return gain_of(band) != 1 || band->offset != 0; }

static orb_band_correction converted(orb_band_correction mix, units how, const orb_band *wanted,
                                     const orb_band *have) {
    for (size_t tap = 0; how != AS_STORED && tap < ORB_TAPS; tap++) {
        const orb_band *source = have + mix.sources[tap];
        if (how == BY_OFFSET_ALONE) {
            mix.bias +=
                mix.weights[tap] * (source->offset / gain_of(source) - wanted->offset / gain_of(wanted));
        } else {
            mix.bias += mix.weights[tap] * ((source->offset - wanted->offset) / gain_of(wanted));
            mix.weights[tap] *= gain_of(source) / gain_of(wanted);
        }
    }
    return mix;
}

/* Sums of squares over the bands: of the model's values and of its means, of the capture's means, and of the
 * gaps between means. */
typedef struct {
    double values, means, found, gap;
} levels;

static levels levels_in(units how, const orb_sensor *sensor, const orb_band *have,
                        const orb_band_correction *mixes) {
    levels sums = {0};
    for (uint32_t i = 0; i < sensor->count; i++) {
        const orb_band *wanted = sensor->bands + i, *source = have + mixes[i].sources[0];
        if (wanted->unused || !(wanted->deviation > 0) || source->mean == 0) continue;
        orb_band_correction mix = converted(mixes[i], how, wanted, have);
        double mean = mix.bias;
        for (size_t tap = 0; tap < ORB_TAPS; tap++)
            mean += (double)mix.weights[tap] * have[mix.sources[tap]].mean;
        sums.means += (double)wanted->mean * wanted->mean;
        sums.values += (double)wanted->mean * wanted->mean + (double)wanted->deviation * wanted->deviation;
        sums.found += mean * mean;
        sums.gap += (mean - wanted->mean) * (mean - wanted->mean);
    }
    return sums;
}

/* Units that both sides declare are believed. If only one does, the level of the values decides. */
static units choose_units(const orb_sensor *sensor, const orb_band *have, const orb_band_correction *mixes) {
    bool wants = false, has = false, differ = false;
    for (uint32_t i = 0; i < sensor->count; i++) {
        const orb_band *wanted = sensor->bands + i, *source = have + mixes[i].sources[0];
        if (wanted->unused) continue;
        wants |= declares_units(wanted);
        has |= declares_units(source);
        differ |= !within(gain_of(source) / gain_of(wanted), 1 - 1e-6f, 1 + 1e-6f) ||
                  magnitude(source->offset - wanted->offset) > 1e-6f * magnitude(wanted->offset);
    }
    if (!differ || (wants && has)) return differ ? BY_DECLARATION : AS_STORED;
    units best = AS_STORED;
    double least = levels_in(AS_STORED, sensor, have, mixes).gap / CLEARLY_NEARER;
    for (units how = BY_DECLARATION; how <= BY_OFFSET_ALONE; how++) {
        double gap = levels_in(how, sensor, have, mixes).gap;
        if (gap < least) best = how, least = gap;
    }
    return best;
}

static void convert_units(const orb_sensor *sensor, const orb_band *have, orb_correction *correction) {
    units how = choose_units(sensor, have, correction->bands);
    levels found = levels_in(how, sensor, have, correction->bands);
    bool has_level = 2 * found.means > found.values; /* and is not centred on 0 */
    if (found.found > found.values * BRIGHTEST_RATIO * BRIGHTEST_RATIO ||
        (has_level && found.means > found.found * DARKEST_RATIO * DARKEST_RATIO)) {
        correction->findings.verdict = ORB_OTHER_UNITS;
        correction->findings.trust = 0;
    }
    correction->findings.converted = how != AS_STORED;
    for (uint32_t i = 0; i < sensor->count; i++)
        if (!sensor->bands[i].unused)
            correction->bands[i] = converted(correction->bands[i], how, sensor->bands + i, have);
}

orb_status orb_match_bands(const orb_sensor *sensor, const orb_band *declared, uint32_t count,
                           orb_correction *correction, uint32_t *missing) {
    band_list want = {sensor->bands, sensor->count}, have = {declared, count};
    bool by_wavelength = has_wavelengths(want) && has_wavelengths(have);
    if (count < 1 || count > ORB_MAX_BANDS || (!by_wavelength && count != sensor->count))
        return ORB_WRONG_BANDS;
    *correction = (orb_correction){correction->bands, correction->stripes, .capture_bands = count,
                                   .findings = {.brightness = 1, .trust = 1}};
    for (uint32_t i = 0; i < sensor->count; i++) {
        orb_band_correction *mix = correction->bands + i;
        *mix = (orb_band_correction){{(uint16_t)smaller(i, count - 1)}, {1}, .gain = 1, .other_gain = 1};
        if (!by_wavelength || sensor->bands[i].unused) continue;
        if (!resample(want, i, have, mix)) {
            *missing = i;
            return ORB_MISSING_BAND;
        }
        correction->findings.reordered |= mix->sources[0] != i;
        correction->findings.resampled |= mix->weights[1] != 0;
    }
    if (sensor->bands && declared) convert_units(sensor, declared, correction);
    return ORB_OK;
}
