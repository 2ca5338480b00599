/* The index of cache/: which files are there, which are in use, and which go first.
 *
 * Files that nobody holds give way to every other use of the disk: to the store's own writes, from
 * any thread, through blobs_make_room; and to other writers, since some of the disk is kept free.
 */
#pragma once

#include "files/state.h"

struct cache_entry {
    struct blob_key key;
    uint64_t size;    /* On disk, or expected while it arrives. */
    bool whole;       /* Checked since this process started. */
    struct id digest; /* Of its content, when whole. */
    unsigned holds;
    GList idle;
    int64_t idle_since_us;
    /* These two belong to retrieval.c. */
    GQueue wants;
    struct file_fetch *fetch;
};

/* Reads the folder. */
struct cache *cache_new(struct files *files);
void cache_free(struct cache *cache);
uint64_t cache_bytes(const struct cache *cache);
uint64_t cache_idle_bytes(const struct cache *cache);

/* The entry, empty if there is no such file, stays until it is released. */
struct cache_entry *cache_hold(struct cache *cache, const struct blob_key *key);
void cache_release(struct cache *cache, struct cache_entry *cached);

/* Evicts what it must for the file to grow to `size`. False if the disk cannot hold that. */
bool cache_expect(struct cache *cache, struct cache_entry *cached, uint64_t size);
/* As files_make_room. */
uint64_t cache_make_room(struct cache *cache, uint64_t bytes);
/* Looks at the disk again, after the file was written or moved. */
void cache_measure(struct cache *cache, struct cache_entry *cached);
/* Evicts files that are not held, until the cache is within `bytes_max` or there are none. */
void cache_trim(struct cache *cache, uint64_t bytes_max);
/* Shortly brings the cache back under its cap. */
void cache_trim_soon(struct cache *cache);
