/* A checkpoint of a running task, held in the store until its keeper has it. Its files are not
 * synced, since a seller that crashes has lost the run anyway. */
#pragma once

#include "files/package/gather.h"
#include "market/driver.h"

struct files;

struct snapshot *snapshot_new(struct files *files, const struct call *call);
/* Deletes its files. No blocking call may be in progress. Accepts NULL. */
void snapshot_free(struct snapshot *snapshot);

/* Blocks. Copies the files and the streams, while the task is paused. */
void snapshot_copy(struct snapshot *snapshot, const struct gathered_task *task,
                   const struct gather_request *request, int64_t run_us);
/* Blocks. Lets the keeper fetch what was copied. The task may have gone on. */
void snapshot_publish(struct snapshot *snapshot);
/* Blocks. Makes its files durable, for a result that takes it over. */
bool snapshot_commit(struct snapshot *snapshot, GError **error);

/* Without `has_checkpoint`, it has failed as `detail` says, or else there are no files yet. */
const struct result *snapshot_result(const struct snapshot *snapshot);
/* As manifest_checkpoint_digest. */
struct id snapshot_digest(const struct snapshot *snapshot);
