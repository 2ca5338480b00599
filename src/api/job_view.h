/* A job, its tasks and their runs, as the store holds them and the API shows them. */
#pragma once

#include "api/exchange.h"

/* Users know tasks by number: the task with index i is `first` + i * `step`. */
struct task_numbering {
    uint64_t first, step;
};

struct job_view {
    struct daemon *daemon;
    struct id id;
    int64_t number;
    struct public_key buyer, keeper;
    struct terms terms;
    struct job_progress progress; /* Open until this peer holds every result. */
    enum handover handover;
    bool cancelling;
    bool blocked; /* See job_is_blocked. `progress` then says that it has failed, and why. */
    struct task_numbering numbering;
    uint8_t call[CALL_BYTES_MAX]; /* What `terms` points into. */
    size_t call_size;
};

/* The description to store for `job`, which has no values. Free with free(). */
char *job_description_text(const json_t *job, struct task_numbering numbering);
/* The job as it was submitted, less its values; null for another buyer's. */
json_t *job_description(const struct job_view *job);

/* False if the job has been forgotten. */
bool job_view_load(struct daemon *daemon, int64_t number, struct job_view *job);
/* Loads the job that the path names, or answers that it is gone and returns false. */
bool job_view_of(struct exchange *exchange, struct job_view *job);
/* Whether its keeper can start it only once the buyer has told it of a prerequisite. */
bool job_view_needs_buyer(const struct job_view *job);
/* Why a blocked job has failed; NULL for any other. Free with g_free. */
char *job_view_failure(const struct job_view *job);
/* The index of the task whose number is `text`; or answers that there is none and returns false. */
bool job_view_task_index(struct exchange *exchange, const struct job_view *job, const char *text,
                         uint32_t *index);

/* A job's or a task's state, as users know it. */
enum shown_state {
    SHOWN_QUEUED,
    SHOWN_RUNNING,
    SHOWN_SUCCEEDED,
    SHOWN_FAILED,
    SHOWN_CANCELLED,
    SHOWN_EXPIRED,
    SHOWN_STATE_COUNT,
};

enum shown_state job_shown_state(const struct job_view *job);
const char *shown_state_name(enum shown_state state);

struct task_view {
    uint64_t number;
    uint32_t index;
    uint32_t first_run; /* Runs before this one were set aside by a retry. */
    enum shown_state state;
    bool ended, disagreed;
    const struct job_view *blocked_job; /* NULL unless it failed because its job is blocked. */
    bool discredited; /* Its result claims success, but was outvoted or rejected. */
    int64_t settled_wall_us;
    const struct run_row *shown; /* The winner, or the failure that stands for it; or NULL. */
    struct bytes shown_row;      /* The same, encoded for row_wire. */
};

typedef void task_visitor(void *owner, const struct job_view *job, const struct task_view *task);
/* Visits up to `limit` tasks in order, from the index `from`. */
void job_visit_tasks(const struct job_view *job, uint32_t from, uint32_t limit, task_visitor *visit,
                     void *owner);
/* The same for failed tasks only. */
void job_visit_failures(const struct job_view *job, uint32_t from, uint32_t limit,
                        task_visitor *visit, void *owner);

enum { TASKS_PAGE = 1000 }; /* The most in one answer. */
