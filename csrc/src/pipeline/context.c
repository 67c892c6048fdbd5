/* Neighbourhood means of the projected features. */
#include "pipeline.h"

/* Columns of zeros between the rows of sums, for windows that reach past an edge. */
static size_t margin(const orb_context *context) { return round_up(context->reach, 8); }

static uint32_t ring_rows(const orb_context *context) { return 2 * context->reach + 2; }

static int16_t *ring_row(const orb_context *context, uint32_t row) {
    return context->ring + row % ring_rows(context) * (context->features + 2) * context->pitch;
}

void orb_context_lay_out(orb_context *context, const orb_kernels *kernels, const orb_model *model,
                         uint32_t width, orb_arena *arena) {
    *context = (orb_context){
        .kernels = kernels,
        .model = model,
        .features = parts_of(model)->layers[0].outputs,
        .width = width,
        .reach = parts_of(model)->reach,
        .pitch = round_up(width, WIDEST_LANES),
    };
    context->sums_pitch = context->pitch + margin(context);
    uint64_t channels = context->features + 1;
    context->ring = arena_take(arena, ring_rows(context) * (channels + 1) * context->pitch, sizeof(int16_t));
    context->nothing = arena_take(arena, context->pitch, sizeof(int16_t));
    /* A tile may start at any column, so its spare lanes can lie past the last row's end. */
    for (uint32_t i = 0; i < model->radius_count; i++)
        context->sums[i] =
            arena_take(arena, margin(context) + channels * context->sums_pitch + TILE, sizeof(int32_t));
}

void orb_context_store(const orb_context *context, uint32_t column, uint32_t lanes, const int16_t *features,
                       const int32_t *valid, const int32_t *known) {
    int16_t *row = ring_row(context, context->stored) + column;
    context->kernels->keep(features, known, context->features, lanes, row, context->pitch);
    context->kernels->keep(features, valid, 0, lanes, row + (context->features + 1) * context->pitch, 0);
}

/* A row outside the scene has one channel of zeros, which stands for all. */
static const int16_t *row_or_nothing(const orb_context *context, int64_t row, size_t *pitch) {
    bool inside = row >= 0 && row < context->stored;
    *pitch = inside ? context->pitch : 0;
    return inside ? ring_row(context, (uint32_t)row) : context->nothing;
}

void orb_context_advance(orb_context *context, bool row_was_stored) {
    context->stored += row_was_stored;
    int64_t centre = (int64_t)context->advanced++ - context->reach;
    for (uint32_t i = 0; i < context->model->radius_count; i++) {
        int64_t radius = context->model->radii[i];
        size_t entering_pitch, leaving_pitch;
        const int16_t *entering = row_or_nothing(context, centre + radius, &entering_pitch);
        const int16_t *leaving = row_or_nothing(context, centre - radius - 1, &leaving_pitch);
        int32_t *sums = context->sums[i] + margin(context);
        for (size_t channel = 0; channel <= context->features; channel++)
            context->kernels->slide(sums + channel * context->sums_pitch, entering + channel * entering_pitch,
                                    leaving + channel * leaving_pitch, context->width);
    }
}

static const int16_t *current_row(const orb_context *context) {
    return ring_row(context, context->advanced - 1 - context->reach);
}

void orb_context_masks(const orb_context *context, uint32_t column, uint32_t lanes, int32_t *valid,
                       int32_t *known) {
    const int16_t *own = current_row(context) + context->features * context->pitch + column;
    for (size_t x = 0; x < lanes; x++) known[x] = -own[x], valid[x] = -own[context->pitch + x];
}

void orb_context_load(const orb_context *context, uint32_t column, uint32_t lanes, int16_t *out) {
    const int16_t *own = current_row(context) + column;
    for (size_t feature = 0; feature < context->features; feature++, own += context->pitch, out += TILE)
        memcpy(out, own, lanes * sizeof *out);
    for (uint32_t i = 0; i < context->model->radius_count; i++, out += context->features * TILE)
        context->kernels->means(context->sums[i] + margin(context) + column, context->sums_pitch,
                                context->features, context->model->radii[i], lanes, out);
}
