/* The call for execution: a job's public, signed and unchanging terms. Its hash is the job's id. */
#pragma once

#include "base/env.h"
#include "market/requirements.h"
#include "market/step_limits.h"

enum {
    STOP_SIGNAL_MAX = 31,
    CALL_BYTES_MAX = 700,
    CALL_TEXT_SIZE = 64,
    JOB_TASKS_MAX = 1000000, /* Also of one step. */
    WORKFLOW_TASKS_MAX = 4000000,
    OPEN_TASKS_MAX = WORKFLOW_TASKS_MAX,
    STEP_TERMS_BYTES_MAX = 480,
    /* A workflow with temporaries may cost this many times one run of each task, since lost ones
     * are made again. */
    REMAKE_BUDGET_FACTOR = 4,
    MAC_MAX = 64,
    MAC_DEFAULT = 2,
    RETRIES_MAX = 100,
    REWARD_MAX = 1000000000,
};

#define NO_TASK UINT32_MAX
#define GRACE_MAX_US HOUR_US

enum award_rule { AWARD_FIRST, AWARD_ALL, AWARD_QUORUM, AWARD_RULE_COUNT };
/* What a job needs of other jobs. See market/prerequisite.h. */
enum dependence { DEPENDS_ON_NOTHING, DEPENDS_ON_SUCCESS, DEPENDS_ON_OUTPUTS, DEPENDENCE_COUNT };

struct terms {
    char name[CALL_TEXT_SIZE];
    char executable[CALL_TEXT_SIZE];
    char email[CALL_TEXT_SIZE];
    char destination[CALL_TEXT_SIZE]; /* The host that results are also sent to. */
    struct id package;
    uint64_t package_bytes; /* With every file that it names. */
    uint32_t task_count;    /* Tasks are indexed from 0. */
    uint32_t mac;
    enum award_rule award;
    uint32_t award_count; /* The N of first:N and quorum:N; 1 for `all`. At most `mac`. */
    uint32_t reward;      /* Credits for each paid result. */
    uint32_t retries;
    int64_t deadline_wall_us; /* 0 for none. */
    int64_t time_limit_us;    /* 0 for none. */
    int64_t estimate_us;      /* The buyer's guess at a run's length; 0 for none. */
    int64_t grace_us;    /* Between asking a run to stop and killing it. A seller may give less. */
    uint8_t stop_signal; /* What it is asked with; 0 for SIGTERM. */
    bool network, checkpoints, worker;
    bool mac_auto;        /* Extra seats open only where they are likely to pay. */
    bool has_temporaries; /* Only a workflow can. */
    bool open; /* The call has no task, and its buyer adds them. See market/addition.h. */
    enum dependence dependence;
    struct id prerequisites; /* The hash of their list, if it has any. */
    struct resources resources;
    struct bytes requirements; /* The universe among them. */

    /* A workflow's package has a graph (market/task_graph.h), from which these follow. */
    uint32_t step_count;   /* 0 for any other job. */
    uint32_t paid_results; /* The most that one success of each task is paid for. */
};

/* Reference-counted and read-only.
 *
 * Sellers get a workflow's call with the terms of one step in front. Those replace the job's
 * executable, MAC, award rule, retries, time limit, estimate, grace, flags, resources and
 * requirements. The id stays the job's. The signature does not cover a step's terms, so a seller
 * compares them with the package before it runs a task.
 *
 * In front of all that may come the buyer's statement of other limits, which `terms` then has. */
struct call {
    struct id id;
    struct public_key buyer;
    struct terms terms;
    struct bytes encoded;
    struct bytes step_terms; /* Within `encoded`. Empty for a job's own call. */
    struct bytes limits;     /* Likewise. */
};

/* Signs `terms` with a fresh nonce. NULL if they are out of range or exceed CALL_BYTES_MAX. */
const struct call *call_sign(struct env *env, const struct terms *terms);
/* NULL if `encoded` is malformed or forged. */
const struct call *call_open(struct env *env, struct bytes encoded);
/* These two check no signature: for a call from elsewhere, call_is_signed does. `terms` borrows. */
const struct call *call_restore(struct env *env, struct bytes encoded);
bool call_read(struct bytes encoded, struct public_key *buyer, struct terms *terms);
bool call_is_signed(const struct env *env, const struct call *call);
const struct call *call_ref(const struct call *call);
void call_unref(const struct call *call); /* Accepts NULL. */

/* The terms that a step can have of its own. Decoding sets only those, and borrows. */
struct bytes step_terms_encode(const struct terms *terms,
                               uint8_t buffer[static STEP_TERMS_BYTES_MAX]);
bool step_terms_decode(struct bytes encoded, struct terms *terms);
/* Whether a workflow's own call stays within CALL_BYTES_MAX with these in front. */
bool call_has_room_for(const struct call *call, struct bytes step_terms);
/* That call with these in front. NULL if they are malformed, or it has no room. */
const struct call *call_of_step(struct env *env, const struct call *call, struct bytes step_terms);

/* Sets the MAC of a job that names none. Its award rule and network flag are set already. */
void terms_set_auto_mac(struct terms *terms);
static inline bool terms_allow_hedges(const struct terms *terms) {
    return terms->mac_auto && terms->award_count == 1 && terms->mac > 1;
}

/* The seats that a task offers from its start. */
static inline uint32_t terms_initial_seats(const struct terms *terms) {
    return terms->mac_auto ? terms->award_count : terms->mac;
}

/* A job's or a step's call with this statement in front. NULL if it has no room. */
const struct call *call_with_limits(struct env *env, const struct call *call, struct bytes limits);
/* Whether any such statement fits in front of a job's own call and these terms, if any. */
bool call_has_room_for_limits(const struct call *call, struct bytes step_terms);

static inline bool call_is_jobs_own(const struct call *call) {
    return call->step_terms.size == 0 && call->limits.size == 0;
}

struct step_limits terms_limits(const struct terms *terms, uint32_t step);
/* Does nothing if the statement is empty. */
void terms_apply_limits(struct terms *terms, struct bytes limits);

/* Every task's index is below this. */
static inline uint32_t terms_tasks_max(const struct terms *terms) {
    return terms->open ? OPEN_TASKS_MAX : terms->task_count;
}

/* The most results of one task that can be paid, and the most credits that the job can cost. */
uint32_t terms_winners_max(const struct terms *terms);
uint64_t terms_budget(const struct terms *terms);
/* The same for an open job that has this many tasks. Any other has those of its call. */
uint64_t terms_budget_with(const struct terms *terms, uint32_t added_tasks);
/* The most that it costs if no task has to be made again. */
uint64_t terms_cost(const struct terms *terms);

/* A digest of the terms that decide whether a seller takes a call. Calls of one kind are
 * interchangeable to it, so it asks a keeper for a kind, not for each job. */
void call_kind(struct env *env, const struct call *call, struct id *kind);
