/* Writes the spectra of chosen pixels. With each go its network inputs, because the ground could not
 * work out their context without the neighbours' spectra too. */
#include "../pipeline/context.h"
#include "../pipeline/stream.h"
#include "product.h"

static uint32_t feature_count(const orb_model *model) {
    return parts_of(model)->feature_steps ? parts_of(model)->layers[1].inputs : 0;
}
static uint32_t projected_count(const orb_model *model) {
    return parts_of(model)->feature_steps ? parts_of(model)->layers[0].outputs : 0;
}
static uint32_t patch_width(const orb_model *model) { return 2 * orb_context_reach(model) + 1; }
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
    orb_arena arena = {0};
    arena_take(&arena, orb_fetch_bytes(source->capture, patch_width(source->model)), 1);
    arena_take(&arena, orb_stream_arena_bytes(source->model, &options, patch_width(source->model)), 1);
    return (size_t)arena.used;
}

static void put_samples(orb_writer *writer, const orb_capture *capture, orb_pixels pixel) {
    size_t size = orb_sample_bytes(sent_as(capture));
    for (size_t band = 0; band < capture->bands; band++) {
        float value = orb_sample_value(&capture->encoding, pixel.first + band * pixel.band_stride);
        if (size == sizeof value) orb_put_bytes(writer, &value, size);
        else orb_put_unsigned(writer, (uint32_t)(int32_t)value, size);
    }
}

/* Streams the patch around a pixel until the pixel comes out. Null if that fails. */
static const orb_row *stream_to(orb_stream **opened, const orb_product_source *source,
                                const orb_options *options, uint32_t row, uint32_t column, uint8_t *buffer,
                                void *memory) {
    const orb_capture *capture = source->capture;
    uint32_t reach = orb_context_reach(source->model);
    uint32_t top = row - smaller(row, reach), left = column - smaller(column, reach);
    orb_window window = {top, capture->first_column + left,
                         smaller(column + reach + 1, capture->width) - left};
    if (orb_stream_open_within(opened, source->model, options, &capture->encoding, &window,
                               &(orb_window){row, capture->first_column + column, 1}, memory) != ORB_OK)
        return NULL;
    orb_stream *stream = *opened;
    const orb_row *finished = NULL;
    for (uint32_t next = top; !finished; next++) {
        if (next >= capture->height) {
            finished = orb_stream_drain(stream);
            continue;
        }
        orb_pixels pixels = orb_fetch_pixels(capture, next, left, window.width, buffer);
        if (!pixels.first) return NULL;
        finished = orb_stream_push(stream, pixels.first, pixels.pixel_stride, pixels.band_stride);
    }
    return finished;
}

/* Those of the first explanation. An unknown pixel's context has all of its neighbours, as it will once a
 * label has made them known. */
static bool put_features(orb_writer *writer, const orb_product_source *source, uint32_t row, uint32_t column,
                         uint8_t *buffer, void *memory) {
    orb_options options = unsmoothed(source);
    orb_correction first = options.correction ? *options.correction : (orb_correction){0};
    first.other_odds = 0;
    if (options.correction) options.correction = &first;
    orb_stream *stream;
    const orb_row *finished = stream_to(&stream, source, &options, row, column, buffer, memory);
    options.doubt = false;
    if (finished && finished->labels[0] == ORB_UNKNOWN)
        finished = stream_to(&stream, source, &options, row, column, buffer, memory);
    if (!finished) return false;
    for (size_t i = 0; i < feature_count(source->model); i++)
        orb_put_bytes(writer, orb_stream_features(stream) + i * TILE, sizeof(int16_t));
    return true;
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

    orb_arena arena = {memory, 0};
    uint8_t *buffer = arena_take(&arena, orb_fetch_bytes(capture, patch_width(model)), 1);
    for (uint32_t i = 0; i < count && !writer->failed; i++) {
        uint32_t row = (uint32_t)pixels[i] / capture->width, column = (uint32_t)pixels[i] % capture->width;
        orb_put_unsigned(writer, row, 4);
        orb_put_unsigned(writer, column, 4);
        orb_pixels pixel = orb_fetch_pixels(capture, row, column, 1, buffer);
        if (pixel.first) put_samples(writer, capture, pixel);
        writer->failed |=
            !pixel.first || (feature_count(model) &&
                             !put_features(writer, source, row, column, buffer, arena.base + arena.used));
    }
    orb_end_length(writer, start);
}
