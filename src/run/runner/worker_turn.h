/* One task's turn on a worker (docs/workers.md): the run takes a warm one from the pool or starts a
 * new one, and hands it back after the answer. */
#pragma once

#include "files/task_files.h"
#include "run/runner/run_context.h"

/* The fields of a run that pass between it and its worker. */
struct worker_parts {
    struct sandbox **sandbox;
    struct run_folder *folder;
    struct run_spec *spec;
    struct allocation *allocation;
    struct run_trees **trees;
};

struct worker_turn;

/* If a warm worker serves the step of task `index`, the run gets its sandbox, folder and spec, and
 * the sandbox's events go to `owner`. `files` and `parts` are borrowed until the end. */
struct worker_turn *worker_turn_begin(struct run_context *shared, const struct call *call,
                                      uint32_t index, struct task_files *files,
                                      struct worker_parts parts,
                                      const struct sandbox_events *events, void *owner);
/* Frees the turn. A worker that is still there goes to the pool with the run's sandbox and folder,
 * and is ended unless `is_sound`. Accepts NULL. */
void worker_turn_end(struct worker_turn *turn, bool is_sound);
/* The same once the sandboxes are gone. */
void worker_turn_free(struct worker_turn *turn);

/* Whether the worker has served an earlier task. Accepts NULL. */
bool worker_turn_is_warm(const struct worker_turn *turn);
/* For a new worker whose command has started. It keeps the run's allocation and trees. */
void worker_turn_note_started(struct worker_turn *turn);
void worker_turn_note_memory(struct worker_turn *turn, uint64_t bytes);
uint64_t worker_turn_memory_bytes(const struct worker_turn *turn);

/* Whether a warm worker's folder has to be changed for this task. */
bool worker_turn_needs_files(const struct worker_turn *turn);
/* These two may be called from the thread that lays out or gathers. The second deletes what the
 * task has declared from the folder `work`. */
void worker_turn_note_laid_out(struct worker_turn *turn);
void worker_turn_clear_up(struct worker_turn *turn, const struct task *task, int work);

/* As sandbox_stop_run, but the first call leaves the worker a moment to answer, which spares it. */
void worker_turn_stop(struct worker_turn *turn, bool grace);
/* The worker has answered or ended, so such a stop is off. */
void worker_turn_note_executed(struct worker_turn *turn);
