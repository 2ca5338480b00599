/* Gets a set of files into the store, from peers or URLs, and holds them there. A file that several
 * retrievals need is fetched once. If that fails, the next one tries its own source. */
#pragma once

#include "base/byte_progress.h"
#include "files/store/room.h"
#include "files/transfer/awaited_blobs.h"
#include "files/transfer/download.h"
#include "files/transfer/origin.h"

struct retrieval;

/* What all retrievals share. */
struct retriever *retriever_new(struct files_environment *env, struct blobs *blobs,
                                struct cache *cache, struct room *room,
                                struct downloader *downloader, struct awaited_blobs *awaited);
void retriever_free(struct retriever *retriever);

/* The callback may free the retrieval. */
typedef void retrieval_done(void *owner, const GError *error);

/* What is `to_keep` is among the awaited blobs until it has come. For another buyer, it counts
 * against the keeper's quota. */
struct retrieval *retrieval_new(struct retriever *retriever, const struct file_origin *origin,
                                bool to_keep);
/* Cancels a start, with no callback, and releases the files. Accepts NULL. */
void retrieval_free(struct retrieval *retrieval);

void retrieval_add(struct retrieval *retrieval, const struct blob *blob);
/* A blob that is outdated soon, and so leaves the cache like a temporary. It may share chunks with
 * `base`, which may be NULL or gone. Only the others are fetched. */
void retrieval_add_version(struct retrieval *retrieval, const struct blob *blob,
                           const struct blob *base);
/* A blob of a workflow's temporaries. Unless it is `at_origin`, the job's other sellers are asked
 * first. If the origin lacks it, that is FILES_ERROR_LOST. */
void retrieval_add_temporary(struct retrieval *retrieval, const struct blob *blob, bool at_origin);
/* A file of an open job's task. The origin may have released it, and it is then left out. */
void retrieval_add_unless_released(struct retrieval *retrieval, const struct blob *blob);
/* Its files then give way, as in room_promise. */
void retrieval_give_way(struct retrieval *retrieval);
/* Without a `sha256`, a URL is downloaded once for each job. Returns the file's position. */
unsigned retrieval_add_url(struct retrieval *retrieval, const char *url, const struct id *sha256,
                           uint64_t bytes_max);
/* Takes what has been added for one seat's own, if no more than swarm_own_bytes_max is missing. */
void retrieval_check_own(struct retrieval *retrieval, uint64_t bytes_max);
/* Gets what has been added since the last start. */
void retrieval_start(struct retrieval *retrieval, retrieval_done *done, void *owner);
/* Of all that has been added. The total is not known while a URL's size is not. It looks at every
 * file, so it is for asking a few times a second. */
struct byte_progress retrieval_progress(const struct retrieval *retrieval);

/* After success: */

/* A file's name in the store and its size; and the hash of its content. */
const struct blob *retrieval_blob(const struct retrieval *retrieval, unsigned position);
const struct id *retrieval_digest(const struct retrieval *retrieval, unsigned position);
/* Whether every file that there is was among the durable ones already. */
bool retrieval_was_kept(const struct retrieval *retrieval);
/* Makes every file durable. The retrieval must last until `done`. */
void retrieval_keep(struct retrieval *retrieval, retrieval_done *done, void *owner);
