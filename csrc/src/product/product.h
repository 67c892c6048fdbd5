/* Shared by the files that write and read downlink products. See docs/formats/product.md. */
#ifndef ORB_PRODUCT_H
#define ORB_PRODUCT_H

#include "../arena.h"
#include "../format/container.h"
#include "../storage.h"

enum {
    CODED_TILE = 256, /* cells on a side; each tile is coded by itself */
    COARSEST = 256,   /* pixels on a cell's side */
    LEVEL_BITS = 5,   /* of confidence and novelty */
    LEVELS = 1 << LEVEL_BITS,
    SPECTRA_HEADER_BYTES = 8
};

/* Appends to storage. Past the budget it only counts, so a section can be tried and taken back. */
typedef struct {
    const orb_storage *storage;
    uint64_t size, flushed;
    bool failed;
    uint8_t pending[256];
} orb_writer;

void orb_put_byte(orb_writer *writer, uint8_t byte);
void orb_put_bytes(orb_writer *writer, const void *bytes, size_t size);
void orb_put_unsigned(orb_writer *writer, uint32_t value, size_t size);
/* Seven bits a byte, the lowest first. The high bit says that more follow. */
void orb_put_varint(orb_writer *writer, uint64_t value);
/* Overwrites four bytes written earlier. */
void orb_overwrite(orb_writer *writer, uint64_t offset, uint32_t value);
/* Fills in the four-byte length that stands before `start`. */
void orb_end_length(orb_writer *writer, uint64_t start);
/* Returns where the payload starts, for orb_end_length. A tile is a section with an empty tag. */
uint64_t orb_begin_section(orb_writer *writer, const char *tag);
void orb_take_back(orb_writer *writer, uint64_t size);

static inline uint64_t budget_of(const orb_writer *writer) {
    return writer->storage->size < UINT32_MAX ? writer->storage->size : UINT32_MAX;
}

static inline bool over_budget(const orb_writer *writer) { return writer->size > budget_of(writer); }

/* An adaptive binary range coder and the rows around the cell that it codes. One body of code runs both
 * ways, so the two cannot drift apart. */
enum { CODER_MARGIN = 2, CODER_CONTEXTS = 2080, SLOWEST_LEARNING = 250 };
typedef struct {
    uint16_t chance, seen;
} orb_odds;
typedef struct {
    uint32_t inverses[SLOWEST_LEARNING + 1];
    uint8_t next_seen[SLOWEST_LEARNING + 1];
    orb_writer *writer; /* null when decoding */
    uint64_t start;     /* of the tile that is written */
    orb_reader reader;
    uint32_t low, range, code;
    uint32_t symbols;
    bool is_map;
    uint8_t rows[3][CODED_TILE + 2 * CODER_MARGIN];
    orb_odds odds[CODER_CONTEXTS];
} orb_coder;

/* Begins to write a tile or, without a writer, to read the next of `tiles`. */
void orb_coder_start(orb_coder *coder, const orb_plane *plane, orb_writer *writer, orb_reader *tiles);
/* Encodes or decodes the next row of a tile. False if the data names a level that does not exist. */
bool orb_code_row(orb_coder *coder, uint8_t *cells, uint32_t count);
void orb_coder_finish(orb_coder *coder);

static inline uint32_t cells_along(uint32_t pixels, uint32_t scale) { return (pixels + scale - 1) / scale; }

size_t orb_plane_writer_bytes(void);
/* Writes a plane at the finest scale, from `plane.scale` to `coarsest`, that fits. Returns that scale, or 0.
 */
uint32_t orb_write_plane(orb_writer *writer, const char *tag, const orb_capture *capture,
                         const orb_storage *pixels, orb_plane plane, uint32_t coarsest, void *memory);

/* Lists the classes that have few pixels, the rarest first, and returns how many they are. */
uint32_t orb_rare_classes(const uint32_t counts[256], uint32_t classes, uint8_t *rare);

/* Each of these three writes a section of at most `room` bytes, or none. */
void orb_write_patches(orb_writer *writer, const orb_product_source *source, orb_bytes rare, uint64_t room,
                       void *memory);
void orb_write_rare_pixels(orb_writer *writer, const orb_product_source *source, orb_bytes rare,
                           uint64_t room, void *memory);
void orb_write_quicklook(orb_writer *writer, const orb_product_source *source, uint64_t room, void *memory);

size_t orb_quicklook_writer_bytes(void);
orb_plane orb_quicklook_plane(uint32_t height, uint32_t width, uint32_t scale, uint32_t channel);
bool orb_quicklook_fits(const orb_plane *picture);

/* A pixel's confidence in the high half and its place in the low, so that the most uncertain sort first. */
typedef uint64_t orb_ranked_pixel;

size_t orb_spectra_writer_bytes(const orb_product_source *source);
/* Writes as many of `pixels` as fit. */
void orb_write_spectra(orb_writer *writer, const orb_product_source *source, const orb_ranked_pixel *pixels,
                       uint32_t count, void *memory);

#endif
