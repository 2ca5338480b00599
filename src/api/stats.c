/* What real jobs cost and how long they took, by the emulator's definitions. */
#include "api/routes.h"
#include "api/values.h"
#include "base/fit.h"

/* How many jobs or tasks one turn of the loop reads. */
enum { SLICE_ROWS = 4096 };

struct stats_scan {
    struct job_totals totals;
    int64_t sequence; /* Of the last task in `fit`. */
    struct fit fit;
};

static struct stats_scan *scan_of(struct exchange *exchange) {
    if (!exchange->state) {
        exchange->state = g_new0(struct stats_scan, 1);
        exchange->free_state = g_free;
    }
    return exchange->state;
}

static json_t *stats_json(const struct job_totals *totals) {
    double elapsed_s = (double)MAX(totals->last_wall_us - totals->first_wall_us, 0) / SECOND_US;
    double succeeded = (double)totals->times.succeeded_tasks, wasted_s = totals->wasted_s;
    json_t *json = json_pack("{sI sI sI sI sI sI}", "jobs", (json_int_t)totals->jobs, "tasks",
                             (json_int_t)totals->tasks, "succeeded",
                             (json_int_t)totals->times.succeeded_tasks + totals->times.reused_tasks,
                             "reused", (json_int_t)totals->times.reused_tasks, "runs",
                             (json_int_t)totals->runs, "paid", (json_int_t)totals->paid);
    json_object_update_new(json, mean_times_json(totals->times));
    json_object_update_new(
        json, json_pack("{sf so sf so so}", "elapsed_s", elapsed_s, "throughput_per_s",
                        ratio_json(succeeded, elapsed_s), "wasted_s", wasted_s, "wasted_share",
                        ratio_json(wasted_s, wasted_s + totals->times.execution_s), "cost_per_task",
                        ratio_json((double)totals->paid, succeeded)));
    return json;
}

void get_stats(struct exchange *exchange) {
    struct stats_scan *scan = scan_of(exchange);
    if (store_add_own_totals(exchange->store, SLICE_ROWS, &scan->totals))
        exchange_yield(exchange, get_stats);
    else
        answer_json(exchange, stats_json(&scan->totals));
}

static void add_to_fit(void *fit, double permanence_s) {
    fit_add(fit, permanence_s);
}

void get_job_stats(struct exchange *exchange) {
    struct stats_scan *scan = scan_of(exchange);
    if (store_visit_permanences(exchange->store, exchange->job_number, &scan->sequence, SLICE_ROWS,
                                add_to_fit, &scan->fit)) {
        exchange_yield(exchange, get_job_stats);
        return;
    }
    store_add_job_totals(exchange->store, exchange->job_number, &scan->totals);
    json_t *stats = stats_json(&scan->totals);
    double r_infinity, n_half;
    bool solved = fit_solve(&scan->fit, &r_infinity, &n_half);
    json_object_set_new(stats, "r_infinity", solved ? json_real(r_infinity) : json_null());
    json_object_set_new(stats, "n_half", solved ? json_real(n_half) : json_null());
    answer_json(exchange, stats);
}
