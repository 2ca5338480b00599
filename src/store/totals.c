#include "store/totals.h"

#include "store/sql.h"

/* The times are the first seven columns. */
static void add_times(struct time_totals *times, store_cursor *row) {
    times->paid_runs += sqlite3_column_int64(row, 0);
    times->succeeded_tasks += sqlite3_column_int64(row, 1);
    times->queue_s += sqlite3_column_double(row, 2);
    times->execution_s += sqlite3_column_double(row, 3);
    times->permanence_s += sqlite3_column_double(row, 4);
    times->reused_tasks += sqlite3_column_int64(row, 5);
    times->skipped_tasks += sqlite3_column_int64(row, 6);
}

struct time_totals store_job_times(struct store *store, int64_t job) {
    g_autoptr(store_cursor) row =
        store_select(store,
                     "SELECT paid_runs, succeeded_tasks, queue_s, execution_s, permanence_s,"
                     " reused_tasks, skipped_tasks FROM totals WHERE job = ?",
                     VALUES(value_integer(job)));
    struct time_totals times = {0};
    if (sqlite3_step(row) == SQLITE_ROW)
        add_times(&times, row);
    return times;
}

G_STATIC_ASSERT(JOB_OPEN == 0 && TASK_SUCCEEDED == 1);
#define SUM_JOBS(which)                                                                            \
    "SELECT sum(paid_runs), sum(succeeded_tasks), sum(queue_s), sum(execution_s),"                 \
    " sum(permanence_s), sum(reused_tasks), sum(skipped_tasks),"                                   \
    " count(*), sum(task_count), sum(runs), sum(paid), sum(wasted_s),"                             \
    " min(submitted_us), max(iif(state = 0, ?3, ended_us)), max(number) FROM (SELECT number,"      \
    " task_count, paid, state, ended_us FROM jobs WHERE " which " ORDER BY number LIMIT ?2)"       \
    " JOIN totals ON job = number"

/* `sql` is a SUM_JOBS. Returns how many jobs it added. */
static int add_jobs(struct store *store, const char *sql, int64_t job, int limit,
                    struct job_totals *totals) {
    enum { JOBS = 7, TASKS, RUNS, PAID, WASTED_S, FIRST_US, LAST_US, LAST_JOB };
    g_autoptr(store_cursor) row = store_select(
        store, sql,
        VALUES(value_integer(job), value_integer(limit), value_integer(g_get_real_time())));
    int count = sqlite3_step(row) == SQLITE_ROW ? sqlite3_column_int(row, JOBS) : 0;
    if (count == 0)
        return 0;
    int64_t first_us = sqlite3_column_int64(row, FIRST_US);
    totals->first_wall_us = totals->jobs > 0 ? MIN(totals->first_wall_us, first_us) : first_us;
    totals->last_wall_us = MAX(totals->last_wall_us, sqlite3_column_int64(row, LAST_US));
    totals->last_job = sqlite3_column_int64(row, LAST_JOB);
    totals->jobs += count;
    totals->tasks += sqlite3_column_int64(row, TASKS);
    totals->runs += sqlite3_column_int64(row, RUNS);
    totals->paid += sqlite3_column_int64(row, PAID);
    totals->wasted_s += sqlite3_column_double(row, WASTED_S);
    add_times(&totals->times, row);
    return count;
}

void store_add_job_totals(struct store *store, int64_t job, struct job_totals *totals) {
    add_jobs(store, SUM_JOBS("number = ?1"), job, 1, totals);
}

bool store_add_own_totals(struct store *store, int limit, struct job_totals *totals) {
    return add_jobs(store, SUM_JOBS("mine AND number > ?1"), totals->last_job, limit, totals) ==
           limit;
}

bool store_visit_permanences(struct store *store, int64_t job, int64_t *sequence, int limit,
                             void (*visit)(void *owner, double permanence_s), void *owner) {
    g_autoptr(store_cursor) row =
        store_select(store,
                     "SELECT sequence, state = 1 AND NOT reused,"
                     " settled_us - (SELECT submitted_us FROM totals WHERE job = ?1)"
                     " FROM tasks WHERE job = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3",
                     VALUES(value_integer(job), value_integer(*sequence), value_integer(limit)));
    int count = 0;
    for (; sqlite3_step(row) == SQLITE_ROW; count++) {
        *sequence = sqlite3_column_int64(row, 0);
        if (sqlite3_column_int(row, 1))
            visit(owner, sqlite3_column_double(row, 2) / SECOND_US);
    }
    return count == limit;
}
