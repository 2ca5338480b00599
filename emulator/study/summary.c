#include "emulator/study/summary.h"

#include "job/json_file.h"

static const char *const percentiles[] = {"p50", "p95", "p99"};

static json_t *part_of(const struct cell *cell, uint32_t run, const char *part) {
    return json_object_get(json_array_get(cell->outcomes, run), part);
}

/* A run's value under a name from any part. `field` chooses within a time. */
static double run_value(const struct cell *cell, uint32_t run, const char *name,
                        const char *field) {
    json_t *value = json_object_get(part_of(cell, run, "metrics"), name);
    if (!value)
        value = json_object_get(part_of(cell, run, "figures"), name);
    if (!value)
        value = json_object_get(json_object_get(part_of(cell, run, "times"), name), field);
    return figure_of(value);
}

/* One run without a value leaves the cell without one: the runs that have it are the lucky ones. */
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

/* The sums go only as far as every run does. */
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

void summary_count_run(struct cell *cell) {
    uint32_t run = cell->runs_in++;
    json_t *series = part_of(cell, run, "series"), *sums;
    const char *name;
    json_object_foreach(cell->series, name, sums) add_series(sums, json_object_get(series, name));
    if (run == 0)
        cell->series = json_incref(series);
    json_object_del(json_array_get(cell->outcomes, run), "series");
    cell->arrived += figure_of(part_of(cell, run, "arrived"));
    double value = run_value(cell, run, cell->precision_of, "mean");
    g_array_append_val(cell->precision_values, value);
}

/* From the runs' mean backlog, in which one run's bad luck fades and a slow growth stands out. */
static bool is_stable(const struct cell *cell) {
    size_t count = (size_t)json_integer_value(part_of(cell, 0, "backlog_samples"));
    const json_t *sums = json_object_get(json_object_get(cell->series, "backlog"), "y");
    size_t first = json_array_size(sums) - count;
    double *backlogs = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        backlogs[i] = figure_of(json_array_get(sums, first + i)) / cell->runs_in;
    bool growing = backlog_is_growing(backlogs, count, cell->arrived / cell->runs_in);
    g_free(backlogs);
    return !growing;
}

static bool is_wait(const char *name) {
    return g_str_has_suffix(name, "queue_s") || g_str_has_suffix(name, "permanence_s");
}

bool summary_wants_runs(const struct cell *cell) {
    struct estimate estimate =
        estimate_of(&g_array_index(cell->precision_values, double, 0), cell->runs_in);
    return estimate.ci95 > cell->precision * fabs(estimate.mean) && is_stable(cell);
}

static json_t *json_estimate(struct estimate estimate) {
    if (!isfinite(estimate.mean))
        return json_null();
    return json_pack("{soso}", "mean", json_figure(estimate.mean), "ci95",
                     json_figure(estimate.ci95));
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

json_t *summary_of(const struct cell *cell) {
    bool stable = is_stable(cell);
    json_t *summary =
        json_pack("{ss*sOsbsisi}", "name", cell->name, "params", cell->params, "stable", stable,
                  "runs", cell->runs_in, "unstable_runs", unstable_runs(cell));
    if (cell->precision > 0)
        json_object_set_new(
            summary, "precision_reached",
            json_boolean(stable && isfinite(across_runs(cell, cell->precision_of, "mean").ci95) &&
                         !summary_wants_runs(cell)));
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
    json_object_foreach(cell->series, name, series) {
        json_t *ys = json_object_get(series, "y");
        size_t i;
        json_array_foreach(ys, i, sum)
            json_array_set_new(ys, i, json_figure(figure_of(sum) / cell->runs_in));
    }
    return g_steal_pointer(&cell->series);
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

json_t *summary_details(struct cell *cell) {
    json_t *seeds = json_array(), *runs = json_object();
    for (uint32_t run = 0; run < cell->runs_in; run++)
        json_array_append_new(seeds, json_integer((json_int_t)cell_run_seed(cell, run)));
    add_run_values(runs, cell, "times");
    add_run_values(runs, cell, "figures");
    add_run_values(runs, cell, "metrics");
    return json_pack("{sosO*soso*}", "seeds", seeds, "defaults", part_of(cell, 0, "defaults"),
                     "runs", runs, "series", take_mean_series(cell));
}

struct estimate summary_figure(const json_t *summary, const char *name) {
    const json_t *value = json_object_get(summary, name);
    if (json_is_object(value))
        return (struct estimate){figure_of(json_object_get(value, "mean")),
                                 figure_of(json_object_get(value, "ci95"))};
    const char *last = strrchr(name, '_');
    if (!value && last) {
        g_autofree char *stem = g_strndup(name, (size_t)(last - name));
        value = json_object_get(json_object_get(summary, stem), last + 1);
    }
    return (struct estimate){figure_of(value),
                             figure_of(json_object_get(json_object_get(summary, "ci95"), name))};
}

static double mac_of(const json_t *summary) {
    return figure_of(json_object_get(json_object_get(summary, "params"), "mac"));
}

static json_t *params_without_mac(const json_t *summary) {
    json_t *params = json_copy(json_object_get(summary, "params"));
    json_object_del(params, "mac");
    return params;
}

/* NULL where MAC made no difference, as under a scheduler that has none. */
static json_t *best_mac_of(const json_t *rivals) {
    const json_t *best = NULL, *each;
    struct estimate least = {INFINITY, NAN};
    bool differ = false;
    size_t i;
    json_array_foreach(rivals, i, each) {
        struct estimate time = summary_figure(each, "permanence_s");
        differ |= !json_equal(json_object_get(each, "permanence_s"),
                              json_object_get(json_array_get(rivals, 0), "permanence_s"));
        if (time.mean < least.mean) {
            least = time;
            best = each;
        }
    }
    if (!best || !differ)
        return NULL;
    double enough = mac_of(best);
    json_array_foreach(rivals, i, each) {
        struct estimate time = summary_figure(each, "permanence_s");
        if (time.mean - least.mean <= hypot(time.ci95, least.ci95))
            enough = fmin(enough, mac_of(each));
    }
    return json_pack("{sosososo}", "params", params_without_mac(best), "mac",
                     json_figure(mac_of(best)), "permanence_s", json_estimate(least),
                     "lowest_mac_within_interval", json_figure(enough));
}

json_t *summary_best_macs(const json_t *cells) {
    g_autoptr(json_t) groups = json_object();
    json_t *bests = json_array(), *each;
    size_t i;
    json_array_foreach(cells, i, each) {
        g_autoptr(json_t) others = params_without_mac(each);
        g_autofree char *label = params_describe(others);
        if (!json_object_get(groups, label))
            json_object_set_new(groups, label, json_array());
        if (isfinite(mac_of(each)))
            json_array_append(json_object_get(groups, label), each);
    }
    const char *label;
    json_object_foreach(groups, label, each) json_array_append_new(bests, best_mac_of(each));
    return bests;
}
