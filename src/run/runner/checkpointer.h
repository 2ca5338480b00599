/* Takes the checkpoints of one run on this machine, and picks the moments for that: the run is
 * frozen in a pause between its writes, and copied only if no checkpoint file is open for writing.
 * The run is stopped or suspended at such a moment too, so that its last files are whole. */
#pragma once

#include "files/snapshot.h"
#include "files/task_files.h"
#include "run/runner/run_context.h"

/* All is borrowed. */
struct checkpointed_run {
    struct run_context *shared;
    const struct call *call;
    struct task_files *files;
    const struct run_folder *folder;
    struct sandbox *sandbox;
    uint64_t bytes_max;
    struct id resumed; /* From task_files_release_checkpoint. */
    /* As peer_on_checkpoint. */
    void (*on_checkpoint)(void *owner, const struct result *checkpoint);
    void *owner;
};

/* For a run that has just been started in its sandbox. */
struct checkpointer *checkpointer_new(const struct checkpointed_run *run);
/* After checkpointer_finish has called back, or files_shut_down. Accepts NULL. */
void checkpointer_free(struct checkpointer *checkpointer);

/* The sandbox's events. */
void checkpointer_on_frozen(struct checkpointer *checkpointer, int64_t run_us);
void checkpointer_on_exit(struct checkpointer *checkpointer);

/* In place of sandbox_stop_run with grace, and of the owner's freeze and thaw. They are put off by
 * at most two seconds, or until a copy in progress is done. */
void checkpointer_stop(struct checkpointer *checkpointer);
void checkpointer_suspend(struct checkpointer *checkpointer, bool suspended);
/* The market driver's `release_checkpoint`. */
void checkpointer_release(struct checkpointer *checkpointer, bool taken);

/* The sandbox has ended the run. `done` is called, perhaps at once, when its folder is not read. */
void checkpointer_finish(struct checkpointer *checkpointer, void (*done)(void *owner));

/* The digest of the last checkpoint, if the keeper has had it; or else 0. */
struct id checkpointer_kept(const struct checkpointer *checkpointer);
/* After checkpointer_finish, for a run that was stopped or out of time: hands over the newest
 * checkpoint that the keeper has yet to take, or returns NULL. Accepts NULL. */
struct snapshot *checkpointer_take_pending(struct checkpointer *checkpointer,
                                           const struct run_report *report);
/* Whether the files that an ended run has left are a checkpoint. `checkpointer` is NULL for a run
 * on Slurm. */
bool checkpointer_trusts_files(const struct checkpointer *checkpointer, const struct run_spec *spec,
                               const struct run_report *report);
