/* The daemon's handle on one souk-sandbox process, which executes one run after another. */
#pragma once

#include "run/sandbox/protocol.h"
#include "run/sandbox/view.h"

enum { HELPER_TIMEOUT_S = 5 };

struct helper_process {
    pid_t pid;
    int process; /* Readable once it has exited. */
    int control; /* Readable once there is a report, or the helper has died. */
    int log, strings;
};

/* Where helpers look for bwrap, pasta and nft. Free with g_free. */
char *helper_search_path(void);

/* Does not wait for the sandbox to be ready: a run sent before then waits in the socket. */
bool helper_start(struct helper_process *helper, const struct sandbox_view *view,
                  const struct run_area *area, GError **error);
/* Has the helper kill its run and exit. */
void helper_close(struct helper_process *helper);
/* Lets the helper go on, in case something has sent it SIGSTOP. */
void helper_resume(const struct helper_process *helper);
/* For a helper that does not answer. With a sandbox, its run dies too. */
void helper_kill(const struct helper_process *helper);
/* Closes the helper and waits for it, killing it after HELPER_TIMEOUT_S. */
void helper_clear(struct helper_process *helper);

/* Where the kernel shares the CPU between sessions, a run's nice value counts only inside its own.
 * This gives the helper's session the lowest share, or the usual one again. False means to try
 * again later, since the kernel takes ten such requests a second. */
bool helper_set_low_priority(const struct helper_process *helper, bool low_priority);

/* Fills in the counts of `spec`, and sends it. Do not start another run until its report is
 * received. */
bool helper_start_run(struct helper_process *helper, struct run_spec *spec, char *const *argv,
                      char *const *environment, GError **error);
/* Straight after helper_start_run of a spec with `has_task_message`, and for each later task of a
 * worker. The request is `head`, of at most REQUEST_HELD_BYTES, and then all of the file `rest`,
 * unless that is -1. */
void helper_give_task(struct helper_process *helper, struct bytes head, int rest,
                      uint64_t input_bytes);
void helper_order(struct helper_process *helper, struct run_order order);
/* Takes the next packet if it is a notice, without waiting. */
bool helper_receive_notice(struct helper_process *helper, struct run_notice *notice);
/* Waits for the report. If the helper has died, makes one that says why and returns false.
 * `overlay` is a descriptor for the caller to close, or -1. */
bool helper_receive_report(struct helper_process *helper, struct run_report *report, int *overlay);
/* What the helper or bubblewrap wrote to standard error. Free with g_free. */
char *helper_error_text(const struct helper_process *helper);
