/* Downloads one blob from a peer into cache/, resuming from whatever part of it is there. */
#pragma once

#include "files/store/cache.h"
#include "files/transfer/origin.h"
#include "files/transfer/transfer_client.h"

struct blob_download;

/* Paces all downloads, so that their buffers stay bounded. */
struct downloader *downloader_new(struct files_environment *env, struct blobs *blobs,
                                  struct cache *cache, struct transfer_client *client);
/* Every download must be done. */
void downloader_free(struct downloader *downloader);

/* `error` is NULL if the file is whole and matches its hash. */
typedef void download_done(void *owner, const GError *error);

/* `will_sync` starts writeback as the bytes come, so that a later sync has little to wait for. */
struct blob_download *download_start(struct downloader *downloader,
                                     const struct file_origin *origin, const struct blob *blob,
                                     bool will_sync, download_done *done, void *owner);
/* `done` is still called, once the file is no longer being written. */
void download_stop(struct blob_download *download);
/* How much of the blob is here, with what an earlier download left. */
uint64_t download_done_bytes(const struct blob_download *download);
