/* A job's tasks and their runs, for showing to users. `job` is a job's number (store/jobs.h), and
 * tasks are named by index. Only tasks that have had a seat are stored. */
#pragma once

#include "store/store.h"

struct stored_task {
    uint32_t index, first_run;
    enum task_state state;
    bool running; /* It is open, and has a live seat. */
    int64_t settled_wall_us;
    struct lineage lineage;
    struct bytes shown_run; /* Encoded for row_wire. Empty if it has none. */
};

typedef void stored_task_visitor(void *owner, const struct stored_task *task);
/* Those with an index from `from` up to but not including `end`, in order. */
void store_visit_tasks(struct store *store, int64_t job, uint32_t from, uint32_t end,
                       stored_task_visitor *visit, void *owner);
/* Up to `limit` that have failed, in order, from the index `from`. */
void store_visit_failed_tasks(struct store *store, int64_t job, uint32_t from, uint32_t limit,
                              stored_task_visitor *visit, void *owner);
/* One more than the highest index that is stored; 0 if none is. */
int64_t store_tasks_end(struct store *store, int64_t job);

/* `encoded` is the same run, for row_wire. */
typedef void stored_run_visitor(void *owner, const struct run_row *run, struct bytes encoded);
/* Every run of one task, in order. */
void store_visit_runs(struct store *store, int64_t job, uint32_t task, stored_run_visitor *visit,
                      void *owner);
