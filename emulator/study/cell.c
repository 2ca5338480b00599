#include "emulator/study/cell.h"

#include "emulator/model/estimate.h"
#include "util/json_file.h"

/* What is kept of the runs until the cell has its summary. */
struct cell_samples {
    json_t *outcomes;         /* From replication_run, by run; null for those still to come. */
    json_t *series;           /* Summed over the counted runs. */
    double arrived;           /* Tasks, summed over the counted runs. */
    GArray *precision_values; /* Each counted run's value of `precision_of`. */
};

static const char *const percentiles[] = {"p50", "p95", "p99"};

static json_t *part_of(const struct cell *cell, uint32_t run, const char *part) {
    return json_object_get(json_array_get(cell->samples->outcomes, run), part);
}

/* Looks for `name` in a run's metrics, figures and times. `field` selects within a time. */
static double run_value(const struct cell *cell, uint32_t run, const char *name,
                        const char *field) {
    json_t *value = json_object_get(part_of(cell, run, "metrics"), name);
    if (!value)
        value = json_object_get(part_of(cell, run, "figures"), name);
    if (!value)
        value = json_object_get(json_object_get(part_of(cell, run, "times"), name), field);
    return figure_of(value);
}

/* If any run has no value, the cell has none, because the remaining runs would be a biased sample.
 */
static struct estimate across_runs(const struct cell *cell, const char *name, const char *field) {
    double *values = g_new(double, cell->runs_in);
    for (uint32_t run = 0; run < cell->runs_in; run++)
        values[run] = run_value(cell, run, name, field);
    struct estimate estimate = estimate_of(values, cell->runs_in);
    g_free(values);
    return estimate;
}

static uint32_t unstable_runs(const struct cell *cell) {
    uint32_t count = 0;
    for (uint32_t run = 0; run < cell->runs_in; run++)
        count += !json_is_true(part_of(cell, run, "stable"));
    return count;
}

/* Adds point by point, and cuts the sums to the length of the shorter series. */
static void add_series(json_t *sums, const json_t *series) {
    json_t *xs = json_object_get(sums, "x"), *ys = json_object_get(sums, "y"), *sum;
    const json_t *added = json_object_get(series, "y");
    for (size_t count; (count = json_array_size(ys)) > json_array_size(added);) {
        json_array_remove(xs, count - 1);
        json_array_remove(ys, count - 1);
    }
    size_t i;
    json_array_foreach(ys, i, sum) json_array_set_new(
        ys, i, json_figure(figure_of(sum) + figure_of(json_array_get(added, i))));
}

/* Counts the next run, which has arrived, and drops its series to save memory. */
static void count_run(struct cell *cell) {
    g_assert(cell->runs_in < cell->runs_max);
    uint32_t run = cell->runs_in++;
    json_t *series = part_of(cell, run, "series"), *sums;
    const char *name;
    json_object_foreach(cell->samples->series, name, sums)
        add_series(sums, json_object_get(series, name));
    if (run == 0)
        cell->samples->series = json_incref(series);
    json_object_del(json_array_get(cell->samples->outcomes, run), "series");
    cell->samples->arrived += figure_of(part_of(cell, run, "arrived"));
    double value = run_value(cell, run, cell->precision_of, "mean");
    g_array_append_val(cell->samples->precision_values, value);
}

/* Judges the mean backlog of all runs, in which noise is smaller and slow growth is easier to see.
 */
static bool is_stable(const struct cell *cell) {
    size_t count = (size_t)json_integer_value(part_of(cell, 0, "backlog_samples"));
    const json_t *sums = json_object_get(json_object_get(cell->samples->series, "backlog"), "y");
    size_t first = json_array_size(sums) - count;
    double *backlogs = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        backlogs[i] = figure_of(json_array_get(sums, first + i)) / cell->runs_in;
    bool growing = backlog_is_growing(backlogs, count, cell->samples->arrived / cell->runs_in);
    g_free(backlogs);
    return !growing;
}

static bool is_wait(const char *name) {
    return g_str_has_suffix(name, "queue_s") || g_str_has_suffix(name, "permanence_s");
}

/* Whether the interval is still wider than the cell's precision, and more runs could help. */
static bool wants_runs(const struct cell *cell) {
    struct estimate estimate =
        estimate_of(&g_array_index(cell->samples->precision_values, double, 0), cell->runs_in);
    return estimate.ci95 > cell->precision * fabs(estimate.mean) && is_stable(cell);
}

static json_t *summarise_time(const struct cell *cell, const char *name) {
    struct estimate estimate = across_runs(cell, name, "mean");
    if (cell->runs_in == 1)
        estimate.ci95 = run_value(cell, 0, name, "ci95");
    json_t *time = json_estimate(estimate);
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        json_object_set_new(time, percentiles[i],
                            json_figure(across_runs(cell, name, percentiles[i]).mean));
    return time;
}

/* The names that any run has in `part`, as an object's keys. */
static json_t *names_in(const struct cell *cell, const char *part) {
    json_t *names = json_object();
    for (uint32_t run = 0; run < cell->runs_in; run++)
        json_object_update_missing(names, part_of(cell, run, part));
    return names;
}

static json_t *summarise(const struct cell *cell) {
    bool stable = is_stable(cell);
    json_t *summary =
        json_pack("{ss*sOsbsisi}", "name", cell->name, "params", cell->params, "stable", stable,
                  "runs", cell->runs_in, "unstable_runs", unstable_runs(cell));
    if (cell->precision > 0)
        json_object_set_new(
            summary, "precision_reached",
            json_boolean(stable && isfinite(across_runs(cell, cell->precision_of, "mean").ci95) &&
                         !wants_runs(cell)));
    json_t *intervals = json_object(), *value;
    const char *name;
    json_object_foreach(part_of(cell, 0, "times"), name, value)
        json_object_set_new(summary, name, summarise_time(cell, name));
    json_object_foreach(part_of(cell, 0, "figures"), name, value) {
        struct estimate estimate = across_runs(cell, name, "mean");
        json_object_set_new(summary, name, json_figure(estimate.mean));
        if (isfinite(estimate.ci95))
            json_object_set_new(intervals, name, json_figure(estimate.ci95));
    }
    g_autoptr(json_t) metrics = names_in(cell, "metrics");
    json_object_foreach(metrics, name, value)
        json_object_set_new(summary, name, json_estimate(across_runs(cell, name, "mean")));
    json_object_foreach(summary, name, value) {
        if (!stable && is_wait(name))
            json_object_set_new(summary, name, json_null());
    }
    json_object_set_new(summary, "ci95", intervals);
    return summary;
}

static json_t *take_mean_series(struct cell *cell) {
    const char *name;
    json_t *series, *sum;
    json_object_foreach(cell->samples->series, name, series) {
        json_t *ys = json_object_get(series, "y");
        size_t i;
        json_array_foreach(ys, i, sum)
            json_array_set_new(ys, i, json_figure(figure_of(sum) / cell->runs_in));
    }
    return g_steal_pointer(&cell->samples->series);
}

static void add_run_values(json_t *runs, const struct cell *cell, const char *part) {
    g_autoptr(json_t) names = names_in(cell, part);
    const char *name;
    json_t *value;
    json_object_foreach(names, name, value) {
        json_t *values = json_array();
        for (uint32_t run = 0; run < cell->runs_in; run++)
            json_array_append_new(values, json_figure(run_value(cell, run, name, "mean")));
        json_object_set_new(runs, name, values);
    }
}

static json_t *take_details(struct cell *cell) {
    json_t *seeds = json_array(), *runs = json_object();
    for (uint32_t run = 0; run < cell->runs_in; run++)
        json_array_append_new(seeds, json_integer((json_int_t)cell_run_seed(cell, run)));
    add_run_values(runs, cell, "times");
    add_run_values(runs, cell, "figures");
    add_run_values(runs, cell, "metrics");
    return json_pack("{sosO*soso*}", "seeds", seeds, "defaults", part_of(cell, 0, "defaults"),
                     "runs", runs, "series", take_mean_series(cell));
}

uint64_t cell_run_seed(const struct cell *cell, uint32_t run) {
    return run ? random_branch(random_stream(cell->seed, "runs"), run).state & SEED_MAX
               : cell->seed;
}

bool cell_has_run(const struct cell *cell, uint32_t run) {
    return cell->summary || json_is_object(json_array_get(cell->samples->outcomes, run));
}

void cell_add_run(struct cell *cell, uint32_t run, json_t *outcome) {
    if (run >= cell->runs_max || cell_has_run(cell, run))
        return;
    while (json_array_size(cell->samples->outcomes) <= run)
        json_array_append_new(cell->samples->outcomes, json_null());
    json_array_set(cell->samples->outcomes, run, outcome);
    while (!cell->summary && cell_has_run(cell, cell->runs_in)) {
        count_run(cell);
        if (cell->runs_in < cell->runs_min || (cell->runs_in < cell->runs_max && wants_runs(cell)))
            continue;
        cell->summary = summarise(cell);
        cell->details = take_details(cell);
        json_array_clear(cell->samples->outcomes);
    }
}

void cell_init(struct cell *cell, size_t index) {
    cell->index = index;
    cell->samples = g_new0(struct cell_samples, 1);
    cell->samples->outcomes = json_array();
    cell->samples->precision_values = g_array_new(false, false, sizeof(double));
}

void cell_clear(struct cell *cell) {
    if (!cell->samples)
        return;
    json_decref(cell->samples->outcomes);
    json_decref(cell->samples->series);
    g_array_unref(cell->samples->precision_values);
    g_free(cell->samples);
    scenario_free(cell->scenario);
    g_free(cell->precision_of);
    json_decref(cell->params);
    json_decref(cell->swept);
    json_decref(cell->json);
    json_decref(cell->summary);
    json_decref(cell->details);
}
