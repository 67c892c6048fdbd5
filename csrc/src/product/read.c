/* The product parser and the plane decoder. */
#include "../sensor/samples.h"
#include "product.h"

static bool read_head(orb_product *product, orb_reader section, uint32_t version) {
    orb_read_into(&section, product->model_id, sizeof product->model_id);
    product->height = orb_read_unsigned(&section, 4);
    product->width = orb_read_unsigned(&section, 4);
    product->classes = orb_read_unsigned(&section, 1);
    /* From version 3 on this byte repeats the version, which the checksum would otherwise not cover. */
    size_t size = orb_read_unsigned(&section, 1) ^ (version >= 3 ? version << 4 : 0);
    uint64_t pixels = (uint64_t)product->height * product->width, counted = 0;
    if (pixels < 1 || pixels > UINT32_MAX || product->height > ORB_MAX_HEIGHT ||
        product->width > ORB_MAX_WIDTH || product->classes < 2 || product->classes > ORB_MAX_CLASSES ||
        size < 1 || size > 4)
        return false;
    for (uint32_t k = 0; k < product->classes; k++)
        counted += product->counts[k] = orb_read_unsigned(&section, size);
    counted += product->unknown_count = orb_read_unsigned(&section, size);
    counted += product->no_data_count = orb_read_unsigned(&section, size);
    product->has_novel_count = section.left > 0;
    if (product->has_novel_count) product->novel_count = orb_read_unsigned(&section, size);
    return read_exactly(&section) && counted == pixels &&
           product->novel_count <= pixels - product->no_data_count;
}

static bool read_plane(const orb_product *product, orb_plane *plane, orb_reader *sections, const char *tag) {
    if (!orb_next_section_is(sections, tag)) return true;
    orb_reader section = orb_read_section(sections, tag);
    plane->is_map = plane == &product->map;
    plane->levels = plane->is_map ? product->classes : LEVELS;
    plane->scale = orb_read_unsigned(&section, 2);
    if (!plane->is_map) {
        plane->low = orb_read_float(&section);
        plane->high = orb_read_float(&section);
    }
    if (plane->scale < 1 || plane->scale > COARSEST || !within(plane->low, -1e30f, 1e30f) ||
        !within(plane->high, plane->low, 1e30f))
        return false;
    plane->rows = cells_along(product->height, plane->scale);
    plane->columns = cells_along(product->width, plane->scale);
    plane->tiles = rest_of(section);
    uint32_t tiles = cells_along(plane->rows, CODED_TILE) * cells_along(plane->columns, CODED_TILE);
    for (; tiles > 0 && !section.failed; tiles--) orb_read_sized(&section, 4);
    return read_exactly(&section);
}

static bool read_spectra(orb_product *product, orb_reader *sections) {
    if (!orb_next_section_is(sections, "SPEC")) return true;
    orb_reader section = orb_read_section(sections, "SPEC");
    orb_spectra *spectra = &product->spectra;
    uint32_t sample = orb_read_unsigned(&section, 2);
    spectra->bands = orb_read_unsigned(&section, 2);
    spectra->features = orb_read_unsigned(&section, 2);
    spectra->projected = orb_read_unsigned(&section, 2);
    spectra->steps.size = spectra->projected * sizeof(float);
    spectra->steps.data = orb_read_bytes(&section, spectra->steps.size);
    if (section.failed || sample > ORB_F64 || spectra->bands < 1 ||
        (spectra->projected ? spectra->features % spectra->projected : spectra->features) != 0)
        return false;
    spectra->sample = (orb_sample)sample;
    size_t values = spectra->bands * orb_sample_bytes(spectra->sample) + spectra->features * sizeof(int16_t);
    spectra->records = rest_of(section);
    for (; section.left > 0 && !section.failed; spectra->count++) {
        if (orb_read_unsigned(&section, 4) >= product->height ||
            orb_read_unsigned(&section, 4) >= product->width)
            return false;
        orb_read_bytes(&section, values);
    }
    return read_exactly(&section);
}

static bool read_findings(orb_findings *findings, orb_reader section) {
    *findings = (orb_findings){.brightness = 1, .trust = 1};
    if (section.failed) return true;
    uint32_t verdict = orb_read_unsigned(&section, 1), steps = orb_read_unsigned(&section, 1);
    if (verdict > ORB_AMBIGUOUS) return false;
    *findings = (orb_findings){.verdict = (orb_verdict)verdict,
                               .reordered = steps & 1,
                               .resampled = steps & 2,
                               .converted = steps & 4,
                               .destriped = steps & 8};
    findings->dead_bands = orb_read_unsigned(&section, 2);
    findings->saturated_bands = orb_read_unsigned(&section, 2);
    findings->brightness = orb_read_float(&section);
    findings->trust = orb_read_float(&section);
    return !section.failed && within(findings->brightness, 0, 1e6f) && within(findings->trust, 0, 1);
}

static bool read_sections(orb_product *product, orb_reader *sections, uint32_t version) {
    if (!read_head(product, orb_read_section(sections, "HEAD"), version)) return false;
    product->legend = rest_of(orb_read_section(sections, "LGND"));
    if (orb_next_section_is(sections, "GEOR"))
        product->georeferencing = rest_of(orb_read_section(sections, "GEOR"));
    return read_plane(product, &product->map, sections, "CLAS") &&
           read_plane(product, &product->confidence, sections, "CONF") && read_spectra(product, sections) &&
           read_plane(product, &product->novelty, sections, "NOVL") && read_exactly(sections);
}

static bool read_acquisition(orb_acquisition *acquisition, orb_reader section) {
    if (section.failed) return true;
    acquisition->time = rest_of(orb_read_sized(&section, 1));
    acquisition->target = rest_of(orb_read_sized(&section, 1));
    return !section.failed;
}

static bool read_quicklook(orb_product *product, orb_reader section) {
    if (section.failed) return true;
    uint32_t scale = orb_read_unsigned(&section, 4);
    if (scale < 1 || scale > ORB_MAX_HEIGHT) return false;
    for (uint32_t channel = 0; channel < 3; channel++) {
        orb_plane *plane = product->quicklook + channel;
        *plane = orb_quicklook_plane(product->height, product->width, scale, channel);
        plane->tiles.data = section.next;
        plane->tiles.size = 4 + orb_read_sized(&section, 4).left;
    }
    return !section.failed && orb_quicklook_fits(product->quicklook + 1);
}

orb_status orb_product_open(orb_product *product, const void *bytes, size_t size) {
    memset(product, 0, sizeof *product);
    orb_reader sections;
    orb_status status = orb_container_open(&sections, bytes, size, "ORBP", ORB_PRODUCT_VERSION);
    orb_bytes file = {bytes, size};
    if (status == ORB_OK && !(read_sections(product, &sections, file.data[4]) &&
                              read_acquisition(&product->acquisition, orb_optional_section(file, "acqn")) &&
                              read_quicklook(product, orb_optional_section(file, "look")) &&
                              read_findings(&product->findings, orb_optional_section(file, "find"))))
        status = ORB_MALFORMED;
    product->places = rest_of(orb_optional_section(file, "plac"));
    product->patches = rest_of(orb_optional_section(file, "ptch"));
    product->rare_pixels = rest_of(orb_optional_section(file, "rare"));
    if (status != ORB_OK) memset(product, 0, sizeof *product);
    return status;
}

size_t orb_plane_arena_bytes(void) { return sizeof(orb_coder) + ARENA_ALIGNMENT; }

orb_status orb_plane_decode(const orb_plane *plane, uint8_t *cells, void *memory, size_t arena_bytes) {
    if (arena_bytes < orb_plane_arena_bytes()) return ORB_ARENA_TOO_SMALL;
    orb_coder *coder = (void *)arena_over(memory).base;
    orb_reader tiles = {plane->tiles.data, plane->tiles.size, false};
    for (uint32_t top = 0; top < plane->rows; top += CODED_TILE) {
        for (uint32_t left = 0; left < plane->columns; left += CODED_TILE) {
            orb_coder_start(coder, plane, NULL, &tiles);
            for (size_t row = top; row < smaller(top + CODED_TILE, plane->rows); row++)
                if (!orb_code_row(coder, cells + row * plane->columns + left,
                                  smaller(CODED_TILE, plane->columns - left)))
                    return ORB_MALFORMED;
        }
    }
    return ORB_OK;
}
