/* What the steps of the first pass share. */
#ifndef ORB_SURVEY_H
#define ORB_SURVEY_H

#include "../arena.h"
#include "../format/reference.h"
#include "../storage.h"
#include "arithmetic.h"
#include "samples.h"

/* ---- The even grid of pixels that it looks at, read RUN pixels at a time ---- */

enum { GRID_RUNS = 32, GRID_PIXELS = GRID_RUNS * RUN };

typedef struct {
    const orb_capture *capture;
    orb_encoding encoding;
    uint32_t rows, columns, pixels, runs;
    orb_read_ahead ahead;

    /* Stored values as [run][band of the capture], with NaN for no data: all runs, or room for one. */
    orb_run *stored;
    bool keeps_all;
    uint32_t kept; /* runs so far */

    /* The run that was read last. */
    const orb_run *values;
    orb_run *signals; /* [band of the model] */
    orb_run valid;    /* 1 where the signals count, or else 0 */
} orb_grid;

void orb_grid_lay_out(orb_grid *grid, const orb_capture *capture, uint32_t bands, bool keeps_all,
                      orb_arena *arena);

void orb_grid_read(orb_grid *grid, uint32_t run);

/* Reads adjacent columns of one of the grid's rows instead. */
void orb_grid_read_columns(orb_grid *grid, uint32_t row, uint32_t first_column);

/* One band of the model in the run that was read, in stored units, before its gain and offset. */
void orb_grid_mix(const orb_grid *grid, const orb_band_correction *mix, orb_run out);

/* ---- What it finds there ---- */

#define FEWEST_PIXELS 64 /* of the grid; fewer say too little of the camera */
/* The variance of a band's signal that networks are trained to bear: a gain that is 1% off. */
#define BORNE_VARIANCE 0.25f

typedef struct {
    float least, most, present, at_most;
} orb_band_extremes;

/* Sums of the signals of the pixels that pass the screen, for each of RUN columns. */
typedef struct {
    orb_run *signals; /* [band] */
    orb_run pixels;
} orb_columns;

typedef struct {
    const orb_sensor *sensor;
    orb_reference reference;
    orb_correction *correction;
    orb_grid grid;
    orb_band_extremes *extremes; /* [band] */

    orb_columns halves[2]; /* of the grid's upper rows and its lower */
    float *means;          /* [band]: of the signals of the pixels that pass the screen */
    float pixels, passed;  /* of the grid: that have data, and that pass */
    orb_run *factors;      /* [MOST_FACTORS] */
    double *matrix;        /* [MOST_FACTORS][MOST_FACTORS] */
} orb_survey;

/* Whether most of what varies from band to band can only be the camera's doing. */
static inline bool has_many_bands(const orb_survey *survey) { return survey->reference.bands > MOST_FACTORS; }

static inline float loading(const orb_reference *reference, size_t band, size_t factor) {
    return reference->loadings[band * reference->factors + factor] * LOADING_STEP;
}

/* How much a band says of the camera's gains. Dark and absorbed bands say little. */
static inline float clarity(const orb_reference *reference, size_t band) {
    float scale = reference->band[band].scale;
    return scale != 0 ? 1 / (scale * scale) : 0;
}

/* The share of a variance from band to band that shows across the factors. */
static inline float share_across(const orb_reference *reference) {
    return f_max(1 - (float)reference->factors / (float)reference->bands, 0.5f);
}

/* Makes dead, stuck and saturated bands from their neighbours. False if too many are dead for that. */
bool orb_replace_faulty_bands(orb_survey *survey);

/* Leaves the signals of the run that was read in the grid, and adds those that pass the screen to `sums`.
 * Returns the pixels with data. */
float orb_add_signals(orb_survey *survey, orb_columns *sums);

/* Sets the survey's `factors` to those of [band] signals. */
void orb_project(orb_survey *survey, const orb_run *signals);

/* Reads the grid's signals into `halves` and `means`. Returns how much of the variety of training's ground
 * they have, from 0 to 1. */
float orb_read_signals(orb_survey *survey);

/* Fills the correction's stripes and returns true, if the capture has more than networks bear. */
bool orb_find_stripes(orb_survey *survey);

/* Takes ripple out of the correction's gains, and gives it a second explanation if it needs one. */
void orb_explain(orb_survey *survey, float variety);

#endif
