/* Shared by the files of the CCSDS 123.0-B-2 codec. */
#ifndef ORB_RAW_H
#define ORB_RAW_H

#include "../arena.h"
#include "orbayes_raw.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

enum { DIRECTIONS = 3, MOST_PREDICTION_BANDS = 15 };
enum { MANY_BANDS = 2 * sizeof(size_t) }; /* more would overflow a 32-bit processor's first cache */

/* ---- Bits, the most significant first ---- */

typedef struct {
    orb_storage out;
    uint64_t flushed; /* bytes */
    uint64_t held;    /* its low `held_bits` */
    uint32_t held_bits, pending_bytes;
    orb_status status;
    uint8_t pending[16384];
} orb_bit_writer;

/* `value` fits in `count` bits, which are at most 56. */
void orb_put_bits(orb_bit_writer *writer, uint64_t value, uint32_t count);
/* One lane of [count][MANY_BANDS]. Each holds its value above its length, which is its low byte. */
void orb_put_codewords(orb_bit_writer *writer, const uint32_t *words, size_t count);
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
void orb_put_raw_header(orb_bit_writer *writer, orb_raw_settings settings);
orb_status orb_take_raw_header(orb_bit_reader *reader, orb_raw_settings *settings, const char **unsupported);

/* ---- The predictor (section 4) and the sample-adaptive entropy coder (section 5.4.3.2) ---- */

/* One band's. All zeros is the state before its first sample. */
typedef struct {
    int64_t accumulator;
    uint32_t counter;
} orb_statistics;

/* Samples are held less the middle of their range, which makes signed and unsigned ones alike. Bands go side
 * by side in `lanes`, which is MANY_BANDS in an encoder whose settings allow it, and otherwise 1. */
struct orb_raw_coder {
    orb_raw_settings settings;
    int32_t *above;    /* [band / lanes][column][lane]: the row before, or this one where it is done */
    int32_t *weights;  /* [band / lanes][weight][lane] */
    void *differences; /* [column][P]: central local differences of the last bands */
    orb_statistics *statistics; /* [band] */
    uint32_t *indices;          /* [band of a group that is interleaved][column], or [column][lane] */
    uint64_t *places;           /* [band], for BSQ: the bit at which its next row starts */
    uint32_t row;
    orb_status status;
    orb_bit_reader reader; /* a decoder uses this, and an encoder the writer */
    orb_bit_writer *writer;
};

/* As `predict`, and leaves the reconstruction in `samples`. False if a sample or index is out of range. */
bool orb_predict_line(orb_raw_coder *coder, uint32_t band, int32_t *samples, uint32_t *indices,
                      bool encoding);
void orb_put_index(orb_raw_coder *encoder, orb_statistics *statistics, uint32_t index);
uint32_t orb_take_index(orb_raw_coder *decoder, orb_statistics *statistics);

bool orb_takes_many_bands(orb_raw_settings settings);
bool orb_encode_many_bands(orb_raw_coder *encoder, const int32_t *row); /* false as above */

#endif
