/* Downloads one input from a URL into cache/, connecting only where address_guard.h allows. */
#pragma once

#include "base/byte_progress.h"
#include "files/environment.h"
#include "files/store/blobs.h"

struct url_download;

/* `content` is what was written, and its hash. A URL that cannot be had is FILES_ERROR_INVALID. */
typedef void url_download_done(void *owner, const struct blob *content, const GError *error);

/* With `check_hash`, the key's id is the SHA-256 that the content must have, and what
 * cache/ has under that key is continued. */
struct url_download *url_download_start(struct files_environment *env, struct blobs *blobs,
                                        const char *url, const struct blob_key *key,
                                        bool check_hash, uint64_t bytes_max,
                                        url_download_done *done, void *owner);
/* `done` is still called. */
void url_download_stop(struct url_download *download);
struct byte_progress url_download_progress(const struct url_download *download);
