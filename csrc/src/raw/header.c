/* Settings, their ranges, and the header that states them. */
#include "raw.h"

orb_raw_settings orb_raw_default_settings(uint32_t height, uint32_t width, uint32_t bands, bool is_signed,
                                          uint32_t bits, uint32_t error) {
    uint32_t error_bits = error ? smaller(bits - 1, 16) : 0;
    return (orb_raw_settings){
        .height = height,
        .width = width,
        .bands = bands,
        .is_signed = is_signed,
        .bits = bits,
        .interleave = 1,
        .word_bytes = 1,
        .error = smaller(error, (1u << error_bits) - 1),
        .error_bits = error_bits,
        .prediction_bands = 3,
        .reduced = width == 1,
        .local_sum = width == 1 ? ORB_SUM_WIDE_COLUMN : ORB_SUM_WIDE_NEIGHBOUR,
        .register_bits = 64,
        .weight_bits = 19,
        .interval_exponent = 6,
        .first_exponent = -1,
        .last_exponent = 4,
        .unary_limit = 18,
        .counter_bits = 6,
        .first_count_exponent = 1,
        .first_accumulator = smaller(3, bits - 2),
    };
}

static bool between(int64_t value, int64_t low, int64_t high) { return value >= low && value <= high; }

bool orb_raw_settings_are_valid(const orb_raw_settings *s) {
    bool image = between(s->height, 1, ORB_RAW_MAX_SIDE) && between(s->width, 1, ORB_RAW_MAX_SIDE) &&
                 between(s->bands, 1, ORB_RAW_MAX_SIDE) && between(s->bits, 2, 32) &&
                 s->interleave <= s->bands && between(s->word_bytes, 1, 8);
    bool quantiser = s->error_bits <= smaller(s->bits - 1, 16) && s->error >> s->error_bits == 0;
    bool predictor = s->prediction_bands <= MOST_PREDICTION_BANDS &&
                     between(s->local_sum, ORB_SUM_WIDE_NEIGHBOUR, ORB_SUM_NARROW_COLUMN) &&
                     (s->width > 1 || (s->reduced && s->local_sum >= ORB_SUM_WIDE_COLUMN)) &&
                     between(s->weight_bits, 4, 19) &&
                     between(s->register_bits, larger(32, s->bits + s->weight_bits + 2), 64) &&
                     between(s->interval_exponent, 4, 11) && between(s->first_exponent, -6, 9) &&
                     between(s->last_exponent, s->first_exponent, 9);
    bool coder = between(s->unary_limit, 8, 32) && between(s->first_count_exponent, 1, 8) &&
                 between(s->counter_bits, larger(4, s->first_count_exponent + 1), 11) &&
                 s->first_accumulator <= smaller(s->bits - 2, 14);
    return image && quantiser && predictor && coder;
}

/* One list of the header's fields runs both ways, so the two cannot drift apart. */
typedef struct {
    orb_bit_writer *writer; /* null when reading */
    orb_bit_reader *reader;
    bool malformed;
    const char *unsupported; /* the first; what follows it is not understood */
} fields;

/* Writes `value` modulo the field's size or, when reading, ignores it. Returns what the field holds. */
static uint32_t field(fields *io, uint32_t bits, uint32_t value) {
    if (!io->writer) return take_bits(io->reader, bits);
    value &= (1u << bits) - 1;
    orb_put_bits(io->writer, value, bits);
    return value;
}

/* In these fields zero stands for the first value that does not fit. */
static uint32_t count(fields *io, uint32_t bits, uint32_t value) {
    value = field(io, bits, value);
    return value ? value : 1u << bits;
}

static void reserved(fields *io, uint32_t bits) { io->malformed |= field(io, bits, 0) && !io->unsupported; }

static void lacking(fields *io, uint32_t bits, const char *option) {
    if (field(io, bits, 0) && !io->unsupported) io->unsupported = option;
}

/* Returns whether an error limit follows the predictor's settings. */
static bool code_image(fields *io, orb_raw_settings *s) {
    field(io, 8, 0); /* the user's byte */
    s->width = count(io, 16, s->width);
    s->height = count(io, 16, s->height);
    s->bands = count(io, 16, s->bands);
    s->is_signed = field(io, 1, s->is_signed);
    reserved(io, 1);
    uint32_t is_deep = field(io, 1, s->bits > 16);
    s->bits = 16 * is_deep + count(io, 4, s->bits);
    bool by_band = field(io, 1, !s->interleave);
    uint32_t depth = count(io, 16, s->interleave);
    s->interleave = by_band ? 0 : depth;
    reserved(io, 2);
    s->word_bytes = count(io, 3, s->word_bytes);
    lacking(io, 1, "the block-adaptive coder");
    lacking(io, 1, "the hybrid coder");
    reserved(io, 1);
    lacking(io, 1, "relative error limits");
    bool has_limit = field(io, 1, s->error_bits != 0);
    reserved(io, 2);
    lacking(io, 4, "supplementary information tables");
    return has_limit;
}

static void code_predictor(fields *io, orb_raw_settings *s) {
    reserved(io, 1);
    lacking(io, 1, "sample representatives");
    s->prediction_bands = field(io, 4, s->prediction_bands);
    s->reduced = field(io, 1, s->reduced);
    lacking(io, 1, "weight exponent offsets");
    s->local_sum = (orb_local_sum)field(io, 2, s->local_sum);
    s->register_bits = count(io, 6, s->register_bits);
    s->weight_bits = field(io, 4, s->weight_bits - 4) + 4;
    s->interval_exponent = field(io, 4, s->interval_exponent - 4) + 4;
    s->first_exponent = (int32_t)field(io, 4, (uint32_t)(s->first_exponent + 6)) - 6;
    s->last_exponent = (int32_t)field(io, 4, (uint32_t)(s->last_exponent + 6)) - 6;
    lacking(io, 8, "custom weights");
}

static void code_error_limit(fields *io, orb_raw_settings *s) {
    if (s->interleave) lacking(io, 8, "error limits that change from row to row");
    reserved(io, 1);
    lacking(io, 1, "an error limit for each band");
    reserved(io, 2);
    s->error_bits = count(io, 4, s->error_bits);
    s->error = field(io, s->error_bits, s->error);
    reserved(io, (0 - s->error_bits) % 8);
}

static void code_header(fields *io, orb_raw_settings *s) {
    bool has_limit = code_image(io, s);
    code_predictor(io, s);
    if (has_limit) code_error_limit(io, s);
    s->unary_limit = count(io, 5, s->unary_limit);
    s->counter_bits = field(io, 3, s->counter_bits - 4) + 4;
    s->first_count_exponent = count(io, 3, s->first_count_exponent);
    s->first_accumulator = field(io, 4, s->first_accumulator);
    lacking(io, 1, "an accumulator table");
}

void orb_put_raw_header(orb_bit_writer *writer, orb_raw_settings settings) {
    code_header(&(fields){.writer = writer}, &settings);
}

orb_status orb_take_raw_header(orb_bit_reader *reader, orb_raw_settings *settings, const char **unsupported) {
    fields in = {.reader = reader};
    *settings = (orb_raw_settings){0};
    code_header(&in, settings);
    *unsupported = in.unsupported;
    if (overran(reader)) return ORB_TRUNCATED;
    if (in.malformed || settings->interleave > settings->bands) return ORB_MALFORMED;
    if (in.unsupported) return ORB_BAD_OPTIONS;
    if (!orb_raw_settings_are_valid(settings)) return ORB_MALFORMED;
    uint64_t samples = (uint64_t)settings->height * settings->width * settings->bands;
    return reader->place + samples > reader->stream.size * 8ull ? ORB_TRUNCATED : ORB_OK;
}

orb_status orb_raw_read_header(orb_raw_settings *settings, orb_bytes stream, const char **unsupported) {
    return orb_take_raw_header(&(orb_bit_reader){stream, 0}, settings, unsupported);
}
