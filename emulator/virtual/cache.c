#include "emulator/virtual/cache.h"

static unsigned hash_id(const void *id) {
    uint64_t start;
    memcpy(&start, id, sizeof start);
    return random_branch((struct random){0}, start).state;
}

static gboolean same_id(const void *a, const void *b) {
    return id_equal(a, b);
}

struct cached_blob *cache_find(const struct node *node, const struct id *blob) {
    return node->files && node->files->cache ? g_hash_table_lookup(node->files->cache, blob) : NULL;
}

struct cached_blob *cache_use(struct node *node, const struct blob *blob) {
    struct node_files *files = node_files(node);
    if (!files->cache)
        files->cache = g_hash_table_new_full(hash_id, same_id, NULL, g_free);
    struct cached_blob *cached = cache_find(node, &blob->id);
    if (!cached) {
        uint32_t chunks = chunk_count(blob->size);
        cached = g_malloc0(sizeof *cached + (chunks + 7) / 8);
        cached->blob = *blob;
        cached->missing = chunks;
        cached->in_idle.data = cached;
        g_hash_table_insert(files->cache, &cached->blob.id, cached);
    } else if (cached->users == 0) {
        g_queue_unlink(&files->idle_blobs, &cached->in_idle);
    }
    cached->users++;
    return cached;
}

void cache_release(struct node *node, struct cached_blob *cached) {
    struct node_files *files = node->files;
    if (--cached->users > 0)
        return;
    g_queue_push_tail_link(&files->idle_blobs, &cached->in_idle);
    if (files->idle_blobs.length > CACHE_IDLE_BLOBS_MAX) {
        const struct cached_blob *oldest = g_queue_pop_head_link(&files->idle_blobs)->data;
        g_hash_table_remove(files->cache, &oldest->blob.id);
    }
}

void cache_release_and_delete(struct node *node, struct cached_blob *cached) {
    if (--cached->users == 0)
        g_hash_table_remove(node->files->cache, &cached->blob.id);
}

bool cache_is_whole(const struct node *node, const struct id *blob) {
    const struct cached_blob *cached = cache_find(node, blob);
    return cached && cached->missing == 0;
}

bool cache_has_chunk(const struct cached_blob *cached, uint32_t chunk) {
    return cached->stored[chunk / 8] >> chunk % 8 & 1;
}

void cache_add_chunk(struct cached_blob *cached, uint32_t chunk) {
    cached->missing -= !cache_has_chunk(cached, chunk);
    cached->stored[chunk / 8] |= 1 << chunk % 8;
}

void cache_add_every_chunk(struct cached_blob *cached) {
    for (uint32_t chunk = 0; chunk < chunk_count(cached->blob.size); chunk++)
        cache_add_chunk(cached, chunk);
}

void cache_lose_every_chunk(struct cached_blob *cached) {
    cached->missing = chunk_count(cached->blob.size);
    memset(cached->stored, 0, (cached->missing + 7) / 8);
}
