#include "swarm/chunk_set.h"

#include "base/wire.h"

#include <glib.h>

enum { RUN_BYTES_MAX = 10 };

struct chunk_set chunk_set_empty(uint32_t capacity) {
    struct chunk_set set = {.capacity = capacity};
    set.words = g_new0(uint64_t, chunk_set_words(&set));
    return set;
}

void chunk_set_clear(struct chunk_set *set) {
    g_free(set->words);
    *set = (struct chunk_set){0};
}

void chunk_set_add_run(struct chunk_set *set, uint32_t first, uint32_t count) {
    uint32_t end = MIN((uint64_t)first + count, set->capacity);
    while (first < end) {
        uint32_t shift = first % CHUNKS_PER_WORD, bits = MIN(end - first, CHUNKS_PER_WORD - shift);
        uint64_t mask = UINT64_MAX >> (CHUNKS_PER_WORD - bits) << shift;
        uint64_t *word = &set->words[first / CHUNKS_PER_WORD];
        set->count += __builtin_popcountll(mask & ~*word);
        *word |= mask;
        first += bits;
    }
}

void chunk_set_remove(struct chunk_set *set, uint32_t chunk) {
    if (!chunk_set_has(set, chunk))
        return;
    set->words[chunk / CHUNKS_PER_WORD] &= ~(UINT64_C(1) << chunk % CHUNKS_PER_WORD);
    set->count--;
}

/* The first chunk from `from` on that is in the set, or that is not; or else the capacity. */
static uint32_t find(const struct chunk_set *set, uint32_t from, bool present) {
    while (from < set->capacity) {
        uint64_t word = set->words[from / CHUNKS_PER_WORD];
        uint64_t rest = (present ? word : ~word) >> from % CHUNKS_PER_WORD;
        if (rest != 0)
            return MIN(from + __builtin_ctzll(rest), set->capacity);
        from += CHUNKS_PER_WORD - from % CHUNKS_PER_WORD;
    }
    return set->capacity;
}

struct bytes chunk_set_write(const struct chunk_set *set, uint32_t *next, uint8_t *buffer,
                             size_t size) {
    struct wire wire = wire_writer(buffer, size);
    while ((*next = find(set, *next, true)) < set->capacity && wire.used + RUN_BYTES_MAX <= size) {
        uint32_t length = find(set, *next, false) - *next;
        wire_u32(&wire, next);
        wire_u32(&wire, &length);
        *next += length;
    }
    return wire_so_far(&wire);
}

void chunk_set_read(struct chunk_set *set, struct bytes runs) {
    struct wire wire = wire_reader(runs);
    for (uint64_t end = 0; wire_has_more(&wire);) {
        uint32_t first = 0, length = 0;
        wire_u32(&wire, &first);
        wire_u32(&wire, &length);
        wire_require(&wire, first >= end);
        if (!wire.failed)
            chunk_set_add_run(set, first, length);
        end = (uint64_t)first + length;
    }
}
