/* The index of cache/: which files are there, which are in use, and which are evicted first.
 *
 * Idle files, which nobody holds, are evicted for every other use of the disk. The store's own
 * writes ask for room through blobs_make_room, from any thread. For other writers, some of the disk
 * is kept free. */
#pragma once

#include "files/environment.h"
#include "files/store/blobs.h"

/* Only cache.c changes it. */
struct cache_entry {
    struct blob_key key;
    uint64_t size;    /* On disk, or expected while it arrives. */
    bool whole;       /* Checked since this process started. */
    struct id digest; /* Of its content, when whole. */
    bool temporary;   /* See cache_note_temporary. */
    struct id job;    /* A temporary's. */
    unsigned holds;
    GList idle;
    int64_t idle_since_us;
};

/* Reads the folder. */
struct cache *cache_new(const struct files_environment *env, struct blobs *blobs);
void cache_free(struct cache *cache);
uint64_t cache_bytes(const struct cache *cache);
uint64_t cache_idle_bytes(const struct cache *cache);
bool cache_has(struct cache *cache, const struct blob_key *key);
/* Writes the first `id_bytes` of the id of each of the buyer's files, while they fit. Returns how
 * many bytes it wrote. */
size_t cache_list(struct cache *cache, const struct public_key *buyer, size_t id_bytes,
                  uint8_t *out, size_t capacity);

/* The entry, empty if there is no such file, stays until it is released. */
struct cache_entry *cache_hold(struct cache *cache, const struct blob_key *key);
void cache_release(struct cache *cache, struct cache_entry *cached);

/* A workflow's temporary is evicted once it has been idle for some seconds, and for longer the
 * more it would cost to fetch again. */
void cache_note_temporary(struct cache_entry *cached, const struct id *job);
/* `on_expired` is called just before that. It must not call back. */
void cache_watch_expiry(struct cache *cache,
                        void (*on_expired)(void *owner, const struct cache_entry *cached),
                        void *owner);

/* Whether the file is there, and has been checked since this process started. */
bool cache_has_whole(struct cache *cache, const struct blob_key *key);

/* Evicts what it must for the file to grow to `size`. False if the disk cannot hold that. */
bool cache_expect(struct cache *cache, struct cache_entry *cached, uint64_t size);
/* Downloads say how much they have yet to write, which is then not counted as free. */
void cache_add_awaited(struct cache *cache, int64_t bytes);
uint64_t cache_awaited_bytes(const struct cache *cache);
/* After a fetch. `digest` is NULL if it failed. */
void cache_note_fetched(struct cache *cache, struct cache_entry *cached, const struct id *digest);
/* Evicts idle files until `bytes` can be written. Returns how much is still lacking. */
uint64_t cache_make_room(struct cache *cache, uint64_t bytes);
/* Looks at the disk again, after the file was written or moved. */
void cache_measure(struct cache *cache, struct cache_entry *cached);
/* Evicts files that are not held, until the cache is within `bytes_max` or there are none. */
void cache_trim(struct cache *cache, uint64_t bytes_max);
/* After a short pause, brings the cache back under its cap. */
void cache_trim_soon(struct cache *cache);
