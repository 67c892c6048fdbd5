/* Neighbourhood means of the projected features, from running column sums. Sums are integers, so they do
 * not drift and do not depend on where a window began. */
#ifndef ORB_CONTEXT_H
#define ORB_CONTEXT_H

#include "../arena.h"
#include "../kernels/kernels.h"

typedef struct {
    const orb_kernels *kernels;
    const orb_model *model;
    uint32_t features, width;
    uint32_t reach; /* the largest radius: how many rows the means lag behind */
    size_t pitch, sums_pitch;
    int16_t *ring;    /* [row][feature, then 1 where known, then 1 where there is data][pitch] */
    int16_t *nothing; /* a row outside the scene */
    int32_t *sums[ORB_MAX_RADII];
    uint32_t stored, advanced; /* rows taken; those and the empty ones that followed them */
} orb_context;

uint32_t orb_context_reach(const orb_model *model);

void orb_context_lay_out(orb_context *context, const orb_kernels *kernels, const orb_model *model,
                         uint32_t width, orb_arena *arena);

/* Keeps a tile of the coming row. Only its `known` pixels count in the means. */
void orb_context_store(const orb_context *context, uint32_t column, uint32_t lanes, const int16_t *features,
                       const int32_t *valid, const int32_t *known);

/* Moves down a row, past a stored one or past the scene's end. The row that can then be loaded is
 * `advanced - 1 - reach`. */
void orb_context_advance(orb_context *context, bool row_was_stored);

/* The masks that were stored with a tile of the current row. */
void orb_context_masks(const orb_context *context, uint32_t column, uint32_t lanes, int32_t *valid,
                       int32_t *known);

/* A tile of the current row: its features, then their means for each radius. */
void orb_context_load(const orb_context *context, uint32_t column, uint32_t lanes, int16_t *out);

#endif
