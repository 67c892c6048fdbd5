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

void orb_put_codewords(orb_bit_writer *writer, const uint32_t *words, size_t count) {
    enum { WORD_BITS = 8 * sizeof(size_t), LAST_PLACE = sizeof writer->pending - sizeof(size_t) };
    for (; count; count--, words += MANY_BANDS) {
        /* Two at a time while they fit in a register. Storing all of it spares a branch for each byte. */
        size_t held = (size_t)writer->held, bits = writer->held_bits, place = writer->pending_bytes;
        for (; count > 2 && place <= LAST_PLACE; count -= 2, words += 2 * MANY_BANDS) {
            uint32_t first = words[0], second = words[MANY_BANDS], length = (uint8_t)(first + second);
            if (length > WORD_BITS - 8) break;
            held = held << length | (size_t)(first >> 8) << (uint8_t)second | second >> 8;
            bits += length;
            uint64_t in_order = __builtin_bswap64((uint64_t)(held << (WORD_BITS - bits)) << (64 - WORD_BITS));
            memcpy(writer->pending + place, &in_order, sizeof held);
            place += bits / 8, bits %= 8;
        }
        writer->held = held, writer->held_bits = (uint32_t)bits, writer->pending_bytes = (uint32_t)place;
        orb_put_bits(writer, *words >> 8, (uint8_t)*words);
    }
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
