#include "keeper/task_order.h"

struct node_counts {
    uint32_t unmet, failed; /* Among its needs. */
    uint32_t blocker;       /* Valid while `failed` is not 0. */
    uint32_t readers;
};

struct task_order {
    const struct task_graph *graph;
    struct task_facts *tasks;
    struct node_counts *nodes;
    uint64_t *join_digests;

    /* A ring, which has room because it holds no task twice. */
    uint32_t *changed, first_changed, changed_count;
    bool *is_changed;
};

/* What a node is to those that need it. */
struct node_standing {
    bool met, failed;
    uint32_t blocker;
};

void task_order_touch(struct task_order *order, uint32_t task) {
    if (order->is_changed[task])
        return;
    order->is_changed[task] = true;
    order->changed[(order->first_changed + order->changed_count++) % order->graph->task_count] =
        task;
}

bool task_order_next_changed(struct task_order *order, uint32_t *task) {
    if (order->changed_count == 0)
        return false;
    *task = order->changed[order->first_changed];
    order->is_changed[*task] = false;
    order->first_changed = (order->first_changed + 1) % order->graph->task_count;
    order->changed_count--;
    return true;
}

bool task_order_has_changes(const struct task_order *order) {
    return order->changed_count > 0;
}

/* Who reads what. */

/* Returns whether the node has gained its first reader or lost its last. */
static bool count_reader(struct task_order *order, uint32_t node, int change) {
    uint32_t before = order->nodes[node].readers;
    order->nodes[node].readers += change;
    bool turned = before == 0 || order->nodes[node].readers == 0;
    if (turned && !task_graph_is_join(order->graph, node) && order->tasks[node].held_bytes > 0)
        task_order_touch(order, node);
    return turned;
}

static void count_as_reader(struct task_order *order, uint32_t task, int change) {
    struct graph_edges needs = task_graph_needs(order->graph, task);
    for (uint32_t i = 0; i < needs.count; i++) {
        uint32_t node = needs.items[i].node;
        if (!needs.items[i].reads || !count_reader(order, node, change) ||
            !task_graph_is_join(order->graph, node))
            continue;
        struct graph_edges members = task_graph_needs(order->graph, node);
        for (uint32_t j = 0; j < members.count; j++)
            count_reader(order, members.items[j].node, change);
    }
}

/* Digests are summed, so that a join's follows a change of one of its tasks in constant time. */
static void set_made(struct task_order *order, uint32_t task, uint64_t made) {
    uint64_t change = lineage_weigh(task, made) - lineage_weigh(task, order->tasks[task].made);
    struct graph_edges dependants = task_graph_dependants(order->graph, task);
    for (uint32_t i = 0; change != 0 && i < dependants.count; i++)
        if (task_graph_is_join(order->graph, dependants.items[i].node))
            order->join_digests[dependants.items[i].node - order->graph->task_count] += change;
    order->tasks[task].made = made;
}

uint64_t task_order_inputs(const struct task_order *order, uint32_t task) {
    struct graph_edges needs = task_graph_needs(order->graph, task);
    uint64_t digest = 0;
    for (uint32_t i = 0; order->graph->has_temporaries && i < needs.count; i++) {
        uint32_t node = needs.items[i].node;
        if (needs.items[i].reads)
            digest += task_graph_is_join(order->graph, node)
                          ? order->join_digests[node - order->graph->task_count]
                          : lineage_weigh(node, order->tasks[node].made);
    }
    return digest;
}

/* Who waits for what. */

static struct node_standing standing_of_task(const struct task_facts *facts, uint32_t blocker) {
    return (struct node_standing){facts->state == TASK_SUCCEEDED && !facts->withheld,
                                  task_has_failed(facts->state), blocker};
}

static struct node_standing standing_of_needs(const struct node_counts *counts) {
    return (struct node_standing){counts->unmet == 0, counts->failed > 0, counts->blocker};
}

/* A join's dependants are tasks, so this goes at most two levels deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static void tell_dependants(struct task_order *order, uint32_t node, struct node_standing before,
                            struct node_standing after) {
    if (before.met == after.met && before.failed == after.failed)
        return;
    struct graph_edges dependants = task_graph_dependants(order->graph, node);
    for (uint32_t i = 0; i < dependants.count; i++) {
        uint32_t dependant = dependants.items[i].node;
        struct node_counts *counts = &order->nodes[dependant];
        struct node_standing was = standing_of_needs(counts);
        counts->unmet += before.met - after.met;
        counts->failed += after.failed - before.failed;
        counts->blocker = after.failed ? after.blocker : counts->blocker;
        struct node_standing is = standing_of_needs(counts);
        if (task_graph_is_join(order->graph, dependant))
            tell_dependants(order, dependant, was, is);
        else if (was.met != is.met || was.failed != is.failed)
            task_order_touch(order, dependant);
    }
}

void task_order_note(struct task_order *order, const struct task_row *row) {
    struct task_facts *facts = &order->tasks[row->task];
    struct node_standing before = standing_of_task(facts, NO_TASK);
    int now_reads = (facts->state == TASK_SUCCEEDED) - (row->state == TASK_SUCCEEDED);
    facts->state = row->state;
    /* A former keeper's rows must not undo a success where the record allows no such thing. */
    facts->held_bytes = order->graph->has_temporaries ? row->lineage.held_bytes : 0;
    facts->read = order->graph->has_temporaries ? row->lineage.read : 0;
    facts->relayed &= facts->shown_run == row->shown_run;
    facts->shown_run = row->shown_run;
    set_made(order, row->task, row->lineage.made);
    if (now_reads != 0)
        count_as_reader(order, row->task, now_reads);
    uint32_t blocker = row->state == TASK_SKIPPED ? row->lineage.blocker : row->task;
    tell_dependants(order, row->task, before, standing_of_task(facts, blocker));
    task_order_touch(order, row->task);
}

static void set_withheld(struct task_order *order, uint32_t task, bool withheld) {
    struct task_facts *facts = &order->tasks[task];
    struct node_standing before = standing_of_task(facts, task);
    facts->withheld = withheld;
    tell_dependants(order, task, before, standing_of_task(facts, task));
}

void task_order_withhold(struct task_order *order, uint32_t task) {
    set_withheld(order, task, true);
}

void task_order_end_withholding(struct task_order *order, uint32_t task, bool relayed) {
    order->tasks[task].relayed = relayed;
    set_withheld(order, task, false);
}

void task_order_set_ready(struct task_order *order, uint32_t task, bool ready) {
    order->tasks[task].ready = ready;
}

struct task_order *task_order_new(const struct task_graph *graph) {
    struct task_order *order = g_new(struct task_order, 1);
    *order = (struct task_order){
        .graph = task_graph_ref(graph),
        .tasks = g_new0(struct task_facts, graph->task_count),
        .nodes = g_new0(struct node_counts, graph->node_count),
        .join_digests = g_new0(uint64_t, graph->node_count - graph->task_count),
        .changed = g_new(uint32_t, graph->task_count),
        .is_changed = g_new0(bool, graph->task_count),
    };
    for (uint32_t node = 0; node < graph->node_count; node++)
        order->nodes[node].unmet = task_graph_needs(graph, node).count;
    for (uint32_t task = 0; task < graph->task_count; task++) {
        count_as_reader(order, task, 1);
        task_order_touch(order, task);
    }
    return order;
}

void task_order_free(struct task_order *order) {
    if (order == NULL)
        return;
    task_graph_unref(order->graph);
    g_free(order->tasks);
    g_free(order->nodes);
    g_free(order->join_digests);
    g_free(order->changed);
    g_free(order->is_changed);
    g_free(order);
}

const struct task_graph *task_order_graph(const struct task_order *order) {
    return order->graph;
}

const struct task_facts *task_order_facts(const struct task_order *order, uint32_t task) {
    return &order->tasks[task];
}

bool task_order_needs_are_met(const struct task_order *order, uint32_t task) {
    return order->nodes[task].unmet == 0;
}

uint32_t task_order_blocker(const struct task_order *order, uint32_t task) {
    return order->nodes[task].failed > 0 ? order->nodes[task].blocker : NO_TASK;
}

uint32_t task_order_readers(const struct task_order *order, uint32_t task) {
    return order->nodes[task].readers;
}
