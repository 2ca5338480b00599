/* The award rules: what a task's seats, taken together, mean for it. */
#pragma once

#include "keeper/kept.h"

struct outlook {
    uint32_t live;    /* Seats that count against MAC. */
    uint32_t queued;  /* Those of them that were taken ahead and have not started. */
    uint32_t runners; /* Live seats and good results, with all first seats counted as one. */
    uint32_t free_seats;
    bool may_retry;

    bool decided;        /* The rule is met. */
    bool stalled;        /* Nothing runs, and unless another seller comes, this is the end... */
    enum task_state end; /* ...and so it would end. */
    const struct seat *shown; /* A winner or, failing that, the failure to report. */

    bool has_success;
    bool lacks_arbiter;       /* Runs end differently, and no seller beyond the N has been heard. */
    bool only_not_found;      /* No seller that tried had the command. */
    bool failures_distrusted; /* Every failure came from a seller known to lie. */
    bool on_strangers_word;   /* Only such sellers, and one that has never won here, were heard. */
};

struct outlook award_assess(const struct task *task);
/* Whether a seat's failure still counts against its task. */
bool award_counts_failure(const struct seat *seat);
/* Whether the seat says only that its seller lacks the command. */
bool award_lacks_command(const struct seat *seat);
