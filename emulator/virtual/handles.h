/* Numbers that stand for objects, so that an event in the queue can outlive what it is about. */
#pragma once

#include "base/prefetch.h"

struct handle_slot {
    void *object;
    uint32_t generation, next_free;
};

/* Zeroed, it is empty. */
struct handles {
    struct handle_slot *slots;
    uint32_t count, capacity, first_free;
};

/* The number is at least 2^32, and is never given again. */
uint64_t handles_add(struct handles *handles, void *object);
/* Returns the object and forgets it, or NULL if it is already forgotten. */
void *handles_take(struct handles *handles, uint64_t handle);
/* Passes every remaining object to `free_object`. */
void handles_clear(struct handles *handles, void (*free_object)(void *object));

static inline void *handles_get(const struct handles *handles, uint64_t handle) {
    uint32_t index = (uint32_t)handle;
    if (index >= handles->count || handles->slots[index].generation != handle >> 32)
        return NULL;
    return handles->slots[index].object;
}

static inline void handles_prefetch(const struct handles *handles, uint64_t handle) {
    prefetch(&handles->slots[(uint32_t)handle], sizeof *handles->slots);
}
