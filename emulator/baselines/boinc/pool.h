/* Many objects of one size, which can be freed one by one or all at once. */
#pragma once

#include <glib.h>

/* Starts zeroed but for `size`, which is at least a pointer's. */
struct pool {
    size_t size;
    void *spare;
    GSList *blocks;
};

/* Not zeroed. */
void *pool_take(struct pool *pool);
void pool_return(struct pool *pool, void *object);
void pool_clear(struct pool *pool);
