#include "emulator/baselines/boinc/pool.h"

enum { BLOCK_OBJECTS = 256 };

void *pool_take(struct pool *pool) {
    if (!pool->spare) {
        char *block = g_malloc_n(BLOCK_OBJECTS, pool->size);
        pool->blocks = g_slist_prepend(pool->blocks, block);
        pool->spare = block;
        *(void **)block = NULL;
        for (size_t i = 1; i < BLOCK_OBJECTS; i++)
            pool_return(pool, block + i * pool->size);
    }
    void *object = pool->spare;
    pool->spare = *(void **)object;
    return object;
}

void pool_return(struct pool *pool, void *object) {
    *(void **)object = pool->spare;
    pool->spare = object;
}

void pool_clear(struct pool *pool) {
    g_slist_free_full(g_steal_pointer(&pool->blocks), g_free);
    pool->spare = NULL;
}
