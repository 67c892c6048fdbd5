/* Writes the spectra of chosen pixels. With each go its network inputs, because the ground could not
 * work out their context without the neighbours' spectra too. */
#include "../pipeline/pipeline.h"
#include "product.h"

static uint32_t feature_count(const orb_model *model) {
    return parts_of(model)->feature_steps ? parts_of(model)->layers[1].inputs : 0;
}
static uint32_t projected_count(const orb_model *model) {
    return parts_of(model)->feature_steps ? parts_of(model)->layers[0].outputs : 0;
}
static orb_options unsmoothed(const orb_product_source *source) {
    return (orb_options){.isa = source->options->isa,
                         .doubt = source->options->doubt,
                         .correction = source->options->correction};
}

/* Integers of up to 16 bits go as they are; everything else as the float that the network saw. */
static orb_sample sent_as(const orb_capture *capture) {
    return orb_sample_bytes(capture->encoding.sample) <= 2 ? capture->encoding.sample : ORB_F32;
}

size_t orb_spectra_writer_bytes(const orb_product_source *source) {
    orb_options options = unsmoothed(source);
    return orb_pixel_arena_bytes(source->model, &options, source->capture);
}

static void put_samples(orb_writer *writer, const orb_capture *capture, orb_pixels pixel) {
    size_t size = orb_sample_bytes(sent_as(capture));
    for (size_t band = 0; band < capture->bands; band++) {
        float value = orb_sample_value(&capture->encoding, pixel.first + band * pixel.band_stride);
        if (size == sizeof value) orb_put_bytes(writer, &value, size);
        else orb_put_unsigned(writer, (uint32_t)(int32_t)value, size);
    }
}

/* Those of the first explanation. An unknown pixel's context has all of its neighbours, as it will once a
 * label has made them known. */
static bool put_features(orb_writer *writer, const orb_product_source *source, uint32_t row, uint32_t column,
                         void *memory) {
    orb_options options = unsmoothed(source);
    orb_correction first = options.correction ? *options.correction : (orb_correction){0};
    first.other_odds = 0;
    if (options.correction) options.correction = &first;
    orb_seen_pixel seen = orb_classify_pixel(source->model, &options, source->capture, row, column, memory);
    options.doubt = false;
    if (seen.label == ORB_UNKNOWN)
        seen = orb_classify_pixel(source->model, &options, source->capture, row, column, memory);
    for (size_t i = 0; seen.features && i < feature_count(source->model); i++)
        orb_put_bytes(writer, seen.features + i * TILE, sizeof(int16_t));
    return seen.features;
}

void orb_write_spectra(orb_writer *writer, const orb_product_source *source, const orb_ranked_pixel *pixels,
                       uint32_t count, void *memory) {
    const orb_model *model = source->model;
    const orb_capture *capture = source->capture;
    uint64_t records_start =
        writer->size + SECTION_HEADER_BYTES + SPECTRA_HEADER_BYTES + projected_count(model) * sizeof(float);
    uint64_t record_bytes =
        8 + capture->bands * orb_sample_bytes(sent_as(capture)) + feature_count(model) * sizeof(int16_t);
    while (count > 0 && records_start + count * record_bytes > budget_of(writer)) count--;
    if (count == 0) return;

    uint64_t start = orb_begin_section(writer, "SPEC");
    orb_put_unsigned(writer, sent_as(capture), 2);
    orb_put_unsigned(writer, capture->bands, 2);
    orb_put_unsigned(writer, feature_count(model), 2);
    orb_put_unsigned(writer, projected_count(model), 2);
    orb_put_bytes(writer, parts_of(model)->feature_steps, projected_count(model) * sizeof(float));

    for (uint32_t i = 0; i < count && !writer->failed; i++) {
        uint32_t row = (uint32_t)pixels[i] / capture->width, column = (uint32_t)pixels[i] % capture->width;
        orb_put_unsigned(writer, row, 4);
        orb_put_unsigned(writer, column, 4);
        orb_pixels pixel = orb_fetch_pixels(capture, row, column, 1, memory);
        if (pixel.first) put_samples(writer, capture, pixel);
        writer->failed |=
            !pixel.first || (feature_count(model) && !put_features(writer, source, row, column, memory));
    }
    orb_end_length(writer, start);
}
