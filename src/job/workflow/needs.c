#include "job/workflow/needs.h"

struct needs {
    const struct workflow_file *workflow;
    struct graph_writer *writer;
    uint32_t *step_joins; /* 0 until one is made. */
    uint64_t edge_count;
};

struct needs *needs_new(const struct workflow_file *workflow) {
    struct needs *needs = g_new(struct needs, 1);
    *needs =
        (struct needs){workflow, graph_writer_new(), g_new0(uint32_t, workflow->step_count), 0};
    for (guint i = 0; i < workflow->group_limits->len; i++)
        graph_writer_add_group(needs->writer, g_array_index(workflow->group_limits, uint32_t, i));
    for (uint32_t i = 0; i < workflow->step_count; i++) {
        const struct workflow_step *step = &workflow->steps[i];
        graph_writer_add_step(needs->writer, &step->job->terms, step->priority, step->group);
    }
    return needs;
}

void needs_free(struct needs *needs) {
    graph_writer_free(needs->writer);
    g_free(needs->step_joins);
    g_free(needs);
}

const struct task_graph *needs_finish(struct needs *needs, GArray *cycle) {
    bool has_temporaries = false;
    for (uint32_t i = 0; i < needs->workflow->step_count; i++)
        has_temporaries |= needs->workflow->steps[i].step.recipe->temporaries[0] != NULL;
    struct graph_writer *writer = g_steal_pointer(&needs->writer);
    needs_free(needs);
    return graph_writer_finish(writer, has_temporaries, cycle);
}

static void add_edge(struct needs *needs, uint32_t node, uint32_t needed, bool reads) {
    if (++needs->edge_count <= GRAPH_EDGES_MAX)
        graph_writer_add_need(needs->writer, node, needed, reads);
}

uint32_t needs_step_node(struct needs *needs, uint32_t step) {
    const struct recipe_step *own = &needs->workflow->steps[step].step;
    if (own->recipe->task_count == 1)
        return own->first_task;
    if (needs->step_joins[step] == 0) {
        needs->step_joins[step] = graph_writer_add_join(needs->writer);
        for (uint32_t i = 0; i < own->recipe->task_count; i++)
            add_edge(needs, needs->step_joins[step], own->first_task + i, true);
    }
    return needs->step_joins[step];
}

void needs_join(struct needs *needs, GArray *nodes) {
    uint32_t *items = (uint32_t *)(void *)nodes->data, task_count = 0, kept = 0;
    for (guint i = 0; i < nodes->len; i++)
        task_count += items[i] < needs->workflow->task_count;
    if (task_count < 2)
        return;
    uint32_t join = graph_writer_add_join(needs->writer);
    for (guint i = 0; i < nodes->len; i++) {
        if (items[i] < needs->workflow->task_count)
            add_edge(needs, join, items[i], true);
        else
            items[kept++] = items[i];
    }
    items[kept++] = join;
    g_array_set_size(nodes, kept);
}

void needs_add(struct needs *needs, uint32_t task, const GArray *nodes, bool reads) {
    for (guint i = 0; i < nodes->len; i++)
        add_edge(needs, task, g_array_index(nodes, uint32_t, i), reads);
}

bool needs_check_size(const struct needs *needs, GError **error) {
    return needs->edge_count <= GRAPH_EDGES_MAX ||
           input_fail(error,
                      "the tasks depend on each other in over %d ways; read many files by one "
                      "glob or folder",
                      GRAPH_EDGES_MAX);
}
