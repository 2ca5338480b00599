/* Downloads one blob from peers into cache/, keeping whatever chunks of it are there. The core's
 * swarm says which chunk to ask of whom, and this moves, checks and stores it. */
#pragma once

#include "base/byte_progress.h"
#include "files/store/cache.h"
#include "files/transfer/transfer_client.h"
#include "swarm/swarm.h"

struct blob_download;

/* It ignores its context. */
extern const struct swarm_driver download_swarm_driver;

struct downloader *downloader_new(struct files_environment *env, struct blobs *blobs,
                                  struct cache *cache, struct transfer_client *client);
/* Every download must be done. */
void downloader_free(struct downloader *downloader);
/* Calls download_stop for each. */
void downloader_stop_all(struct downloader *downloader);

/* `error` is NULL if the file is whole and matches its hash. */
typedef void download_done(void *owner, const GError *error);

struct download_order {
    struct fetch_request request;
    /* Held by the caller. Unless the kind is FETCH_FROM_PARTNERS, cache_expect has made room for
     * it. */
    struct cache_entry *cached;
    bool resumes;       /* The cache has a file of that name. */
    struct blob base;   /* An earlier version that may be here. Its size is 0 for none. */
    bool will_sync;     /* As in struct partial_blob. */
    uint64_t bytes_max; /* For FETCH_FROM_PARTNERS, whose size another seller states. */
    void (*on_stored)(void *owner); /* After each step that gains hashes or chunks. */
    download_done *done;
    void *owner;
};

/* A blob has at most one download at a time. A FETCH_FROM_PARTNERS that no peer is to deliver ends
 * with FILES_ERROR_BROKEN. */
struct blob_download *download_start(struct downloader *downloader,
                                     const struct download_order *order);
/* `done` is still called, once the file is no longer being written. */
void download_stop(struct blob_download *download);
/* How much of the blob is here, with what an earlier download left. */
struct byte_progress download_progress(const struct blob_download *download);

/* For passing on what has arrived. */

/* The download of that blob if it has its chunk hashes, and otherwise NULL. */
struct blob_download *downloader_find(const struct downloader *downloader,
                                      const struct blob_key *key, uint64_t size);
/* Borrowed. They are what the source sent, and are not known to be right. */
GBytes *download_hashes(const struct blob_download *download);
bool download_has_chunk(const struct blob_download *download, uint32_t chunk);
/* The open file or -1, borrowed until the caller returns to the loop. */
int download_lend_file(const struct blob_download *download);
