/* One helper process, in its sandbox, that takes one order after another. */
#pragma once

#include "run/sandbox/protocol.h"
#include "run/sandbox/view.h"

enum { SLOT_PATIENCE_S = 5 };

struct slot {
    pid_t pid;
    int process; /* Readable once it has exited. */
    int control; /* Readable once there is a report, or the helper has died. */
    int log, strings;
};

/* Does not wait for the sandbox to be ready: orders queue until it is. */
bool slot_start(struct slot *slot, const struct view *view, const struct site *site,
                GError **error);
/* Has the helper kill its run and exit. */
void slot_dismiss(struct slot *slot);
/* Lets the helper go on, in case something has sent it SIGSTOP. */
void slot_resume(const struct slot *slot);
/* For a helper that does not answer. With a sandbox, its run dies too. */
void slot_kill(const struct slot *slot);
/* Dismisses the helper and waits for it, killing it after SLOT_PATIENCE_S. */
void slot_clear(struct slot *slot);

/* Where the kernel shares the CPU between sessions, a run's nice value counts only inside its own.
 * This gives the helper's session the lowest share, or the usual one again. False means to try
 * again later, since the kernel takes ten such requests a second. */
bool slot_yield(const struct slot *slot, bool yields);

/* Fills in the order's counts. There is one order at a time, until its report is received. */
bool slot_order(struct slot *slot, struct order *order, char *const *argv, char *const *environment,
                GError **error);
/* Kills the run. Its report still comes. */
void slot_stop(struct slot *slot);
/* Takes the next packet if it is a usage, without waiting. */
bool slot_receive_usage(struct slot *slot, struct usage *usage);
/* Waits for the report, or makes one that says why the helper died, and returns false. `overlay` is
 * a descriptor for the caller to close, or -1. */
bool slot_receive(struct slot *slot, struct report *report, int *overlay);
/* The last thing that the helper or bubblewrap complained of. Free with g_free. */
char *slot_complaint(const struct slot *slot);
