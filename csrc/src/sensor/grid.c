/* Reads the grid of pixels that the first pass looks at. */
#include "survey.h"

enum { BUFFER_BYTES = 4096 };

static uint32_t grid_rows(uint32_t height, uint32_t width) {
    return smaller(height, larger(GRID_RUNS, GRID_PIXELS / larger(width, 1)));
}

/* The middle of the `index`th of `count` equal parts. */
static uint32_t spaced(uint32_t size, uint32_t count, uint32_t index) {
    return (uint32_t)((2 * (uint64_t)index + 1) * size / (2 * count));
}

uint32_t orb_measured_row(uint32_t height, uint32_t width, uint32_t index) {
    uint32_t rows = grid_rows(height, width);
    return index < rows ? spaced(height, rows, index) : height;
}

void orb_grid_lay_out(orb_grid *grid, const orb_capture *capture, uint32_t bands, bool keeps_all,
                      orb_arena *arena) {
    *grid = (orb_grid){.capture = capture, .keeps_all = keeps_all};
    grid->rows = larger(grid_rows(capture->height, capture->width), 1);
    grid->columns = smaller(capture->width, GRID_PIXELS / grid->rows);
    grid->pixels = grid->rows * grid->columns;
    grid->runs = round_up(grid->pixels, RUN) / RUN;
    uint64_t runs = keeps_all ? 1 + GRID_RUNS : 1;
    grid->stored = arena_take(arena, runs * capture->bands, sizeof(orb_run));
    grid->signals = arena_take(arena, bands, sizeof(orb_run));
    grid->ahead =
        (orb_read_ahead){&capture->storage, arena_take(arena, BUFFER_BYTES, 1), .capacity = BUFFER_BYTES};
}

/* Pixels that lie side by side in each band. One read serves as many bands as the buffer spans. */
static void read_adjacent(orb_grid *grid, uint64_t offset, uint32_t count, orb_run *out) {
    const orb_capture *capture = grid->capture;
    size_t size = (size_t)capture->pixel_stride, length = count * size;
    uint64_t stride = capture->band_stride, end = offset + (capture->bands - 1) * stride + length;
    for (size_t band = 0; band < capture->bands; band++, offset += stride) {
        const uint8_t *first = read_ahead(&grid->ahead, offset, length, stride < BUFFER_BYTES ? end : 0);
        orb_data_run(&grid->encoding, first, size, count, out[band]);
    }
}

/* In the order in which the samples are stored. */
static void read_pixels(orb_grid *grid, const uint64_t *offsets, uint32_t count, orb_run *out) {
    const orb_capture *capture = grid->capture;
    size_t size = orb_sample_bytes(grid->encoding.sample);
    uint64_t stride = capture->band_stride, span = (capture->bands - 1) * stride;
    bool by_pixel = stride < capture->pixel_stride;
    for (size_t outer = 0; outer < (by_pixel ? count : capture->bands); outer++)
        for (size_t inner = 0; inner < (by_pixel ? capture->bands : count); inner++) {
            size_t x = by_pixel ? outer : inner, band = by_pixel ? inner : outer;
            uint64_t last = by_pixel ? offsets[x] + span : offsets[count - 1] + band * stride;
            const uint8_t *sample = read_ahead(&grid->ahead, offsets[x] + band * stride, size, last + size);
            out[band][x] = orb_data_value(&grid->encoding, sample);
        }
    for (size_t band = 0; band < capture->bands; band++)
        for (size_t x = count; x < RUN; x++) out[band][x] = not_a_number();
}

static uint64_t offset_of(const orb_grid *grid, uint32_t row, uint32_t column) {
    const orb_capture *capture = grid->capture;
    return capture->offset + spaced(capture->height, grid->rows, row) * capture->row_stride +
           column * capture->pixel_stride;
}

void orb_grid_read(orb_grid *grid, uint32_t run) {
    uint64_t offsets[RUN];
    uint32_t count = smaller(RUN, grid->pixels - run * RUN);
    for (uint32_t x = 0, pixel = run * RUN; x < RUN; x++, pixel++) {
        uint32_t column = spaced(grid->capture->width, grid->columns, pixel % grid->columns);
        offsets[x] = offset_of(grid, pixel / grid->columns, column);
    }
    orb_run *place = grid->stored + (grid->keeps_all ? (size_t)(1 + run) * grid->capture->bands : 0);
    if (run >= grid->kept) read_pixels(grid, offsets, count, place);
    grid->kept += grid->keeps_all && run == grid->kept;
    grid->values = (const orb_run *)place;
}

void orb_grid_read_columns(orb_grid *grid, uint32_t row, uint32_t first_column) {
    uint64_t offsets[RUN];
    uint32_t count = smaller(RUN, grid->capture->width - first_column);
    for (uint32_t x = 0; x < RUN; x++) offsets[x] = offset_of(grid, row, first_column + x);
    if (grid->capture->pixel_stride == orb_sample_bytes(grid->encoding.sample))
        read_adjacent(grid, offsets[0], count, grid->stored);
    else read_pixels(grid, offsets, count, grid->stored);
    grid->values = (const orb_run *)grid->stored;
}

void orb_grid_mix(const orb_grid *grid, const orb_band_correction *mix, orb_run out) {
    orb_pixels pixels = {(const uint8_t *)grid->values, sizeof(float), sizeof(orb_run)};
    orb_mix_band(mix, &(orb_encoding){.sample = ORB_F32, .nodata = not_a_number()}, pixels, RUN, out);
}
