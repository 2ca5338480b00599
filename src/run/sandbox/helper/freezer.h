/* Freezes and thaws this process's descendants, without cgroups.
 *
 * Each thread is held by ptrace. Unlike SIGSTOP, that is not seen by its parent, is not undone by
 * SIGCONT, and leaves a process that the task itself has stopped as it was. SIGSTOP is used only
 * where ptrace fails: for a thread that has a debugger, or on a machine that forbids it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Zeroed at first, but for `confined`. */
struct freezer {
    bool confined;
    bool used_signals;
    uint64_t thread_sum; /* Of the ids that the last pass saw. */
    unsigned unsettled_passes;
};

/* Makes one pass over the threads, without waiting. Call it until it returns true: every thread has
 * then stopped, and none is in the middle of a write. */
bool freezer_freeze(struct freezer *freezer);
void freezer_thaw(struct freezer *freezer);
/* For a thread that wait4 reports as stopped after the thaw. */
void freezer_release(pid_t thread);
