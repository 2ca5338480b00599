#include "cli/tally.h"

#include "cli/grid.h"
#include "cli/phrase.h"
#include "cli/print.h"

char *tally_text(const json_t *tasks) {
    static const char *const states[] = {"succeeded", "failed", "skipped",
                                         "running",   "queued", "stopped"};
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        if (integer_at(tasks, states[i]) > 0)
            g_string_append_printf(text, "%s%lld %s", text->len ? ", " : "",
                                   integer_at(tasks, states[i]), states[i]);
        if (i == 0 && integer_at(tasks, "reused") > 0)
            g_string_append_printf(text, " (%lld reused)", integer_at(tasks, "reused"));
    }
    return g_string_free(text, false);
}

char *tally_failure_text(const json_t *tasks, const json_t *failed_task) {
    long long failed = integer_at(tasks, "failed"), skipped = integer_at(tasks, "skipped");
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%lld of %s %s", failed > 0 ? failed : skipped,
                    count_phrase(integer_at(tasks, "total"), "task").text,
                    failed > 0 ? "failed" : "could not run");
    if (failed > 0 && skipped > 0)
        g_string_append_printf(text, ", and %lld %s skipped", skipped,
                               skipped == 1 ? "was" : "were");
    g_string_append_printf(text, ": task %s %s", task_phrase(failed_task).text,
                           text_at(failed_task, "failure"));
    return g_string_free(text, false);
}

void tally_append_running_steps(GString *line, const json_t *status) {
    const json_t *step;
    size_t index;
    json_array_foreach(json_object_get(status, "steps"), index, step) {
        const json_t *tasks = json_object_get(step, "tasks");
        g_autofree char *name = printable(text_at(step, "name"));
        if (integer_at(tasks, "running") > 0)
            g_string_append_printf(line, ", %s %lld/%lld", name, integer_at(tasks, "succeeded"),
                                   integer_at(tasks, "total"));
    }
}

void tally_print_steps(const json_t *status) {
    static const char *const counts[] = {"total",  "queued", "running", "succeeded",
                                         "reused", "failed", "skipped", "stopped"};
    const json_t *steps = json_object_get(status, "steps"), *step;
    if (json_array_size(steps) == 0)
        return;
    struct grid *grid =
        grid_new("STEP|>TASKS|>QUEUED|>RUNNING|>SUCCEEDED|>REUSED|>FAILED|>SKIPPED|>STOPPED|NEEDS");
    size_t index;
    json_array_foreach(steps, index, step) {
        grid_cell(grid, "%s", text_at(step, "name"));
        for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
            grid_count(grid, integer_at(json_object_get(step, "tasks"), counts[i]));
        g_autofree char *needs = needs_text(json_object_get(step, "terms"));
        grid_cell(grid, "%s", needs);
    }
    print_line("%s", "");
    grid_print_and_free(grid);
    long long more = integer_at(status, "step_count") - (long long)json_array_size(steps);
    if (more > 0)
        print_line("and %s, which --all lists", count_phrase(more, "more step").text);
}
