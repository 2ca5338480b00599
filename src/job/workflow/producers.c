#include "job/workflow/producers.h"

#include "job/path.h"

/* A glob such as "*" is read from every ancestor that has it, which in a long chain is quadratic.
 * So all steps share an allowance of such links. */
enum { ANCESTORS_AT_FIRST = 1 << 22, ANCESTORS_PER_GLOB = 16 };
enum { VISITS_AT_FIRST = 1 << 26, VISITS_PER_INPUT = 32 };
#define ANY_CONTEXT UINT32_MAX

struct input_answer {
    uint32_t context; /* The readers that it holds for; see context_of. */
    enum input_origin origin;
    GArray *nodes;
    GArray *joined;      /* `nodes` after needs_join; NULL until a reader takes them. */
    uint32_t own_reader; /* A reader that is itself among `nodes`, or NO_TASK. */
};

struct producers {
    const struct workflow_file *workflow;
    const struct makers *makers;
    struct needs *needs;
    bool sure_first, were_unsure;
    GArray *matches;
    GHashTable *by_input, *by_glob; /* Of answers: by an input's path, and by a declared glob. */
    struct input_answer scratch;
    int64_t ancestors_left;
    int64_t visits_left;
};

static GArray *new_nodes(void) {
    return g_array_new(false, false, sizeof(uint32_t));
}

static void answer_free(void *item) {
    struct input_answer *answer = item;
    g_array_unref(answer->nodes);
    g_clear_pointer(&answer->joined, g_array_unref);
    g_free(answer);
}

struct producers *producers_new(const struct workflow_file *workflow, const struct makers *makers,
                                struct needs *needs, bool sure_first) {
    struct producers *producers = g_new(struct producers, 1);
    *producers = (struct producers){
        .workflow = workflow,
        .makers = makers,
        .needs = needs,
        .sure_first = sure_first,
        .matches = g_array_new(false, false, sizeof(struct path_match)),
        .by_input = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, answer_free),
        .by_glob = g_hash_table_new_full(NULL, NULL, NULL, answer_free),
        .scratch.nodes = new_nodes(),
        .ancestors_left = ANCESTORS_AT_FIRST,
        .visits_left = VISITS_AT_FIRST,
    };
    return producers;
}

void producers_free(struct producers *producers) {
    g_array_unref(producers->matches);
    g_hash_table_unref(producers->by_input);
    g_hash_table_unref(producers->by_glob);
    g_array_unref(producers->scratch.nodes);
    g_free(producers);
}

bool producers_were_unsure(const struct producers *producers) {
    return producers->were_unsure;
}

/* Steps whose only parent is the same have the same ancestors, and so can share an answer. */
static uint32_t context_of(const struct producers *producers, uint32_t step) {
    const struct workflow_file *workflow = producers->workflow;
    const GArray *parents = workflow->parents->pdata[step];
    return workflow->ordered_by_after && parents->len == 1
               ? workflow->step_count + g_array_index(parents, uint32_t, 0)
               : step;
}

static enum input_origin origin_of(struct maker maker, enum path_relation relation) {
    return maker.task == ANY_TASK         ? ORIGIN_UNKNOWN
           : relation == PATH_HOLDS_INPUT ? ORIGIN_HOLDER
                                          : ORIGIN_MATCHES;
}

static void add_maker(struct producers *producers, struct input_answer *answer, struct maker maker,
                      enum path_relation relation) {
    uint32_t node =
        maker.task == ANY_TASK ? needs_step_node(producers->needs, maker.step) : maker.task;
    g_array_append_val(answer->nodes, node);
    answer->origin = MAX(answer->origin, origin_of(maker, relation));
}

/* Where paths give the order. */

/* A step's tasks read each other's files only where that is sure. `skipped` is left out too. */
static void add_makers(struct producers *producers, struct input_answer *answer, uint32_t step,
                       uint32_t skipped, bool sure) {
    for (guint i = 0; i < producers->matches->len; i++) {
        struct path_match match = g_array_index(producers->matches, struct path_match, i);
        struct span span = makers_of(producers->makers, match.path);
        producers->visits_left -= span.end - span.first;
        for (uint32_t at = span.first; at < span.end; at++) {
            struct maker maker = producers->makers->items[at];
            if (sure != (match.relation != PATH_MAY_OVERLAP && maker.task != ANY_TASK))
                continue;
            if (!sure)
                answer->context = step;
            if (sure ? maker.task != skipped : maker.step != step)
                add_maker(producers, answer, maker, match.relation);
        }
    }
}

static void answer_by_paths(struct producers *producers, struct input_answer *answer, uint32_t step,
                            uint32_t skipped) {
    answer->context = ANY_CONTEXT;
    add_makers(producers, answer, step, skipped, true);
    guint sure_count = answer->nodes->len;
    if (answer->origin == ORIGIN_HOLDER || (producers->sure_first && sure_count > 0))
        return;
    add_makers(producers, answer, step, skipped, false);
    producers->were_unsure |= sure_count > 0 && answer->nodes->len > sure_count;
}

/* Where only `after` does. Positions count from the path's first maker. */

static struct span last_ancestors(struct producers *producers, uint32_t step, struct span makers,
                                  uint32_t before) {
    producers->visits_left--;
    return ancestors_last_span(producers->makers->ancestors, step,
                               producers->makers->ranks + makers.first, before);
}

static uint32_t count_ancestors(struct producers *producers, uint32_t step, struct span makers) {
    uint32_t count = 0;
    for (struct span span = {.first = makers.end - makers.first};
         (span = last_ancestors(producers, step, makers, span.first)).end > 0;)
        count += span.end - span.first;
    return count;
}

static bool fail_for_rivals(struct producers *producers, uint32_t step, uint32_t path,
                            uint32_t nearest, GError **error) {
    struct span makers = makers_of(producers->makers, path);
    const struct maker *items = producers->makers->items + makers.first;
    g_autofree bool *is_rival = g_new0(bool, nearest + 1);
    const uint32_t readers[] = {step, items[nearest].step};
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
        for (struct span span = {.first = nearest};
             (span = last_ancestors(producers, readers[i], makers, span.first)).end > 0;)
            memset(is_rival + span.first, i == 0, span.end - span.first);
    uint32_t rival = 0;
    while (rival < nearest && !is_rival[rival])
        rival++;
    g_autofree char *first =
        workflow_task_name(producers->workflow, items[rival].step, items[rival].task);
    g_autofree char *second =
        workflow_task_name(producers->workflow, items[nearest].step, items[nearest].task);
    return input_fail(error,
                      "%s and %s both make '%.200s', and neither is after the other; rename one",
                      first, second, path_index_text(producers->makers->paths, path));
}

/* The nearest ancestor that makes the path, which must be after all the others. */
static bool add_nearest(struct producers *producers, struct input_answer *answer, uint32_t step,
                        struct path_match match, GError **error) {
    struct span makers = makers_of(producers->makers, match.path);
    uint32_t end = last_ancestors(producers, step, makers, makers.end - makers.first).end;
    if (end == 0)
        return true;
    struct maker nearest = producers->makers->items[makers.first + end - 1];
    if (end > 1 && count_ancestors(producers, step, makers) !=
                       count_ancestors(producers, nearest.step, makers) + 1)
        return fail_for_rivals(producers, step, match.path, end - 1, error);
    add_maker(producers, answer, nearest, match.relation);
    return true;
}

static void add_span(struct producers *producers, struct input_answer *answer, struct span makers,
                     struct span span) {
    for (uint32_t at = makers.first + span.first; at < makers.first + span.end; at++)
        add_maker(producers, answer, producers->makers->items[at], PATH_MAY_OVERLAP);
}

static void add_glob_makers(struct producers *producers, struct input_answer *answer, uint32_t step,
                            struct span makers) {
    producers->ancestors_left += ANCESTORS_PER_GLOB;
    for (struct span span = {.first = makers.end - makers.first};
         producers->ancestors_left >= 0 &&
         (span = last_ancestors(producers, step, makers, span.first)).end > 0;) {
        producers->ancestors_left -= span.end - span.first;
        add_span(producers, answer, makers, span);
    }
}

/* Each ancestor with a glob may make other paths of it, so all are read. */
static void add_all(struct producers *producers, struct input_answer *answer, uint32_t step,
                    struct path_match match) {
    struct input_answer *all =
        g_hash_table_lookup(producers->by_glob, GUINT_TO_POINTER(match.path));
    if (!all || all->context != answer->context) {
        all = g_memdup2(&(struct input_answer){.context = answer->context, .nodes = new_nodes()},
                        sizeof *all);
        g_hash_table_insert(producers->by_glob, GUINT_TO_POINTER(match.path), all);
        add_glob_makers(producers, all, step, makers_of(producers->makers, match.path));
        needs_join(producers->needs, all->nodes);
    }
    g_array_append_vals(answer->nodes, all->nodes->data, all->nodes->len);
    answer->origin = MAX(answer->origin, all->origin);
}

static bool answer_by_after(struct producers *producers, struct input_answer *answer, uint32_t step,
                            GError **error) {
    answer->context = context_of(producers, step);
    for (guint i = 0; i < producers->matches->len; i++) {
        struct path_match match = g_array_index(producers->matches, struct path_match, i);
        if (path_is_glob(path_index_text(producers->makers->paths, match.path)))
            add_all(producers, answer, step, match);
        else if (!add_nearest(producers, answer, step, match, error))
            return false;
        if (producers->ancestors_left < 0)
            return input_fail(error, "too many steps may get their inputs from any of thousands of "
                                     "ancestors; name the steps' outputs (in a submit file, with "
                                     "transfer_output_files)");
        if (ancestors_are_overworked(producers->makers->ancestors))
            return input_fail(error, "too many steps read from distant ancestors in so tangled an "
                                     "order; split the workflow");
    }
    return true;
}

/* Both. */

static int node_order(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* A gather's are in order already. */
static void sort_nodes(GArray *nodes) {
    guint next = 1;
    while (next < nodes->len &&
           g_array_index(nodes, uint32_t, next - 1) <= g_array_index(nodes, uint32_t, next))
        next++;
    if (next < nodes->len)
        g_array_sort(nodes, node_order);
}

/* The answer is `scratch`, with its nodes in order. */
static struct input_answer *work_out(struct producers *producers, uint32_t step, uint32_t skipped,
                                     const char *path, GError **error) {
    struct input_answer *answer = &producers->scratch;
    *answer =
        (struct input_answer){.nodes = g_array_set_size(answer->nodes, 0), .own_reader = NO_TASK};
    producers->visits_left += VISITS_PER_INPUT;
    if (!path_index_find(producers->makers->paths, path, producers->matches) ||
        producers->visits_left < 0) {
        input_fail(error,
                   "'%.200s' and inputs like it each have to be compared with too many paths; "
                   "start or end such a glob with the task's own value, as in out/{}.*",
                   path);
        return NULL;
    }
    if (!producers->workflow->ordered_by_after)
        answer_by_paths(producers, answer, step, skipped);
    else if (!answer_by_after(producers, answer, step, error))
        return NULL;
    sort_nodes(answer->nodes);
    return answer;
}

/* Answers are kept where several tasks are found, or the search may have been long. */
static struct input_answer *answer_for(struct producers *producers, uint32_t step, const char *path,
                                       GError **error) {
    enum { CHEAP_MATCHES_MAX = 4 };
    struct input_answer *answer = g_hash_table_lookup(producers->by_input, path);
    if (answer &&
        (answer->context == ANY_CONTEXT || answer->context == context_of(producers, step)))
        return answer;
    answer = work_out(producers, step, NO_TASK, path, error);
    if (!answer || (answer->nodes->len < 2 && producers->matches->len <= CHEAP_MATCHES_MAX &&
                    !path_is_glob(path)))
        return answer;
    answer = g_memdup2(answer, sizeof *answer);
    answer->nodes = g_array_copy(answer->nodes);
    g_hash_table_insert(producers->by_input, g_strdup(path), answer);
    return answer;
}

static bool has_task(const struct input_answer *answer, uint32_t first, uint32_t count) {
    struct span span = ranks_between((const uint32_t *)(void *)answer->nodes->data,
                                     answer->nodes->len, first, first + count);
    return span.first < span.end;
}

bool producers_find(struct producers *producers, struct maker reader, const char *path,
                    GArray *nodes, struct input_producers *found, GError **error) {
    const struct recipe_step *step = &producers->workflow->steps[reader.step].step;
    struct input_answer *answer = answer_for(producers, reader.step, path, error);
    if (!answer)
        return false;
    *found = (struct input_producers){
        answer->origin, !has_task(answer, step->first_task, step->recipe->task_count)};
    const GArray *taken = answer->nodes;
    if (found->same_for_step || !has_task(answer, reader.task, 1)) {
        if (taken->len > 1 && !answer->joined)
            needs_join(producers->needs, answer->joined = g_array_copy(answer->nodes));
        taken = answer->joined ? answer->joined : taken;
    } else if (answer->own_reader != NO_TASK && answer->own_reader != reader.task) {
        /* That one needs this one. One edge back shows the cycle, where all would be quadratic. */
        g_array_append_val(nodes, answer->own_reader);
        return true;
    } else {
        answer->own_reader = reader.task;
        if (!(answer = work_out(producers, reader.step, reader.task, path, error)))
            return false;
        found->origin = answer->origin;
        taken = answer->nodes;
    }
    g_array_append_vals(nodes, taken->data, taken->len);
    return true;
}
