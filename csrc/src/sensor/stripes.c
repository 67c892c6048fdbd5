/* Column stripes: a gain of its own for each element of the detector.
 *
 * A column's mean spectrum differs from the capture's by its ground and by its stripes. Ground varies along
 * the reference's factors and stripes in every band alone, so a road or a coast along the track is no stripe.
 */
#include "survey.h"

#define FEWEST_ROWS 4.0f      /* that pass the screen, in a column */
#define GROUND_VARIANCE 4.0f /* over that of a pixel: ground taken for a stripe misleads a whole column */

/* Replaces sums with what ground does not explain of the columns' means, given the stripes' variance. */
static void remove_ground(orb_survey *survey, const orb_columns *columns, float variance) {
    const orb_reference *reference = &survey->reference;
    for (size_t band = 0; band < reference->bands; band++) {
        float *sums = columns->signals[band], mean = survey->means[band];
        EACH_PIXEL(x) sums[x] = columns->pixels[x] >= FEWEST_ROWS ? sums[x] / columns->pixels[x] - mean : 0;
    }
    orb_project(survey, (const orb_run *)columns->signals);
    for (size_t k = 0; k < reference->factors; k++) {
        float ground = GROUND_VARIANCE * magnitude(reference->ground[pair(k, k)]) + 1e-9f;
        for (size_t band = 0; band < reference->bands; band++)
            add_scaled(columns->signals[band], -loading(reference, band, k) * ground / (ground + variance),
                       survey->factors[k]);
    }
}

/* From what the grid's upper rows and its lower have in common. */
static float stripes_variance(orb_survey *survey) {
    orb_columns *halves = survey->halves;
    for (size_t half = 0; half < 2; half++) remove_ground(survey, halves + half, 0);
    float common = 0, columns = 1e-9f, weights = 1e-9f;
    EACH_PIXEL(x) columns += f_min(halves[0].pixels[x], halves[1].pixels[x]) >= FEWEST_ROWS;
    for (size_t band = 0; band < survey->reference.bands; band++) {
        common += clarity(&survey->reference, band) * dot(halves[0].signals[band], halves[1].signals[band]);
        weights += clarity(&survey->reference, band);
    }
    return clamped(common / columns / weights / share_across(&survey->reference), 0, 1e9f);
}

bool orb_find_stripes(orb_survey *survey) {
    orb_correction *correction = survey->correction;
    if (!correction->stripes || !has_many_bands(survey) || survey->grid.rows != GRID_RUNS ||
        survey->grid.columns != RUN)
        return false;
    float variance = stripes_variance(survey);
    if (variance <= BORNE_VARIANCE) return false;
    for (uint32_t first = 0; first < correction->columns; first += RUN) {
        memset(survey->halves->signals, 0, survey->reference.bands * sizeof(orb_run));
        memset(survey->halves->pixels, 0, sizeof(orb_run));
        for (uint32_t row = 0; row < GRID_RUNS; row++) {
            orb_grid_read_columns(&survey->grid, row, first);
            orb_add_signals(survey, survey->halves);
        }
        remove_ground(survey, survey->halves, variance);
        for (size_t band = 0; band < survey->reference.bands; band++) {
            float step = -survey->reference.band[band].scale * 1.44269504f * STRIPES_AN_OCTAVE;
            int8_t *out = correction->stripes + band * correction->columns + first;
            for (size_t x = 0; x < RUN && first + x < correction->columns; x++)
                out[x] = (int8_t)f_round(clamped(survey->halves[0].signals[band][x] * step, -127, 127));
        }
    }
    return true;
}
