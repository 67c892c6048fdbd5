/* The row pipeline: bands, screen, projection, context, network, smoother. Pixels that have no data or fail
 * the screen take no part in what follows it, so runs of them are passed over. */
#include "pipeline.h"

struct orb_stream {
    const orb_model *model;
    const orb_kernels *kernels;
    orb_band_loader loader;
    bool screens;
    orb_window window; /* the pixels that come in; the smoother has those that are classified */
    orb_context context;
    orb_smoother smoother;

    /* One tile on its way through. Layers take turns to write to the two `units`; bands go in the first. */
    int16_t *features, *units[2];
    int32_t *logits, *valid, *known; /* `known` pixels have data and pass the screen */
    float *novelty;
    orb_second_explanation second;
};

/* Fixed, so that a budget that fits on the ground fits on a 32-bit board, and the reverse. */
enum { STREAM_BYTES = 1024 };
_Static_assert(sizeof(struct orb_stream) <= STREAM_BYTES, "the stream has outgrown its place");

/* A vector that begins in a row's last WIDEST_LANES pixels may end in the next row's first. */
static int16_t *take_tile(orb_arena *arena, uint32_t units) {
    return arena_take(arena, round_up(units, GROUP) * TILE + WIDEST_LANES, sizeof(int16_t));
}

static uint32_t projected_count(const orb_model *model) { return parts_of(model)->layers[0].outputs; }

static void lay_out(orb_stream *stream, const orb_model *model, const orb_options *options,
                    const orb_window *window, const orb_window *inner, orb_arena *arena) {
    const orb_model_parts *parts = parts_of(model);
    *stream = (orb_stream){.model = model, .kernels = orb_select_kernels(options->isa), .window = *window};
    uint32_t units[2] = {
        larger(model->bands, parts->novelty.whitening.outputs),
        larger(parts->screen[1].outputs, 2 * round_up(parts->novelty.distances.outputs, GROUP))};
    uint32_t features = parts->layer_count > 1 ? parts->layers[1].inputs : 0;
    for (uint32_t i = 1; i + 1 < parts->layer_count; i++)
        units[1 - i % 2] = larger(units[1 - i % 2], parts->layers[i].outputs);
    orb_loader_lay_out(&stream->loader, stream->kernels, model, arena);
    stream->features = take_tile(arena, larger(features, parts->screen[0].outputs));
    stream->units[0] = take_tile(arena, units[0]);
    stream->units[1] = take_tile(arena, units[1]);
    stream->logits = arena_take(arena, round_up(model->classes, GROUP) * TILE, sizeof(int32_t));
    stream->valid = arena_take(arena, TILE, sizeof(int32_t));
    stream->known = arena_take(arena, TILE, sizeof(int32_t));
    stream->screens = options->doubt && parts->screen[0].outputs;
    if (!inner) return;
    stream->novelty = arena_take(arena, TILE, sizeof(float));
    orb_second_lay_out(&stream->second, model, arena);
    if (model->radius_count)
        orb_context_lay_out(&stream->context, stream->kernels, model, window->width, arena);
    orb_options scoring = *options;
    scoring.novelty |= options->doubt && orb_model_has_novelty(model);
    orb_smoother_lay_out(&stream->smoother, &scoring, model->classes, inner, arena);
    if (!options->novelty) stream->smoother.row.novelty = NULL;
}

orb_options orb_default_options(const orb_model *model) {
    return (orb_options){
        .smoothing = model->smoothing, .novel_above = parts_of(model)->novelty.threshold, .doubt = true};
}

uint32_t orb_halo(const orb_model *model, const orb_options *options) {
    return parts_of(model)->reach + orb_smoothing_halo(&options->smoothing);
}

size_t orb_stream_bytes_within(const orb_model *model, const orb_options *options, const orb_window *window,
                               const orb_window *inner) {
    if (orb_check_options(options, model->classes, window->width) != ORB_OK) return 0;
    orb_stream stream;
    orb_arena arena = {0};
    arena_take(&arena, 1, STREAM_BYTES);
    lay_out(&stream, model, options, window, inner, &arena);
    return arena_measured(&arena);
}

size_t orb_stream_arena_bytes(const orb_model *model, const orb_options *options, uint32_t width) {
    orb_window window = {0, 0, width};
    return orb_stream_bytes_within(model, options, &window, &window);
}

orb_status orb_stream_open_within(orb_stream **stream, const orb_model *model, const orb_options *options,
                                  const orb_encoding *encoding, const orb_window *window,
                                  const orb_window *inner, void *memory) {
    orb_status status = orb_check_options(options, model->classes, window->width);
    if (status != ORB_OK) return status;
    if (options->novelty && !orb_model_has_novelty(model)) return ORB_BAD_OPTIONS;
    if (!orb_sample_bytes(encoding->sample)) return ORB_BAD_CAPTURE;
    if (options->correction &&
        !orb_correction_is_valid(options->correction, model->bands, window->first_column, window->width))
        return ORB_BAD_OPTIONS;
    orb_arena arena = arena_over(memory);
    *stream = arena_take(&arena, 1, STREAM_BYTES);
    lay_out(*stream, model, options, window, inner, &arena);
    orb_loader_start(&(*stream)->loader, encoding, options->correction);
    if (inner && (*stream)->smoother.options.novelty && options->doubt && options->correction)
        orb_second_start(&(*stream)->second, (*stream)->kernels, model, options->correction,
                         (*stream)->units[0], (*stream)->features);
    return ORB_OK;
}

orb_status orb_stream_open(orb_stream **stream, const orb_model *model, const orb_options *options,
                           const orb_encoding *encoding, const orb_window *window, void *memory,
                           size_t arena_bytes) {
    if (arena_bytes < orb_stream_arena_bytes(model, options, window->width)) return ORB_ARENA_TOO_SMALL;
    return orb_stream_open_within(stream, model, options, encoding, window, window, memory);
}

const int16_t *orb_stream_features(const orb_stream *stream) { return stream->features; }

static void run(const orb_stream *stream, const orb_layer *layer, const int16_t *in, orb_layer_output out,
                uint32_t lanes) {
    stream->kernels->layer[layer->kind](layer, in, out, lanes);
}

/* Takes pixels from their features, or from their bands if the model has one layer, to [class][pitch]
 * probabilities and, if the smoother carries it, to novelty. */
static void ask_network(const orb_stream *stream, const int16_t *features, uint32_t lanes,
                        float *probabilities, size_t pitch, float *novelty) {
    const orb_model_parts *parts = parts_of(stream->model);
    const orb_novelty_head *head = &parts->novelty;
    uint32_t last = parts->layer_count - 1, classes = stream->model->classes;
    const int16_t *in = features;
    for (uint32_t i = 1; i < last; i++) {
        int16_t *out = stream->units[1 - i % 2];
        run(stream, &parts->layers[i], in, (orb_layer_output){.narrow = out}, lanes);
        in = out;
    }
    run(stream, &parts->layers[last], in, (orb_layer_output){.wide = stream->logits}, lanes);
    stream->kernels->softmax(stream->logits, parts->logit_scales, classes, lanes, probabilities, pitch);
    if (!stream->smoother.options.novelty) return;
    int32_t *sums = (void *)stream->units[1];
    run(stream, &head->whitening, features, (orb_layer_output){.narrow = stream->units[0]}, lanes);
    run(stream, &head->distances, stream->units[0], (orb_layer_output){.wide = sums}, lanes);
    stream->kernels->novelty(head, stream->units[0], sums, probabilities, pitch, classes, lanes, novelty);
}

/* To the smoother a screened pixel has no data, and its novelty, well past any that the model knows, tells it
 * apart. */
static void mark_tile(const orb_stream *stream, uint32_t column, uint32_t count) {
    const orb_strip *input = &stream->smoother.input;
    float screened =
        2 * orb_model_unknown_above(stream->model) - parts_of(stream->model)->novelty.threshold + 1;
    memcpy(input->valid + column, stream->known, count * sizeof(int32_t));
    for (size_t x = 0; x < count; x++)
        input->novelty[column + x] = stream->valid[x] ? screened : not_a_number();
}

/* Fills up to a tile of the smoother's input, which is marked already. */
static void score(const orb_stream *stream, int16_t *features, uint32_t column, uint32_t lanes) {
    const orb_strip *input = &stream->smoother.input;
    const orb_second_explanation *second = &stream->second;
    size_t pitch = stream->smoother.input_pitch;
    uint32_t classes = stream->model->classes;
    ask_network(stream, features, lanes, input->unary + column, pitch, stream->novelty);
    if (second->odds > 0) {
        orb_second_shift(second, lanes, features);
        ask_network(stream, features, lanes, second->answers, TILE, second->answers + classes * TILE);
        stream->kernels->blend(second->answers, second->odds, classes, lanes, input->unary + column, pitch,
                               stream->novelty);
    }
    for (size_t x = 0; x < lanes; x++)
        if (input->valid[column + x]) input->novelty[column + x] = stream->novelty[x];
}

static uint32_t count_at(const orb_window *window, uint32_t column) {
    return smaller(window->width - column, TILE);
}

static uint32_t lanes_at(const orb_window *window, uint32_t column) {
    return round_up(count_at(window, column), WIDEST_LANES);
}

static const orb_row *doubted(orb_stream *stream, const orb_row *row) {
    if (row && stream->smoother.options.doubt) orb_doubt_row(stream->model, &stream->smoother);
    return row;
}

static const orb_row *advance_context(orb_stream *stream, bool row_was_stored) {
    const orb_context *context = &stream->context;
    const orb_window *inner = &stream->smoother.window;
    orb_context_advance(&stream->context, row_was_stored);
    if (context->advanced <= context->reach + (inner->first_row - stream->window.first_row)) return NULL;
    uint32_t left = inner->first_column - stream->window.first_column;
    for (uint32_t column = 0; column < inner->width; column += TILE) {
        orb_context_masks(context, left + column, count_at(inner, column), stream->valid, stream->known);
        mark_tile(stream, column, count_at(inner, column));
    }
    /* Each tile begins at the next known pixel. */
    const int32_t *known = stream->smoother.input.valid;
    for (uint32_t column = 0, lanes; column < inner->width; column += larger(lanes, 1)) {
        lanes = known[column] ? trimmed(known + column, count_at(inner, column)).count : 0;
        if (!lanes) continue;
        orb_context_load(context, left + column, lanes, stream->features);
        score(stream, stream->features, column, lanes);
    }
    return orb_smoother_push(&stream->smoother);
}

static void admit_tile(const orb_stream *stream, uint32_t column) {
    uint32_t count = count_at(&stream->window, column);
    if (stream->model->radius_count) {
        orb_context_store(&stream->context, column, lanes_at(&stream->window, column), stream->features,
                          stream->valid, stream->known);
        return;
    }
    mark_tile(stream, column, count);
    orb_lanes known = trimmed(stream->known, count);
    int16_t *features = parts_of(stream->model)->layer_count > 1 ? stream->features : stream->units[0];
    if (known.count) score(stream, features + known.first, column + known.first, known.count);
}

static const orb_row *end_row(orb_stream *stream) {
    bool has_context = stream->model->radius_count;
    return doubted(stream,
                   has_context ? advance_context(stream, true) : orb_smoother_push(&stream->smoother));
}

static void screen_tile(const orb_stream *stream, uint32_t lanes) {
    const orb_layer *screen = parts_of(stream->model)->screen;
    memcpy(stream->known, stream->valid, lanes * sizeof *stream->known);
    if (!stream->screens) return;
    run(stream, screen, stream->units[0], (orb_layer_output){.narrow = stream->features}, lanes);
    run(stream, screen + 1, stream->features, (orb_layer_output){.narrow = stream->units[1]}, lanes);
    run(stream, screen + 2, stream->units[1], (orb_layer_output){.wide = stream->logits}, lanes);
    for (size_t x = 0; x < lanes; x++) stream->known[x] &= -(int32_t)(stream->logits[x] <= 0);
}

/* Leaves the bands in the first `units` and, if the model has more than one layer, the projection of the
 * known pixels in `features`. */
static void load_and_project(const orb_stream *stream, orb_pixels row, uint32_t column) {
    const orb_model_parts *parts = parts_of(stream->model);
    uint32_t count = count_at(&stream->window, column);
    orb_pixels pixels = {row.first + column * row.pixel_stride, row.pixel_stride, row.band_stride};
    orb_load_tile(&stream->loader, pixels, stream->window.first_column + column, count, stream->units[0],
                  stream->valid);
    screen_tile(stream, lanes_at(&stream->window, column));
    orb_lanes known = trimmed(stream->known, count);
    if (parts->layer_count > 1 && known.count)
        run(stream, parts->layers, stream->units[0] + known.first,
            (orb_layer_output){.narrow = stream->features + known.first}, known.count);
}

const orb_row *orb_stream_push(orb_stream *stream, const void *samples, size_t pixel_stride,
                               size_t band_stride) {
    for (uint32_t column = 0; column < stream->window.width; column += TILE) {
        load_and_project(stream, (orb_pixels){samples, pixel_stride, band_stride}, column);
        admit_tile(stream, column);
    }
    return end_row(stream);
}

size_t orb_projected_tile_bytes(const orb_model *model) {
    bool shrinks = parts_of(model)->layer_count > 1 && projected_count(model) < model->bands;
    return shrinks ? (projected_count(model) + 1) * TILE * sizeof(int16_t) : 0;
}

bool orb_stream_project(orb_stream *stream, orb_pixels row, const orb_storage *out, uint64_t offset) {
    size_t size = orb_projected_tile_bytes(stream->model);
    for (uint32_t column = 0; column < stream->window.width; column += TILE, offset += size) {
        load_and_project(stream, row, column);
        uint32_t projected = projected_count(stream->model), lanes = lanes_at(&stream->window, column);
        stream->kernels->keep(stream->features, stream->known, projected, lanes, stream->units[0], TILE);
        int16_t *states = stream->units[0] + projected * TILE;
        for (size_t x = 0; x < lanes; x++) states[x] = (int16_t)(states[x] - stream->valid[x]);
        if (!storage_write(out, offset, stream->units[0], size)) return false;
    }
    return true;
}

/* A window's tile begins at any column, so it may come from two stored ones. */
static bool read_projected(const orb_stream *stream, const orb_storage *in, uint64_t offset, uint32_t column,
                           uint32_t count) {
    size_t size = orb_projected_tile_bytes(stream->model);
    memset(stream->valid, 0, TILE * sizeof *stream->valid);
    memset(stream->known, 0, TILE * sizeof *stream->known);
    for (uint32_t done = 0, part; done < count; done += part, column += part) {
        part = smaller(count - done, TILE - column % TILE);
        if (!storage_read(in, offset + (uint64_t)(column / TILE) * size, stream->units[0], size))
            return false;
        const int16_t *stored = stream->units[0] + column % TILE;
        for (size_t feature = 0; feature < projected_count(stream->model); feature++, stored += TILE)
            memcpy(stream->features + feature * TILE + done, stored, part * sizeof *stored);
        for (size_t x = 0; x < part; x++) {
            stream->valid[done + x] = -(int32_t)(stored[x] > 0);
            stream->known[done + x] = -(int32_t)(stored[x] > 1);
        }
    }
    return true;
}

bool orb_stream_push_projected(orb_stream *stream, const orb_storage *in, uint64_t offset,
                               uint32_t first_column, const orb_row **finished) {
    for (uint32_t column = 0; column < stream->window.width; column += TILE) {
        if (!read_projected(stream, in, offset, first_column + column, count_at(&stream->window, column)))
            return false;
        admit_tile(stream, column);
    }
    *finished = end_row(stream);
    return true;
}

const orb_row *orb_stream_drain(orb_stream *stream) {
    const orb_context *context = &stream->context;
    while (context->advanced < context->stored + context->reach) {
        const orb_row *row = advance_context(stream, false);
        if (row) return doubted(stream, row);
    }
    return doubted(stream, orb_smoother_drain(&stream->smoother));
}
