#include "files/store/cache.h"

#include "files/store/disk.h"

#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096,
    SLOW_TO_DELETE_BYTES = 8 << 20,
    HEADROOM_SHARE = 8,
    HEADROOM_BYTES_MAX = 1 << 30,
    WRITE_BYTES_PER_US = 4000, /* About the fastest that a disk is filled. */
    WATCH_MIN_US = 10000,
    WATCH_MAX_US = 10000000,
    /* An idle temporary stays for TEMPORARY_IDLE_US, and 1 us more for so many of its bytes. */
    TEMPORARY_IDLE_US = 3000000,
    TEMPORARY_BYTES_PER_US = 8,
};

/* A file is not evicted for the cap or the headroom until it has been idle this long, so that it
 * survives the gap between one task and the next. */
static const struct timeval TASK_GAP = {.tv_sec = 2};
static const struct timeval EXPIRY_PAUSE = {.tv_sec = 1};

struct cache {
    const struct files_environment *env;
    struct blobs *blobs;
    uint64_t awaited_bytes;
    GMutex lock; /* For `entries`, `idle` and idle entries, which any thread may evict. */
    GTree *entries;
    GQueue idle; /* Least recently used first. */
    _Atomic uint64_t bytes, idle_bytes;
    _Atomic uint64_t closing_bytes; /* Evicted, but not yet free on the disk. */
    struct event *trim, *watch, *expiry;
    void (*on_expired)(void *owner, const struct cache_entry *cached);
    void *watcher;
};

static uint64_t footprint(uint64_t size) {
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void resize(struct cache *cache, struct cache_entry *cached, uint64_t size) {
    cache->bytes += footprint(size) - footprint(cached->size);
    cached->size = size;
}

/* Returns a descriptor whose closing frees the blocks, which can be slow; or -1. */
static int unlink_file(struct cache *cache, const struct cache_entry *cached) {
    char name[BLOB_NAME_SIZE];
    int folder = cache->blobs->cache;
    blob_name(&cached->key, name);
    int file = cached->size < SLOW_TO_DELETE_BYTES ? -1 : openat(folder, name, O_PATH | O_CLOEXEC);
    unlinkat(folder, name, 0);
    return file;
}

struct cache_eviction {
    struct cache *cache;
    int file; /* From unlink_file. */
    uint64_t bytes;
};

/* False if nothing is idle. */
static bool evict_oldest(struct cache *cache, struct cache_eviction *eviction) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    if (!cache->idle.head)
        return false;
    struct cache_entry *oldest = g_queue_pop_head_link(&cache->idle)->data;
    *eviction = (struct cache_eviction){cache, unlink_file(cache, oldest), footprint(oldest->size)};
    g_assert(oldest->holds == 0 && cache->idle_bytes >= eviction->bytes);
    cache->idle_bytes -= eviction->bytes;
    resize(cache, oldest, 0);
    g_tree_remove(cache->entries, &oldest->key);
    return true;
}

static void finish_eviction(void *owner) {
    g_autofree struct cache_eviction *eviction = owner;
    close(eviction->file);
    eviction->cache->closing_bytes -= eviction->bytes;
}

/* For the loop's thread, which leaves the slow part to a worker. Returns how much of `bytes` it
 * could not evict. */
static uint64_t evict_soon(struct cache *cache, uint64_t bytes) {
    for (struct cache_eviction eviction; bytes > 0 && evict_oldest(cache, &eviction);) {
        bytes -= MIN(bytes, eviction.bytes);
        if (eviction.file < 0)
            continue;
        cache->closing_bytes += eviction.bytes;
        workers_run(cache->env->workers, WORK_LONG, finish_eviction, NULL,
                    g_memdup2(&eviction, sizeof eviction));
    }
    return bytes;
}

static bool evict_now(void *owner, uint64_t bytes) {
    struct cache *cache = owner;
    if (bytes > cache->idle_bytes)
        return false;
    for (struct cache_eviction eviction; bytes > 0 && evict_oldest(cache, &eviction);) {
        bytes -= MIN(bytes, eviction.bytes);
        disk_close(&eviction.file);
    }
    return bytes == 0;
}

void cache_trim(struct cache *cache, uint64_t bytes_max) {
    uint64_t bytes = cache->bytes;
    evict_soon(cache, bytes - MIN(bytes, bytes_max));
}

/* The disk as it will be once the evictions in progress have finished. */
static struct disk_space disk_soon(const struct cache *cache) {
    struct disk_space disk = blobs_disk(cache->blobs);
    disk.free_bytes += cache->closing_bytes;
    return disk;
}

uint64_t cache_make_room(struct cache *cache, uint64_t bytes) {
    return evict_soon(cache, disk_shortfall(disk_soon(cache), bytes + cache->awaited_bytes));
}

/* How much, up to `bytes_max`, has been idle for longer than the gap between two tasks. */
static uint64_t long_idle_bytes(struct cache *cache, uint64_t bytes_max) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    int64_t before_us = g_get_monotonic_time() - TASK_GAP.tv_sec * SECOND_US;
    uint64_t bytes = 0;
    for (GList *link = cache->idle.head; link && bytes < bytes_max; link = link->next) {
        const struct cache_entry *cached = link->data;
        if (cached->idle_since_us > before_us)
            break;
        bytes += footprint(cached->size);
    }
    return MIN(bytes, bytes_max);
}

/* Runs, exports and the machine's owner write without asking for room, so some is kept free for
 * them. It is checked again before they can have used it up. */
static void on_watch(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct cache *cache = owner;
    struct disk_space disk = disk_soon(cache);
    uint64_t shortfall =
        disk_shortfall(disk, MIN(disk.total_bytes / HEADROOM_SHARE, HEADROOM_BYTES_MAX));
    evict_soon(cache, long_idle_bytes(cache, shortfall));
    int64_t pause_us =
        CLAMP((int64_t)disk.free_bytes / WRITE_BYTES_PER_US, WATCH_MIN_US, WATCH_MAX_US);
    struct timeval pause = {pause_us / SECOND_US, pause_us % SECOND_US};
    if (cache->idle_bytes > 0)
        evtimer_add(cache->watch, &pause);
}

/* Puts those that have expired first in line, and returns their size. */
static uint64_t line_up_expired(struct cache *cache) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    int64_t before_us = g_get_monotonic_time() - TEMPORARY_IDLE_US;
    uint64_t bytes = 0;
    bool any_left = false;
    for (GList *link = cache->idle.head, *next; link; link = next) {
        const struct cache_entry *cached = link->data;
        next = link->next;
        if (!cached->temporary)
            continue;
        if (cached->idle_since_us + (int64_t)cached->size / TEMPORARY_BYTES_PER_US > before_us) {
            any_left = true;
            continue;
        }
        bytes += footprint(cached->size);
        cache->on_expired(cache->watcher, cached);
        g_queue_unlink(&cache->idle, link);
        g_queue_push_head_link(&cache->idle, link);
    }
    if (any_left)
        evtimer_add(cache->expiry, &EXPIRY_PAUSE);
    return bytes;
}

static void on_expiry(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    evict_soon(owner, line_up_expired(owner));
}

static void on_trim(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct cache *cache = owner;
    cache_trim(cache, cache->env->settings.cache_bytes);
}

struct cache_file {
    struct blob_key key;
    uint64_t size;
    time_t date;
};

static int oldest_first(const void *a, const void *b) {
    time_t first = ((const struct cache_file *)a)->date,
           second = ((const struct cache_file *)b)->date;
    return (first > second) - (first < second);
}

static void read_folder(struct cache *cache, int folder) {
    g_autoptr(GPtrArray) names = disk_list(folder);
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct cache_file));
    for (unsigned i = 0; names && i < names->len; i++) {
        struct blob_key key;
        struct stat status;
        if (blob_key_from_name(names->pdata[i], &key) &&
            fstatat(folder, names->pdata[i], &status, 0) == 0)
            g_array_append_vals(all, &(struct cache_file){key, status.st_size, status.st_atime}, 1);
    }
    g_array_sort(all, oldest_first);
    for (unsigned i = 0; i < all->len; i++) {
        const struct cache_file *found = &g_array_index(all, struct cache_file, i);
        struct cache_entry *cached = cache_hold(cache, &found->key);
        resize(cache, cached, found->size);
        cache_release(cache, cached);
    }
}

struct cache *cache_new(const struct files_environment *env, struct blobs *blobs) {
    struct cache *cache = g_new0(struct cache, 1);
    cache->env = env;
    cache->blobs = blobs;
    cache->entries = g_tree_new_full(blob_key_order, NULL, NULL, g_free);
    cache->trim = evtimer_new(env->base, on_trim, cache);
    cache->watch = evtimer_new(env->base, on_watch, cache);
    cache->expiry = evtimer_new(env->base, on_expiry, cache);
    g_mutex_init(&cache->lock);
    blobs_set_evictor(blobs, evict_now, cache);
    read_folder(cache, blobs->cache);
    return cache;
}

void cache_free(struct cache *cache) {
    event_free(cache->trim);
    event_free(cache->watch);
    event_free(cache->expiry);
    g_mutex_clear(&cache->lock);
    g_tree_unref(cache->entries);
    g_free(cache);
}

uint64_t cache_bytes(const struct cache *cache) {
    return cache->bytes;
}

uint64_t cache_idle_bytes(const struct cache *cache) {
    return cache->idle_bytes + cache->closing_bytes;
}

bool cache_has(struct cache *cache, const struct blob_key *key) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    return g_tree_lookup(cache->entries, key) != NULL;
}

size_t cache_list(struct cache *cache, const struct public_key *buyer, size_t id_bytes,
                  uint8_t *out, size_t capacity) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    size_t used = 0;
    for (GTreeNode *node = g_tree_lower_bound(cache->entries, &(struct blob_key){.buyer = *buyer});
         node && used + id_bytes <= capacity; node = g_tree_node_next(node), used += id_bytes) {
        const struct blob_key *key = g_tree_node_key(node);
        if (!public_key_equal(&key->buyer, buyer))
            break;
        memcpy(out + used, key->id.bytes, id_bytes);
    }
    return used;
}

struct cache_entry *cache_hold(struct cache *cache, const struct blob_key *key) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    struct cache_entry *cached = g_tree_lookup(cache->entries, key);
    if (!cached) {
        cached = g_new(struct cache_entry, 1);
        *cached = (struct cache_entry){.key = *key, .idle = {.data = cached}};
        g_tree_insert(cache->entries, &cached->key, cached);
    } else if (cached->holds == 0) {
        g_queue_unlink(&cache->idle, &cached->idle);
        cache->idle_bytes -= footprint(cached->size);
    }
    cached->holds++;
    return cached;
}

void cache_release(struct cache *cache, struct cache_entry *cached) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    g_assert(cached->holds > 0);
    if (--cached->holds > 0)
        return;
    if (cached->size == 0) {
        unlink_file(cache, cached);
        g_tree_remove(cache->entries, &cached->key);
        return;
    }
    g_queue_push_tail_link(&cache->idle, &cached->idle);
    cached->idle_since_us = g_get_monotonic_time();
    cache->idle_bytes += footprint(cached->size);
    if (!evtimer_pending(cache->watch, NULL))
        evtimer_add(cache->watch, &(struct timeval){.tv_usec = WATCH_MIN_US});
    if (cached->temporary && !evtimer_pending(cache->expiry, NULL))
        evtimer_add(cache->expiry, &EXPIRY_PAUSE);
    cache_trim_soon(cache);
}

void cache_note_temporary(struct cache_entry *cached, const struct id *job) {
    cached->temporary = true;
    cached->job = *job;
}

void cache_watch_expiry(struct cache *cache,
                        void (*on_expired)(void *owner, const struct cache_entry *cached),
                        void *owner) {
    cache->on_expired = on_expired;
    cache->watcher = owner;
}

bool cache_has_whole(struct cache *cache, const struct blob_key *key) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    const struct cache_entry *cached = g_tree_lookup(cache->entries, key);
    return cached && cached->whole;
}

bool cache_expect(struct cache *cache, struct cache_entry *cached, uint64_t size) {
    uint64_t growth = size - MIN(size, cached->size);
    uint64_t needed = growth + cache->awaited_bytes;
    uint64_t shortfall = needed > 0 ? disk_shortfall(disk_soon(cache), needed) : 0;
    if (shortfall > cache->idle_bytes || evict_soon(cache, shortfall) > 0)
        return false;
    cache_trim(cache,
               cache->env->settings.cache_bytes - MIN(cache->env->settings.cache_bytes, growth));
    resize(cache, cached, size);
    return true;
}

void cache_measure(struct cache *cache, struct cache_entry *cached) {
    char name[BLOB_NAME_SIZE];
    struct stat status;
    bool found = fstatat(cache->blobs->cache, blob_name(&cached->key, name), &status, 0) == 0;
    resize(cache, cached, found ? status.st_size : 0);
    cached->whole &= found;
}

void cache_note_fetched(struct cache *cache, struct cache_entry *cached, const struct id *digest) {
    cached->whole = digest != NULL;
    if (digest)
        cached->digest = *digest;
    cache_measure(cache, cached);
}

void cache_add_awaited(struct cache *cache, int64_t bytes) {
    g_assert(bytes >= 0 || cache->awaited_bytes >= (uint64_t)-bytes);
    cache->awaited_bytes += bytes;
}

uint64_t cache_awaited_bytes(const struct cache *cache) {
    return cache->awaited_bytes;
}

void cache_trim_soon(struct cache *cache) {
    if (cache->bytes > cache->env->settings.cache_bytes)
        evtimer_add(cache->trim, &TASK_GAP);
}
