/* Dead, stuck and saturated bands, and their regression on the bands beside them. */
#include "survey.h"

#define LEAST_PRESENT 0.05f /* of the pixels; a band with data in fewer is dead */
#define LEAST_CLIPPED 0.25f /* of the pixels, that a saturated band has at its greatest value */
#define MOST_FAULTY 0.25f   /* of the bands; the rest cannot stand in for more */
#define CLOUD_CLIPS 0.125f  /* of the bands; a pixel at the greatest value of more is cloud or glint */
/* A dead band still has its read noise, whose range is less than this share of that of a band on each side.
 */
#define QUIET_RANGE 0.1f

static bool is_measured(const orb_survey *survey, size_t band) {
    const orb_band *trained = survey->sensor->bands + band;
    return !trained->unused && within(trained->deviation, 1e-20f, 1e20f) &&
           (!survey->reference.factors || survey->reference.band[band].scale != 0);
}

/* Leaves each band's values in the grid's signals, and returns how many bands have data at each pixel. */
static void read_values(orb_survey *survey, uint32_t run, orb_run bands_present) {
    orb_grid_read(&survey->grid, run);
    memset(bands_present, 0, sizeof(orb_run));
    for (uint32_t band = 0; band < survey->reference.bands; band++) {
        if (!is_measured(survey, band)) continue;
        float *values = survey->grid.signals[band];
        orb_grid_mix(&survey->grid, survey->correction->bands + band, values);
        EACH_PIXEL(x) bands_present[x] += values[x] == values[x];
    }
}

/* Returns the pixels at which most bands have data. */
static float find_extremes(orb_survey *survey, float measured) {
    float pixels = 0;
    for (size_t band = 0; band < survey->reference.bands; band++)
        survey->extremes[band] = (orb_band_extremes){FLT_MAX, -FLT_MAX, 0, 0};
    for (uint32_t run = 0; run < survey->grid.runs; run++) {
        orb_run present;
        read_values(survey, run, present);
        EACH_PIXEL(x) pixels += 2 * present[x] > measured;
        for (size_t band = 0; band < survey->reference.bands; band++) {
            orb_band_extremes found = survey->extremes[band];
            for (size_t x = 0; is_measured(survey, band) && x < RUN; x++) {
                float value = survey->grid.signals[band][x];
                if (2 * present[x] <= measured || value != value) continue;
                found = (orb_band_extremes){f_min(found.least, value), f_max(found.most, value),
                                            found.present + 1, 0};
            }
            survey->extremes[band] = found;
        }
    }
    return pixels;
}

/* A band's usual stored value, and what a signal of 1 adds to that. */
typedef struct {
    float level, scale;
} usual_values;

static usual_values usual(const orb_survey *survey, size_t band) {
    if (!survey->reference.factors)
        return (usual_values){clamped(survey->sensor->bands[band].mean, -1e20f, 1e20f),
                              survey->sensor->bands[band].deviation};
    const orb_reference_band *own = survey->reference.band + band;
    return (usual_values){own->zero - own->floor + exponential(own->mean),
                          exponential(own->mean) * own->scale};
}

static float range_of(const orb_survey *survey, size_t band) {
    return (survey->extremes[band].most - survey->extremes[band].least) /
           survey->sensor->bands[band].deviation;
}

/* Whether one of the nearest bands in this direction varies far more, or none lies there. */
static bool is_quieter_than(const orb_survey *survey, size_t band, size_t direction) {
    for (size_t step = 1, other = band + direction; step <= ORB_TAPS; step++, other += direction) {
        if (other >= survey->reference.bands) return true;
        if (is_measured(survey, other) && QUIET_RANGE * range_of(survey, other) > range_of(survey, band))
            return true;
    }
    return false;
}

/* Among a few broad bands, water can be as quiet in one as a fault is. A band that varies as in training is
 * sound, however far spikes stretch its neighbours' ranges. */
static bool is_dead(const orb_survey *survey, size_t band, float pixels) {
    if (survey->extremes[band].present <= LEAST_PRESENT * pixels || range_of(survey, band) == 0) return true;
    return has_many_bands(survey) && range_of(survey, band) < 1 && is_quieter_than(survey, band, 1) &&
           is_quieter_than(survey, band, SIZE_MAX);
}

static bool is_sound(const orb_survey *survey, size_t band) {
    return is_measured(survey, band) && survey->correction->bands[band].fault == ORB_SOUND;
}

static void count_clipped(orb_survey *survey, float measured) {
    for (uint32_t run = 0; run < survey->grid.runs; run++) {
        orb_run clipped;
        read_values(survey, run, clipped);
        memset(clipped, 0, sizeof clipped);
        for (size_t band = 0; band < survey->reference.bands; band++) {
            float most = survey->extremes[band].most;
            if (is_sound(survey, band)) EACH_PIXEL(x) clipped[x] += survey->grid.signals[band][x] == most;
        }
        EACH_PIXEL(x) clipped[x] = clipped[x] <= CLOUD_CLIPS * measured;
        for (size_t band = 0; band < survey->reference.bands; band++) {
            orb_run at_most;
            EACH_PIXEL(x) at_most[x] = survey->grid.signals[band][x] == survey->extremes[band].most;
            survey->extremes[band].at_most += dot(at_most, clipped);
        }
    }
}

/* Of two bands' signals. Without factors, all that is known is that neighbours are alike. */
static double covariance(const orb_reference *reference, size_t one, size_t other) {
    if (!reference->factors)
        return exponential(-magnitude((float)one - (float)other) / (float)reference->bands);
    double sum = one == other ? BORNE_VARIANCE : 0;
    for (size_t k = 0; k < reference->factors; k++)
        sum += (double)loading(reference, one, k) * loading(reference, other, k) * reference->variances[k];
    return sum;
}

static void replace(orb_survey *survey, size_t band) {
    const orb_reference *reference = &survey->reference;
    size_t neighbours[ORB_TAPS], count = 0;
    for (size_t step = 2; step < 2 * reference->bands && count < ORB_TAPS; step++) {
        size_t other = step % 2 ? band + step / 2 : band - step / 2;
        if (other < reference->bands && is_sound(survey, other)) neighbours[count++] = other;
    }
    double matrix[ORB_TAPS * ORB_TAPS], weights[ORB_TAPS];
    for (size_t i = 0; i < count; i++) {
        weights[i] = covariance(reference, band, neighbours[i]);
        for (size_t j = 0; j < count; j++)
            matrix[i * count + j] = covariance(reference, neighbours[i], neighbours[j]);
    }
    if (!orb_solve(matrix, weights, count)) count = 0;

    orb_band_correction *mix = survey->correction->bands + band;
    *mix = (orb_band_correction){
        .bias = usual(survey, band).level, .gain = 1, .other_gain = 1, .fault = mix->fault};
    for (size_t i = 0; i < count; i++) {
        const orb_band_correction *other = survey->correction->bands + neighbours[i];
        float weight = (float)weights[i] * (usual(survey, band).scale / usual(survey, neighbours[i]).scale);
        /* A resampled neighbour lends only its nearest source, with all of its weight. */
        mix->sources[i] = other->sources[0];
        for (size_t tap = 0; tap < ORB_TAPS; tap++)
            mix->weights[i] += weight * other->gain * other->weights[tap];
        mix->bias +=
            weight * (other->bias * other->gain + other->offset - usual(survey, neighbours[i]).level);
    }
}

bool orb_replace_faulty_bands(orb_survey *survey) {
    orb_band_correction *mixes = survey->correction->bands;
    orb_findings *findings = &survey->correction->findings;
    size_t bands = survey->sensor->bands ? survey->reference.bands : 0;
    float measured = 0;
    for (size_t band = 0; band < bands; band++) measured += is_measured(survey, band);
    float pixels = bands ? find_extremes(survey, measured) : 0;
    if (pixels < FEWEST_PIXELS) return true;

    uint32_t dead = 0, saturated = 0, most = (uint32_t)(MOST_FAULTY * measured);
    for (size_t band = 0; band < bands; band++) {
        if (!is_measured(survey, band) || !is_dead(survey, band, pixels)) continue;
        mixes[band].fault = ORB_DEAD;
        dead++;
    }
    if (dead > most) {
        for (size_t band = 0; band < bands; band++) mixes[band].fault = ORB_SOUND;
        return false;
    }
    if (has_many_bands(survey)) count_clipped(survey, measured); /* cloud alone can clip one of a few */
    for (size_t band = 0; band < bands; band++)
        saturated += is_sound(survey, band) && survey->extremes[band].at_most > LEAST_CLIPPED * pixels;
    findings->dead_bands = dead;
    findings->saturated_bands = dead + saturated <= most ? saturated : 0;
    for (size_t band = 0; findings->saturated_bands && band < bands; band++)
        if (is_sound(survey, band) && survey->extremes[band].at_most > LEAST_CLIPPED * pixels)
            mixes[band].fault = ORB_SATURATED;
    for (size_t band = 0; band < bands; band++)
        if (mixes[band].fault != ORB_SOUND) replace(survey, band);
    return true;
}
