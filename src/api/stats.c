/* What real jobs cost and how long they took, by the emulator's definitions. */
#include "api/routes.h"
#include "api/values.h"
#include "base/fit.h"

enum { FIT_SLICE_TASKS = 10000 };

struct scan {
    int64_t sequence; /* Of the last task taken: tasks succeed in this order. */
    struct fit fit;
};

/* Over this buyer's jobs, or the one numbered `only`. */
static json_t *stats_json(struct store *store, int64_t only) {
    enum { JOBS, TASKS, SUCCEEDED, PAID, RUNS, WON, QUEUE, EXECUTION, PERMANENCE, WASTED, SPAN };
    g_autoptr(store_cursor) row = store_query(
        store, "SELECT count(*), sum(task_count), sum(succeeded_tasks), sum(paid), sum(runs),"
               " sum(paid_runs), sum(queue_s), sum(execution_s), sum(permanence_s), sum(wasted_s),"
               " (max(iif(state = 0, ?3, ended_us)) - min(jobs.submitted_us)) / 1e6"
               " FROM jobs JOIN totals ON job = number"
               " WHERE number BETWEEN ?1 AND ?2 AND (mine OR ?1 = ?2)");
    sqlite3_bind_int64(row, 1, only);
    sqlite3_bind_int64(row, 2, only ? only : INT64_MAX);
    sqlite3_bind_int64(row, 3, g_get_real_time());
    sqlite3_step(row);
    double sum[SPAN + 1];
    for (int i = 0; i <= SPAN; i++)
        sum[i] = sqlite3_column_double(row, i);
    return json_pack(
        "{sI sI sI sI sI so so so sf so sf so so}", "jobs", (json_int_t)sum[JOBS], "tasks",
        (json_int_t)sum[TASKS], "succeeded", (json_int_t)sum[SUCCEEDED], "runs",
        (json_int_t)sum[RUNS], "paid", sqlite3_column_int64(row, PAID), "queue_s",
        ratio_json(sum[QUEUE], sum[WON]), "execution_s", ratio_json(sum[EXECUTION], sum[WON]),
        "permanence_s", ratio_json(sum[PERMANENCE], sum[SUCCEEDED]), "elapsed_s", sum[SPAN],
        "throughput_per_s", ratio_json(sum[SUCCEEDED], sum[SPAN]), "wasted_s", sum[WASTED],
        "wasted_share", ratio_json(sum[WASTED], sum[WASTED] + sum[EXECUTION]), "cost_per_task",
        ratio_json(sum[PAID], sum[SUCCEEDED]));
}

void get_stats(struct exchange *exchange) {
    answer_json(exchange, stats_json(exchange->store, 0));
}

/* Returns whether there may be more. */
static bool scan_slice(struct exchange *exchange, struct scan *scan) {
    g_autoptr(store_cursor) row = store_query(
        exchange->store,
        "SELECT sequence, state, settled_us - (SELECT submitted_us FROM totals WHERE job = ?1)"
        " FROM tasks WHERE job = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3");
    sqlite3_bind_int64(row, 1, exchange->job_number);
    sqlite3_bind_int64(row, 2, scan->sequence);
    sqlite3_bind_int(row, 3, FIT_SLICE_TASKS);
    int count = 0;
    for (; sqlite3_step(row) == SQLITE_ROW; count++) {
        scan->sequence = sqlite3_column_int64(row, 0);
        if (sqlite3_column_int(row, 1) == TASK_SUCCEEDED)
            fit_add(&scan->fit, sqlite3_column_double(row, 2) / SECOND_US);
    }
    return count == FIT_SLICE_TASKS;
}

void get_job_stats(struct exchange *exchange) {
    if (!exchange->state) {
        exchange->state = g_new0(struct scan, 1);
        exchange->free_state = g_free;
    }
    struct scan *scan = exchange->state;
    if (scan_slice(exchange, scan)) {
        exchange_yield(exchange, get_job_stats);
        return;
    }
    json_t *stats = stats_json(exchange->store, exchange->job_number);
    double r_infinity, n_half;
    bool solved = fit_solve(&scan->fit, &r_infinity, &n_half);
    json_object_set_new(stats, "r_infinity", solved ? json_real(r_infinity) : json_null());
    json_object_set_new(stats, "n_half", solved ? json_real(n_half) : json_null());
    answer_json(exchange, stats);
}
