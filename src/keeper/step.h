/* A step of a kept job: tasks with the same command and terms. Sellers see only steps, so this is
 * what is offered, timed and scored. A job that is no workflow has one. */
#pragma once

#include "keeper/job.h"
#include "keeper/locality.h"

enum { LARGE_PACKAGE_BYTES = 1 << 20, RUNS_TO_TRUST = 3 };

/* How one seller has done on one step since the keeper took it up. */
struct step_score {
    struct public_key seller;
    struct member in_working;
    uint32_t seats, suspended_seats, successes;
    uint32_t failures_in_a_row; /* Since its last success, or a failure that another confirmed. */
    uint32_t contradicted;      /* Failures, before any success, of tasks that others ran well. */
    uint32_t results_without_room;
    int64_t seen_us; /* When one of its seats last ended. */
};

struct kept_step {
    struct kept_job *job;
    const struct call *call; /* As sellers get it. */
    uint32_t index, first_task, task_count;
    int32_t priority;
    struct kind *kind;
    struct member in_kind, in_changed;
    int64_t opened_us;

    struct ranked_member in_fresh;
    uint64_t turn;              /* Its number in the kind's `fresh`. */
    uint32_t turn_tasks;        /* Started since it got that number. Counted by pick.c. */
    uint32_t fresh_tasks;       /* On offer, and never started. */
    struct uplink_waiter paced; /* While it waits for room on the keeper's link. */
    /* A workflow's tasks that were never started: how many are ready and how many are not, and the
     * order in which they became ready. That may also hold some that no longer are. */
    uint32_t ready_tasks, unready_tasks;
    GArray *ready_order;
    uint32_t cursor; /* The next to look at: in `ready_order`, or else among all tasks. */

    struct locality *locality; /* NULL unless its tasks are known to differ in their inputs. */
    int64_t granted_us;        /* Of its last seat. Set by grant.c. */

    GTree *scores;  /* By seller's key. */
    GQueue working; /* The scores with seats that are not suspended. */
    uint64_t successes;
    int64_t mean_run_us, longest_run_us;
    struct work_model work; /* Set by hedge.c. */
    uint32_t program;       /* From program_of. */

    /* Set by seat.c. */
    uint32_t seats_ahead; /* Those in the kind's `ahead`. */
    /* Set by listings.c and offers.c. */
    struct step_listing *listing;
    struct member in_declined, in_declined_of_job;
    /* Set by task.c. */
    uint64_t free_seats;    /* On started tasks. */
    uint32_t level_tasks[]; /* How many of those with a free seat have each number of runners. */
};

/* Call it once for a new job. */
void kept_job_open_steps(struct kept_job *job);
/* They have no task left. `forget` is called for each step first. */
void kept_job_free_steps(struct kept_job *job, void (*forget)(void *owner, struct kept_step *step),
                         void *owner);
/* Makes it if need be. */
struct kept_step *kept_step_of(struct kept_job *job, uint32_t task);
/* NULL if there is none yet. */
struct kept_step *kept_step_find(const struct kept_job *job, uint32_t index);
/* Moves it to the kind that its job's amendment gives it. It has nothing on offer, and no listing.
 */
void kept_step_take_limits(struct kept_step *step);
/* Has the flush look at the step, its job and its kind. */
void kept_step_touch(struct kept_step *step);

static inline struct keeper_context *kept_step_context(const struct kept_step *step) {
    return kept_job_context(step->job);
}

static inline int64_t kept_step_now(const struct kept_step *step) {
    return kept_job_now(step->job);
}

/* Tasks and seats on offer. */

/* Brings the kind's count of free seats up to date with the tasks that are fresh. Unless its turn
 * goes on, the step goes behind the others of its job's priority in the kind's queue. */
void kept_step_count_fresh(struct kept_step *step);
/* The same for every step. */
void kept_job_count_fresh(struct kept_job *job);
/* In a workflow: a task that was never started has become ready, or is no longer. */
void kept_step_set_ready(struct kept_step *step, uint32_t task, bool ready);
/* The fresh task that has waited longest. There must be one. */
uint32_t kept_step_next_fresh(struct kept_step *step);
/* Whether its tasks differ in their inputs. A job of one task has them all to itself. */
bool kept_step_has_own_inputs(const struct kept_step *step);
/* About how many bytes this keeper has to send for each task; 0 if those are few, or shared. */
uint64_t kept_step_own_bytes(const struct kept_step *step);
/* What its tasks are expected to need: by its own runs once it has enough, or else by its buyer's
 * estimate, or else by its program's runs in any job. It may be empty. */
struct work_model kept_step_work(const struct kept_step *step);
/* That of its program, in any job. It may be empty. */
struct work_model kept_step_program_work(const struct kept_step *step);
/* The first of the kind's `fresh`, or a later one that passes it as shorter. NULL if it is empty.
 */
struct kept_step *kind_next_step(const struct kind *kind);
struct advert kept_step_advert(const struct kept_step *step);
/* It borrows from the step. */
struct offer kept_step_offer(const struct kept_step *step);
/* Scores. */

const struct step_score *kept_step_find_score(const struct kept_step *step,
                                              const struct public_key *seller);
/* Makes one if need be. */
struct step_score *kept_step_score(struct kept_step *step, const struct public_key *seller);
void kept_step_note_success(struct kept_step *step, const struct public_key *seller,
                            int64_t run_us);
/* Whether the seller gets no seat of the step at all, by its buyer's list or by its own score. */
bool kept_step_bars(const struct kept_step *step, const struct public_key *seller,
                    const struct id *seller_id);

static inline bool score_is_healthy(const struct step_score *score) {
    return score->successes > 0 && score->failures_in_a_row == 0;
}

/* So many failures in a row suggest that the seller is broken, and not the tasks. */
enum { SUSPECT_FAILURES = 3 };
