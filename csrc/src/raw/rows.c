/* Rows through the predictor and the entropy coder, in the stream's order. */
#include "raw.h"

/* While measuring it returns null. */
static orb_raw_coder *lay_out(const orb_raw_settings *settings, orb_arena *arena) {
    orb_raw_coder *place = arena_take(arena, 1, sizeof *place), coder = {.settings = *settings};
    uint32_t lanes = orb_takes_many_bands(*settings) ? MANY_BANDS : 1;
    uint64_t width = settings->width, bands = round_up(settings->bands, lanes);
    coder.above = arena_take(arena, bands * width, sizeof(int32_t));
    coder.weights = arena_take(arena, bands * (DIRECTIONS + settings->prediction_bands), sizeof(int32_t));
    coder.differences = arena_take(arena, settings->prediction_bands * width, sizeof(int64_t));
    coder.writer = arena_take(arena, 1, sizeof(orb_bit_writer));
    coder.statistics = arena_take(arena, bands, sizeof(orb_statistics));
    coder.indices = arena_take(arena, larger(settings->interleave, lanes) * width, sizeof(uint32_t));
    coder.places = arena_take(arena, settings->interleave ? 0 : settings->bands, sizeof(uint64_t));
    return place ? memcpy(place, &coder, sizeof coder) : NULL;
}

size_t orb_raw_arena_bytes(const orb_raw_settings *settings) {
    orb_arena arena = {0};
    lay_out(settings, &arena);
    return arena_measured(&arena);
}

orb_status orb_raw_encoder_open(orb_raw_coder **encoder, const orb_raw_settings *settings,
                                const orb_storage *out, void *memory, size_t arena_bytes) {
    if (!orb_raw_settings_are_valid(settings) || !settings->interleave) return ORB_BAD_OPTIONS;
    if (arena_bytes < orb_raw_arena_bytes(settings)) return ORB_ARENA_TOO_SMALL;
    orb_arena arena = arena_over(memory);
    *encoder = lay_out(settings, &arena);
    (*encoder)->writer->out = *out;
    orb_put_raw_header((*encoder)->writer, *settings);
    return ORB_OK;
}

/* Codewords do not depend on the predictor, so one pass over them finds where each band of BSQ starts. Rows
 * then stream as in the other orders. */
static void find_bands(orb_raw_coder *decoder) {
    const orb_raw_settings *settings = &decoder->settings;
    for (uint32_t band = 0; band < settings->bands; band++) {
        decoder->places[band] = decoder->reader.place;
        orb_statistics statistics = {0};
        for (uint64_t left = (uint64_t)settings->height * settings->width; left > 0; left--)
            orb_take_index(decoder, &statistics);
    }
}

orb_status orb_raw_decoder_open(orb_raw_coder **decoder, orb_bytes stream, void *memory, size_t arena_bytes) {
    orb_bit_reader reader = {stream, 0};
    orb_raw_settings settings;
    const char *unsupported;
    orb_status status = orb_take_raw_header(&reader, &settings, &unsupported);
    if (status != ORB_OK) return status;
    if (arena_bytes < orb_raw_arena_bytes(&settings)) return ORB_ARENA_TOO_SMALL;
    orb_arena arena = arena_over(memory);
    *decoder = lay_out(&settings, &arena);
    (*decoder)->reader = reader;
    if (!settings.interleave) find_bands(*decoder);
    return (*decoder)->status = overran(&(*decoder)->reader) ? ORB_TRUNCATED : ORB_OK;
}

static bool predict_group(orb_raw_coder *coder, int32_t *row, uint32_t first, uint32_t count, bool encoding) {
    size_t width = coder->settings.width;
    for (uint32_t i = 0; i < count; i++)
        if (!orb_predict_line(coder, first + i, row + (first + i) * width, coder->indices + i * width,
                              encoding))
            return false;
    return true;
}

static bool encode_row(orb_raw_coder *encoder, int32_t *row) {
    const orb_raw_settings *settings = &encoder->settings;
    if (orb_takes_many_bands(*settings)) return orb_encode_many_bands(encoder, row);
    for (uint32_t first = 0; first < settings->bands; first += settings->interleave) {
        uint32_t count = smaller(settings->interleave, settings->bands - first);
        if (!predict_group(encoder, row, first, count, true)) return false;
        for (size_t x = 0; x < settings->width; x++)
            for (size_t i = 0; i < count; i++)
                orb_put_index(encoder, &encoder->statistics[first + i],
                              encoder->indices[i * settings->width + x]);
    }
    return true;
}

static orb_status decode_row(orb_raw_coder *decoder, int32_t *row) {
    const orb_raw_settings *settings = &decoder->settings;
    for (uint32_t first = 0, count; first < settings->bands; first += count) {
        count = smaller(larger(settings->interleave, 1), settings->bands - first);
        if (!settings->interleave) decoder->reader.place = decoder->places[first];
        for (size_t x = 0; x < settings->width; x++)
            for (size_t i = 0; i < count; i++)
                decoder->indices[i * settings->width + x] =
                    orb_take_index(decoder, &decoder->statistics[first + i]);
        if (!settings->interleave) decoder->places[first] = decoder->reader.place;
        if (overran(&decoder->reader)) return ORB_TRUNCATED;
        if (!predict_group(decoder, row, first, count, false)) return ORB_MALFORMED;
    }
    decoder->row++;
    return ORB_OK;
}

orb_status orb_raw_encode_row(orb_raw_coder *encoder, int32_t *row) {
    if (encoder->status != ORB_OK) return encoder->status;
    if (encoder->row == encoder->settings.height) return ORB_BAD_OPTIONS;
    if (!encode_row(encoder, row)) return encoder->status = ORB_BAD_CAPTURE;
    if (++encoder->row == encoder->settings.height)
        orb_finish_bits(encoder->writer, encoder->settings.word_bytes);
    return encoder->status = encoder->writer->status;
}

orb_status orb_raw_decode_row(orb_raw_coder *decoder, int32_t *row) {
    if (decoder->status != ORB_OK) return decoder->status;
    if (decoder->row == decoder->settings.height) return ORB_BAD_OPTIONS;
    return decoder->status = decode_row(decoder, row);
}

uint64_t orb_raw_stream_bytes(const orb_raw_coder *coder) {
    uint64_t word = coder->settings.word_bytes,
             bytes = coder->writer->flushed + (coder->reader.place + 7) / 8;
    return (bytes + word - 1) / word * word;
}
