/* Fills a byte budget in order of worth: class shares, place, patches, map, picture, confidence, spectra,
 * novelty. */
#include "../pipeline/pipeline.h"
#include "product.h"

enum { TALLY_PIXELS = 1024, HEAD_BYTES = 18, FINDINGS_BYTES = 14, QUICKLOOK_BYTES = 4000 };

/* What one pass over the maps finds. */
typedef struct {
    orb_ranked_pixel uncertain[ORB_MAX_SPECTRA];
    uint32_t counts[256];
    uint32_t uncertain_count, novel_count;
    float least_novelty, most_novelty;
    uint8_t rare[ORB_MAX_CLASSES];
} tally;

typedef struct {
    float confidence[TALLY_PIXELS], novelty[TALLY_PIXELS];
    uint8_t labels[TALLY_PIXELS];
} stretch;

typedef struct {
    uint32_t across;        /* cells */
    uint32_t height, width; /* pixels of a cell */
} grid;

size_t orb_product_arena_bytes(const orb_product_source *source) {
    const size_t steps[] = {sizeof(stretch), orb_patches_arena_bytes(source->capture->width),
                            orb_plane_writer_bytes(), orb_quicklook_writer_bytes(),
                            orb_spectra_writer_bytes(source)};
    size_t most = 0;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) most = steps[i] > most ? steps[i] : most;
    return arena_of_two(sizeof(tally), most);
}

/* A count takes as many bytes as the number of pixels does. */
static size_t count_bytes(const orb_capture *capture) {
    uint64_t pixels = (uint64_t)capture->height * capture->width;
    return 1u + (pixels >= 1u << 8) + (pixels >= 1u << 16) + (pixels >= 1u << 24);
}

size_t orb_product_least_bytes(const orb_product_source *source) {
    size_t counts = source->model->classes + 2 + source->options->novelty;
    size_t place = source->georeferencing.size ? SECTION_HEADER_BYTES + source->georeferencing.size : 0;
    return HEADER_BYTES + 3 * SECTION_HEADER_BYTES + FINDINGS_BYTES + HEAD_BYTES +
           counts * count_bytes(source->capture) + source->model->legend.size + place;
}

/* The least sure pixels of a capture bunch on a few field edges, and would teach the ground little. So
 * the capture is cut into at most `cells` near-square cells, and each offers its own least sure pixel. */
static grid spread_over(const orb_capture *capture, uint32_t cells) {
    uint64_t across = 1;
    while (across < smaller(cells, capture->width) &&
           (across + 1) * (across + 1) * capture->height <= (uint64_t)cells * capture->width)
        across++;
    uint32_t down = larger(cells / (uint32_t)across, 1);
    return (grid){(uint32_t)across, cells_along(capture->height, down),
                  cells_along(capture->width, (uint32_t)across)};
}

/* The cell that a row enters at `pixel` and leaves at `end`. Those between cost no division. */
static uint32_t cell_of(grid cells, uint32_t width, uint32_t pixel, uint32_t *end) {
    *end = pixel + smaller(cells.width, width - pixel % width);
    return pixel / width / cells.height * cells.across + pixel % width / cells.width;
}

static void offer(orb_ranked_pixel *least_sure, float confidence, uint32_t pixel) {
    orb_ranked_pixel ranked = (uint64_t)bits_of(confidence) << 32 | pixel;
    if (ranked < *least_sure) *least_sure = ranked;
}

/* Least sure first, so that a tight budget keeps those. Empty cells sort last and are not counted. */
static void sort_offers(tally *found, uint32_t cells) {
    orb_ranked_pixel *offers = found->uncertain;
    for (uint32_t i = 0; i < cells; i++) {
        orb_ranked_pixel ranked = offers[i];
        uint32_t place = i;
        for (; place > 0 && offers[place - 1] > ranked; place--) offers[place] = offers[place - 1];
        offers[place] = ranked;
        found->uncertain_count += ranked != UINT64_MAX;
    }
}

static orb_status take_tally(const orb_product_source *source, tally *found, stretch *read) {
    const orb_maps *maps = source->maps;
    bool has_novelty = source->options->novelty;
    uint64_t pixels = (uint64_t)source->capture->height * source->capture->width;
    grid cells = spread_over(source->capture, source->spectra);
    uint32_t cell = 0, cell_end = 0;
    memset(found->uncertain, 0xff, sizeof found->uncertain);
    float least = 1e30f, most = -1e30f, novel_above = source->options->novel_above;
    for (uint64_t first = 0; first < pixels; first += TALLY_PIXELS) {
        uint32_t count = smaller(TALLY_PIXELS, (uint32_t)(pixels - first));
        if (!storage_read(&maps->labels, first, read->labels, count) ||
            !storage_read(&maps->confidence, first * sizeof(float), read->confidence,
                          count * sizeof(float)) ||
            (has_novelty &&
             !storage_read(&maps->novelty, first * sizeof(float), read->novelty, count * sizeof(float))))
            return ORB_STORAGE_FAILED;
        for (uint32_t i = 0; i < count; i++) {
            uint32_t pixel = (uint32_t)first + i;
            if (pixel == cell_end) cell = cell_of(cells, source->capture->width, pixel, &cell_end);
            uint8_t label = read->labels[i];
            if (label >= source->model->classes && label < ORB_UNKNOWN) return ORB_MALFORMED;
            found->counts[label]++;
            if (label == ORB_NO_DATA) continue;
            offer(&found->uncertain[cell], read->confidence[i], pixel);
            float novelty = read->novelty[i];
            if (!has_novelty || !within(novelty, -1e30f, 1e30f)) continue;
            found->novel_count += novelty > novel_above;
            if (novelty < least) least = novelty;
            if (novelty > most) most = novelty;
        }
    }
    sort_offers(found, source->spectra);
    if (least <= most) found->least_novelty = least, found->most_novelty = most;
    return ORB_OK;
}

/* Whole, or else not at all. */
static void write_opaque(orb_writer *writer, const char *tag, orb_bytes bytes) {
    if (writer->size + SECTION_HEADER_BYTES + bytes.size > budget_of(writer)) return;
    uint64_t start = orb_begin_section(writer, tag);
    orb_put_bytes(writer, bytes.data, bytes.size);
    orb_end_length(writer, start);
}

static void write_findings(orb_writer *writer, const orb_findings *findings) {
    uint64_t start = orb_begin_section(writer, "find");
    orb_put_unsigned(writer, findings->verdict, 1);
    int steps =
        findings->reordered | findings->resampled << 1 | findings->converted << 2 | findings->destriped << 3;
    orb_put_byte(writer, (uint8_t)steps);
    orb_put_unsigned(writer, findings->dead_bands, 2);
    orb_put_unsigned(writer, findings->saturated_bands, 2);
    orb_put_bytes(writer, &findings->brightness, sizeof(float));
    orb_put_bytes(writer, &findings->trust, sizeof(float));
    orb_end_length(writer, start);
}

static void write_essentials(orb_writer *writer, const orb_product_source *source, const tally *found) {
    orb_put_bytes(writer, "ORBP", 4);
    orb_put_unsigned(writer, ORB_PRODUCT_VERSION, 4);
    orb_put_unsigned(writer, 0, 4); /* size and checksum, once they are known */
    orb_put_unsigned(writer, 0, 4);

    size_t size = count_bytes(source->capture);
    uint64_t start = orb_begin_section(writer, "HEAD");
    orb_put_bytes(writer, source->model->id, sizeof source->model->id);
    orb_put_unsigned(writer, source->capture->height, 4);
    orb_put_unsigned(writer, source->capture->width, 4);
    orb_put_unsigned(writer, source->model->classes, 1);
    orb_put_unsigned(writer, (uint32_t)size | ORB_PRODUCT_VERSION << 4, 1);
    for (uint32_t k = 0; k < source->model->classes; k++) orb_put_unsigned(writer, found->counts[k], size);
    orb_put_unsigned(writer, found->counts[ORB_UNKNOWN], size);
    orb_put_unsigned(writer, found->counts[ORB_NO_DATA], size);
    if (source->options->novelty) orb_put_unsigned(writer, found->novel_count, size);
    orb_end_length(writer, start);

    const orb_correction *correction = source->options->correction;
    write_findings(writer, correction ? &correction->findings : &(orb_findings){.brightness = 1, .trust = 1});
    write_opaque(writer, "LGND", source->model->legend);
    if (source->georeferencing.size) write_opaque(writer, "GEOR", source->georeferencing);
}

static void write_acquisition(orb_writer *writer, orb_acquisition acquisition) {
    if (!acquisition.time.size && !acquisition.target.size) return;
    const orb_bytes texts[] = {acquisition.time, acquisition.target};
    uint64_t before = writer->size, start = orb_begin_section(writer, "acqn");
    for (size_t i = 0; i < 2; i++) {
        orb_put_byte(writer, (uint8_t)texts[i].size);
        orb_put_bytes(writer, texts[i].data, texts[i].size);
    }
    orb_end_length(writer, start);
    if (over_budget(writer)) orb_take_back(writer, before);
}

static uint64_t room_left(const orb_writer *writer) { return budget_of(writer) - writer->size; }

/* The exact map, or else the pixels of rare classes and a coarser one. Returns its scale, or 0. */
static uint32_t write_map(orb_writer *writer, const orb_product_source *source, orb_bytes rare,
                          void *memory) {
    const orb_storage *labels = &source->maps->labels;
    orb_plane map = {.scale = 1, .levels = source->model->classes, .is_map = true};
    if (orb_write_plane(writer, "CLAS", source->capture, labels, map, 1, memory)) return 1;
    uint64_t before = writer->size;
    orb_write_rare_pixels(writer, source, rare, room_left(writer) / 2, memory);
    map.scale = 2;
    uint32_t scale = orb_write_plane(writer, "CLAS", source->capture, labels, map, COARSEST, memory);
    if (!scale) orb_take_back(writer, before);
    return scale;
}

static void write_what_fits(orb_writer *writer, const orb_product_source *source, tally *found,
                            void *memory) {
    const orb_capture *capture = source->capture;
    orb_bytes rare = {found->rare, orb_rare_classes(found->counts, source->model->classes, found->rare)};
    write_acquisition(writer, source->acquisition);
    if (source->places.size) write_opaque(writer, "plac", source->places);
    orb_write_patches(writer, source, rare, room_left(writer) / 4, memory);
    if (source->leave_out & ORB_PART_MAP) return;
    orb_plane graded = {.scale = write_map(writer, source, rare, memory), .levels = LEVELS, .high = 1};
    if (!graded.scale) return;
    if (!(source->leave_out & ORB_PART_QUICKLOOK))
        orb_write_quicklook(writer, source, smaller(QUICKLOOK_BYTES, (uint32_t)room_left(writer) / 3),
                            memory);
    if (!(source->leave_out & ORB_PART_CONFIDENCE))
        graded.scale =
            orb_write_plane(writer, "CONF", capture, &source->maps->confidence, graded, COARSEST, memory);
    if (!graded.scale) return;
    orb_write_spectra(writer, source, found->uncertain, found->uncertain_count, memory);
    graded.low = found->least_novelty;
    graded.high = found->most_novelty;
    if (source->options->novelty && !(source->leave_out & ORB_PART_NOVELTY))
        orb_write_plane(writer, "NOVL", capture, &source->maps->novelty, graded, COARSEST, memory);
}

/* The checksum is of what storage gives back, because lengths were patched in after the fact. */
static void finish_container(orb_writer *writer) {
    orb_overwrite(writer, 8, (uint32_t)writer->size);
    uint32_t checksum = 0;
    for (uint64_t offset = HEADER_BYTES; offset < writer->size; offset += sizeof writer->pending) {
        size_t size = smaller(sizeof writer->pending, (uint32_t)(writer->size - offset));
        writer->failed |= !storage_read(writer->storage, offset, writer->pending, size);
        checksum = orb_crc32(checksum, writer->pending, size);
    }
    orb_overwrite(writer, 12, checksum);
}

orb_status orb_product_write(const orb_product_source *source, const orb_storage *out,
                             uint32_t *product_bytes, void *memory, size_t arena_bytes) {
    orb_status status = orb_check_capture(source->model, source->options, source->capture);
    if (status != ORB_OK) return status;
    if ((uint64_t)source->capture->height * source->capture->width > UINT32_MAX) return ORB_BAD_CAPTURE;
    if (source->spectra > ORB_MAX_SPECTRA || source->acquisition.time.size > ORB_MAX_TEXT ||
        source->acquisition.target.size > ORB_MAX_TEXT)
        return ORB_BAD_OPTIONS;
    if (!orb_select_kernels(source->options->isa)) return ORB_NO_SUCH_KERNELS;
    orb_writer writer = {.storage = out};
    if (budget_of(&writer) < orb_product_least_bytes(source)) return ORB_BUDGET_TOO_SMALL;
    if (arena_bytes < orb_product_arena_bytes(source)) return ORB_ARENA_TOO_SMALL;

    orb_arena arena = arena_over(memory);
    tally *found = arena_take(&arena, 1, sizeof *found);
    status = take_tally(source, found, (void *)(arena.base + arena.used));
    if (status != ORB_OK) return status;
    write_essentials(&writer, source, found);
    write_what_fits(&writer, source, found, arena.base + arena.used);
    finish_container(&writer);
    *product_bytes = (uint32_t)writer.size;
    return writer.failed ? ORB_STORAGE_FAILED : ORB_OK;
}
