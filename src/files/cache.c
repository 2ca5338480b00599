#include "files/cache.h"

#include "files/disk.h"

#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, SLOW_TO_DELETE_BYTES = 8 << 20 };

/* An input above the cap must survive the gap between one task and the next. */
static const struct timeval TRIM_DELAY = {.tv_sec = 2};

struct cache {
    struct files *files;
    GTree *entries;
    GQueue idle; /* Least recently used first. */
    uint64_t bytes;
    struct event *trim;
};

static uint64_t footprint(uint64_t size) {
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void resize(struct cache *cache, struct cached *cached, uint64_t size) {
    cache->bytes += footprint(size) - footprint(cached->size);
    cached->size = size;
}

static void close_file(void *descriptor) {
    close(GPOINTER_TO_INT(descriptor));
}

static void delete_file(struct cache *cache, const struct cached *cached) {
    char name[BLOB_NAME_SIZE];
    int folder = cache->files->blobs.cache;
    blob_name(&cached->key, name);
    /* The last close frees the blocks, so a worker does that. */
    int file = cached->size < SLOW_TO_DELETE_BYTES ? -1 : openat(folder, name, O_PATH | O_CLOEXEC);
    unlinkat(folder, name, 0);
    if (file >= 0)
        workers_run(cache->files->workers, PACE_LONG, close_file, NULL, GINT_TO_POINTER(file));
}

void cache_trim(struct cache *cache, uint64_t bytes_max) {
    while (cache->bytes > bytes_max && cache->idle.head) {
        struct cached *oldest = g_queue_pop_head_link(&cache->idle)->data;
        delete_file(cache, oldest);
        resize(cache, oldest, 0);
        g_tree_remove(cache->entries, &oldest->key);
    }
}

static void on_trim(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct cache *cache = owner;
    cache_trim(cache, cache->files->settings.cache_bytes);
}

struct found {
    struct blob_key key;
    uint64_t size;
    time_t date;
};

static int oldest_first(const void *a, const void *b) {
    time_t first = ((const struct found *)a)->date, second = ((const struct found *)b)->date;
    return (first > second) - (first < second);
}

static void read_folder(struct cache *cache, int folder) {
    g_autoptr(GPtrArray) names = disk_list(folder);
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct found));
    for (unsigned i = 0; names && i < names->len; i++) {
        struct blob_key key;
        struct stat status;
        if (blob_key_from_name(names->pdata[i], &key) &&
            fstatat(folder, names->pdata[i], &status, 0) == 0)
            g_array_append_vals(all, &(struct found){key, status.st_size, status.st_atime}, 1);
    }
    g_array_sort(all, oldest_first);
    for (unsigned i = 0; i < all->len; i++) {
        const struct found *found = &g_array_index(all, struct found, i);
        struct cached *cached = cache_hold(cache, &found->key);
        resize(cache, cached, found->size);
        cache_release(cache, cached);
    }
}

struct cache *cache_new(struct files *files) {
    struct cache *cache = g_new0(struct cache, 1);
    cache->files = files;
    cache->entries = g_tree_new_full(blob_key_order, NULL, NULL, g_free);
    cache->trim = evtimer_new(files->base, on_trim, cache);
    read_folder(cache, files->blobs.cache);
    return cache;
}

void cache_free(struct cache *cache) {
    event_free(cache->trim);
    g_tree_unref(cache->entries);
    g_free(cache);
}

uint64_t cache_bytes(const struct cache *cache) {
    return cache->bytes;
}

struct cached *cache_hold(struct cache *cache, const struct blob_key *key) {
    struct cached *cached = g_tree_lookup(cache->entries, key);
    if (!cached) {
        cached = g_new(struct cached, 1);
        *cached = (struct cached){.key = *key, .idle = {.data = cached}};
        g_tree_insert(cache->entries, &cached->key, cached);
    } else if (cached->holds == 0) {
        g_queue_unlink(&cache->idle, &cached->idle);
    }
    cached->holds++;
    return cached;
}

void cache_release(struct cache *cache, struct cached *cached) {
    if (--cached->holds > 0)
        return;
    if (cached->size == 0) {
        delete_file(cache, cached);
        g_tree_remove(cache->entries, &cached->key);
        return;
    }
    g_queue_push_tail_link(&cache->idle, &cached->idle);
    cache_trim_soon(cache);
}

bool cache_expect(struct cache *cache, struct cached *cached, uint64_t size) {
    struct files *files = cache->files;
    uint64_t growth = size - MIN(size, cached->size);
    uint64_t needed = growth + files->bytes_awaited, room = blobs_room(&files->blobs);
    uint64_t shortfall = needed - MIN(needed, room);
    if (shortfall > cache->bytes)
        return false;
    uint64_t fits_disk = cache->bytes - shortfall;
    uint64_t fits_cap = files->settings.cache_bytes - MIN(files->settings.cache_bytes, growth);
    cache_trim(cache, MIN(fits_disk, fits_cap));
    if (cache->bytes > fits_disk)
        return false;
    resize(cache, cached, size);
    return true;
}

void cache_measure(struct cache *cache, struct cached *cached) {
    char name[BLOB_NAME_SIZE];
    struct stat status;
    bool found = fstatat(cache->files->blobs.cache, blob_name(&cached->key, name), &status, 0) == 0;
    resize(cache, cached, found ? status.st_size : 0);
    cached->whole &= found;
}

void cache_trim_soon(struct cache *cache) {
    if (cache->bytes > cache->files->settings.cache_bytes)
        evtimer_add(cache->trim, &TRIM_DELAY);
}
