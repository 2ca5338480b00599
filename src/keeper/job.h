/* A job that this peer keeps: its row, its record, and how each seller has done on it. Memory holds
 * only open jobs, and of their tasks only those that are started and not settled. */
#pragma once

#include "keeper/bidder.h"
#include "keeper/kind.h"
#include "keeper/locality.h"

/* How one seller has done on one job since the keeper took it up. */
struct job_score {
    struct public_key seller;
    struct member in_working;
    uint32_t seats, successes;
    uint32_t failures_in_a_row; /* Since its last success, or a failure that another confirmed. */
    uint32_t contradicted;      /* Failures, before any success, of tasks that others ran well. */
    uint32_t results_without_room;
    int64_t seen_us; /* When one of its seats last ended. */
};

struct kept_job {
    struct kept_jobs *all;
    struct job_row row;
    const struct call *call;
    struct job_record *record;
    struct kind *kind;
    struct member in_kind, in_changed, in_unconfirmed;
    bool unsaved;
    /* Its inputs are not yet durable here. It has seats, so that sellers can start fetching, but no
     * row of it is saved and no result is judged. So it can vanish as if it had never come. */
    bool provisional;
    bool reloaded; /* From disk, so its sellers may not all be back yet. */
    int64_t opened_us;
    uint64_t last_files_sequence; /* No later change has a result with files. */

    struct member in_fresh;
    uint64_t turn;        /* Its number in the kind's `fresh`. */
    uint32_t fresh_tasks; /* On offer, and never started. */
    uint32_t cursor;      /* Every task before this one is started. */

    struct pending_op finding_inputs;
    struct locality *locality; /* NULL unless its tasks are known to differ in their inputs. */
    int64_t granted_us;        /* Of its last seat. Set by grant.c. */

    GTree *scores;  /* By seller's key. */
    GQueue working; /* The scores that have seats. */
    uint64_t successes;
    int64_t mean_run_us, longest_run_us;
    enum wait_cause obstacle; /* What kept the last seller from running it, until the next grant. */
    char *obstacle_detail;

    /* Set by seat.c. */
    GTree *seats;               /* By run. */
    uint32_t seats_prefetching; /* Those in the kind's `prefetching`. */
    uint32_t seats_awaiting_memory;
    uint32_t results_without_room;
    /* Set by readiness.c. */
    struct held_job *held;
    /* Set by ending.c. */
    enum job_state ending; /* JOB_OPEN, or how it ends once its runs are stopped. */
    struct timer stop_timeout;
    /* Set by listings.c and offers.c. */
    struct job_listing *listing;
    struct member in_declined;
    /* Set by change_feed.c. LINK_NONE until a buyer on another peer has followed the job. */
    link_id follower_link;
    /* Set by transfers.c. */
    struct timer transfer_timer;
    /* Set by task.c. */
    GQueue tasks;
    GQueue stuck;           /* Tasks that nothing runs, and that need another seller. */
    uint64_t free_seats;    /* On started tasks. */
    uint32_t level_tasks[]; /* How many of those with a free seat have each number of runners. */
};

struct kept_jobs {
    struct keeper_context *context;
    struct sessions *sessions;
    struct bidders *bidders;
    struct kinds *kinds;
    GTree *by_id;
    GTree *by_deadline; /* Those that have one. */
    GQueue changed;     /* For the flush. */
    GQueue unconfirmed;
};

void kept_jobs_init(struct kept_jobs *jobs, struct sessions *sessions, struct bidders *bidders,
                    struct kinds *kinds);
void kept_jobs_clear(struct kept_jobs *jobs);

struct kept_job *kept_job_find(const struct kept_jobs *jobs, const struct id *id);
/* Copies `row`, takes a reference to `call`, and takes over `record`. */
struct kept_job *kept_job_new(struct kept_jobs *jobs, const struct job_row *row,
                              const struct call *call, struct job_record *record);
/* It has no task left. */
void kept_job_free(struct kept_job *job);

static inline struct keeper_context *kept_job_context(const struct kept_job *job) {
    return job->all->context;
}

static inline int64_t kept_job_now(const struct kept_job *job) {
    return env_now(job->all->context->env);
}

static inline bool kept_job_is_held_back(const struct kept_job *job) {
    return job->row.unconfirmed || job->row.progress.readiness != READY;
}

/* Whether new seats of it may be granted. */
static inline bool kept_job_is_on_offer(const struct kept_job *job) {
    return job->ending == JOB_OPEN && !kept_job_is_held_back(job);
}

/* The record. */

/* Has the flush look at the job. */
void kept_job_touch(struct kept_job *job);
/* The same, and marks its row as changed. Returns the change's number. */
uint64_t kept_job_change(struct kept_job *job);
/* Saves its row, if that has changed. */
void kept_job_save(struct kept_job *job);
/* Each numbers a change, applies it to the record and saves it. */
void kept_job_save_task(struct kept_job *job, struct task_row *task);
void kept_job_save_run(struct kept_job *job, struct run_row *run);
/* Settles a task whose winning runs only the buyer holds. */
void kept_job_save_done_task(struct kept_job *job, uint32_t task);
void kept_job_confirm(struct kept_job *job);

/* Tasks and seats on offer. */

/* Brings the kind's count of free seats up to date with the tasks that were never started. The job
 * goes to the back of the kind's queue. */
void kept_job_count_fresh(struct kept_job *job);
/* The lowest task that was never started. There must be one. */
uint32_t kept_job_next_fresh(struct kept_job *job);
struct advert kept_job_advert(const struct kept_job *job);
/* It borrows from the job. */
struct offer kept_job_offer(const struct kept_job *job);
/* `detail` may be NULL. */
void kept_job_set_obstacle(struct kept_job *job, enum wait_cause cause, const char *detail);

/* Scores. */

const struct job_score *kept_job_find_score(const struct kept_job *job,
                                            const struct public_key *seller);
/* Makes one if need be. */
struct job_score *kept_job_score(struct kept_job *job, const struct public_key *seller);
void kept_job_note_success(struct kept_job *job, const struct public_key *seller, int64_t run_us);
/* Whether the seller gets no seat of the job at all, by its buyer's list or by its own score. */
bool kept_job_bars(const struct kept_job *job, const struct public_key *seller,
                   const struct id *seller_id);

static inline bool score_is_healthy(const struct job_score *score) {
    return score->successes > 0 && score->failures_in_a_row == 0;
}

/* So many failures in a row suggest that the seller is broken, and not the tasks. */
enum { SUSPECT_FAILURES = 3 };
