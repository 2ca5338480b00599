/* A started task: which seats it offers and to whom, how long it waits for another seller, and its
 * settling. */
#pragma once

#include "keeper/checkpoints.h"

/* Moving this much costs more than waiting a moment for the seller that has it. */
enum { LARGE_TEMPORARIES_BYTES = 1 << 20 };

struct kept_task {
    struct kept_job *job;
    struct kept_step *step;
    struct task_row row;
    GQueue seats;
    struct checkpoints checkpoints;
    struct member in_job, in_level, in_stuck;
    uint32_t level, free_seats;
    uint32_t runners; /* Live seats, with all first seats counted as one. */
    uint32_t live_seats;
    bool running;
    bool placed;        /* It counts against its job's max-running. */
    bool withheld;      /* It has a free seat that its job's hold or max-running keeps off offer. */
    bool may_retry;     /* A seller that has failed it may try again. */
    uint32_t overdue;   /* Seats that lapsed for being too slow. Set by leases.c. */
    int64_t wanting_us; /* Since when it has had this free seat. */
    bool recalled;      /* From a seller that prefetched it. */
    struct public_key recalled_from;

    /* Set by workflow.c, if one seller holds temporaries that only this task reads. */
    uint64_t held_input_bytes;
    struct member in_reserved; /* In that seller's session, until the first seat is granted. */
    int64_t reserved_until_us;

    struct hedge hedge;
    struct timer patience; /* Ends the wait for another seller, or has the hedge reviewed. */
    enum wait_cause waiting;
    const struct seat *failure; /* The failure that a busy seller is to check. */
};

/* Copies `row`, and saves it unless it has a sequence. Review the task once it has its seats. */
struct kept_task *kept_task_new(struct kept_job *job, const struct task_row *row);
/* The same for one of the step's fresh tasks. */
struct kept_task *kept_task_start(struct kept_step *step, uint32_t index);
/* A started and unsettled task of a workflow or an open job, or NULL. */
struct kept_task *kept_task_find(const struct kept_job *job, uint32_t index);
/* Takes it and its seats out of the job, and saves nothing. Its memory lasts until the flush. */
void kept_task_close(struct kept_task *task);
struct seat *kept_task_add_seat(struct kept_task *task, const struct run_row *row);

/* Call after any change to its seats. Updates what it offers, or settles and closes it. */
void kept_task_review(struct kept_task *task);
/* Ends a seat as FATE_RETURNED, which costs its task no retry, and reviews the task. */
void kept_task_return_seat(struct seat *seat);
/* For a job that has just become held back, and so settles nothing: returns the task's undecided
 * seats, and offers no more until it is reviewed. */
void kept_task_hold_back(struct kept_task *task);
/* Asks for a seat back that was taken ahead. */
void kept_task_recall(struct seat *seat);
/* Whether the seller may have a seat of it now. */
bool kept_task_admits(const struct kept_task *task, const struct public_key *seller);

/* Whether it is a first seat that is to start now: not an extra one, and not one taken ahead. */
bool kept_task_waits_for(const struct seat *seat);

/* For a job that is ending: ends the task's seats, except one that is asked to stop and to deliver
 * what it has printed. The task closes once that one has ended too. */
void kept_task_stop(struct kept_task *task);
/* Ends all its seats and closes it, unsettled. */
void kept_task_abandon(struct kept_task *task);
