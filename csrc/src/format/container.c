#include "container.h"

/* A fuzzer cannot guess a size or a checksum, and would never get past them. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { IS_SEALED = 0 };
#else
enum { IS_SEALED = 1 };
#endif

uint32_t orb_crc32(uint32_t crc, const void *bytes, size_t size) {
    static const uint32_t nibbles[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
        0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
    };
    const uint8_t *byte = bytes;
    crc = ~crc;
    for (size_t i = 0; i < size; i++) {
        crc ^= byte[i];
        crc = crc >> 4 ^ nibbles[crc & 15];
        crc = crc >> 4 ^ nibbles[crc & 15];
    }
    return ~crc;
}

orb_reader orb_read_sized(orb_reader *reader, size_t length_bytes) {
    uint32_t size = orb_read_unsigned(reader, length_bytes);
    const uint8_t *payload = orb_read_bytes(reader, size);
    return (orb_reader){payload, payload ? size : 0, !payload};
}

static orb_reader read_any_section(orb_reader *sections) {
    orb_read_bytes(sections, 4);
    return orb_read_sized(sections, 4);
}

static void skip_optional_sections(orb_reader *sections) {
    while (!sections->failed && sections->left > 0 && *sections->next >= 'a' && *sections->next <= 'z')
        read_any_section(sections);
}

orb_status orb_container_open(orb_reader *sections, const void *bytes, size_t size, const char *magic,
                              uint32_t newest_version) {
    *sections = (orb_reader){bytes, size, false};
    const void *found = orb_read_bytes(sections, 4);
    if (found && memcmp(found, magic, 4) != 0) return ORB_WRONG_MAGIC;
    uint32_t version = orb_read_unsigned(sections, 4);
    uint32_t declared_size = orb_read_unsigned(sections, 4);
    uint32_t checksum = orb_read_unsigned(sections, 4);
    if (!IS_SEALED) declared_size = (uint32_t)size;
    if (version > newest_version) return ORB_NEWER_VERSION;
    if (sections->failed || declared_size > size) return ORB_TRUNCATED;
    if (version == 0 || declared_size != size) return ORB_MALFORMED;
    if (IS_SEALED && orb_crc32(0, sections->next, sections->left) != checksum) return ORB_BAD_CHECKSUM;
    skip_optional_sections(sections);
    return ORB_OK;
}

bool orb_next_section_is(const orb_reader *sections, const char *tag) {
    return !sections->failed && sections->left >= 4 && memcmp(sections->next, tag, 4) == 0;
}

orb_reader orb_read_section(orb_reader *sections, const char *tag) {
    sections->failed = !orb_next_section_is(sections, tag);
    orb_reader section = read_any_section(sections);
    skip_optional_sections(sections);
    return section;
}

orb_reader orb_optional_section(orb_bytes file, const char *tag) {
    orb_reader sections = {file.data, file.size, false};
    orb_read_bytes(&sections, HEADER_BYTES);
    while (!sections.failed && !orb_next_section_is(&sections, tag)) read_any_section(&sections);
    return read_any_section(&sections);
}

const void *orb_read_bytes(orb_reader *reader, uint64_t size) {
    if (reader->failed || size > reader->left) {
        reader->failed = true;
        return NULL;
    }
    const uint8_t *start = reader->next;
    reader->next += size;
    reader->left -= (size_t)size;
    return start;
}

const void *orb_read_array(orb_reader *reader, uint32_t count, size_t item_bytes) {
    reader->failed |= (uintptr_t)reader->next % 4 != 0;
    return orb_read_bytes(reader, ((uint64_t)count * item_bytes + 3) & ~(uint64_t)3);
}

void orb_read_into(orb_reader *reader, void *destination, size_t size) {
    const void *bytes = orb_read_bytes(reader, size);
    if (bytes) memcpy(destination, bytes, size);
}

uint32_t orb_read_unsigned(orb_reader *reader, size_t size) {
    uint32_t value = 0;
    orb_read_into(reader, &value, size);
    return value;
}

float orb_read_float(orb_reader *reader) { return float_of((int32_t)orb_read_unsigned(reader, 4)); }
