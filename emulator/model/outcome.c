#include "emulator/model/outcome.h"

#include "emulator/model/estimate.h"
#include "emulator/model/statistics.h"
#include "emulator/model/traffic.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>

enum task_time { TIME_QUEUE, TIME_EXECUTION, TIME_PERMANENCE, TIME_KINDS };
static const char *const time_names[] = {"queue_s", "execution_s", "permanence_s"};

/* The measured tasks of one class, or of all. */
struct task_counts {
    double tasks, outcomes[WORK_REFUSED + 1], late, runs;
    double with_deadline, running, queued,
        overdue; /* An open task is at most one of the last three. */
    double jobs_done, job_queue_s, job_permanence_s, makespan_s, reference_s;
    double time_sums_s[TIME_KINDS];
};

static double task_time_s(const struct work_task *task, enum task_time kind) {
    if (kind == TIME_EXECUTION)
        return seconds_of(task->ended_us - task->started_us);
    return seconds_of((kind == TIME_QUEUE ? task->started_us : task->settled_us) -
                      task->job->arrived_us);
}

static void count_job(struct task_counts *counts, const struct work_job *job, int64_t now_us) {
    int64_t last_us = 0, last_start_us = 0;
    bool done = true;
    for (const struct work_task *task = job->tasks; task < job->tasks + job->task_count; task++) {
        counts->tasks++;
        counts->outcomes[task->outcome]++;
        counts->runs += task->runs_started;
        counts->reference_s += work_task_runtime_s(task, 0);
        counts->with_deadline += job->deadline_us != NEVER_US;
        if (task->outcome == WORK_OPEN) {
            counts->overdue += now_us > job->deadline_us;
            counts->running += now_us <= job->deadline_us && task->runs_live > 0;
            counts->queued += now_us <= job->deadline_us && task->runs_live == 0 && task->booked;
        }
        if (task->outcome != WORK_SUCCEEDED) {
            done = false;
            continue;
        }
        counts->late += task->settled_us > job->deadline_us;
        last_us = MAX(last_us, task->settled_us);
        last_start_us = MAX(last_start_us, task->started_us);
        for (enum task_time kind = 0; kind < TIME_KINDS; kind++)
            counts->time_sums_s[kind] += task_time_s(task, kind);
    }
    counts->jobs_done += done;
    counts->job_queue_s += done ? seconds_of(last_start_us - job->arrived_us) : 0;
    counts->job_permanence_s += done ? seconds_of(last_us - job->arrived_us) : 0;
    counts->makespan_s += done ? seconds_of(last_us - job->origin_us) : 0;
}

static struct task_counts count_tasks(const struct world *world, const struct work_class *class) {
    struct task_counts counts = {0};
    for (guint i = 0; i < world->jobs->len; i++) {
        const struct work_job *job = world->jobs->pdata[i];
        if (job->measured && (!class || job->class == class))
            count_job(&counts, job, world_now(world));
    }
    return counts;
}

/* Unfinished tasks are the slow ones, so a mean without them would be too low. Under overload the
 * waits have no mean, but the runs that ended are still a fair sample of execution times. */
static bool is_known(const struct task_counts *counts, enum task_time kind, bool followed) {
    return followed ? counts->outcomes[WORK_OPEN] == 0 : kind == TIME_EXECUTION;
}

/* The nearest-rank percentile. Reorders `values`. */
static double percentile(double *values, size_t count, double share) {
    return gsl_stats_select(values, 1, count, (size_t)ceil(share * (double)count) - 1);
}

static json_t *describe_time(const struct world *world, enum task_time kind, size_t successes) {
    if (successes == 0)
        return json_null();
    double *values = g_new(double, successes);
    size_t count = 0;
    for (guint i = 0; i < world->jobs->len; i++) {
        const struct work_job *job = world->jobs->pdata[i];
        for (uint32_t j = 0; job->measured && j < job->task_count; j++)
            if (job->tasks[j].outcome == WORK_SUCCEEDED)
                values[count++] = task_time_s(&job->tasks[j], kind);
    }
    struct estimate estimate = estimate_in_batches(values, count);
    if (world->scenario->until_done)
        estimate.ci95 = NAN; /* Its batches are not samples of one steady state. */
    json_t *time =
        json_pack("{sfsosfsfsf}", "mean", estimate.mean, "ci95", json_figure(estimate.ci95), "p50",
                  percentile(values, count, 0.50), "p95", percentile(values, count, 0.95), "p99",
                  percentile(values, count, 0.99));
    g_free(values);
    return time;
}

/* The Gini coefficient: 0 when all earn the same, near 1 when one earns everything. */
static double gini(const double *incomes, size_t count) {
    double *sorted = g_memdup2(incomes, count * sizeof *incomes);
    gsl_sort(sorted, 1, count);
    double total = 0, ranked = 0;
    for (size_t i = 0; i < count; i++) {
        total += sorted[i];
        ranked += (2 * (double)i + 1 - (double)count) * sorted[i];
    }
    g_free(sorted);
    return ranked / ((double)count * total);
}

static double busiest_load(const struct world *world, uint32_t host_count) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < host_count; i++)
        most = MAX(most, statistics_totals(world)->loads[i]);
    return most;
}

/* A run that is still going is waste only once every task has settled without it. */
static double spent_core_s(const struct totals *totals) {
    return totals->measured_open ? totals->ended_core_s : totals->measured_cores.total;
}

static json_t *describe_figures(const struct world *world, const struct task_counts *counts) {
    const struct scenario *scenario = world->scenario;
    const struct totals *totals = statistics_totals(world);
    double window_s = seconds_of(totals->up_cores.since_us);
    double wasted = 1 - totals->useful_core_s / spent_core_s(totals);
    const struct {
        const char *name;
        double value;
    } figures[] = {
        {"reference_s", counts->reference_s / counts->tasks},
        {"jobs_done", counts->jobs_done},
        {"tasks", counts->tasks},
        {"tasks_done", counts->outcomes[WORK_SUCCEEDED]},
        {"tasks_late", counts->late},
        {"tasks_failed", counts->outcomes[WORK_FAILED]},
        {"tasks_expired", counts->outcomes[WORK_EXPIRED]},
        {"tasks_refused", counts->outcomes[WORK_REFUSED]},
        {"tasks_unfinished", counts->outcomes[WORK_OPEN]},
        {"done_share", counts->outcomes[WORK_SUCCEEDED] / counts->tasks},
        {"tasks_per_s", (double)totals->successes / window_s},
        {"runs_per_task", counts->runs / counts->tasks},
        {"utilisation", totals->busy_cores.total / totals->up_cores.total},
        {"wasted_share", wasted < 1e-9 ? 0 : wasted}, /* The two sums round differently. */
        {"cost", totals->measured_price.total / 3600},
        {"income_gini", gini(totals->incomes, scenario->seller_count)},
        {"messages", (double)totals->messages},
        {"lookup_hops", (double)totals->hops / (double)totals->lookups},
        {"busiest_peer_messages_per_s", busiest_load(world, scenario->host_count) / window_s},
        {"busiest_seller_messages_per_s", busiest_load(world, scenario->seller_count) / window_s},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        json_object_set_new(object, figures[i].name, json_figure(figures[i].value));
    return object;
}

/* A snapshot at the end of the run, so unlike the other times these have a value under overload. */
static void add_deadline_metrics(struct world *world, const char *part,
                                 const struct task_counts *counts) {
    const double *outcomes = counts->outcomes;
    double done = outcomes[WORK_SUCCEEDED];
    double hits = done - counts->late + counts->running + counts->queued;
    double missed = counts->late + counts->overdue + outcomes[WORK_EXPIRED] + outcomes[WORK_FAILED];
    if (counts->with_deadline == 0)
        return;
    statistics_part_metric(world, part, "hit_rate", hits / counts->tasks);
    statistics_part_metric(world, part, "queued_rate", counts->queued / counts->tasks);
    statistics_part_metric(world, part, "miss_rate", missed / counts->tasks);
    statistics_part_metric(world, part, "refusal_rate", outcomes[WORK_REFUSED] / counts->tasks);
    statistics_part_metric(world, part, "waiting_s", counts->time_sums_s[TIME_QUEUE] / done);
    statistics_part_metric(world, part, "sojourn_s", counts->time_sums_s[TIME_PERMANENCE] / done);
}

static void add_host_metrics(struct world *world) {
    const struct totals *totals = statistics_totals(world);
    if (world->scenario->has_churn)
        statistics_metric(world, "availability",
                          totals->up_sellers.total / seconds_of(totals->up_sellers.since_us) /
                              world->scenario->seller_count);
    if (world->scenario->has_churn)
        statistics_metric(world, "hourly_failure_share",
                          (double)totals->failures / (totals->up_sellers.total / 3600));
    double interrupted = totals->interrupted_core_s / spent_core_s(totals);
    if (world->scenario->has_churn)
        statistics_metric(world, "interrupted_share", interrupted < 1e-9 ? 0 : interrupted);
    for (uint32_t i = 0; i < world->scenario->group_count; i++)
        if (world->scenario->groups[i].busy_watts > 0)
            statistics_metric(world, "energy_kwh", totals->watts.total / 3.6e6);
}

static bool has_files(const struct scenario *scenario) {
    for (uint32_t i = 0; i < scenario->class_count; i++) {
        const struct work_class *class = &scenario->classes[i];
        if (distribution_mean(&class->input_bytes) > 0 ||
            distribution_mean(&class->shared_bytes) > 0 ||
            distribution_mean(&class->output_bytes) > 0 ||
            distribution_mean(&class->temporary_bytes) > 0)
            return true;
    }
    return false;
}

static void add_traffic_metrics(struct world *world) {
    if (!has_files(world->scenario))
        return;
    const struct traffic_totals *totals = traffic_totals(world);
    const double *moved = totals->moved_bytes;
    double all = moved[TRAFFIC_FROM_KEEPER] + moved[TRAFFIC_BETWEEN_SELLERS] + moved[TRAFFIC_OTHER];
    statistics_metric(world, "moved_bytes", round(all));
    statistics_metric(world, "keeper_bytes", round(moved[TRAFFIC_FROM_KEEPER]));
    statistics_metric(world, "seller_bytes", round(moved[TRAFFIC_BETWEEN_SELLERS]));
    statistics_metric(world, "wasted_bytes", round(all - totals->used_bytes) + 0.0);
}

/* The rate of successes measures the hosts' capacity only if all the work arrives at once. */
static void add_batch_metrics(struct world *world) {
    const struct scenario *scenario = world->scenario;
    for (uint32_t i = 0; i < scenario->class_count; i++)
        if (!scenario->until_done || scenario->classes[i].process != ARRIVALS_ONCE)
            return;
    double r_infinity = NAN, n_half = NAN;
    fit_solve(&statistics_totals(world)->fit, &r_infinity, &n_half);
    statistics_metric(world, "r_infinity", r_infinity);
    statistics_metric(world, "n_half", n_half);
}

static void add_class_metrics(struct world *world, const struct work_class *class, bool followed) {
    struct task_counts counts = count_tasks(world, class);
    double done = counts.outcomes[WORK_SUCCEEDED];
    statistics_part_metric(world, class->name, "done_share", done / counts.tasks);
    for (enum task_time kind = 0; kind < TIME_KINDS; kind++) {
        bool known = is_known(&counts, kind, followed);
        statistics_part_metric(world, class->name, time_names[kind],
                               known ? counts.time_sums_s[kind] / done : NAN);
    }
    add_deadline_metrics(world, class->name, &counts);
    if (class->after_count > 0)
        statistics_part_metric(world, class->name, "makespan_s",
                               is_known(&counts, TIME_PERMANENCE, followed)
                                   ? counts.makespan_s / counts.jobs_done
                                   : NAN);
}

static void add_group_incomes(struct world *world) {
    const struct scenario *scenario = world->scenario;
    for (uint32_t i = 0; i < scenario->group_count; i++) {
        const struct host_group *group = &scenario->groups[i];
        if (!group->buys && group->count > 0 && group->count < scenario->seller_count)
            statistics_part_metric(
                world, group->name, "income",
                gsl_stats_mean(statistics_totals(world)->incomes + group->first, 1, group->count));
    }
}

json_t *outcome_of(struct world *world, bool followed) {
    const struct scenario *scenario = world->scenario;
    struct task_counts counts = count_tasks(world, NULL);
    bool waits_known = is_known(&counts, TIME_PERMANENCE, followed);
    json_t *times = json_object();
    for (enum task_time kind = 0; kind < TIME_KINDS; kind++) {
        bool known = is_known(&counts, kind, followed);
        size_t successes = known ? (size_t)counts.outcomes[WORK_SUCCEEDED] : 0;
        json_object_set_new(times, time_names[kind], describe_time(world, kind, successes));
    }
    if (statistics_totals(world)->tasks_arrived > world->jobs->len) {
        double jobs = waits_known ? counts.jobs_done : NAN;
        statistics_metric(world, "job_queue_s", counts.job_queue_s / jobs);
        statistics_metric(world, "job_permanence_s", counts.job_permanence_s / jobs);
    }
    for (uint32_t i = 0; scenario->class_count > 1 && i < scenario->class_count; i++)
        add_class_metrics(world, &scenario->classes[i], followed);
    add_deadline_metrics(world, "", &counts);
    add_batch_metrics(world);
    add_host_metrics(world);
    add_traffic_metrics(world);
    add_group_incomes(world);
    return json_pack("{sososOsO}", "times", times, "figures", describe_figures(world, &counts),
                     "metrics", statistics_totals(world)->metrics, "series",
                     statistics_totals(world)->series);
}
