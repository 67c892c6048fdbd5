/* Shared by the files of the CCSDS 123.0-B-2 codec. */
#ifndef ORB_RAW_H
#define ORB_RAW_H

#include "../arena.h"
#include "orbayes_raw.h"

enum { DIRECTIONS = 3, MOST_PREDICTION_BANDS = 15, MOST_WEIGHTS = DIRECTIONS + MOST_PREDICTION_BANDS };

/* ---- Bits, the most significant first ---- */

typedef struct {
    orb_storage out;
    uint64_t flushed; /* bytes */
    uint64_t held;    /* its low `held_bits` */
    uint32_t held_bits, pending_bytes;
    orb_status status;
    uint8_t pending[4096];
} orb_bit_writer;

/* `value` fits in `count` bits, which are at most 56. */
void orb_put_bits(orb_bit_writer *writer, uint64_t value, uint32_t count);
/* Pads with zeros to a multiple of `word_bytes`, and writes all that waits. */
void orb_finish_bits(orb_bit_writer *writer, uint32_t word_bytes);

/* Past the end it gives zeros, so a caller checks `overran` once a row. */
typedef struct {
    orb_bytes stream;
    uint64_t place; /* bits */
} orb_bit_reader;

/* The next 32 bits. */
uint32_t orb_peek_bits(const orb_bit_reader *reader);

static inline uint32_t take_bits(orb_bit_reader *reader, uint32_t count) {
    uint64_t bits = orb_peek_bits(reader);
    reader->place += count;
    return (uint32_t)(bits >> (32 - count));
}

static inline bool overran(const orb_bit_reader *reader) {
    return reader->place > reader->stream.size * 8ull;
}

/* ---- The header (section 5.3) ---- */

bool orb_raw_settings_are_valid(const orb_raw_settings *settings);
void orb_put_raw_header(orb_bit_writer *writer, const orb_raw_settings *settings);
orb_status orb_take_raw_header(orb_bit_reader *reader, orb_raw_settings *settings, const char **unsupported);

/* ---- The predictor (section 4) ---- */

/* Samples are held less the middle of their range, which makes signed and unsigned ones alike. */
typedef struct {
    const orb_raw_settings *settings;
    int32_t *above;       /* [band][column]: the row before, and this row for the bands that are done */
    int32_t *line;        /* [column] */
    int64_t *differences; /* [band % (P + 1)][column]: central local differences */
    int32_t *weights;     /* [band][DIRECTIONS + P] */
} orb_predictor;

void orb_predictor_lay_out(orb_predictor *predictor, const orb_raw_settings *settings, orb_arena *arena);

/* One band of one row, the bands in order. Encoding turns `samples` into `indices` (the mapped quantiser
 * indices), and decoding the reverse; both leave the reconstruction in `samples`. One body of code runs both
 * ways, so the two cannot drift apart. False if a sample or an index is out of range. */
bool orb_predict_line(const orb_predictor *predictor, uint32_t row, uint32_t band, int32_t *samples,
                      uint32_t *indices, bool encoding);

/* ---- The sample-adaptive entropy coder (section 5.4.3.2) ---- */

/* One band's. All zeros is the state before its first sample. */
typedef struct {
    uint64_t accumulator;
    uint32_t counter;
} orb_statistics;

void orb_put_index(orb_bit_writer *writer, const orb_raw_settings *settings, orb_statistics *statistics,
                   uint32_t index);
uint32_t orb_take_index(orb_bit_reader *reader, const orb_raw_settings *settings, orb_statistics *statistics);

#endif
