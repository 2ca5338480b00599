#include "emulator/report/significance.h"

#include "emulator/report/text.h"
#include "emulator/study/comparison.h"

enum { NOTES_MAX = 6 };

static double number_at(const json_t *object, const char *key) {
    return figure_of(json_object_get(object, key));
}

static json_t *p_text(double p) {
    return p < 0.001 ? json_string("< 0.001") : json_sprintf("%.3f", p);
}

static json_t *pair_row(const json_t *pair, const char *figure) {
    double difference = number_at(pair, "median_difference");
    g_autofree char *amount = g_str_has_suffix(figure, "_share")
                                  ? g_strdup_printf("%.2f points", 100 * difference)
                                  : number_text(difference);
    return json_pack("[OOsoos]", json_object_get(pair, "a"), json_object_get(pair, "b"), amount,
                     json_sprintf("%g", number_at(pair, "w")),
                     p_text(number_at(pair, "p_bonferroni")),
                     json_is_true(json_object_get(pair, "differ")) ? "yes" : "not shown");
}

static json_t *pairs_table(const json_t *pairs, const char *figure) {
    json_t *rows = json_pack("[[ssssss]]", "A", "B", "median of A - B", "Wilcoxon's W",
                             "p (Bonferroni)", "they differ");
    size_t i;
    json_t *pair;
    json_array_foreach(pairs, i, pair) json_array_append_new(rows, pair_row(pair, figure));
    return rows;
}

static json_t *note_of(const struct view *view, const json_t *comparison) {
    const char *figure = json_string_value(json_object_get(comparison, "figure"));
    const json_t *friedman = json_object_get(comparison, "friedman");
    const json_t *pairs = json_object_get(comparison, "wilcoxon");
    g_autofree char *heading = figure_heading(figure);
    g_autofree char *label = view_label(view, comparison, NULL, NULL);
    if (!pairs)
        return json_pack("{so}", "text",
                         json_sprintf("Cannot compare %s%s%s: not every scheduler has a value. "
                                      "Choose another figure with --set compare=NAME.",
                                      heading, *label ? " at " : "", label));
    double runs = number_at(comparison, "runs");
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "Comparing %s%s%s over %g paired runs.", heading, *label ? " at " : "",
                    label, runs);
    if (friedman) {
        double p = number_at(friedman, "p");
        g_autoptr(json_t) shown = p_text(p);
        g_string_append_printf(
            text, " Friedman's χ²(%g) = %.2f, p %s%s.", number_at(friedman, "degrees_of_freedom"),
            number_at(friedman, "chi_squared"), p < 0.001 ? "" : "= ", json_string_value(shown));
    }
    /* Even if one rival wins every run, p is 2 in 2^runs. */
    double runs_needed = floor(log2(2 * (double)json_array_size(pairs) / COMPARISON_LEVEL)) + 1;
    if (runs < runs_needed)
        g_string_append_printf(text, " Telling pairs apart takes --runs %g or more.", runs_needed);
    return json_pack("{ssso*}", "text", text->str, "table",
                     runs < runs_needed ? NULL : pairs_table(pairs, figure));
}

json_t *significance_notes(const struct view *view) {
    json_t *notes = json_array();
    size_t count = json_array_size(view->comparisons);
    for (size_t i = 0; i < MIN(count, NOTES_MAX); i++)
        json_array_append_new(notes, note_of(view, json_array_get(view->comparisons, i)));
    if (count > NOTES_MAX)
        json_array_append_new(
            notes,
            json_pack("{ss}", "text", "The other comparisons are in the JSON, as comparisons."));
    return notes;
}
