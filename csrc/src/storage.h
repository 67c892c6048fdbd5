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

#endif
