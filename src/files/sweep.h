/* Deletes the durable files that are no longer needed, by mark and sweep.
 *
 * The host begins a sweep, waits until all rows saved so far are committed, names every package and
 * result that it still needs, over as many turns of the loop as it likes, and finishes the sweep.
 * The other files are then deleted, except those that work has used since the sweep began, or
 * within `grace_us` before. While room is short, other buyers' files get no such grace, and
 * this peer's own get at most a minute. */
#pragma once

#include "base/env.h"
#include "market/blob.h"
#include "market/result.h"

struct files;
struct sweep;

#define FILES_GRACE_US (10 * MINUTE_US)
/* The grace while room is short, so that forgetting a job soon frees its files. */
#define FILES_SHORT_GRACE_US MINUTE_US

struct sweep *sweep_begin(struct files *files, int64_t grace_us);
void sweep_keep_package(struct sweep *sweep, const struct public_key *buyer,
                        const struct id *package);
void sweep_keep_blob(struct sweep *sweep, const struct public_key *buyer, const struct blob *blob);
/* `list` names bound inputs, or has a size of 0. */
void sweep_keep_bound(struct sweep *sweep, const struct public_key *buyer, const struct blob *list);
/* Needed only for results whose `file_bytes` is not 0. */
void sweep_keep_result(struct sweep *sweep, const struct public_key *buyer,
                       const struct result *result);
/* Each frees the sweep. `done` may be NULL. */
void sweep_finish(struct sweep *sweep, void (*done)(void *owner, bool deleted_any), void *owner);
void sweep_abandon(struct sweep *sweep);
