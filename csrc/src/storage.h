/* Bounds-checked access to the caller's storage. */
#ifndef ORB_STORAGE_H
#define ORB_STORAGE_H

#include <string.h>

#include "orbayes.h"

static inline bool storage_holds(const orb_storage *storage, uint64_t offset, size_t size) {
    return offset <= storage->size && size <= storage->size - offset;
}

static inline bool storage_read(const orb_storage *storage, uint64_t offset, void *destination, size_t size) {
    if (!storage_holds(storage, offset, size)) return false;
    if (!storage->memory) return storage->read(storage->context, offset, destination, size);
    memcpy(destination, storage->memory + offset, size);
    return true;
}

static inline bool storage_write(const orb_storage *storage, uint64_t offset, const void *source,
                                 size_t size) {
    if (!storage_holds(storage, offset, size)) return false;
    if (!storage->memory) return storage->write(storage->context, offset, source, size);
    memcpy(storage->memory + offset, source, size);
    return true;
}

/* For scattered samples, since a read costs more than its bytes. */
typedef struct {
    const orb_storage *storage;
    uint8_t *buffer;
    size_t capacity;
    uint64_t from, end; /* of what the buffer holds */
    bool failed;
} orb_read_ahead;

/* `size` bytes from `offset`. Storage that is not in memory is read on, at most to `end`. */
static inline const uint8_t *read_ahead(orb_read_ahead *ahead, uint64_t offset, size_t size, uint64_t end) {
    if (ahead->storage->memory) return ahead->storage->memory + offset;
    if (offset < ahead->from || offset + size > ahead->end) {
        uint64_t wanted = end > offset + size ? end - offset : size;
        size_t length = wanted < ahead->capacity ? (size_t)wanted : ahead->capacity;
        ahead->failed = ahead->failed || !storage_read(ahead->storage, offset, ahead->buffer, length);
        ahead->from = offset;
        ahead->end = offset + length;
    }
    return ahead->buffer + (offset - ahead->from);
}

/* Lays `count` samples side by side. With a constant `size`, and a whole run of `usual` ones, no call is
 * left. */
static inline void gather(size_t size, const uint8_t *from, size_t stride, size_t count, size_t usual,
                          void *to) {
    if (stride == size && count == usual) memcpy(to, from, usual * size);
    else if (stride == size) memcpy(to, from, count * size);
    else
        for (size_t x = 0; x < count; x++) memcpy((uint8_t *)to + x * size, from + x * stride, size);
}

/* Whether the capture's size and strides lie within its storage. */
orb_status orb_check_layout(const orb_capture *capture);

#endif
