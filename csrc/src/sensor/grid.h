/* The even grid of pixels that the first pass looks at, read RUN pixels at a time. */
#ifndef ORB_GRID_H
#define ORB_GRID_H

#include "../arena.h"
#include "../format/reference.h"
#include "../storage.h"
#include "arithmetic.h"
#include "samples.h"

enum { GRID_RUNS = 32, GRID_PIXELS = GRID_RUNS * RUN };

typedef struct {
    const orb_capture *capture;
    orb_encoding encoding;
    uint32_t rows, columns, pixels, runs;
    bool failed;

    /* Stored values as [run][band of the capture], with NaN for no data: all runs, or room for one. */
    orb_run *stored;
    bool keeps_all;
    uint32_t kept; /* runs so far */
    uint8_t *buffer;
    uint64_t buffered_from, buffered_to;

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

#endif
