/* Why a capture's mean spectrum is not that of training.
 *
 * The gap is the sum of four Gaussian parts: another mix of ground, a sky, ripple from band to band, and
 * perhaps a smooth change of light that nobody foresaw. The network bears the sky, so only the ripple is
 * taken out. If the first three are not enough, the ground may be new or the light may be, and no statistic
 * of one capture can tell which. The network is then asked under both explanations.
 */
#include "survey.h"

#define SAME_MIX 0.02f /* of the variance of ground: what is left of it in the mean of a fair sample */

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

void orb_explain(orb_survey *survey, float variety) {
    const orb_reference *reference = &survey->reference;
    size_t size = reference->factors;
    float gap[MOST_FACTORS], ripple = find_ripple(survey, gap);
    double rippled[MOST_FACTORS], solution[MOST_FACTORS], changed[MOST_FACTORS];

    /* Only a capture with the variety of training can have its mix, and it needs no second explanation
     * while some other mix will do. */
    float distance = solve(survey, (explanation){1, ripple, false}, gap, solution);
    float is_fair = clamped(3 * variety - 1, 0, 1), is_strange = clamped(2 * distance - 2, 0, 1);
    survey->correction->other_odds = reference->settings.same_mix * is_fair * is_strange;
    solve(survey, (explanation){SAME_MIX, ripple, true}, gap, solution);
    /* The less of that variety a capture has, the further its mean may lie from training's. */
    solve(survey, (explanation){f_max(1 - variety, SAME_MIX), ripple, false}, gap, rippled);
    for (size_t k = 0; k < size; k++) {
        rippled[k] *= ripple;
        changed[k] = gap[k] - rippled[k] - BORNE_VARIANCE * solution[k];
        for (size_t j = 0; j < size; j++)
            changed[k] -= SAME_MIX * reference->ground[pair(k, j)] * solution[j];
    }
    for (size_t band = 0; band < reference->bands; band++) {
        const orb_reference_band *own = reference->band + band;
        orb_band_correction *mix = survey->correction->bands + band;
        if (own->scale == 0) continue;
        if (survey->correction->other_odds > 0)
            mix->other_gain = gain_for(own, along_factors(reference, band, changed));
        if (ripple == 0) continue;
        float across = survey->means[band] * ripple / (ripple + BORNE_VARIANCE);
        scale_about(mix, own->zero - own->floor,
                    gain_for(own, across + along_factors(reference, band, rippled)));
    }
    if (ripple > 0) survey->correction->findings.verdict = ORB_CORRECTED;
    if (survey->correction->other_odds > 0) survey->correction->findings.verdict = ORB_AMBIGUOUS;
}
