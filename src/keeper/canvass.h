/* Whether a busy seller would run a task. One with no free slot neither watches nor asks, so before
 * a task fails on a stranger's word alone, the keeper asks the peers that it can reach. */
#pragma once

#include "keeper/kept.h"

/* How much longer the task should wait for a seller that is busy now; 0 if there is none. The job's
 * `waiting` then says so, and how the task failed. */
int64_t canvass_wait_us(const struct task *task, const struct result *failure);
/* Whether the job's `waiting` says that. */
bool canvass_explains(const struct kept_job *job);
void canvass_on_willing(struct kind *kind, const struct public_key *seller);
