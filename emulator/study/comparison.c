#include "emulator/study/comparison.h"

#include "emulator/model/estimate.h"
#include "emulator/study/params.h"
#include "emulator/study/rank_tests.h"
#include "emulator/study/summary.h"
#include "util/json_file.h"

#include <gsl/gsl_statistics_double.h>

enum { RIVALS_MAX = 32 };

struct comparison {
    const struct cell *rivals[RIVALS_MAX];
    size_t count, runs;
    double *values; /* A row of `count` for each run. */
};

static bool rows_are_rivals(const struct study *study) {
    size_t i;
    json_t *row;
    json_array_foreach(json_object_get(study->document, "cells"), i, row) {
        if (json_object_get(json_object_get(row, "set"), "scheduler"))
            return true;
    }
    return false;
}

static json_t *shared_params(const struct study *study, const struct cell *cell) {
    json_t *params = json_copy(rows_are_rivals(study) ? cell->swept : cell->params);
    json_object_del(params, "scheduler");
    return params;
}

static json_t *name_of(const struct study *study, const struct cell *cell) {
    g_autoptr(json_t) shared = shared_params(study, cell);
    g_autoptr(json_t) own = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(cell->params, key, value) {
        bool is_named_for = cell->name && !json_object_get(cell->swept, key);
        if (!json_object_get(shared, key) && (!is_named_for || g_str_equal(key, "name")))
            json_object_set(own, key, value);
    }
    g_autofree char *name = params_describe(own);
    return json_string(name);
}

static bool gather(struct comparison *comparison, const char *figure) {
    for (size_t i = 0; i < comparison->count; i++) {
        if (!isfinite(summary_figure(comparison->rivals[i]->summary, figure).mean))
            return false; /* Such as an unstable cell's waits, even if single runs have them. */
        json_t *runs =
            json_object_get(json_object_get(comparison->rivals[i]->details, "runs"), figure);
        for (size_t run = 0; run < comparison->runs; run++) {
            double value = figure_of(json_array_get(runs, run));
            if (!isfinite(value))
                return false;
            comparison->values[run * comparison->count + i] = value;
        }
    }
    return true;
}

static json_t *compare_pair(const struct comparison *comparison, const json_t *rivals, size_t a,
                            size_t b) {
    double *differences = g_new(double, comparison->runs);
    for (size_t run = 0; run < comparison->runs; run++) {
        const double *row = comparison->values + run * comparison->count;
        differences[run] = row[a] - row[b];
    }
    struct wilcoxon test = wilcoxon_test(differences, comparison->runs);
    double median = gsl_stats_median(differences, 1, comparison->runs);
    double corrected = bonferroni(test.p, comparison->count * (comparison->count - 1) / 2);
    g_free(differences);
    return json_pack("{sOsOsosososo sb}", "a", json_object_get(json_array_get(rivals, a), "name"),
                     "b", json_object_get(json_array_get(rivals, b), "name"), "median_difference",
                     json_figure(median), "w", json_figure(fmin(test.positive, test.negative)), "p",
                     json_figure(test.p), "p_bonferroni", json_figure(corrected), "differ",
                     corrected < COMPARISON_LEVEL);
}

static double median_of(const struct comparison *comparison, size_t rival) {
    double *values = g_new(double, comparison->runs);
    for (size_t run = 0; run < comparison->runs; run++)
        values[run] = comparison->values[run * comparison->count + rival];
    double median = gsl_stats_median(values, 1, comparison->runs);
    g_free(values);
    return median;
}

static json_t *compare(const struct study *study, struct comparison *comparison,
                       const char *figure) {
    if (!gather(comparison, figure))
        return json_pack("{ssso}", "figure", figure, "params",
                         shared_params(study, comparison->rivals[0]));
    double mean_ranks[RIVALS_MAX];
    struct friedman test =
        friedman_test(comparison->values, comparison->runs, comparison->count, mean_ranks);
    json_t *rivals = json_array(), *pairs = json_array(), *friedman = NULL;
    for (size_t i = 0; i < comparison->count; i++)
        json_array_append_new(rivals,
                              json_pack("{sososo}", "name", name_of(study, comparison->rivals[i]),
                                        "median", json_figure(median_of(comparison, i)),
                                        "mean_rank", json_figure(mean_ranks[i])));
    for (size_t a = 0; a < comparison->count; a++)
        for (size_t b = a + 1; b < comparison->count; b++)
            json_array_append_new(pairs, compare_pair(comparison, rivals, a, b));
    if (comparison->count > 2)
        friedman =
            json_pack("{sosiso}", "chi_squared", json_figure(test.chi_squared),
                      "degrees_of_freedom", (int)comparison->count - 1, "p", json_figure(test.p));
    return json_pack("{sssisososo*so}", "figure", figure, "runs", (int)comparison->runs, "params",
                     shared_params(study, comparison->rivals[0]), "rivals", rivals, "friedman",
                     friedman, "wilcoxon", pairs);
}

/* Times leave out the tasks that were lost, so they are the default only where none was. */
static const char *usual_figure(const struct comparison *comparison) {
    for (size_t i = 0; i < comparison->count; i++)
        if (figure_of(json_object_get(comparison->rivals[i]->summary, "done_share")) < 1)
            return "done_share";
    return "permanence_s";
}

static void add_comparisons(json_t *comparisons, const struct study *study, const json_t *cells) {
    struct comparison comparison = {.count = json_array_size(cells), .runs = CELL_RUNS_MAX};
    if (comparison.count < 2 || comparison.count > RIVALS_MAX)
        return;
    for (size_t i = 0; i < comparison.count; i++) {
        comparison.rivals[i] = &study->cells[json_integer_value(json_array_get(cells, i))];
        bool paired = comparison.rivals[i]->seed == comparison.rivals[0]->seed;
        comparison.runs = paired ? MIN(comparison.runs, comparison.rivals[i]->runs_in) : 0;
    }
    if (comparison.runs < 2)
        return;
    comparison.values = g_new(double, comparison.runs *comparison.count);
    const json_t *asked = json_object_get(study->document, "compare");
    for (size_t i = 0; i < (json_is_array(asked) ? json_array_size(asked) : 1); i++) {
        const char *figure = json_string_value(list_item(asked, i));
        json_array_append_new(
            comparisons, compare(study, &comparison, figure ? figure : usual_figure(&comparison)));
    }
    g_free(comparison.values);
}

json_t *comparisons_of(const struct study *study) {
    g_autoptr(json_t) groups = json_object();
    for (size_t i = 0; i < study->cell_count; i++) {
        g_autoptr(json_t) shared = shared_params(study, &study->cells[i]);
        g_autofree char *label = params_describe(shared);
        if (!json_object_get(groups, label))
            json_object_set_new(groups, label, json_array());
        json_array_append_new(json_object_get(groups, label), json_integer((json_int_t)i));
    }
    json_t *comparisons = json_array(), *cells;
    const char *label;
    json_object_foreach(groups, label, cells) add_comparisons(comparisons, study, cells);
    return comparisons;
}
