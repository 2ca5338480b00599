/* The store's folders, which hold the blobs.
 *
 *   kept/     whole and durable; deleted by a sweep once no row names it
 *   results/  the same, but made here for another buyer, and so outside the keeper's quota
 *   held/     the temporaries of this seller's claims; whole, and durable unless small
 *   cache/    fetched from others; not synced and perhaps partial, so hashed again after a restart
 *   hashes/   the chunk hashes of large durable blobs; not synced, and deleted with the blob
 *   stamps/   which blobs were made of which software and images (stamp_index.h)
 *   log/      copies of the newest small blobs, until their own files are synced (blob_log.h)
 *   new/      being written or synced; emptied at start
 *
 * Everything here blocks, and may be called from any thread. */
#pragma once

#include "base/env.h"
#include "files/error.h"
#include "files/store/blob_log.h"
#include "files/store/bulk_io.h"
#include "files/store/staged.h"

#include <sys/stat.h>

/* Syncing a small temporary costs more than making it again would. One that a crash has damaged is
 * deleted at the next start, and so counts as lost. */
enum { UNSYNCED_HELD_BYTES_MAX = 256 << 10 };
enum { SEEN_FILES = 1024, REHASH_LOCKS = 64 };
/* Deletes idle cached files of at least `bytes` in all, or none if there are too few. */
typedef bool blob_evictor(void *owner, uint64_t bytes);

/* Only blobs.c changes it. */
struct blobs {
    int kept, results, held, cache, hashes, stamps, logs, staging; /* Open. `staging` is new/. */
    struct blob_log *log;
    struct public_key self;
    struct stat home; /* The folder around the store, which holds this peer's keys. */
    struct pin_table *pins;
    struct staged_blobs *staged;
    struct quota *quota; /* Of other buyers' files in kept/. */
    struct hash_lists *hash_lists;
    GMutex rehashing[REHASH_LOCKS]; /* So that those who want the same list wait for one pass. */
    atomic_bool closing;
    _Atomic uint64_t own_bytes, results_bytes, serial;
    GMutex recounting;
    blob_evictor *evict;
    void *evict_owner;
    _Atomic uint32_t seen[SEEN_FILES]; /* See blobs_was_seen. */
};

/* Needs blobs_close even if it fails. */
bool blobs_init(struct blobs *blobs, const char *folder, const struct public_key *self,
                GError **error);
void blobs_close(struct blobs *blobs);
void blobs_set_evictor(struct blobs *blobs, blob_evictor *evict, void *owner);
/* Makes blobs_may_continue fail from now on. */
void blobs_stop(struct blobs *blobs);

/* Fails once the store is closing or `stop`, which may be NULL, is set. */
bool blobs_may_continue(const struct blobs *blobs, const atomic_bool *stop, GError **error);

struct disk_space {
    uint64_t total_bytes, free_bytes;
};
struct disk_space blobs_disk(const struct blobs *blobs);
/* What the store leaves free for the peer's state. */
uint64_t disk_reserve(struct disk_space disk);
/* How much more must be free to write `bytes` and leave some of the disk for the peer's state. */
uint64_t disk_shortfall(struct disk_space disk, uint64_t bytes);
/* Has the cache give up that much. False if it cannot. */
bool blobs_make_room(const struct blobs *blobs, uint64_t bytes);

/* The folder that has the blob whole, or -1. It is durable unless that is `staging`. */
int blobs_find(const struct blobs *blobs, const struct blob_key *key, uint64_t *size);
/* A read-only descriptor, or -1. */
int blobs_open(const struct blobs *blobs, const struct blob_key *key, GError **error);
GBytes *blobs_map(const struct blobs *blobs, const struct blob_key *key, GError **error);

/* Notes a blob's list of chunk hashes (see chunk_hashes.h), which must be known to be right: it was
 * computed here, or all of the blob's chunks have matched it. This touches no disk. */
void blobs_remember_hashes(struct blobs *blobs, const struct blob_key *key, GBytes *hashes);
/* The list of a whole blob of that size, which the caller owns. If it is not remembered, the file
 * is read, and one that is missing, short or corrupt is FILES_ERROR_INVALID. */
GBytes *blobs_hashes(struct blobs *blobs, const struct blob_key *key, uint64_t size,
                     GError **error);

/* A name for a file in new/ that no other has. */
void blobs_new_name(struct blobs *blobs, char name[static STAGED_NAME_SIZE]);
/* Whether this open file, with this date, was asked about before. It is only a hint that the store
 * has the file's content: dates can lie, so the hash decides. */
bool blobs_was_seen(struct blobs *blobs, int file);

/* Notes that a durable file is in use again. False if there is none. */
bool blobs_renew(struct blobs *blobs, const struct blob_key *key);
/* Moves the whole file `name` of the folder `from` into `to`, which is kept/, results/ or held/,
 * unless that or kept/ has it already. If blobs_needs_sync, it is durable only after blobs_sync. */
bool blobs_keep(struct blobs *blobs, const struct blob_key *key, int from, const char *name, int to,
                GError **error);
bool blobs_needs_sync(const struct blobs *blobs, int folder, uint64_t size);
bool blobs_sync(int folder, GError **error);
/* Deletes a durable file, unless it is pinned or has been used since `before_wall_us`. */
bool blobs_drop(struct blobs *blobs, const struct blob_key *key, int folder,
                int64_t before_wall_us);
/* Sets the counts of bytes from what is on the disk. */
void blobs_recount(struct blobs *blobs);
