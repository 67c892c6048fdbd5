/* Cuts a stored capture into windows that fit the arena. Each has halos, so the cuts leave no trace: the
 * network scores what the smoother needs of the kept pixels, and bands are read for the context of those. */
#include "pipeline.h"

enum {
    FEWEST_COLUMNS = 4,
    SHORT_READ = 256 /* pixels; runs of a band below this cost more to fetch than to go through scratch */
};

typedef struct {
    const orb_model *model;
    const orb_options *options;
    const orb_capture *capture;
    const orb_maps *maps;
    const orb_storage *projected; /* null: windows read the capture */
    orb_seen_pixel *seen;         /* not null: takes the one kept pixel, in place of the maps */
} job;

typedef struct {
    uint32_t first, end;
} span;

static span with_halo(span kept, uint32_t halo, uint32_t size) {
    return (span){kept.first - smaller(kept.first, halo), smaller(kept.end + halo, size)};
}

static uint32_t smoothing_halo(const job *work) { return orb_smoothing_halo(&work->options->smoothing); }

static orb_window window_of(const job *work, uint32_t row, span columns) {
    return (orb_window){work->capture->first_row + row, work->capture->first_column + columns.first,
                        columns.end - columns.first};
}

static uint64_t fetch_bytes(const job *work, uint32_t width) {
    return work->projected ? 0 : orb_fetch_bytes(work->capture, width);
}

/* For a window that scores this many columns. */
static size_t window_bytes(const job *work, uint32_t scored) {
    orb_window inner = {0, 0, smaller(scored, work->capture->width)};
    orb_window window = {0, 0, smaller(scored + 2 * parts_of(work->model)->reach, work->capture->width)};
    return arena_of_two(fetch_bytes(work, window.width),
                        orb_stream_bytes_within(work->model, work->options, &window, &inner));
}

/* For projecting this many columns at a time. */
static size_t projector_bytes(const job *work, uint32_t columns) {
    orb_window window = {0, 0, smaller(columns, work->capture->width)};
    return arena_of_two(orb_fetch_bytes(work->capture, window.width),
                        orb_stream_bytes_within(work->model, work->options, &window, NULL));
}

/* The most columns, in whole steps, whose `bytes` fit; at least the capture's width if that does. */
static uint32_t widest_that_fits(const job *work, size_t (*bytes)(const job *, uint32_t), uint32_t step,
                                 size_t arena_bytes) {
    uint32_t fits = 0, too_many = round_up(work->capture->width, step) / step + 1;
    while (fits + 1 < too_many) {
        uint32_t steps = (fits + too_many) / 2;
        if (bytes(work, steps * step) <= arena_bytes) fits = steps;
        else too_many = steps;
    }
    return fits * step;
}

/* Windows score whole vectors, because the spare lanes of a part of one would cost as much. */
static uint32_t kept_columns(const job *work, size_t arena_bytes) {
    uint32_t scored = widest_that_fits(work, window_bytes, WIDEST_LANES, arena_bytes);
    return scored >= work->capture->width ? scored : scored - smaller(scored, 2 * smoothing_halo(work));
}

orb_arena_range orb_classify_arena_bytes(const orb_model *model, const orb_options *options,
                                         const orb_capture *capture) {
    job work = {model, options, .capture = capture};
    uint32_t fewest = round_up(FEWEST_COLUMNS + 2 * smoothing_halo(&work), WIDEST_LANES);
    return (orb_arena_range){window_bytes(&work, fewest), window_bytes(&work, capture->width)};
}

static uint64_t projected_offset(const job *work, uint32_t row, uint32_t column) {
    uint64_t tiles_a_row = round_up(work->capture->width, TILE) / TILE;
    return (row * tiles_a_row + column / TILE) * orb_projected_tile_bytes(work->model);
}

uint64_t orb_classify_scratch_bytes(const orb_model *model, const orb_options *options,
                                    const orb_capture *capture, size_t arena_bytes) {
    job work = {model, options, .capture = capture};
    bool by_band = !capture->storage.memory && capture->pixel_stride < capture->band_stride;
    bool helps = by_band && kept_columns(&work, arena_bytes) < smaller(SHORT_READ, capture->width / 2) &&
                 projector_bytes(&work, TILE) <= arena_bytes;
    return helps ? projected_offset(&work, capture->height, 0) : 0;
}

static orb_status project(const job *work, span rows, span columns, void *memory) {
    orb_window window = window_of(work, rows.first, columns);
    orb_arena arena = arena_over(memory);
    uint8_t *buffer = arena_take(&arena, orb_fetch_bytes(work->capture, window.width), 1);
    orb_stream *stream;
    orb_status status = orb_stream_open_within(&stream, work->model, work->options, &work->capture->encoding,
                                               &window, NULL, arena.base + arena.used);
    for (uint32_t row = rows.first; status == ORB_OK && row < rows.end; row++) {
        orb_pixels pixels = orb_fetch_pixels(work->capture, row, columns.first, window.width, buffer);
        if (!pixels.first ||
            !orb_stream_project(stream, pixels, work->projected, projected_offset(work, row, columns.first)))
            status = ORB_STORAGE_FAILED;
    }
    return status;
}

static bool store(const orb_storage *plane, uint64_t pixel, const void *row, size_t skipped, size_t count,
                  size_t pixel_bytes) {
    return !row || storage_write(plane, pixel * pixel_bytes, (const uint8_t *)row + skipped * pixel_bytes,
                                 count * pixel_bytes);
}

static bool store_row(const job *work, const orb_row *row, uint32_t index, span columns, size_t skipped) {
    uint64_t pixel = (uint64_t)index * work->capture->width + columns.first;
    size_t count = columns.end - columns.first;
    return store(&work->maps->labels, pixel, row->labels, skipped, count, 1) &&
           store(&work->maps->confidence, pixel, row->confidence, skipped, count, sizeof(float)) &&
           store(&work->maps->novelty, pixel, row->novelty, skipped, count, sizeof(float)) &&
           store(&work->maps->probabilities, pixel, row->probabilities, skipped, count,
                 work->model->classes * sizeof(float));
}

static bool push_row(const job *work, orb_stream *stream, uint32_t row, span columns, uint8_t *buffer,
                     const orb_row **finished) {
    if (work->projected)
        return orb_stream_push_projected(stream, work->projected, projected_offset(work, row, 0),
                                         columns.first, finished);
    orb_pixels pixels =
        orb_fetch_pixels(work->capture, row, columns.first, columns.end - columns.first, buffer);
    if (pixels.first)
        *finished = orb_stream_push(stream, pixels.first, pixels.pixel_stride, pixels.band_stride);
    return pixels.first;
}

static orb_status classify_window(const job *work, span kept_rows, span kept, void *memory) {
    const orb_capture *capture = work->capture;
    span scored_rows = with_halo(kept_rows, smoothing_halo(work), capture->height);
    span scored = with_halo(kept, smoothing_halo(work), capture->width);
    span rows = with_halo(scored_rows, parts_of(work->model)->reach, capture->height);
    span columns = with_halo(scored, parts_of(work->model)->reach, capture->width);
    orb_window window = window_of(work, rows.first, columns),
               inner = window_of(work, scored_rows.first, scored);

    orb_arena arena = arena_over(memory);
    uint8_t *buffer = arena_take(&arena, fetch_bytes(work, window.width), 1);
    orb_stream *stream;
    orb_status status = orb_stream_open_within(&stream, work->model, work->options, &capture->encoding,
                                               &window, &inner, arena.base + arena.used);
    if (status != ORB_OK) return status;

    for (uint32_t pushed = rows.first, finished = scored_rows.first; finished < kept_rows.end;) {
        const orb_row *row;
        if (pushed == rows.end) row = orb_stream_drain(stream);
        else if (!push_row(work, stream, pushed++, columns, buffer, &row)) return ORB_STORAGE_FAILED;
        if (!row) continue;
        if (work->seen) *work->seen = (orb_seen_pixel){row->labels[0], orb_stream_features(stream)};
        else if (finished >= kept_rows.first &&
                 !store_row(work, row, finished, kept, kept.first - scored.first))
            return ORB_STORAGE_FAILED;
        finished++;
    }
    return ORB_OK;
}

size_t orb_pixel_arena_bytes(const orb_model *model, const orb_options *options, const orb_capture *capture) {
    return window_bytes(&(job){model, options, .capture = capture}, 1);
}

orb_seen_pixel orb_classify_pixel(const orb_model *model, const orb_options *options,
                                  const orb_capture *capture, uint32_t row, uint32_t column, void *arena) {
    orb_seen_pixel seen = {0};
    job work = {model, options, capture, .seen = &seen};
    classify_window(&work, (span){row, row + 1}, (span){column, column + 1}, arena);
    return seen;
}

orb_status orb_classify_with_scratch(const orb_model *model, const orb_options *options,
                                     const orb_capture *capture, uint32_t first_row, uint32_t end_row,
                                     const orb_maps *maps, const orb_storage *scratch, void *arena,
                                     size_t arena_bytes) {
    orb_status status = orb_check_capture(model, options, capture);
    if (status == ORB_OK) status = orb_check_options(options, model->classes, capture->width);
    if (status != ORB_OK) return status;
    if (first_row > end_row || end_row > capture->height) return ORB_BAD_OPTIONS;
    if (arena_bytes < orb_classify_arena_bytes(model, options, capture).least) return ORB_ARENA_TOO_SMALL;
    uint64_t wanted = orb_classify_scratch_bytes(model, options, capture, arena_bytes);
    job work = {model, options, capture, maps, wanted && wanted <= scratch->size ? scratch : NULL, NULL};
    span rows = {first_row, end_row};

    uint32_t width = capture->width, columns = widest_that_fits(&work, projector_bytes, TILE, arena_bytes);
    for (uint32_t first = 0; work.projected && status == ORB_OK && first < width; first += columns)
        status = project(&work, with_halo(rows, orb_halo(model, options), capture->height),
                         (span){first, smaller(first + columns, width)}, arena);
    columns = kept_columns(&work, arena_bytes);
    for (uint32_t first = 0; status == ORB_OK && first < width; first += columns)
        status = classify_window(&work, rows, (span){first, smaller(first + columns, width)}, arena);
    return status;
}

orb_status orb_classify(const orb_model *model, const orb_options *options, const orb_capture *capture,
                        uint32_t first_row, uint32_t end_row, const orb_maps *maps, void *arena,
                        size_t arena_bytes) {
    return orb_classify_with_scratch(model, options, capture, first_row, end_row, maps, &(orb_storage){0},
                                     arena, arena_bytes);
}
