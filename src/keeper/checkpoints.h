/* The checkpoints of one open task: which are kept, and which one a new run goes on from. Each is
 * saved as a run's row, so that whoever follows the job copies it like a result. */
#pragma once

#include "keeper/seat.h"

/* Embedded in its task. Zeroed, it has none. */
struct checkpoints {
    GPtrArray *rows; /* Of struct run_row, the furthest first. */
};

/* Takes in a row that was read from disk. A retry gives a rejected checkpoint another chance. */
void checkpoints_restore(struct checkpoints *checkpoints, struct kept_job *job,
                         const struct run_row *row, bool retry);
/* Saves nothing. */
void checkpoints_clear(struct checkpoints *checkpoints);
/* The task has succeeded or must start afresh, so their files may go. Their rows stay, for its
 * history. */
void checkpoints_discard(struct checkpoints *checkpoints, struct kept_job *job);

/* The one that a run of this seller would go on from, or NULL. */
const struct run_row *checkpoints_choose(const struct checkpoints *checkpoints,
                                         const struct kept_step *step,
                                         const struct public_key *seller);
/* The one in the row with that number, or NULL if its files are gone. */
const struct result *checkpoints_find(const struct checkpoints *checkpoints, uint32_t run);
/* Whether a checkpoint that the seat has sent is further on than the one that it would replace. */
bool checkpoints_would_advance(const struct checkpoints *checkpoints, const struct seat *seat,
                               const struct result *checkpoint);
/* Saves one whose files are here, unless it is no advance, and drops those that it outdates. */
void checkpoints_add(struct checkpoints *checkpoints, const struct seat *seat,
                     const struct result *checkpoint);
/* For a task that is about to fail with these seats. True if a checkpoint looks to be the cause and
 * has now been rejected, so that the task should go on from an earlier one. */
bool checkpoints_reject_cause(struct checkpoints *checkpoints, const struct task_row *task,
                              const GQueue *seats);
