/* What model images and products share: a 16-byte header (magic, version, size, CRC-32 of the rest),
 * then tagged, length-prefixed sections. A section whose tag starts with a lower-case letter is optional:
 * it may stand anywhere, and reading in order passes over it. */
#ifndef ORB_CONTAINER_H
#define ORB_CONTAINER_H

#include "../numbers.h"
#include "orbayes.h"

enum { HEADER_BYTES = 16, SECTION_HEADER_BYTES = 8 };

/* Reading past the end gives zeros or null and sets `failed`, so a parser checks once a section. */
typedef struct {
    const uint8_t *next;
    size_t left;
    bool failed;
} orb_reader;

/* zlib's CRC-32. Start with 0. */
uint32_t orb_crc32(uint32_t crc, const void *bytes, size_t size);

orb_status orb_container_open(orb_reader *sections, const void *bytes, size_t size, const char *magic,
                              uint32_t newest_version);

bool orb_next_section_is(const orb_reader *sections, const char *tag);

/* The next section's payload, as a failed reader if it has another tag. */
orb_reader orb_read_section(orb_reader *sections, const char *tag);

/* The payload of an opened file's first optional section with this tag, as a failed reader if it has none. */
orb_reader orb_optional_section(orb_bytes file, const char *tag);

const void *orb_read_bytes(orb_reader *reader, uint64_t size);
/* For reading in place: the array must lie at a 4-byte boundary, and is padded to the next. */
const void *orb_read_array(orb_reader *reader, uint32_t count, size_t item_bytes);
/* A length of `length_bytes` bytes, and then so many bytes. */
orb_reader orb_read_sized(orb_reader *reader, size_t length_bytes);
void orb_read_into(orb_reader *reader, void *destination, size_t size);
uint32_t orb_read_unsigned(orb_reader *reader, size_t size);
float orb_read_float(orb_reader *reader);

static inline orb_bytes rest_of(orb_reader reader) { return (orb_bytes){reader.next, reader.left}; }
static inline bool read_exactly(const orb_reader *reader) { return !reader->failed && reader->left == 0; }

#endif
