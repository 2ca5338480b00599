#include "job/workflow/workflow.h"

#include "job/launch.h"
#include "job/path.h"
#include "job/template.h"
#include "job/workflow/cycle.h"
#include "job/workflow/disk_inputs.h"

/* One try at a graph. */
struct linker {
    const struct workflow_file *workflow;
    struct needs *needs;
    struct producers *producers;
    struct disk_inputs *disk;
    GArray *nodes;
};

/* A program on the disk is among the inputs already. One that another step makes joins them. */
static void send_made_programs(const struct workflow_file *workflow, const struct makers *makers) {
    for (uint32_t i = 0; i < workflow->step_count; i++) {
        const struct recipe_step *step = &workflow->steps[i].step;
        g_autofree char *program = launch_unsent_program(step->recipe);
        if (!program)
            continue;
        struct template_filler filler = template_filler_for(step->recipe, 0);
        g_autofree char *filled = template_fill(&filler, program);
        g_autofree char *path = path_resolve(step->dir, filled);
        if (path && makers_of_input(makers, path, i, true))
            launch_send(step->recipe, program);
    }
}

static bool link_input(struct linker *linker, struct maker reader, const struct task_input *input,
                       bool *same_for_step, GError **error) {
    struct input_producers found = {ORIGIN_DISK, true};
    if (!input->source || input->is_url)
        return true;
    if ((input->path &&
         !producers_find(linker->producers, reader, input->path, linker->nodes, &found, error)) ||
        !disk_inputs_add(linker->disk, reader, input, found.origin, error)) {
        g_prefix_error(error, "step %s: %s: ", linker->workflow->steps[reader.step].step.name,
                       input->place ? "input" : "stdin");
        return false;
    }
    *same_for_step &= found.same_for_step;
    return true;
}

/* Leaves in `nodes` those that the task reads. */
static bool link_task(struct linker *linker, struct maker reader, bool *same_for_step,
                      GError **error) {
    const struct recipe_step *step = &linker->workflow->steps[reader.step].step;
    struct task task;
    if (!step_expand_inputs(step, reader.task - step->first_task, &task, error))
        return false;
    g_array_set_size(linker->nodes, 0);
    bool linked = link_input(linker, reader, &task.standard_input, same_for_step, error);
    for (size_t i = 0; linked && i < task.input_count; i++)
        linked = link_input(linker, reader, &task.inputs[i], same_for_step, error);
    task_clear(&task);
    return linked;
}

static GArray *parent_nodes(const struct linker *linker, uint32_t step) {
    GArray *nodes = g_array_copy(linker->workflow->parents->pdata[step]);
    for (guint i = 0; i < nodes->len; i++)
        g_array_index(nodes, uint32_t, i) =
            needs_step_node(linker->needs, g_array_index(nodes, uint32_t, i));
    if (linker->workflow->steps[step].step.recipe->task_count > 1)
        needs_join(linker->needs, nodes);
    return nodes;
}

static bool link_step(struct linker *linker, uint32_t index, GError **error) {
    const struct recipe_step *step = &linker->workflow->steps[index].step;
    if (!disk_inputs_add_image(linker->disk, index, error)) {
        g_prefix_error(error, "step %s: image: ", step->name);
        return false;
    }
    g_autoptr(GArray) parents = parent_nodes(linker, index);
    bool same_for_step = !recipe_inputs_vary(step->recipe);
    for (uint32_t i = 0; i < step->recipe->task_count; i++) {
        struct maker reader = {index, step->first_task + i};
        if ((i == 0 || !same_for_step) && !link_task(linker, reader, &same_for_step, error))
            return false;
        if (i == 0 && same_for_step && step->recipe->task_count > 1)
            needs_join(linker->needs, linker->nodes);
        needs_add(linker->needs, reader.task, linker->nodes, true);
        needs_add(linker->needs, reader.task, parents, false);
        if (!needs_check_size(linker->needs, error))
            return false;
    }
    return true;
}

/* With `*try_again`, there is no graph and no error: the cycle may be one of overlapping globs. */
static const struct task_graph *make_graph(struct disk_inputs *disk, bool sure_first,
                                           bool *try_again, GError **error) {
    const struct workflow_file *workflow = disk->workflow;
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) cycle = g_array_new(false, false, sizeof(uint32_t));
    struct needs *needs = needs_new(workflow);
    struct linker linker = {workflow, needs,
                            producers_new(workflow, disk->makers, needs, sure_first), disk, nodes};
    bool linked = true;
    for (uint32_t i = 0; linked && i < workflow->step_count; i++)
        linked = link_step(&linker, i, error);
    linked = linked && disk_inputs_check(disk, error);
    *try_again = linked && producers_were_unsure(linker.producers);
    producers_free(linker.producers);
    if (!linked) {
        needs_free(needs);
        return NULL;
    }
    const struct task_graph *graph = needs_finish(needs, cycle);
    *try_again &= cycle->len > 0;
    if (!graph && cycle->len == 0)
        input_fail(error, "the workflow's graph is too large; split it");
    else if (!graph && !*try_again)
        cycle_fail(workflow, disk->makers, cycle, error);
    return graph;
}

static void fill_job(struct job *job, struct workflow_file *workflow,
                     const struct task_graph *graph) {
    recipe_unref(job->recipe);
    job->recipe = recipe_new_workflow(graph);
    job->recipe->ordered_by_after = workflow->ordered_by_after;
    for (uint32_t i = 0; i < workflow->step_count; i++) {
        struct recipe_step *step = &workflow->steps[i].step;
        job->recipe->steps[i] = *step;
        recipe_ref(step->recipe);
        step->name = step->dir = NULL;
    }
    if (workflow->ordered_by_after)
        job->step_parents = g_ptr_array_ref(workflow->parents);
    task_graph_fill_terms(graph, &job->terms);
}

static bool link_steps(struct job *job, struct workflow_file *workflow, const struct makers *makers,
                       GError **error) {
    send_made_programs(workflow, makers);
    struct disk_inputs disk = disk_inputs_new(workflow, makers);
    bool try_again;
    const struct task_graph *graph = make_graph(&disk, false, &try_again, error);
    if (try_again)
        graph = make_graph(&disk, true, &try_again, error);
    if (graph) {
        job->disk_sources = g_hash_table_ref(disk.sources);
        fill_job(job, workflow, graph);
    }
    disk_inputs_clear(&disk);
    return graph != NULL;
}

bool workflow_read(struct job *job, const struct vocabulary *vocabulary, const json_t *json,
                   const json_t *fields, GError **error) {
    struct workflow_file workflow;
    bool read = workflow_read_steps(&workflow, vocabulary, json, fields, job->folder, error);
    if (read) {
        struct makers makers;
        read = makers_find(&makers, &workflow, error) && link_steps(job, &workflow, &makers, error);
        makers_clear(&makers);
    }
    workflow_clear(&workflow);
    return read;
}
