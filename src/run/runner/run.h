/* One run's steps: fetch, unpack its image, lay out its folder, execute, gather, clear up. */
#pragma once

#include "market/transfer_report.h"
#include "run/runner/run_context.h"
#include "run/runner/shell_request.h"

struct run;

/* All come from the event loop. The run is freed after `ended`, and may not be used in it. */
struct run_events {
    void (*awaits_memory)(void *owner);
    void (*started)(void *owner);
    void (*ended)(void *owner, const struct result *result);
    void (*awaits_files)(void *owner, const struct transfer_report *report); /* May be NULL. */
    void (*checkpoint)(void *owner, const struct result *checkpoint); /* Not for a validator. */
};

/* Runs the task or, given a `judged` result that lasts until the end, the job's validator on that.
 * `events` is borrowed for as long. */
struct run *run_start(struct run_context *shared, const struct run_request *request,
                      const struct result *judged, const struct run_events *events, void *owner);
/* Straight after run_start, as `follows` in struct run_request. */
void run_follow(struct run *run, const struct run *leader);
/* Runs the command of `shell`, which lasts until the end, in the task's place. It has the client's
 * descriptors and no time limit, and nothing is gathered. Only `started` and `ended` come. */
struct run *run_start_shell(struct run_context *shared, const struct run_request *request,
                            const struct shell_request *shell, const struct run_events *events,
                            void *owner);
/* These two are for a run that has started. The second gives the paths of inputs that are not in
 * its folder, borrowed from the first. */
const struct task *run_task(const struct run *run);
GPtrArray *run_absent_inputs(const struct run *run);

/* `ended` still comes, with what the run has printed in its manifest. */
void run_stop(struct run *run, bool grace);
/* Freezes or thaws it for the machine's owner. */
void run_suspend(struct run *run, bool suspended);
void run_release_checkpoint(struct run *run, bool taken);
/* Frees it without an event. Only after files_shut_down and run_context_kill_runs. */
void run_free(struct run *run);

/* As files_runner's read_live. */
ssize_t run_read_live(const struct run *run, enum stream stream, uint64_t offset, uint8_t *buffer,
                      size_t capacity);
