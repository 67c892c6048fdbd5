/* Why a capture's mean spectrum is not that of training.
 *
 * The gap is the sum of four Gaussian parts: another mix of ground, a sky, ripple from band to band, and
 * perhaps a smooth change of light that nobody foresaw. Many bands tell the network each pixel's sky, so only
 * the ripple is taken out. A few bands do not, but a capture with the variety of training does.
 *
 * If the first three parts are not enough, the ground may be new or the light may be, and no statistic of one
 * capture can tell which. The network is then asked under both explanations.
 */
#include "survey.h"

#define SAME_MIX 0.02f  /* of the variance of ground: what is left of it in the mean of a fair sample */
#define NEITHER 0.4f    /* the chance that a strange capture has no explanation, over `same_mix` */
#define SMOOTH_RIPPLE 3 /* gains err smoothly too, so their variance is greater along the factors */

typedef struct {
    float ground, ripple; /* the variances of two of the parts, as multiples of their usual ones */
    bool is_unforeseen;
} explanation;

/* Solves for what each part's covariance multiplies to give its share of `gap`, and returns the squared
 * distance of the gap, a factor. */
static float solve(orb_survey *survey, explanation parts, const float *gap, double *solution) {
    const orb_reference *reference = &survey->reference;
    size_t size = reference->factors;
    for (size_t k = 0; k < size; k++) {
        for (size_t j = 0; j <= k; j++)
            survey->matrix[k * size + j] = (parts.ground - 1.0) * reference->ground[pair(k, j)] +
                                           (parts.is_unforeseen ? reference->unforeseen[pair(k, j)] : 0);
        survey->matrix[k * size + k] += (double)reference->variances[k] + parts.ripple + BORNE_VARIANCE;
        solution[k] = gap[k];
    }
    if (!orb_solve(survey->matrix, solution, size)) memset(solution, 0, size * sizeof *solution);
    double distance = 0;
    for (size_t k = 0; k < size; k++) distance += gap[k] * solution[k] / (double)size;
    return distance < 1e20 ? (float)distance : 1e20f;
}

static float along_factors(const orb_reference *reference, size_t band, const double *factors) {
    double sum = 0;
    for (size_t k = 0; k < reference->factors; k++) sum += loading(reference, band, k) * factors[k];
    return sum > 1e20 ? 1e20f : sum < -1e20 ? -1e20f : (float)sum;
}

/* Leaves in `means` what lies across the factors, and returns its variance beyond what networks bear. */
static float find_ripple(orb_survey *survey, float *gap) {
    const orb_reference *reference = &survey->reference;
    double factors[MOST_FACTORS] = {0};
    float squares = 0, weights = 1e-9f;
    for (size_t k = 0; k < reference->factors; k++) {
        for (size_t band = 0; band < reference->bands; band++)
            factors[k] += loading(reference, band, k) * survey->means[band];
        gap[k] = (float)factors[k];
    }
    for (size_t band = 0; band < reference->bands; band++) {
        survey->means[band] -= along_factors(reference, band, factors);
        squares += clarity(reference, band) * survey->means[band] * survey->means[band];
        weights += clarity(reference, band);
    }
    float variance = squares / weights / share_across(reference);
    return has_many_bands(survey) ? clamped(variance - BORNE_VARIANCE, 0, 1e9f) : 0;
}

static float gain_for(const orb_reference_band *band, float signal) {
    return exponential(clamped(-signal * band->scale, -2, 2));
}

/* Of the covariance of ground, times a vector. */
static double ground_times(const orb_reference *reference, size_t row, const double *vector) {
    double sum = 0;
    for (size_t j = 0; j < reference->factors; j++) sum += reference->ground[pair(row, j)] * vector[j];
    return sum;
}

void orb_explain(orb_survey *survey, float variety) {
    const orb_reference *reference = &survey->reference;
    orb_correction *correction = survey->correction;
    float gap[MOST_FACTORS], ripple = find_ripple(survey, gap), loudness = 0;
    double usual[MOST_FACTORS], unusual[MOST_FACTORS] = {0}, removed[MOST_FACTORS], changed[MOST_FACTORS];

    /* Only a capture with the variety of training can have its mix, and it needs no second explanation
     * while some other mix will do. */
    float distance = solve(survey, (explanation){1, ripple, false}, gap, usual);
    float same_mix = reference->settings.same_mix * clamped(3 * variety - 1, 0, 1);
    float is_strange = clamped(2 * distance - 2, 0, 1);
    float told = has_many_bands(survey) ? 0 : f_min(2 * same_mix, 1) * (1 - is_strange);
    correction->other_odds = same_mix * is_strange;
    correction->findings.trust *= 1 - NEITHER * reference->settings.same_mix * is_strange;
    if (correction->other_odds > 0) solve(survey, (explanation){SAME_MIX, ripple, true}, gap, unusual);
    /* The less of that variety a capture has, the further its mean may lie from training's. */
    solve(survey, (explanation){f_max(1 - variety, SAME_MIX), SMOOTH_RIPPLE * ripple, false}, gap, usual);
    for (size_t k = 0; k < reference->factors; k++) {
        double sky = told * (reference->variances[k] * usual[k] - ground_times(reference, k, usual));
        loudness += (float)(sky * sky);
        removed[k] = SMOOTH_RIPPLE * ripple * usual[k] + sky;
        changed[k] = gap[k] - removed[k] - BORNE_VARIANCE * unusual[k] -
                     SAME_MIX * ground_times(reference, k, unusual);
    }
    bool corrects = ripple > 0 || loudness > BORNE_VARIANCE * (float)reference->bands;
    for (size_t band = 0; band < reference->bands; band++) {
        const orb_reference_band *own = reference->band + band;
        orb_band_correction *mix = correction->bands + band;
        if (own->scale == 0) continue;
        if (correction->other_odds > 0)
            mix->other_gain = gain_for(own, along_factors(reference, band, changed));
        float across = survey->means[band] * ripple / (ripple + BORNE_VARIANCE);
        if (corrects)
            scale_about(mix, own->zero - own->floor,
                        gain_for(own, across + along_factors(reference, band, removed)));
    }
    if (corrects) correction->findings.verdict = ORB_CORRECTED;
    if (correction->other_odds > 0) correction->findings.verdict = ORB_AMBIGUOUS;
}
