/* Raw captures as CCSDS 123.0-B-2: lossless or with a bounded error, with the sample-adaptive coder.
 *
 * The rules of orbayes.h hold here too. Rows stream, so the arena does not depend on the height. Symbols and
 * section numbers are the standard's. See docs/formats/raw.md.
 */
#ifndef ORBAYES_RAW_H
#define ORBAYES_RAW_H

#include "orbayes.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { ORB_RAW_MAX_SIDE = 65536 /* rows, columns or bands */ };

/* The neighbours whose sum a prediction starts from. Column sums suit a camera with stripes. */
typedef enum {
    ORB_SUM_WIDE_NEIGHBOUR,
    ORB_SUM_NARROW_NEIGHBOUR,
    ORB_SUM_WIDE_COLUMN,
    ORB_SUM_NARROW_COLUMN
} orb_local_sum;

/* What a stream's header holds. */
typedef struct {
    uint32_t height, width, bands;
    bool is_signed;
    uint32_t bits;       /* D, of a sample: 2 to 32 */
    uint32_t interleave; /* M: 1 is BIL and `bands` is BIP. 0 is BSQ, which only the decoder takes. */
    uint32_t word_bytes; /* B: the stream is padded to a multiple of this, 1 to 8 */

    uint32_t error;      /* A*: the largest in a sample, below 2^error_bits */
    uint32_t error_bits; /* 0: lossless. Otherwise at most 16, and below `bits`. */

    uint32_t prediction_bands; /* P: 0 to 15 */
    bool reduced;              /* predict from earlier bands alone; a width of 1 needs it, and column sums */
    orb_local_sum local_sum;
    uint32_t register_bits;                /* R: 32 to 64, and at least bits + weight_bits + 2 */
    uint32_t weight_bits;                  /* Omega: 4 to 19 */
    uint32_t interval_exponent;            /* log2 of t_inc: 4 to 11 */
    int32_t first_exponent, last_exponent; /* nu_min and nu_max: -6 to 9. Larger ones learn more slowly. */

    uint32_t unary_limit;          /* U_max: 8 to 32 */
    uint32_t counter_bits;         /* gamma*: 4 to 11, and above first_count_exponent */
    uint32_t first_count_exponent; /* gamma_0: 1 to 8 */
    uint32_t first_accumulator;    /* K: at most 14, and bits - 2 */
} orb_raw_settings;

/* Settings in BIL order for samples of `bits` bits. An `error` of 0 is lossless; one above what the standard
 * can state is lowered to that. */
orb_raw_settings orb_raw_default_settings(uint32_t height, uint32_t width, uint32_t bands, bool is_signed,
                                          uint32_t bits, uint32_t error);

/* An encoder or a decoder. It lives in the arena and needs no closing. After a failure it takes no rows. */
typedef struct orb_raw_coder orb_raw_coder;

/* Bytes of arena for either: about four for each sample of one row, and up to 150 for each column. */
size_t orb_raw_arena_bytes(const orb_raw_settings *settings);

/* The stream is written in order from the start of `out`, and never read back. */
orb_status orb_raw_encoder_open(orb_raw_coder **encoder, const orb_raw_settings *settings,
                                const orb_storage *out, void *arena, size_t arena_bytes);

/* Takes the next row as [band][column], and leaves in it what a decoder will give. Unsigned samples of 32
 * bits are passed by their bits. The last row ends the stream. ORB_BAD_CAPTURE is a sample that does not fit
 * in `bits`, and ORB_BUDGET_TOO_SMALL a stream that does not fit in `out`. */
orb_status orb_raw_encode_row(orb_raw_coder *encoder, int32_t *row);

/* On ORB_BAD_OPTIONS, `unsupported` names an option of the standard that this decoder lacks. A stream with
 * fewer bits than samples is ORB_TRUNCATED, so a header cannot claim a cube out of proportion to it. */
orb_status orb_raw_read_header(orb_raw_settings *settings, orb_bytes stream, const char **unsupported);

/* The stream is read in place, and must outlive the decoder. It may have other bytes after it. */
orb_status orb_raw_decoder_open(orb_raw_coder **decoder, orb_bytes stream, void *arena, size_t arena_bytes);

/* Gives the next row as [band][column]. The standard has no checksum, so damage may go unseen. */
orb_status orb_raw_decode_row(orb_raw_coder *decoder, int32_t *row);

/* After the last row: the length of the stream, with its padding. */
uint64_t orb_raw_stream_bytes(const orb_raw_coder *coder);

#ifdef __cplusplus
}
#endif

#endif
