/* The award rules: what a task's seats, taken together, mean for it. Nothing here changes state. */
#pragma once

#include "keeper/seat.h"

struct assessment {
    uint32_t live;    /* Seats that count against MAC. */
    uint32_t queued;  /* Those of them that were taken ahead and have not started. */
    uint32_t runners; /* Live seats and good results, with all first seats counted as one. */
    uint32_t free_seats;
    uint32_t sellers_heard;
    bool may_retry; /* A seller that has failed the task may try again. */

    bool decided;             /* The rule is met. */
    bool stalled;             /* Nothing runs, and the task ends unless another seller comes. */
    enum task_state end;      /* How it would end now. */
    const struct seat *shown; /* A winner or, failing that, the failure to report. */

    bool has_success;
    bool needs_tiebreak;      /* Only one seller's result keeps the task from succeeding. */
    bool failure_confirmed;   /* Two sellers have reported a failure. */
    bool only_not_found;      /* No seller that tried had the command. */
    bool failures_distrusted; /* Every failure came from a seller that is often wrong. */
    bool failure_believed;    /* One came from this peer's own seller, or one that has won here. */
};

/* `seats` are those of `task`. */
struct assessment award_assess(const struct kept_step *step, const struct task_row *task,
                               const GQueue *seats);
/* Whether a seat's failure still counts against its task: a retry wipes the earlier ones. */
bool award_counts_failure(const struct task_row *task, const struct run_row *run);
/* Whether the seat says only that its seller lacks the command. */
bool award_lacks_command(const struct seat *seat);
