/* Supervises one run: starts its command, saves its output, enforces its limits, obeys the
 * daemon's orders, kills what it leaves behind, and reports. */
#pragma once

#include "run/sandbox/helper/network_state.h"
#include "run/sandbox/protocol.h"

/* What all of a helper's runs share. */
struct supervisor_context {
    int strings;       /* The file that holds each run's arguments and environment. */
    int child_signals; /* A signalfd for SIGCHLD, which is blocked. */
    const char *runs;  /* Where their folders are. */
    bool confined;     /* Each is supervised by its own pid 1. */
    char *const *late_mounts;
    struct network_state network;
};

/* Waits for the next run, executes it and sends `report`. If `report` has already failed, nothing
 * is executed. False if the daemon has gone. */
bool supervise_next(const struct supervisor_context *context, struct run_report *report);
