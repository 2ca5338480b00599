/* A job that this peer keeps: its row and its record. Memory holds
 * only open jobs, and of their tasks only those that are started and not settled. */
#pragma once

#include "keeper/bidder.h"
#include "keeper/kind.h"
#include "keeper/replication.h"
#include "keeper/task_order.h"
#include "market/job_record.h"

/* The setting `failover` as a follower last heard it. */
struct told_failover {
    link_id link;
    int64_t failover_us;
};

struct kept_job {
    struct kept_jobs *all;
    struct job_row row;
    const struct call *call;
    struct job_record *record;
    struct amendment amendment; /* The row's. */
    struct task_order *order;   /* NULL unless it is a workflow whose graph could be read. */
    struct member in_changed, in_unconfirmed;
    bool unsaved;
    /* Its inputs are not yet durable here. It has seats, so that sellers can start fetching, but no
     * row of it is saved and no result is judged. So it can vanish as if it had never come. */
    bool provisional;
    bool reloaded; /* From disk, so its sellers may not all be back yet. */
    int64_t opened_us;
    uint64_t last_files_sequence; /* No later change has a result with files. */

    enum wait_cause obstacle; /* What kept the last seller from running it, until the next grant. */
    char *obstacle_detail;

    /* Set by step.c. */
    struct kept_step **steps; /* By index. A workflow's are NULL until they have a task to offer. */
    GQueue changed_steps;     /* For the flush. */
    GTree *by_priority;       /* A workflow's steps that have fresh tasks. */
    struct pending_op finding_inputs;
    input_key *main_inputs; /* Of a workflow's tasks, or NULL. */
    /* Set by seat.c. */
    GTree *seats; /* By run. */
    uint32_t seats_awaiting_memory, seats_suspended;
    uint32_t results_without_room;
    /* Set by readiness.c. */
    struct held_job *held;
    /* Set by ending.c. */
    enum job_state ending; /* JOB_OPEN, or how it ends once its runs are stopped. */
    struct timer stop_timeout;
    /* Set by offers.c. */
    GQueue declined_steps;
    /* Each is owned by the file of its name, and may be NULL. */
    struct adding *adding;
    struct kept_workflow *workflow;
    struct holders *holders;
    struct recovery *recovery;
    struct throttle *throttle;
    /* Set by change_feed.c. LINK_NONE until a buyer on another peer has followed the job. */
    link_id follower_link;
    struct told_failover told[SUCCESSORS_MAX]; /* By place in the succession. */
    /* Set by transfers.c. */
    struct timer transfer_timer;
    /* Set by task.c. */
    GQueue tasks;
    GHashTable *open_tasks; /* The same by index, in a workflow or an open job. */
    GQueue stuck;           /* Tasks that nothing runs, and that need another seller. */
    uint32_t placed_tasks;  /* Those that count against its max-running. */
};

struct kept_jobs {
    struct keeper_context *context;
    struct sessions *sessions;
    struct bidders *bidders;
    struct kinds *kinds;
    struct replications *replications;
    GTree *by_id;
    GTree *by_deadline; /* Those that have one. */
    GQueue changed;     /* For the flush. */
    GQueue unconfirmed;
};

void kept_jobs_init(struct kept_jobs *jobs, struct sessions *sessions, struct bidders *bidders,
                    struct kinds *kinds, struct replications *replications);
void kept_jobs_clear(struct kept_jobs *jobs);

struct kept_job *kept_job_find(const struct kept_jobs *jobs, const struct id *id);
/* Copies `row`, takes a reference to `call`, and takes over `record` and `order`. It has no steps
 * yet. */
struct kept_job *kept_job_new(struct kept_jobs *jobs, const struct job_row *row,
                              const struct call *call, struct job_record *record,
                              struct task_order *order);
/* It has no task or step left. */
void kept_job_free(struct kept_job *job);

static inline struct keeper_context *kept_job_context(const struct kept_job *job) {
    return job->all->context;
}

static inline int64_t kept_job_now(const struct kept_job *job) {
    return env_now(job->all->context->env);
}

/* Among one buyer's jobs, the highest goes first. kept_job_count_fresh follows each change. */
static inline int32_t kept_job_priority(const struct kept_job *job) {
    return job->amendment.controls.priority;
}

static inline bool kept_job_lacks_graph(const struct kept_job *job) {
    return job->call->terms.step_count > 0 && job->order == NULL;
}

static inline bool kept_job_is_held_back(const struct kept_job *job) {
    return job->row.unconfirmed || job->row.progress.readiness != READY ||
           kept_job_lacks_graph(job);
}

/* Whether new seats of it may be granted. */
static inline bool kept_job_is_on_offer(const struct kept_job *job) {
    return job->ending == JOB_OPEN && !kept_job_is_held_back(job);
}

/* Whether the task's turn has come. Outside a workflow, it always has. */
static inline bool kept_job_is_ready(const struct kept_job *job, uint32_t task) {
    return job->order == NULL || task_order_facts(job->order, task)->ready;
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
/* For a job that is not provisional. */
void kept_job_seek_standby(struct kept_job *job);
/* Holds the job back until its buyer has confirmed this copy. */
void kept_job_doubt(struct kept_job *job);
void kept_job_confirm(struct kept_job *job);

/* `detail` may be NULL. */
void kept_job_set_obstacle(struct kept_job *job, enum wait_cause cause, const char *detail);
