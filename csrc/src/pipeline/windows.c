/* Cuts a stored capture into windows that fit the arena. Each has a halo, so the cuts leave no trace. */
#include "../spatial/smoother.h"
#include "../storage.h"
#include "stream.h"

/* Narrower windows would save no memory, because rows are padded to whole vectors. */
enum { FEWEST_COLUMNS = WIDEST_LANES };

typedef struct {
    const orb_model *model;
    const orb_options *options;
    const orb_capture *capture;
    const orb_maps *maps;
} job;

typedef struct {
    uint32_t first, end;
} span;

static span with_halo(span kept, uint32_t halo, uint32_t size) {
    return (span){kept.first - smaller(kept.first, halo), smaller(kept.end + halo, size)};
}

/* For a window that keeps `columns` columns. */
static size_t window_bytes(const job *work, uint32_t columns) {
    uint32_t width = smaller(columns + 2 * orb_halo(work->model, work->options), work->capture->width);
    orb_arena arena = {0};
    arena_take(&arena, orb_fetch_bytes(work->capture, width), 1);
    size_t stream_bytes = orb_stream_arena_bytes(work->model, work->options, width);
    if (stream_bytes == SIZE_MAX) return SIZE_MAX;
    arena_take(&arena, stream_bytes, 1);
    return arena_measured(&arena);
}

orb_arena_range orb_classify_arena_bytes(const orb_model *model, const orb_options *options,
                                         const orb_capture *capture) {
    job work = {model, options, capture, NULL};
    return (orb_arena_range){window_bytes(&work, FEWEST_COLUMNS), window_bytes(&work, capture->width)};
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

static orb_status classify_window(const job *work, span kept_rows, span kept_columns, void *memory) {
    const orb_capture *capture = work->capture;
    uint32_t halo = orb_halo(work->model, work->options);
    span rows = with_halo(kept_rows, halo, capture->height),
         columns = with_halo(kept_columns, halo, capture->width);
    orb_window window = {capture->first_row + rows.first, capture->first_column + columns.first,
                         columns.end - columns.first};

    orb_arena arena = arena_over(memory);
    uint8_t *buffer = arena_take(&arena, orb_fetch_bytes(capture, window.width), 1);
    orb_stream *stream;
    orb_status status = orb_stream_open(&stream, work->model, work->options, &capture->encoding, &window,
                                        arena.base + arena.used,
                                        orb_stream_arena_bytes(work->model, work->options, window.width));
    if (status != ORB_OK) return status;

    for (uint32_t pushed = rows.first, finished = rows.first; finished < kept_rows.end;) {
        const orb_row *row;
        if (pushed < rows.end) {
            orb_pixels pixels = orb_fetch_pixels(capture, pushed++, columns.first, window.width, buffer);
            if (!pixels.first) return ORB_STORAGE_FAILED;
            row = orb_stream_push(stream, pixels.first, pixels.pixel_stride, pixels.band_stride);
        } else {
            row = orb_stream_drain(stream);
        }
        if (!row) continue;
        if (finished >= kept_rows.first &&
            !store_row(work, row, finished, kept_columns, kept_columns.first - columns.first))
            return ORB_STORAGE_FAILED;
        finished++;
    }
    return ORB_OK;
}

static uint32_t widest_that_fits(const job *work, size_t arena_bytes) {
    uint32_t fits = FEWEST_COLUMNS, too_wide = work->capture->width + 1;
    while (fits + 1 < too_wide) {
        uint32_t columns = (fits + too_wide) / 2;
        if (window_bytes(work, columns) <= arena_bytes) fits = columns;
        else too_wide = columns;
    }
    return fits;
}

orb_status orb_classify(const orb_model *model, const orb_options *options, const orb_capture *capture,
                        uint32_t first_row, uint32_t end_row, const orb_maps *maps, void *arena,
                        size_t arena_bytes) {
    orb_status status = orb_check_capture(model, capture);
    if (status == ORB_OK) status = orb_check_options(options, model->classes, capture->width);
    if (status != ORB_OK) return status;
    if (first_row > end_row || end_row > capture->height) return ORB_BAD_OPTIONS;
    job work = {model, options, capture, maps};
    if (arena_bytes < window_bytes(&work, FEWEST_COLUMNS)) return ORB_ARENA_TOO_SMALL;

    uint32_t columns = widest_that_fits(&work, arena_bytes);
    for (uint32_t first = 0; status == ORB_OK && first < capture->width; first += columns)
        status = classify_window(&work, (span){first_row, end_row},
                                 (span){first, smaller(first + columns, capture->width)}, arena);
    return status;
}
