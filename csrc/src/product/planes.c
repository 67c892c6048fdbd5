/* Writes a map, confidence or novelty plane, as coarse as the budget makes necessary. */
#include "product.h"

enum { CHUNK_PIXELS = 2048, CHUNK_CELLS = 16 };

typedef struct {
    const orb_capture *capture;
    const orb_storage *pixels;
    orb_plane plane;
    orb_coder coder;
    uint32_t votes[CHUNK_CELLS][256];
    float values[CHUNK_PIXELS];
    uint8_t levels[CHUNK_PIXELS];
    uint8_t cells[CODED_TILE];
} plane_job;

size_t orb_plane_writer_bytes(void) { return round_up(sizeof(plane_job), 1024); }

static bool read_levels(plane_job *job, uint32_t row, uint32_t column, uint32_t count, uint8_t *levels) {
    uint64_t pixel = (uint64_t)row * job->capture->width + column;
    if (job->plane.is_map) return storage_read(job->pixels, pixel, levels, count);
    const float *values = job->values;
    if (!storage_read(job->pixels, pixel * sizeof(float), job->values, count * sizeof(float))) return false;
    float low = job->plane.low, high = job->plane.high,
          per_level = high > low + 1e-6f ? (LEVELS - 1) / (high - low) : 0;
    for (size_t x = 0; x < count; x++)
        levels[x] =
            within(values[x], low, high) ? (uint8_t)((values[x] - low) * per_level + 0.5f) : ORB_NO_DATA;
    return true;
}

/* The commonest label or the mean level. A cell has no data only if none of its pixels has. */
static uint8_t summarise(const orb_plane *plane, const uint32_t votes[256]) {
    uint32_t commonest = ORB_UNKNOWN, total = 0, sum = 0;
    for (uint32_t level = plane->levels; level-- > 0;) {
        if (votes[level] >= votes[commonest]) commonest = level;
        total += votes[level];
        sum += votes[level] * level;
    }
    if (votes[commonest] == 0) return ORB_NO_DATA;
    return (uint8_t)(plane->is_map || total == 0 ? commonest : (sum + total / 2) / total);
}

static bool read_cells(plane_job *job, uint32_t cell_row, uint32_t first_cell, uint32_t count) {
    uint32_t scale = job->plane.scale;
    if (scale == 1) return read_levels(job, cell_row, first_cell, count, job->cells);
    uint32_t chunk = smaller(CHUNK_CELLS, CHUNK_PIXELS / scale);
    for (uint32_t done = 0; done < count; done += chunk) {
        uint32_t cells = smaller(chunk, count - done), column = (first_cell + done) * scale;
        uint32_t pixels = smaller(cells * scale, job->capture->width - column);
        memset(job->votes, 0, cells * sizeof job->votes[0]);
        for (uint32_t row = cell_row * scale; row < smaller((cell_row + 1) * scale, job->capture->height);
             row++) {
            if (!read_levels(job, row, column, pixels, job->levels)) return false;
            for (uint32_t x = 0; x < pixels; x++) job->votes[x / scale][job->levels[x]]++;
        }
        for (uint32_t i = 0; i < cells; i++) job->cells[done + i] = summarise(&job->plane, job->votes[i]);
    }
    return true;
}

static void write_tile(orb_writer *writer, plane_job *job, uint32_t top, uint32_t left) {
    uint32_t count = smaller(CODED_TILE, job->plane.columns - left),
             end = smaller(top + CODED_TILE, job->plane.rows);
    orb_coder_start(&job->coder, &job->plane, writer, NULL);
    for (uint32_t row = top; row < end && !over_budget(writer) && !writer->failed; row++)
        writer->failed |= !read_cells(job, row, left, count) || !orb_code_row(&job->coder, job->cells, count);
    orb_coder_finish(&job->coder);
}

uint32_t orb_write_plane(orb_writer *writer, const char *tag, const orb_capture *capture,
                         const orb_storage *pixels, orb_plane plane, uint32_t coarsest, void *memory) {
    plane_job *job = memory;
    job->capture = capture;
    job->pixels = pixels;
    for (uint64_t before = writer->size; plane.scale <= coarsest; plane.scale *= 2) {
        plane.rows = cells_along(capture->height, plane.scale);
        plane.columns = cells_along(capture->width, plane.scale);
        job->plane = plane;
        uint64_t start = orb_begin_section(writer, tag);
        orb_put_unsigned(writer, plane.scale, 2);
        if (!plane.is_map) {
            orb_put_bytes(writer, &plane.low, sizeof(float));
            orb_put_bytes(writer, &plane.high, sizeof(float));
        }
        for (uint32_t top = 0; top < plane.rows && !over_budget(writer); top += CODED_TILE)
            for (uint32_t left = 0; left < plane.columns; left += CODED_TILE)
                write_tile(writer, job, top, left);
        orb_end_length(writer, start);
        if (!over_budget(writer)) return plane.scale;
        orb_take_back(writer, before);
    }
    return 0;
}
