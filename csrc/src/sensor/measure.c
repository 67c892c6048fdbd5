/* The first pass over a capture: its check against the model, and what to correct. */
#include "survey.h"

#define SPIKE 100.0f

/* Returns room for the capture's bands. */
static orb_band *lay_out(orb_survey *survey, const orb_capture *capture, bool keeps_all, orb_arena *arena) {
    uint32_t bands = survey->sensor->reference.size ? survey->sensor->count : 0;
    orb_grid_lay_out(&survey->grid, capture, bands, keeps_all, arena);
    survey->extremes = arena_take(arena, bands, sizeof *survey->extremes);
    survey->means = arena_take(arena, bands, sizeof *survey->means);
    survey->halves[0].signals = arena_take(arena, bands, sizeof(orb_run));
    survey->halves[1].signals = arena_take(arena, bands, sizeof(orb_run));
    survey->factors = arena_take(arena, MOST_FACTORS, sizeof(orb_run));
    survey->matrix = arena_take(arena, MOST_FACTORS * MOST_FACTORS, sizeof *survey->matrix);
    return arena_take(arena, capture->bands, sizeof(orb_band));
}

static size_t arena_for(const orb_sensor *sensor, const orb_capture *capture, bool keeps_all) {
    orb_arena arena = {0};
    arena_take(&arena, 1, sizeof(orb_survey));
    lay_out(&(orb_survey){.sensor = sensor}, capture, keeps_all, &arena);
    return arena_measured(&arena);
}

orb_arena_range orb_measure_arena_bytes(const orb_sensor *sensor, const orb_capture *capture) {
    return (orb_arena_range){arena_for(sensor, capture, false), arena_for(sensor, capture, true)};
}

/* Which pixels of a run say something of the units: not fill that nobody declared, which has one value in
 * every band, and not a spike far above most of the others. */
static void find_telling(const orb_grid *grid, orb_run telling) {
    uint32_t count = grid->capture->bands;
    orb_run peak = {0}, varies;
    EACH_PIXEL(x) varies[x] = count < 3;
    for (uint32_t band = 0; band < count; band++) {
        EACH_PIXEL(x) peak[x] = f_max(magnitude(grid->values[band][x]), peak[x]);
        EACH_PIXEL(x) varies[x] += grid->values[band][x] != grid->values[0][x];
    }
    EACH_PIXEL(x) {
        int votes = 0;
        EACH_PIXEL(other)
        if (varies[other] > 0 && peak[other] > 0) votes += peak[x] / SPIKE > peak[other] ? -1 : 1;
        telling[x] = varies[x] > 0 && peak[x] > 0 && votes > 0;
    }
}

static void find_means(orb_grid *grid, orb_band *bands) {
    uint32_t count = grid->capture->bands;
    for (uint32_t band = 0; band < count; band++) bands[band].mean = bands[band].deviation = 0;
    for (uint32_t run = 0; run < grid->runs; run++) {
        orb_run telling;
        orb_grid_read(grid, run);
        find_telling(grid, telling);
        for (uint32_t band = 0; band < count; band++) {
            orb_run counted, values;
            EACH_PIXEL(x) counted[x] = (telling[x] > 0) & (grid->values[band][x] == grid->values[band][x]);
            EACH_PIXEL(x) values[x] = clamped(grid->values[band][x], -1e30f, 1e30f);
            bands[band].mean += dot(counted, values);
            bands[band].deviation += total(counted); /* the check reads none, so it holds the count */
        }
    }
    for (uint32_t band = 0; band < count; band++) bands[band].mean /= f_max(bands[band].deviation, 1);
}

/* The Taylor series, good to 1e-7 up to a right angle. */
static float sine(float degrees) {
    float angle = degrees * 0.017453293f, sum = 1;
    for (float power = 13; power > 1; power -= 2) sum = 1 - sum * angle * angle / (power * (power - 1));
    return sum * angle;
}

/* The capture's light over that of training, as far as both declare it. Declared gains give physical
 * values, which no exposure changes. */
static float declared_light(const orb_survey *survey, const orb_band *declared) {
    const orb_capture *capture = survey->grid.capture;
    const orb_reference_settings *trained = &survey->reference.settings;
    float light = 1;
    if (trained->sun > 0 && capture->sun_elevation > 0 && capture->sun_elevation <= 90)
        light *= sine(capture->sun_elevation) / trained->sun;
    if (trained->exposure > 0 && within(capture->exposure_time, 1e-9f, 1e9f) &&
        (declared->gain == 0 || declared->gain == 1))
        light *= capture->exposure_time / trained->exposure;
    return within(light, 1 - 1e-6f, 1 + 1e-6f) ? 1 : clamped(light, 1e-4f, 1e4f);
}

static void correct(orb_survey *survey) {
    orb_findings *findings = &survey->correction->findings;
    findings->verdict = findings->brightness == 1 ? ORB_UNCHANGED : ORB_CORRECTED;
    if (!orb_replace_faulty_bands(survey)) {
        findings->verdict = ORB_UNFAMILIAR;
        findings->trust = 0;
    } else if (survey->reference.factors) {
        float variety = orb_read_signals(survey);
        if (survey->pixels < FEWEST_PIXELS) findings->verdict = ORB_TOO_SMALL;
        else if (survey->passed < FEWEST_PIXELS) findings->verdict = ORB_UNFAMILIAR;
        else {
            findings->destriped = orb_find_stripes(survey);
            orb_explain(survey, variety);
        }
    }
}

orb_status orb_measure(const orb_sensor *sensor, const orb_capture *capture, bool corrects,
                       orb_correction *correction, uint32_t *missing, void *memory, size_t arena_bytes) {
    orb_status status = orb_check_layout(capture);
    if (status != ORB_OK) return status;
    orb_arena_range needed = orb_measure_arena_bytes(sensor, capture);
    if (arena_bytes < needed.least) return ORB_ARENA_TOO_SMALL;
    orb_arena arena = arena_over(memory);
    orb_survey *survey = arena_take(&arena, 1, sizeof *survey);
    survey->sensor = sensor;
    survey->correction = correction;
    if (sensor->reference.size && !orb_read_reference(&survey->reference, sensor->reference, sensor->count))
        return ORB_MALFORMED;
    orb_band *declared = lay_out(survey, capture, arena_bytes >= needed.ample, &arena);

    if (capture->declared) memcpy(declared, capture->declared, capture->bands * sizeof *declared);
    survey->grid.encoding = orb_encoding_for(sensor, NULL, capture->encoding);
    find_means(&survey->grid, declared);
    float light = declared_light(survey, declared);
    for (uint32_t band = 0; band < capture->bands; band++) declared[band].mean /= light;
    status = orb_match_bands(sensor, declared, capture->bands, correction, missing);
    if (status != ORB_OK) return status;
    correction->first_column = capture->first_column;
    correction->columns = capture->width;
    correction->findings.brightness = light;
    for (uint32_t band = 0; light != 1 && band < sensor->count; band++)
        if (survey->reference.band[band].scale != 0)
            scale_about(correction->bands + band, survey->reference.band[band].zero, 1 / light);
    if (corrects && sensor->reference.size && correction->findings.verdict != ORB_OTHER_UNITS) {
        survey->grid.encoding = orb_encoding_for(sensor, correction, capture->encoding);
        if (correction->findings.converted) survey->grid.kept = 0; /* another no-data value may apply */
        correct(survey);
    }
    return survey->grid.ahead.failed ? ORB_STORAGE_FAILED : ORB_OK;
}
