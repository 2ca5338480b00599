#include "job/workflow/cycle.h"

enum { LINKS_SHOWN_MAX = 8 };

static struct maker task_at(const struct workflow_file *workflow, const GArray *cycle,
                            guint position) {
    struct maker found = {workflow->step_count - 1,
                          g_array_index(cycle, uint32_t, position % cycle->len)};
    while (workflow->steps[found.step].step.first_task > found.task)
        found.step--;
    return found;
}

/* The match by which `producer` makes some of the input, or NULL. */
static const struct path_match *match_of(const struct makers *makers, const char *input,
                                         struct maker producer, GArray *matches) {
    path_index_find(makers->paths, input, matches);
    for (guint i = 0; i < matches->len; i++) {
        const struct path_match *match = &g_array_index(matches, struct path_match, i);
        struct span span = makers_of(makers, match->path);
        for (const struct maker *maker = makers->items + span.first;
             maker < makers->items + span.end; maker++)
            if (maker->step == producer.step &&
                (maker->task == producer.task || maker->task == ANY_TASK))
                return match;
    }
    return NULL;
}

/* Returns whether the link is only one that may be. */
static bool describe_link(GString *text, const struct workflow_file *workflow,
                          const struct makers *makers, struct maker reader, struct maker producer) {
    const struct recipe_step *step = &workflow->steps[reader.step].step;
    g_autofree char *first = workflow_task_name(workflow, reader.step, reader.task);
    g_autofree char *second = workflow_task_name(workflow, producer.step, producer.task);
    g_autoptr(GArray) matches = g_array_new(false, false, sizeof(struct path_match));
    const struct path_match *match = NULL;
    const char *path = NULL;
    struct task task;
    step_expand_inputs(step, reader.task - step->first_task, &task, NULL);
    for (size_t i = 0; !match && i <= task.input_count; i++) {
        path = i < task.input_count ? task.inputs[i].path : task.standard_input.path;
        match = path ? match_of(makers, path, producer, matches) : NULL;
    }
    bool unsure = match && match->relation == PATH_MAY_OVERLAP;
    if (!match)
        g_string_append_printf(text, "%s is after %s", first, second);
    else if (unsure)
        g_string_append_printf(text, "%s reads '%.100s', which %s may make as '%.100s'", first,
                               path, second, path_index_text(makers->paths, match->path));
    else
        g_string_append_printf(text, "%s reads '%.100s' from %s", first, path, second);
    task_clear(&task);
    return unsure;
}

bool cycle_fail(const struct workflow_file *workflow, const struct makers *makers,
                const GArray *cycle, GError **error) {
    g_autoptr(GString) text = g_string_new(NULL);
    bool unsure = false;
    for (guint i = 0; i < MIN(cycle->len, LINKS_SHOWN_MAX); i++) {
        g_string_append(text, i > 0 ? "; " : "");
        unsure |= describe_link(text, workflow, makers, task_at(workflow, cycle, i),
                                task_at(workflow, cycle, i + 1));
    }
    if (cycle->len > LINKS_SHOWN_MAX)
        g_string_append_printf(text, "; and %u more", cycle->len - LINKS_SHOWN_MAX);
    return input_fail(error, "the steps make a cycle: %s%s", text->str,
                      unsure ? ". Name those files more exactly" : "");
}
