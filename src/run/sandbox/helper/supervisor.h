/* Supervises one run: starts its command, saves its output, enforces its limits, obeys the
 * daemon's orders, kills what it leaves behind, and reports. */
#pragma once

#include "run/sandbox/helper/confine.h"
#include "run/sandbox/helper/cores.h"
#include "run/sandbox/helper/network_state.h"
#include "run/sandbox/helper/open_folder.h"

/* What all of a helper's runs share. */
struct supervisor_context {
    int strings;                   /* The file that holds each run's arguments and environment. */
    int child_signals;             /* A signalfd for SIGCHLD, which is blocked. */
    int runs;                      /* The folder that holds their folders. */
    struct namespaces *namespaces; /* Of which this process is pid 1; NULL if unconfined. */
    char *const *late_mounts;
    struct network_state network;
    struct open_folder folder;
    struct cores cores;
};

/* Waits for the next run, and leaves it for supervise_next. False if the daemon has gone. */
bool supervise_peek(struct run_spec *spec);
/* Executes that run in the context's `folder`, and sends `report`. If `report` has already failed,
 * nothing is executed. False if the daemon has gone. */
bool supervise_next(struct supervisor_context *context, struct run_report *report);
