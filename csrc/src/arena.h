/* Carves buffers out of the caller's arena. Without memory it only measures, so one layout function
 * serves both to ask for a size and to set up. */
#ifndef ORB_ARENA_H
#define ORB_ARENA_H

#include "numbers.h"

enum { ARENA_ALIGNMENT = 64 };

typedef struct {
    uint8_t *base;
    uint64_t used;
} orb_arena;

/* The caller has checked that `memory` holds what the layout measured. */
static inline orb_arena arena_over(void *memory) {
    return (orb_arena){(uint8_t *)memory + (0 - (uintptr_t)memory) % ARENA_ALIGNMENT, 0};
}

/* Zeroed memory, or null while measuring. */
static inline void *arena_take(orb_arena *arena, uint64_t count, size_t item_bytes) {
    uint64_t bytes = count * item_bytes;
    void *memory = arena->base ? memset(arena->base + arena->used, 0, (size_t)bytes) : NULL;
    arena->used += (bytes + ARENA_ALIGNMENT - 1) & ~(uint64_t)(ARENA_ALIGNMENT - 1);
    return memory;
}

/* With room to align. SIZE_MAX, which no arena has, if the address space is too small. */
static inline size_t arena_measured(const orb_arena *arena) {
    return arena->used < SIZE_MAX / 2 ? (size_t)arena->used + ARENA_ALIGNMENT : SIZE_MAX;
}

/* For a buffer and, after it, room for work that lays itself out and may have measured SIZE_MAX. */
static inline size_t arena_of_two(uint64_t buffer_bytes, size_t work_bytes) {
    orb_arena arena = {0};
    arena_take(&arena, buffer_bytes, 1);
    arena_take(&arena, work_bytes, 1);
    return work_bytes == SIZE_MAX ? SIZE_MAX : arena_measured(&arena);
}

#endif
