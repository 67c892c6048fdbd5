/* The grid's pixels as the reference describes them. Cloud and whatever else fails the screen is left out. */
#include "survey.h"

#define DARKEST (1.0f / 181) /* of a band's usual light, as in the model's inputs */

/* Clears the grid's `valid` where the pixel is like nothing that the model knows. */
static void screen(orb_survey *survey, const orb_run *bins) {
    const float *weights = survey->reference.gate;
    orb_run odds = {0};
    for (size_t unit = 0; unit < survey->reference.gate_units; unit++, weights += 2) {
        orb_run sum = {0};
        for (size_t bin = 0; bin < survey->reference.bins; bin++) add_scaled(sum, *weights++, bins[bin]);
        EACH_PIXEL(x) odds[x] += weights[1] * f_max(sum[x] + weights[0], 0);
    }
    EACH_PIXEL(x) survey->grid.valid[x] *= (float)(odds[x] + weights[0] <= 0);
}

float orb_add_signals(orb_survey *survey, orb_columns *sums) {
    orb_grid *grid = &survey->grid;
    orb_run *bins = memset(survey->factors, 0, MOST_FACTORS * sizeof(orb_run)), valid, values;
    _Static_assert((int)MOST_BINS <= MOST_FACTORS, "the bins borrow the factors' room");
    EACH_PIXEL(x) valid[x] = 1;
    for (uint32_t band = 0; band < survey->reference.bands; band++) {
        orb_reference_band own = survey->reference.band[band];
        if (own.scale == 0) continue;
        const orb_band_correction *mix = survey->correction->bands + band;
        float gain = mix->gain, offset = mix->offset - own.zero + own.floor, sharpness = 1 / own.scale;
        float darkest = DARKEST * exponential(own.mean);
        orb_grid_mix(grid, mix, values);
        EACH_PIXEL(x) valid[x] = values[x] == values[x] ? valid[x] : 0;
        EACH_PIXEL(x) values[x] = f_max(values[x] * gain + offset, darkest);
        EACH_PIXEL(x) values[x] = (natural_log(values[x]) - own.mean) * sharpness;
        add_scaled(bins[own.bin], own.weight, values);
        memcpy(grid->signals[band], values, sizeof values);
    }
    memcpy(grid->valid, valid, sizeof valid);
    screen(survey, (const orb_run *)bins);
    add_scaled(sums->pixels, 1, grid->valid);
    for (uint32_t band = 0; band < survey->reference.bands; band++) {
        EACH_PIXEL(x)
        values[x] = survey->reference.band[band].scale != 0 ? grid->signals[band][x] * grid->valid[x] : 0;
        memcpy(grid->signals[band], values, sizeof values);
        add_scaled(sums->signals[band], 1, values);
    }
    return total(valid);
}

void orb_project(orb_survey *survey, const orb_run *signals) {
    memset(survey->factors, 0, MOST_FACTORS * sizeof(orb_run));
    for (size_t band = 0; band < survey->reference.bands; band++)
        for (size_t k = 0; k < survey->reference.factors; k++)
            add_scaled(survey->factors[k], loading(&survey->reference, band, k), signals[band]);
}

float orb_read_signals(orb_survey *survey) {
    const orb_reference *reference = &survey->reference;
    double sums[MOST_FACTORS] = {0}, squares[MOST_FACTORS] = {0};
    for (uint32_t run = 0; run < survey->grid.runs; run++) {
        orb_grid_read(&survey->grid, run);
        survey->pixels += orb_add_signals(survey, survey->halves + (2 * run >= survey->grid.runs));
        orb_project(survey, (const orb_run *)survey->grid.signals);
        for (size_t k = 0; k < reference->factors; k++) {
            sums[k] += total(survey->factors[k]);
            squares[k] += dot(survey->factors[k], survey->factors[k]);
        }
    }
    survey->passed = total(survey->halves[0].pixels) + total(survey->halves[1].pixels);
    float count = f_max(survey->passed, 1), found = 0, trained = 1e-30f;
    for (size_t band = 0; band < reference->bands; band++)
        survey->means[band] =
            (total(survey->halves[0].signals[band]) + total(survey->halves[1].signals[band])) / count;
    for (size_t k = 0; k < reference->factors; k++) {
        float own = reference->ground[pair(k, k)];
        found += clamped((float)((squares[k] - sums[k] * sums[k] / count) / count), 0, own);
        trained += own;
    }
    return clamped(found / trained, 0, 1);
}
