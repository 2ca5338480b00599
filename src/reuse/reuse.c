#include "reuse/reuse.h"

#include "market/task_graph.h"
#include "reuse/earlier_jobs.h"
#include "reuse/taken_results.h"

struct reuse {
    struct job *job;
    char *store_path;
    struct seller_list allowed;
    struct bytes prerequisites;
    /* Once anything is reused. */
    struct recipe *recipe;
    bool *runs; /* For each node of its graph. A join runs if a task that reads it does. */
    GBytes *tree;
};

struct reuse *reuse_new(struct store *store, struct job *job, const struct reuse_limits *limits) {
    struct reuse *reuse = g_new(struct reuse, 1);
    *reuse = (struct reuse){.job = job,
                            .store_path = g_strdup(store_path(store)),
                            .allowed = {limits->only_listed, bytes_copy(limits->sellers)},
                            .prerequisites = bytes_copy(limits->prerequisites)};
    return reuse;
}

void reuse_free(struct reuse *reuse) {
    if (!reuse)
        return;
    g_free(reuse->store_path);
    bytes_clear(&reuse->allowed.sellers);
    bytes_clear(&reuse->prerequisites);
    recipe_unref(reuse->recipe);
    g_free(reuse->runs);
    g_bytes_unref(reuse->tree);
    g_free(reuse);
}

/* Takes the reference to `graph`. A plain job becomes a workflow of one step without a name. */
static struct recipe *recipe_with_graph(const struct recipe *plain,
                                        const struct task_graph *graph) {
    struct recipe *recipe = recipe_new_workflow(graph);
    recipe->ordered_by_after = plain->ordered_by_after;
    for (uint32_t i = 0; i < recipe->step_count; i++) {
        struct recipe_step *step = &recipe->steps[i];
        step->name = g_strdup(plain->graph ? plain->steps[i].name : "");
        step->dir = g_strdup(plain->graph ? plain->steps[i].dir : "");
        step->recipe = (struct recipe *)recipe_ref(recipe_of_task(plain, step->first_task, NULL));
    }
    return recipe;
}

static const struct task_graph *graph_of(const struct job *job) {
    if (job->recipe->graph)
        return task_graph_ref(job->recipe->graph);
    struct graph_writer *writer = graph_writer_new();
    graph_writer_add_step(writer, &job->terms, 0, NO_GROUP);
    return graph_writer_finish(writer, false, NULL);
}

/* Nobody holds a reused task's temporaries, so it runs after all if one of its readers does. */
static bool *find_what_runs(const struct task_graph *graph) {
    bool *runs = g_new0(bool, graph->node_count);
    bool *has_lost_files = g_new(bool, graph->node_count);
    for (uint32_t node = 0; node < graph->node_count; node++) {
        runs[node] = !task_graph_is_join(graph, node);
        has_lost_files[node] = true;
    }
    for (uint32_t i = 0; i < graph->reused_count; i++) {
        struct reused_task reused = task_graph_reused(graph, i);
        runs[reused.task] = false;
        has_lost_files[reused.task] = reused.result.held_bytes > 0;
    }
    g_autofree uint32_t *order = task_graph_order(graph);
    for (uint32_t i = graph->node_count; i-- > 0;) {
        struct graph_edges needs = task_graph_needs(graph, order[i]);
        for (uint32_t j = 0; runs[order[i]] && j < needs.count; j++)
            runs[needs.items[j].node] |=
                needs.items[j].reads && has_lost_files[needs.items[j].node];
    }
    g_free(has_lost_files);
    return runs;
}

static bool search(const struct reuse *reuse, struct keyed_job *job, struct taken_results *taken,
                   GError **error) {
    struct store *snapshot = store_open_snapshot(reuse->store_path, error);
    if (!snapshot)
        return false;
    struct earlier_jobs *earlier = earlier_jobs_new(snapshot, job->blobs);
    if (earlier_jobs_outputs(earlier, reuse->prerequisites, &job->from)) {
        struct matching *matching = matching_new(job, taken_results_add, taken);
        earlier_jobs_offer(earlier, &reuse->allowed, matching);
        matching_free(matching);
    }
    earlier_jobs_free(earlier);
    store_close_snapshot(snapshot);
    return blobs_may_continue(job->blobs, NULL, error);
}

static bool edit(void *owner, struct blob_batch *batch, struct package_draft *draft,
                 GError **error) {
    struct reuse *reuse = owner;
    struct job *job = reuse->job;
    const struct task_graph *graph = graph_of(job);
    if (!graph)
        return input_fail(error, "reuse: the job's requirements are too long; shorten them");
    struct package package = {.recipe = recipe_with_graph(job->recipe, graph),
                              .sources = (void *)draft->parts.sources->data,
                              .source_count = draft->parts.sources->len};
    tree_read(draft->parts.tree, &package.tree);
    struct taken_results *taken = taken_results_new(batch, &package);
    struct keyed_job keyed = {
        .package = &package, .terms = &job->terms, .hashes = draft->hashes, .blobs = batch->blobs};
    bool done = search(reuse, &keyed, taken, error);
    if (done && taken_results_count(taken) > 0) {
        const struct task_graph *with_reused = taken_results_graph(taken, error);
        reuse->recipe = with_reused ? recipe_with_graph(job->recipe, with_reused) : NULL;
        reuse->tree = with_reused ? taken_results_tree(taken, draft, error) : NULL;
        done = reuse->tree != NULL;
    }
    if (reuse->tree) {
        draft->parts.recipe = reuse->recipe;
        draft->parts.tree = bytes_of(reuse->tree);
        reuse->runs = find_what_runs(reuse->recipe->graph);
        task_graph_fill_terms(reuse->recipe->graph, &job->terms);
    }
    taken_results_free(taken);
    tree_clear(&package.tree);
    recipe_unref(package.recipe);
    return done;
}

struct package_editor reuse_editor(struct reuse *reuse) {
    return (struct package_editor){.edit = edit, .owner = reuse};
}

const struct task_graph *reuse_graph(const struct reuse *reuse) {
    return (reuse->recipe ? reuse->recipe : reuse->job->recipe)->graph;
}

struct reuse_saving reuse_of_step(const struct reuse *reuse, uint32_t index) {
    if (!reuse->recipe)
        return (struct reuse_saving){0};
    const struct task_graph *graph = reuse->recipe->graph;
    const struct graph_step *step = &graph->steps[index];
    struct terms spared = {.reward = reuse->job->terms.reward};
    step_terms_decode(graph->terms[step->terms], &spared);
    for (uint32_t i = 0; i < step->task_count; i++)
        spared.task_count += !reuse->runs[step->first_task + i];
    return (struct reuse_saving){spared.task_count, terms_cost(&spared)};
}

struct reuse_saving reuse_of_job(const struct reuse *reuse) {
    struct reuse_saving all = {0};
    for (uint32_t i = 0; reuse->recipe && i < reuse->recipe->step_count; i++) {
        struct reuse_saving step = reuse_of_step(reuse, i);
        all.tasks += step.tasks;
        all.credits += step.credits;
    }
    return all;
}
