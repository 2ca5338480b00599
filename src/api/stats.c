/* What real jobs cost and how long they took, by the emulator's definitions. */
#include "api/routes.h"
#include "api/values.h"
#include "base/fit.h"

/* Of the jobs or tasks that one turn of the loop reads. */
enum { SLICE_ROWS = 4096 };

enum { JOBS, TASKS, SUCCEEDED, PAID, RUNS, WON, QUEUE, EXECUTION, PERMANENCE, WASTED, SUM_COUNT };
enum { FIRST_US = SUM_COUNT, LAST_US, LAST_NUMBER };

#define SUM_JOBS(which)                                                                            \
    "SELECT count(*), sum(task_count), sum(succeeded_tasks), sum(paid), sum(runs),"                \
    " sum(paid_runs), sum(queue_s), sum(execution_s), sum(permanence_s), sum(wasted_s),"           \
    " min(submitted_us), max(iif(state = 0, ?3, ended_us)), max(number) FROM (SELECT number,"      \
    " task_count, paid, state, ended_us FROM jobs WHERE " which " ORDER BY number LIMIT ?2)"       \
    " JOIN totals ON job = number"
G_STATIC_ASSERT(JOB_OPEN == 0);

struct scan {
    int64_t position; /* The last job's number, or the last task's sequence. */
    double sum[SUM_COUNT];
    int64_t paid; /* Exact, as a double would not be. */
    int64_t first_us, last_us;
    struct fit fit;
};

static struct scan *scan_of(struct exchange *exchange) {
    if (!exchange->state) {
        exchange->state = g_memdup2(&(struct scan){.first_us = INT64_MAX}, sizeof(struct scan));
        exchange->free_state = g_free;
    }
    return exchange->state;
}

/* `sql` is a SUM_JOBS. Returns whether there may be more. */
static bool add_jobs(struct store *store, struct scan *scan, const char *sql, int64_t number) {
    g_autoptr(store_cursor) row = store_select(
        store, sql,
        VALUES(value_integer(number), value_integer(SLICE_ROWS), value_integer(g_get_real_time())));
    if (sqlite3_step(row) != SQLITE_ROW || sqlite3_column_int(row, JOBS) == 0)
        return false;
    for (int i = 0; i < SUM_COUNT; i++)
        scan->sum[i] += sqlite3_column_double(row, i);
    scan->paid += sqlite3_column_int64(row, PAID);
    scan->first_us = MIN(scan->first_us, sqlite3_column_int64(row, FIRST_US));
    scan->last_us = MAX(scan->last_us, sqlite3_column_int64(row, LAST_US));
    scan->position = sqlite3_column_int64(row, LAST_NUMBER);
    return sqlite3_column_int(row, JOBS) == SLICE_ROWS;
}

static json_t *stats_json(const struct scan *scan) {
    const double *sum = scan->sum;
    double elapsed_s = (double)MAX(scan->last_us - scan->first_us, 0) / SECOND_US;
    return json_pack(
        "{sI sI sI sI sI so so so sf so sf so so}", "jobs", (json_int_t)sum[JOBS], "tasks",
        (json_int_t)sum[TASKS], "succeeded", (json_int_t)sum[SUCCEEDED], "runs",
        (json_int_t)sum[RUNS], "paid", (json_int_t)scan->paid, "queue_s",
        ratio_json(sum[QUEUE], sum[WON]), "execution_s", ratio_json(sum[EXECUTION], sum[WON]),
        "permanence_s", ratio_json(sum[PERMANENCE], sum[SUCCEEDED]), "elapsed_s", elapsed_s,
        "throughput_per_s", ratio_json(sum[SUCCEEDED], elapsed_s), "wasted_s", sum[WASTED],
        "wasted_share", ratio_json(sum[WASTED], sum[WASTED] + sum[EXECUTION]), "cost_per_task",
        ratio_json(sum[PAID], sum[SUCCEEDED]));
}

void get_stats(struct exchange *exchange) {
    struct scan *scan = scan_of(exchange);
    if (add_jobs(exchange->store, scan, SUM_JOBS("mine AND number > ?1"), scan->position))
        exchange_yield(exchange, get_stats);
    else
        answer_json(exchange, stats_json(scan));
}

/* Tasks succeed in the order of their sequence. Returns whether there may be more. */
static bool fit_tasks(struct exchange *exchange, struct scan *scan) {
    g_autoptr(store_cursor) row = store_select(
        exchange->store,
        "SELECT sequence, state, settled_us - (SELECT submitted_us FROM totals WHERE job = ?1)"
        " FROM tasks WHERE job = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3",
        VALUES(value_integer(exchange->job_number), value_integer(scan->position),
               value_integer(SLICE_ROWS)));
    int count = 0;
    for (; sqlite3_step(row) == SQLITE_ROW; count++) {
        scan->position = sqlite3_column_int64(row, 0);
        if (sqlite3_column_int(row, 1) == TASK_SUCCEEDED)
            fit_add(&scan->fit, sqlite3_column_double(row, 2) / SECOND_US);
    }
    return count == SLICE_ROWS;
}

void get_job_stats(struct exchange *exchange) {
    struct scan *scan = scan_of(exchange);
    if (fit_tasks(exchange, scan)) {
        exchange_yield(exchange, get_job_stats);
        return;
    }
    add_jobs(exchange->store, scan, SUM_JOBS("number = ?1"), exchange->job_number);
    json_t *stats = stats_json(scan);
    double r_infinity, n_half;
    bool solved = fit_solve(&scan->fit, &r_infinity, &n_half);
    json_object_set_new(stats, "r_infinity", solved ? json_real(r_infinity) : json_null());
    json_object_set_new(stats, "n_half", solved ? json_real(n_half) : json_null());
    answer_json(exchange, stats);
}
