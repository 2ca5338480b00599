/* Hints to the processor, for a driver that runs more peers than the cache holds and knows their
 * events a little ahead.
 *
 * A `..._prefetch` function follows the pointers that an event will follow, one hop for each `step`
 * from 0, and returns whether there is a further step. It reads only what the steps before asked
 * for, and changes nothing. Taking each step for many events in turn lets their misses overlap. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE_BYTES = 64 };

/* Never faults, wherever `start` points. Accepts NULL. The count of hints depends on `size` alone,
 * so that for a constant one there is no branch to mispredict. */
static inline void prefetch(const void *start, size_t size) {
    if (!start)
        return;
#pragma GCC unroll 16
    for (size_t at = 0; at < size; at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)start + at));
    __builtin_prefetch((const void *)((uintptr_t)start + size - 1));
    __asm__ volatile(""); /* Or GCC takes a caller for pure, and drops the call. */
}
