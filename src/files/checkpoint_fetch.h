/* Gets the checkpoint that a seat goes on from, from the job's keeper, and holds it in the store.
 */
#pragma once

#include "files/package/manifest.h"
#include "files/transfer/retrieval.h"
#include "files/transfer/seat_lists.h"

struct files;

/* `patterns` are the task's checkpoints. `done` may free the fetch. */
struct checkpoint_fetch *checkpoint_fetch_start(struct files *files,
                                                const struct seat_request *request,
                                                char *const *patterns, retrieval_done *done,
                                                void *owner);
/* Also cancels, with no callback. Accepts NULL. */
void checkpoint_fetch_free(struct checkpoint_fetch *fetch);

struct byte_progress checkpoint_fetch_progress(const struct checkpoint_fetch *fetch);
/* After success. */
const struct result_contents *checkpoint_fetch_contents(const struct checkpoint_fetch *fetch);
