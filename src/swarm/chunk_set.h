/* A set of the chunks of one blob. Sets of the same blob are combined a word at a time. */
#pragma once

#include "base/id.h"

enum { CHUNKS_PER_WORD = 64 };

/* Zeroed, it is empty and can hold nothing. */
struct chunk_set {
    uint64_t *words;
    uint32_t capacity; /* The blob's number of chunks. */
    uint32_t count;
};

struct chunk_set chunk_set_empty(uint32_t capacity);
void chunk_set_clear(struct chunk_set *set);

static inline uint32_t chunk_set_words(const struct chunk_set *set) {
    return (set->capacity + CHUNKS_PER_WORD - 1) / CHUNKS_PER_WORD;
}

static inline bool chunk_set_has(const struct chunk_set *set, uint32_t chunk) {
    return chunk < set->capacity &&
           (set->words[chunk / CHUNKS_PER_WORD] >> chunk % CHUNKS_PER_WORD & 1);
}

static inline bool chunk_set_is_full(const struct chunk_set *set) {
    return set->capacity > 0 && set->count == set->capacity;
}

/* Ignores what is past the capacity. */
void chunk_set_add_run(struct chunk_set *set, uint32_t first, uint32_t count);
void chunk_set_remove(struct chunk_set *set, uint32_t chunk);

/* Writes the set's runs from `*next` on, each as its first chunk and its length, as far as they
 * fit. Moves `*next` past them, and to the capacity after the last. */
struct bytes chunk_set_write(const struct chunk_set *set, uint32_t *next, uint8_t *buffer,
                             size_t size);
/* Adds what chunk_set_write wrote. It stops at the first run that is malformed or out of order. */
void chunk_set_read(struct chunk_set *set, struct bytes runs);
