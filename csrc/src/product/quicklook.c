/* A small colour picture of the capture: a plane of brightness, and two of colour at half its resolution. */
#include "../sensor/samples.h"
#include "product.h"

enum {
    MOST_CELLS = 10400,
    HELD_BYTES = 256,
    LEAST_SIDE = 8,
    COLOUR_STEP = 4 /* of 255 */,
    SURVEY_EVERY = 4 /* cells */
};

typedef struct {
    orb_coder coder;
    uint8_t colours[MOST_CELLS][3]; /* from 1; 0 has no data */
    uint8_t levels[CODED_TILE], held[3][HELD_BYTES];
} workspace;

typedef struct {
    const orb_capture *capture;
    orb_encoding encoding;
    uint32_t bands[3];
    float gains[3], offsets[3], black, white;
    orb_read_ahead ahead[3]; /* a stretch of each band */
} palette;

/* The bands nearest to red, green and blue. Without wavelengths, or far from those, three spread over all. */
static palette choose_bands(const orb_product_source *source, workspace *space) {
    static const float wanted[] = {640, 550, 460};
    const orb_capture *capture = source->capture;
    const orb_sensor *sensor = &source->model->sensor;
    const orb_band *table = capture->declared;
    if (!(table && table->wavelength > 0) && sensor->bands && sensor->count == capture->bands)
        table = sensor->bands;
    palette chosen = {.capture = capture,
                      .encoding = orb_encoding_for(sensor, source->options->correction, capture->encoding)};
    for (uint32_t c = 0; c < 3; c++) {
        uint32_t *band = chosen.bands + c;
        *band = capture->bands * (5 - 2 * c) / 6;
        float nearest = 60 * 60;
        for (uint32_t b = 0; table && b < capture->bands; b++) {
            float miss = (table[b].wavelength - wanted[c]) * (table[b].wavelength - wanted[c]);
            if (!(miss < nearest)) continue;
            nearest = miss;
            *band = b;
        }
        chosen.ahead[c] = (orb_read_ahead){&capture->storage, space->held[c], .capacity = HELD_BYTES};
        bool has_units = table && table[*band].gain != 0;
        chosen.gains[c] = has_units ? table[*band].gain : 1;
        chosen.offsets[c] = has_units ? table[*band].offset : 0;
    }
    return chosen;
}

/* Reads the middle pixel of a cell. False if it has no data. */
static bool read_cell(palette *from, uint32_t scale, uint32_t row, uint32_t column, float values[3]) {
    const orb_capture *capture = from->capture;
    uint64_t pixel = capture->offset +
                     smaller(row * scale + scale / 2, capture->height - 1) * capture->row_stride +
                     smaller(column * scale + scale / 2, capture->width - 1) * capture->pixel_stride;
    for (size_t c = 0, size = orb_sample_bytes(from->encoding.sample); c < 3; c++) {
        uint64_t at = pixel + from->bands[c] * capture->band_stride;
        const uint8_t *sample = read_ahead(from->ahead + c, at, size, capture->storage.size);
        values[c] = orb_data_value(&from->encoding, sample) * from->gains[c] + from->offsets[c];
        if (!within(values[c], -1e30f, 1e30f)) return false;
    }
    return true;
}

/* One range serves all three bands, so that cloud stays white and sand yellow. */
static void find_range(palette *from, uint32_t scale) {
    float darkest = 1e30f, values[3];
    from->white = -1e30f;
    for (uint32_t row = 0; row < cells_along(from->capture->height, scale); row++)
        for (uint32_t column = 0; column < cells_along(from->capture->width, scale); column++)
            for (size_t c = read_cell(from, scale, row, column, values) ? 0 : 3; c < 3; c++) {
                if (values[c] < darkest) darkest = values[c];
                if (values[c] > from->white) from->white = values[c];
            }
    from->black = darkest > 0 ? 0.75f * darkest : darkest;
}

static void take_picture(palette *from, const orb_plane *plane, workspace *space) {
    float values[3], span = from->white - from->black;
    uint8_t(*colour)[3] = space->colours;
    for (uint32_t row = 0; row < plane->rows; row++)
        for (uint32_t column = 0; column < plane->columns; column++, colour++) {
            memset(colour, 0, sizeof *colour);
            for (size_t c = read_cell(from, plane->scale, row, column, values) ? 0 : 3; c < 3; c++) {
                float light = values[c] - from->black;
                light = light >= span ? 1 : light > 0 ? light / span : 0;
                (*colour)[c] = (uint8_t)(1 + 254 * 3 * light / (2 * light + 1)); /* lifts the shadows */
            }
        }
}

/* Channel 1 is brightness. Channels 0 and 2 are red and blue less green, over two cells by two. */
static uint8_t level_of(const workspace *space, const orb_plane *picture, uint32_t channel, uint32_t row,
                        uint32_t column) {
    uint32_t side = channel == 1 ? 1 : 2;
    int32_t sum = 0, count = 0;
    for (uint32_t y = row * side; y < smaller((row + 1) * side, picture->rows); y++)
        for (uint32_t x = column * side; x < smaller((column + 1) * side, picture->columns); x++) {
            const uint8_t *colour = space->colours[y * picture->columns + x];
            sum += channel == 1 ? colour[0] + 2 * colour[1] + colour[2] : colour[channel] - colour[1];
            count += colour[1] != 0;
        }
    if (!count) return ORB_NO_DATA;
    int32_t level =
        channel == 1 ? sum / LEVELS : (2 * sum / count + (LEVELS + 1) * COLOUR_STEP) / (2 * COLOUR_STEP);
    return (uint8_t)(level < 0 ? 0 : level < LEVELS ? level : LEVELS - 1);
}

orb_plane orb_quicklook_plane(uint32_t height, uint32_t width, uint32_t scale, uint32_t channel) {
    scale *= channel == 1 ? 1 : 2;
    return (orb_plane){.scale = scale,
                       .rows = cells_along(height, scale),
                       .columns = cells_along(width, scale),
                       .levels = LEVELS};
}

bool orb_quicklook_fits(const orb_plane *picture) {
    return larger(picture->rows, picture->columns) <= CODED_TILE &&
           picture->rows * picture->columns <= MOST_CELLS;
}

static void write_picture(orb_writer *writer, const orb_capture *capture, const orb_plane *picture,
                          workspace *space) {
    uint64_t start = orb_begin_section(writer, "look");
    orb_put_unsigned(writer, picture->scale, 4);
    for (uint32_t channel = 0; channel < 3; channel++) {
        orb_plane plane = orb_quicklook_plane(capture->height, capture->width, picture->scale, channel);
        orb_coder_start(&space->coder, &plane, writer, NULL);
        for (uint32_t row = 0; row < plane.rows; row++) {
            for (uint32_t x = 0; x < plane.columns; x++)
                space->levels[x] = level_of(space, picture, channel, row, x);
            orb_code_row(&space->coder, space->levels, plane.columns);
        }
        orb_coder_finish(&space->coder);
    }
    orb_end_length(writer, start);
}

size_t orb_quicklook_writer_bytes(void) { return sizeof(workspace); }

void orb_write_quicklook(orb_writer *writer, const orb_product_source *source, uint64_t room, void *memory) {
    const orb_capture *capture = source->capture;
    palette from = choose_bands(source, memory);
    uint64_t before = writer->size, tried_bytes = 0, tried_cells = 0;
    uint32_t wanted_cells = larger(5400, capture->height * capture->width / 32); /* bounds the time */
    for (uint32_t scale = 1;; scale += 1 + scale / 16) {
        orb_plane picture = orb_quicklook_plane(capture->height, capture->width, scale, 1);
        uint32_t cells = picture.rows * picture.columns;
        if (larger(picture.rows, picture.columns) < LEAST_SIDE) break;
        /* Bytes go nearly as cells do, so the last try tells which scales are not worth one. */
        if (!orb_quicklook_fits(&picture) || cells > wanted_cells || tried_bytes * cells > room * tried_cells)
            continue;
        if (!tried_cells) find_range(&from, SURVEY_EVERY * scale);
        take_picture(&from, &picture, memory);
        write_picture(writer, capture, &picture, memory);
        tried_bytes = writer->size - before;
        tried_cells = cells;
        if (tried_bytes <= room) break;
        orb_take_back(writer, before);
    }
    for (size_t c = 0; c < 3; c++) writer->failed |= from.ahead[c].failed;
}
