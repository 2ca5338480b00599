/* Getting a set of files into the store and holding them there. However many retrievals want a
 * file, it is fetched once; if that fails, the next one tries its own source. */
#pragma once

#include "files/state.h"

struct retrieval;

/* The callback may free the retrieval. */
typedef void retrieval_done(void *owner, const GError *error);

/* What is `to_keep` for another buyer counts against the keeper's quota. */
struct retrieval *retrieval_new(struct files *files, const struct file_origin *origin,
                                bool to_keep);
/* Cancels a start, with no callback, and lets go of the files. Accepts NULL. */
void retrieval_free(struct retrieval *retrieval);

void retrieval_add(struct retrieval *retrieval, const struct blob *blob);
/* Without a `sha256`, a URL is downloaded once for each job. Returns the file's position. */
unsigned retrieval_add_url(struct retrieval *retrieval, const char *url, const struct id *sha256,
                           uint64_t bytes_max);
/* Gets what has been added since the last start. */
void retrieval_start(struct retrieval *retrieval, retrieval_done *done, void *owner);

/* After success: */

/* A file's name in the store and its size; and the hash of its content. */
const struct blob *retrieval_blob(const struct retrieval *retrieval, unsigned position);
const struct id *retrieval_digest(const struct retrieval *retrieval, unsigned position);
/* Makes every file durable. The retrieval must last until `done`. */
void retrieval_keep(struct retrieval *retrieval, retrieval_done *done, void *owner);
