/* The core's durable state. It saves rows and reads them back; the driver decides how they lie on
 * disk, and learns of a job's progress by watching them pass. Saving a row replaces the one with
 * the same key. Enum values are stored: add to the end. */
#pragma once

#include "market/receipt.h"
#include "market/result.h"

enum { SELLER_LIST_MAX = 256, WAITING_SIZE = 200, ROW_BYTES_MAX = 20 * 1024 };

enum job_state { JOB_OPEN, JOB_SUCCEEDED, JOB_FAILED, JOB_CANCELLED, JOB_EXPIRED, JOB_STATE_COUNT };
/* Whether the keeper holds the job and all its inputs. */
enum handover { HANDOVER_PENDING, HANDOVER_KEPT, HANDOVER_REFUSED, HANDOVER_COUNT };
enum job_command { COMMAND_NONE, COMMAND_CANCEL, COMMAND_RETRY, COMMAND_COUNT };

struct job_progress {
    enum job_state state;
    uint32_t running, succeeded, failed; /* Tasks; the rest are queued. */
    uint64_t paid;
    uint64_t sequence; /* Counts the job's changes. */
    int64_t submitted_wall_us, ended_wall_us;
    char waiting[WAITING_SIZE]; /* Why it is not moving, or why the keeper refused it. */
};

/* Key: id. The keeper writes it; a buyer whose job is kept elsewhere writes its own copy of this
 * row and of the job's tasks and runs. */
struct job_row {
    struct id id;
    struct bytes call, delegation;
    struct public_key buyer, keeper;
    struct address keeper_address;
    uint32_t epoch;
    bool only_listed;     /* Whether `sellers` are the only ones allowed, or are banned. */
    struct bytes sellers; /* Packed ids. */
    enum handover handover;
    enum job_command command; /* What the buyer has yet to get through to the keeper. */
    uint64_t collected;       /* The buyer holds every change up to this one. */
    struct job_progress progress;
};

enum task_state { TASK_OPEN, TASK_SUCCEEDED, TASK_FAILED, TASK_DISAGREED, TASK_STATE_COUNT };

/* Key: job, task. Only tasks that have had a seat have one. */
struct task_row {
    struct id job;
    uint32_t task;
    uint64_t sequence;
    enum task_state state;
    uint32_t first_run; /* Failures of earlier runs were wiped by a retry. */
    uint32_t shown_run; /* The winner, or the failure that stands for the task; 0 for none. */
    int64_t settled_wall_us;
};

enum fate {
    FATE_RUNNING,
    FATE_PENDING,  /* Succeeded, and waits for a quorum. */
    FATE_WON,      /* Paid. */
    FATE_LOST,     /* Stopped or late: the task or the job had ended. */
    FATE_FAILED,   /* See its result. */
    FATE_WRONG,    /* Outvoted, or rejected by the validator. */
    FATE_LAPSED,   /* Its seller fell silent. A late result still counts. */
    FATE_RETURNED, /* Given back, or ended by the seller's own fault. */
    FATE_COUNT,
};

/* Key: job, run. One seat and what came of it. Runs count from 1. Times are the keeper's. */
struct run_row {
    struct id job;
    uint32_t run, task;
    uint64_t sequence;
    struct public_key seller;
    enum fate fate;
    int64_t started_wall_us, ended_wall_us; /* 0 if it has not. */
    bool has_result;
    struct result result;
    struct id digest;     /* Equal for results that agree. */
    struct bytes receipt; /* When won. It belongs in the buyer's ledger. */
};

/* Key: job, keeper, run. A seller's result, held until the keeper has judged it. */
struct claim_row {
    struct id job;
    struct public_key keeper;
    uint32_t run, task;
    struct bytes call;
    struct address keeper_address;
    int64_t ended_wall_us;
    struct result result;
    bool unfinished;      /* It has no result yet. Only a broker's run outlives the peer. */
    bool closed;          /* The row is deleted, and its files may go. Only the key is set... */
    struct bytes receipt; /* ...and this, if it won. It belongs in the seller's ledger. */
};

/* Key: seller. A keeper's first-hand experience. */
struct reputation_row {
    struct public_key seller;
    uint32_t won, lost, wrong, abandoned;
};

/* Key: job. What a buyer has yet to settle with a job's former keeper (buyer/reconciliation.h). It
 * outlives the job's rows. */
struct reconciliation_row {
    struct id job;
    struct bytes call;
    struct public_key keeper;
    struct address keeper_address;
    int64_t opened_wall_us;
    bool taken_back;    /* Or else the job ended there, and is collected in full. */
    uint64_t collected; /* The buyer has seen every change of that keeper's up to this one. */
    uint64_t paid;      /* By that keeper, for the results that the job went on from... */
    uint64_t overspent; /* ...and for others. */
    bool closed;        /* Nothing more is to come. */
    struct bytes
        receipt; /* The latest that `overspent` counts. It belongs in the buyer's ledger. */
};

enum row_kind {
    ROW_JOB,
    ROW_TASK,
    ROW_RUN,
    ROW_CLAIM,
    ROW_REPUTATION,
    ROW_RECONCILIATION,
    ROW_KIND_COUNT
};

struct row {
    enum row_kind kind;
    union {
        struct job_row job;
        struct task_row task;
        struct run_row run;
        struct claim_row claim;
        struct reputation_row reputation;
        struct reconciliation_row reconciliation;
    };
};

/* A reader's `row` starts zeroed. */
void row_wire(struct wire *wire, struct row *row);
void job_progress_wire(struct wire *wire, struct job_progress *progress);

/* A copy that owns its bytes, until job_row_clear. */
struct job_row job_row_copy(const struct job_row *job);
void job_row_clear(struct job_row *copy);

enum { CHANGES_PAGE_ROWS = 128 };

/* Every read gives the job's row first, if the job is known. It sees every row saved before it was
 * asked for. */
enum read_kind {
    READ_JOB,     /* Then every task in order, each that has not succeeded followed by its runs. In
                     a buyer's copy a task can have runs and no row: they come in its place. */
    READ_RUN,     /* Then the run numbered `number`. A receipt outlives its job, since its seller
                     may be away: it then comes in a run's row that need hold nothing else. */
    READ_CHANGES, /* Then up to CHANGES_PAGE_ROWS tasks and runs with a sequence above `number`,
                     lowest first. */
};

struct read_request {
    enum read_kind kind;
    struct id job;
    uint64_t number;
};
