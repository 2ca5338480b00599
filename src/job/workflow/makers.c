#include "job/workflow/makers.h"

#include "job/path.h"
#include "job/workflow/made_path.h"

enum { DECLARATIONS_MAX = 1 << 25 };

struct declaration {
    uint32_t path;
    struct maker maker;
};

static void declare(struct makers *makers, GArray *declarations, struct maker maker,
                    const char *dir, const char *own_path) {
    g_autofree char *text = made_path_of(dir, own_path);
    g_array_append_vals(declarations,
                        &(struct declaration){path_index_add(makers->paths, text), maker}, 1);
}

static void declare_task(struct makers *makers, GArray *declarations, struct maker maker,
                         const struct task *task, bool is_first) {
    bool makes_anything = outputs_are_changes(task->outputs);
    for (char **path = task->outputs; *path && (is_first || !makes_anything); path++)
        declare(makers, declarations,
                (struct maker){maker.step, makes_anything ? ANY_TASK : maker.task}, task->dir,
                *path);
    for (char **path = task->temporaries; *path; path++)
        declare(makers, declarations, maker, task->dir, *path);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (task->stream_names[stream])
            declare(makers, declarations, maker, task->dir, task->stream_names[stream]);
}

static bool check_temporaries(const struct recipe_step *step, const struct task *task,
                              GError **error) {
    if (!*task->outputs || !*task->temporaries)
        return true;
    g_autoptr(GHashTable) outputs = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **path = task->outputs; *path; path++)
        g_hash_table_add(outputs, *path);
    for (char **path = task->temporaries; *path; path++)
        if (g_hash_table_contains(outputs, *path))
            return input_fail(error,
                              "step %s: temporary: '%.200s' is an output too; other steps can "
                              "read outputs, so keep only one",
                              step->name, *path);
    return true;
}

static bool declare_step(struct makers *makers, GArray *declarations,
                         const struct workflow_file *workflow, uint32_t index, GError **error) {
    const struct recipe_step *step = &workflow->steps[index].step;
    const struct recipe *recipe = step->recipe;
    bool makes_files = *recipe->outputs || *recipe->temporaries || recipe_names_streams(recipe);
    for (uint32_t i = 0; makes_files && i < recipe->task_count; i++) {
        struct task task;
        if (!step_expand_outputs(step, i, &task, error))
            return false;
        declare_task(makers, declarations, (struct maker){index, step->first_task + i}, &task,
                     i == 0);
        bool good = check_temporaries(step, &task, error);
        task_clear(&task);
        if (!good)
            return false;
        if (declarations->len > DECLARATIONS_MAX)
            return input_fail(error, "step %s: the tasks declare over %d files; name their folders",
                              step->name, DECLARATIONS_MAX);
    }
    return true;
}

/* A counting sort by path, which drops a task's repeats. */
static void sort_by_path(struct makers *makers, GArray *declarations) {
    uint32_t path_count = path_index_count(makers->paths), count = 0;
    struct declaration *items = (void *)declarations->data;
    uint32_t *last = g_new0(uint32_t, path_count + 1); /* A position, plus 1. */
    uint32_t *starts = makers->starts = g_new0(uint32_t, path_count + 2);
    for (guint i = 0; i < declarations->len; i++) {
        struct declaration item = items[i];
        if (last[item.path] > 0 && memcmp(&items[last[item.path] - 1], &item, sizeof item) == 0)
            continue;
        items[count] = item;
        last[item.path] = ++count;
        starts[item.path + 2]++;
    }
    g_free(last);
    for (uint32_t path = 0; path < path_count; path++)
        starts[path + 2] += starts[path + 1];
    makers->items = g_new(struct maker, count + 1);
    makers->ranks = makers->ancestors ? g_new(uint32_t, count + 1) : NULL;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t position = starts[items[i].path + 1]++;
        makers->items[position] = items[i].maker;
        if (makers->ancestors)
            makers->ranks[position] = ancestors_rank(makers->ancestors, items[i].maker.step);
    }
}

/* The first maker of `path` that names it, other than `task`; or NULL. */
static const struct maker *named_maker(const struct makers *makers, uint32_t path, uint32_t task) {
    struct span span = makers_of(makers, path);
    for (uint32_t at = span.first; at < span.end; at++)
        if (makers->items[at].task != ANY_TASK && makers->items[at].task != task)
            return &makers->items[at];
    return NULL;
}

static bool check_path(const struct makers *makers, const struct workflow_file *workflow,
                       uint32_t path, GArray *holders, GError **error) {
    const char *text = path_index_text(makers->paths, path);
    const struct maker *own = named_maker(makers, path, ANY_TASK);
    g_autofree char *above = g_path_get_dirname(text);
    path_index_find_holders(makers->paths, above, holders);
    /* Looking the path itself up would be a cache miss for each. */
    g_array_prepend_vals(holders, &(struct path_match){path, PATH_HOLDS_INPUT}, 1);
    for (guint i = 0; own && i < holders->len; i++) {
        uint32_t holder = g_array_index(holders, struct path_match, i).path;
        const struct maker *other = named_maker(makers, holder, own->task);
        if (!other)
            continue;
        g_autofree char *first = workflow_task_name(workflow, own->step, own->task);
        g_autofree char *second = workflow_task_name(workflow, other->step, other->task);
        if (holder != path)
            return input_fail(error,
                              "%s makes '%.200s', which is inside '%.200s' of %s; give each task "
                              "its own files",
                              first, text, path_index_text(makers->paths, holder), second);
        return input_fail(error, "%s and %s both make '%.200s'; %s", first, second, text,
                          own->step == other->step ? "put {} or a {column} in its name"
                                                   : "rename one");
    }
    return true;
}

static bool check_paths(const struct makers *makers, const struct workflow_file *workflow,
                        GError **error) {
    g_autoptr(GArray) holders = g_array_new(false, false, sizeof(struct path_match));
    for (uint32_t path = 0; path < path_index_count(makers->paths); path++)
        if (!check_path(makers, workflow, path, holders, error))
            return false;
    return true;
}

bool makers_find(struct makers *makers, const struct workflow_file *workflow, GError **error) {
    *makers = (struct makers){.paths = path_index_new()};
    if (workflow->ordered_by_after)
        makers->ancestors = ancestors_new(workflow->parents, ANCESTOR_RANGES_MAX);
    g_autoptr(GArray) declarations = g_array_new(false, false, sizeof(struct declaration));
    for (uint32_t i = 0; i < workflow->step_count; i++)
        if (!declare_step(makers, declarations, workflow,
                          makers->ancestors ? ancestors_step_at(makers->ancestors, i) : i, error))
            return false;
    sort_by_path(makers, declarations);
    return workflow->ordered_by_after || check_paths(makers, workflow, error);
}

void makers_clear(struct makers *makers) {
    path_index_free(makers->paths);
    ancestors_free(makers->ancestors);
    g_free(makers->starts);
    g_free(makers->items);
    g_free(makers->ranks);
}

bool makers_declare(const struct makers *makers, const char *file) {
    g_autoptr(GArray) matches = g_array_new(false, false, sizeof(struct path_match));
    path_index_find(makers->paths, file, matches);
    for (guint i = 0; i < matches->len; i++) {
        uint32_t path = g_array_index(matches, struct path_match, i).path;
        if (named_maker(makers, path, ANY_TASK) &&
            path_covers(path_index_text(makers->paths, path), file))
            return true;
    }
    return false;
}

const struct maker *makers_of_input(const struct makers *makers, const char *path, uint32_t step,
                                    bool with_any) {
    g_autoptr(GArray) matches = g_array_new(false, false, sizeof(struct path_match));
    path_index_find(makers->paths, path, matches);
    for (guint i = 0; i < matches->len; i++) {
        uint32_t found = g_array_index(matches, struct path_match, i).path;
        struct span span = makers_of(makers, found);
        /* The makers of "*" can be very many, and a path has them or others, seldom both. */
        if (!with_any && makers->items[span.first].task == ANY_TASK)
            continue;
        for (uint32_t at = span.first; at < span.end; at++)
            if (makers->items[at].step != step && (with_any || makers->items[at].task != ANY_TASK))
                return &makers->items[at];
    }
    return NULL;
}
