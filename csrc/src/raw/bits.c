#include "../storage.h"
#include "raw.h"

static void flush(orb_bit_writer *writer) {
    if (writer->status == ORB_OK && !storage_holds(&writer->out, writer->flushed, writer->pending_bytes))
        writer->status = ORB_BUDGET_TOO_SMALL;
    if (writer->status == ORB_OK &&
        !storage_write(&writer->out, writer->flushed, writer->pending, writer->pending_bytes))
        writer->status = ORB_STORAGE_FAILED;
    writer->flushed += writer->pending_bytes;
    writer->pending_bytes = 0;
}

void orb_put_bits(orb_bit_writer *writer, uint64_t value, uint32_t count) {
    uint64_t held = writer->held = writer->held << count | value;
    uint32_t bits = writer->held_bits + count;
    for (; bits >= 8; bits -= 8) {
        if (writer->pending_bytes == sizeof writer->pending) flush(writer);
        writer->pending[writer->pending_bytes++] = (uint8_t)(held >> (bits - 8));
    }
    writer->held_bits = bits;
}

void orb_finish_bits(orb_bit_writer *writer, uint32_t word_bytes) {
    orb_put_bits(writer, 0, (8 - writer->held_bits) % 8);
    while ((writer->flushed + writer->pending_bytes) % word_bytes) orb_put_bits(writer, 0, 8);
    flush(writer);
}

uint32_t orb_peek_bits(const orb_bit_reader *reader) {
    uint64_t first = reader->place / 8, window = 0;
    if (first + sizeof window <= reader->stream.size) {
        memcpy(&window, reader->stream.data + first, sizeof window);
    } else if (first < reader->stream.size) {
        memcpy(&window, reader->stream.data + first, reader->stream.size - (size_t)first);
    }
    return (uint32_t)(__builtin_bswap64(window) << reader->place % 8 >> 32);
}
