#include "product.h"

static void flush(orb_writer *writer) {
    if (!over_budget(writer) && writer->size > writer->flushed)
        writer->failed |= !storage_write(writer->storage, writer->flushed, writer->pending,
                                         (size_t)(writer->size - writer->flushed));
    writer->flushed = writer->size;
}

void orb_put_byte(orb_writer *writer, uint8_t byte) {
    if (writer->size - writer->flushed == sizeof writer->pending || writer->size == budget_of(writer))
        flush(writer);
    writer->pending[writer->size++ - writer->flushed] = byte;
}

void orb_put_bytes(orb_writer *writer, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) orb_put_byte(writer, ((const uint8_t *)bytes)[i]);
}

void orb_put_unsigned(orb_writer *writer, uint32_t value, size_t size) {
    orb_put_bytes(writer, &value, size);
}

void orb_put_varint(orb_writer *writer, uint64_t value) {
    for (; value > 127; value >>= 7) orb_put_byte(writer, (uint8_t)(value | 128));
    orb_put_byte(writer, (uint8_t)value);
}

void orb_overwrite(orb_writer *writer, uint64_t offset, uint32_t value) {
    flush(writer);
    if (!over_budget(writer)) writer->failed |= !storage_write(writer->storage, offset, &value, sizeof value);
}

void orb_end_length(orb_writer *writer, uint64_t start) {
    orb_overwrite(writer, start - 4, (uint32_t)(writer->size - start));
}

uint64_t orb_begin_section(orb_writer *writer, const char *tag) {
    orb_put_bytes(writer, tag, strlen(tag));
    orb_put_unsigned(writer, 0, 4);
    return writer->size;
}

void orb_take_back(orb_writer *writer, uint64_t size) {
    flush(writer);
    writer->size = writer->flushed = size;
}
