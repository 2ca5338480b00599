#include "keeper/task_groups.h"

#include "base/member.h"
#include "market/outbox.h"

struct task_group {
    uint32_t limit, placed;
    GTree *waiting; /* By turn_of. NULL until a task waits. */
    struct member in_changed;
};

struct task_groups {
    const struct task_graph *graph;
    struct task_group *groups;
    bool *has_place; /* By task. */
    GQueue changed;
};

struct task_groups *task_groups_new(const struct task_graph *graph) {
    struct task_groups *groups = g_new(struct task_groups, 1);
    *groups = (struct task_groups){
        .graph = graph,
        .groups = g_new(struct task_group, graph->group_count),
        .has_place = g_new0(bool, graph->group_count > 0 ? graph->task_count : 0),
    };
    for (uint32_t i = 0; i < graph->group_count; i++)
        groups->groups[i] = (struct task_group){.limit = graph->group_limits[i],
                                                .in_changed = member_of(&groups->groups[i])};
    return groups;
}

void task_groups_free(struct task_groups *groups) {
    for (uint32_t i = 0; i < groups->graph->group_count; i++)
        g_clear_pointer(&groups->groups[i].waiting, g_tree_unref);
    g_free(groups->groups);
    g_free(groups->has_place);
    g_free(groups);
}

/* NULL for none. `turn` orders the tasks that wait: by priority, and then by index. */
static struct task_group *group_of(const struct task_groups *groups, uint32_t task, void **turn) {
    const struct task_graph *graph = groups->graph;
    const struct graph_step *step =
        graph->group_count > 0 ? &graph->steps[task_graph_step_of(graph, task)] : NULL;
    if (step == NULL || step->group == NO_GROUP)
        return NULL;
    *turn = GSIZE_TO_POINTER((uint64_t)((int64_t)PRIORITY_MAX - step->priority) << 32 | task);
    return &groups->groups[step->group];
}

static void place(struct task_groups *groups, struct task_group *group, void *turn) {
    g_tree_remove(group->waiting, turn);
    groups->has_place[(uint32_t)GPOINTER_TO_SIZE(turn)] = true;
    group->placed++;
}

bool task_groups_ask(struct task_groups *groups, uint32_t task, bool at_work) {
    void *turn;
    struct task_group *group = group_of(groups, task, &turn);
    if (group == NULL || groups->has_place[task])
        return true;
    if (group->waiting == NULL)
        group->waiting = g_tree_new_with_data(number_order, NULL);
    if (at_work)
        place(groups, group, turn);
    else
        g_tree_insert(group->waiting, turn, NULL);
    member_join(&group->in_changed, &groups->changed);
    return at_work;
}

void task_groups_leave(struct task_groups *groups, uint32_t task) {
    void *turn;
    struct task_group *group = group_of(groups, task, &turn);
    if (group == NULL || group->waiting == NULL)
        return;
    g_tree_remove(group->waiting, turn);
    group->placed -= groups->has_place[task];
    groups->has_place[task] = false;
    member_join(&group->in_changed, &groups->changed);
}

bool task_groups_admit_next(struct task_groups *groups, uint32_t *task) {
    EACH_MEMBER (struct task_group, group, &groups->changed) {
        GTreeNode *first = g_tree_node_first(group->waiting);
        if (first != NULL && group->placed < group->limit) {
            *task = (uint32_t)GPOINTER_TO_SIZE(g_tree_node_key(first));
            place(groups, group, g_tree_node_key(first));
            return true;
        }
        member_leave(&group->in_changed);
    }
    return false;
}
