#include "job/workflow/step_links.h"

struct link_search {
    const struct task_graph *graph;
    /* For each step and each join, the last step that was found to need it, plus 1. */
    uint32_t *step_marks, *join_marks;
    size_t links_left;
};

static void add_needs(struct link_search *search, uint32_t step, uint32_t node, GArray *links) {
    const struct task_graph *graph = search->graph;
    struct graph_edges needs = task_graph_needs(graph, node);
    /* Many steps may share a join, and most joins are of one step's tasks. */
    if (task_graph_is_join(graph, node) &&
        task_graph_step_of(graph, needs.items[0].node) ==
            task_graph_step_of(graph, needs.items[needs.count - 1].node))
        needs.count = 1;
    for (uint32_t i = 0; i < needs.count && (search->links_left > 0 || links->len == 0); i++) {
        uint32_t needed = needs.items[i].node;
        bool is_join = task_graph_is_join(graph, needed);
        uint32_t other = is_join ? 0 : task_graph_step_of(graph, needed);
        uint32_t *mark =
            is_join ? &search->join_marks[needed - graph->task_count] : &search->step_marks[other];
        if (*mark == step + 1)
            continue;
        *mark = step + 1;
        if (is_join) {
            add_needs(search, step, needed, links);
        } else if (other != step) {
            g_array_append_val(links, other);
            search->links_left -= search->links_left > 0;
        }
    }
}

GPtrArray *step_links_find(const struct task_graph *graph, size_t links_max) {
    uint32_t *step_marks = g_new0(uint32_t, graph->step_count);
    uint32_t *join_marks = g_new0(uint32_t, graph->node_count - graph->task_count + 1);
    struct link_search search = {graph, step_marks, join_marks, links_max};
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (uint32_t i = 0; i < graph->step_count; i++) {
        GArray *links = g_array_new(false, false, sizeof(uint32_t));
        for (uint32_t task = 0; task < graph->steps[i].task_count; task++)
            add_needs(&search, i, graph->steps[i].first_task + task, links);
        g_ptr_array_add(all, links);
    }
    g_free(step_marks);
    g_free(join_marks);
    return all;
}
