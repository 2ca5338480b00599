/* The part of task_graph.h that writes a graph. */
#include "market/task_graph.h"

#include <stdlib.h>

enum { NUMBER_BYTES_MAX = 10, RESULT_BYTES_BESIDE_MANIFEST = 256 };

struct written_need {
    uint32_t node;
    struct graph_edge edge;
};

struct graph_writer {
    GPtrArray *terms;       /* Of GBytes. */
    GHashTable *terms_seen; /* Their indices, plus 1. */
    GArray *groups, *steps, *needs;
    uint32_t node_count;
};

struct graph_writer *graph_writer_new(void) {
    struct graph_writer *writer = g_new(struct graph_writer, 1);
    *writer = (struct graph_writer){
        .terms = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
        .terms_seen = g_hash_table_new(g_bytes_hash, g_bytes_equal),
        .groups = g_array_new(false, false, sizeof(uint32_t)),
        .steps = g_array_new(false, false, sizeof(struct graph_step)),
        .needs = g_array_new(false, false, sizeof(struct written_need)),
    };
    return writer;
}

void graph_writer_free(struct graph_writer *writer) {
    if (writer == NULL)
        return;
    g_hash_table_unref(writer->terms_seen);
    g_ptr_array_unref(writer->terms);
    g_array_unref(writer->groups);
    g_array_unref(writer->steps);
    g_array_unref(writer->needs);
    g_free(writer);
}

uint32_t graph_writer_add_group(struct graph_writer *writer, uint32_t limit) {
    return g_array_append_val(writer->groups, limit)->len - 1;
}

static uint32_t index_of_terms(struct graph_writer *writer, const struct terms *terms) {
    uint8_t buffer[STEP_TERMS_BYTES_MAX];
    struct bytes encoded = step_terms_encode(terms, buffer);
    g_autoptr(GBytes) key = g_bytes_new(encoded.data, encoded.size);
    if (!g_hash_table_contains(writer->terms_seen, key)) {
        g_ptr_array_add(writer->terms, g_bytes_ref(key));
        g_hash_table_insert(writer->terms_seen, key, GUINT_TO_POINTER(writer->terms->len));
    }
    return GPOINTER_TO_UINT(g_hash_table_lookup(writer->terms_seen, key)) - 1;
}

uint32_t graph_writer_add_step(struct graph_writer *writer, const struct terms *terms,
                               int32_t priority, uint32_t group) {
    struct graph_step step = {writer->node_count, terms->task_count, index_of_terms(writer, terms),
                              priority, group};
    g_array_append_val(writer->steps, step);
    writer->node_count = MIN(writer->node_count + step.task_count, WORKFLOW_TASKS_MAX + 1);
    return step.first_task;
}

uint32_t graph_writer_add_join(struct graph_writer *writer) {
    return writer->node_count++;
}

void graph_writer_add_need(struct graph_writer *writer, uint32_t node, uint32_t needed,
                           bool reads) {
    const struct graph_step *last =
        &g_array_index(writer->steps, struct graph_step, writer->steps->len - 1);
    bool of_join = node >= last->first_task + last->task_count;
    g_array_append_vals(writer->needs, &(struct written_need){node, {needed, reads || of_join}}, 1);
}

/* Of two edges between the same nodes, one that reads comes first. */
static int need_order(const void *a, const void *b) {
    const struct written_need *left = a, *right = b;
    if (left->node != right->node)
        return left->node < right->node ? -1 : 1;
    if (left->edge.node != right->edge.node)
        return left->edge.node < right->edge.node ? -1 : 1;
    return (int)right->edge.reads - (int)left->edge.reads;
}

/* A counting sort by node. One node's edges mostly come in order, so the whole is linear. */
static void sort_by_node(GArray *array, uint32_t node_count) {
    struct written_need *needs = (void *)array->data;
    g_autofree struct written_need *given = g_memdup2(needs, array->len * sizeof *needs);
    uint32_t *ends = g_new0(uint32_t, node_count + 2);
    for (guint i = 0; i < array->len; i++)
        ends[MIN(given[i].node, node_count) + 1]++;
    for (uint32_t node = 0; node < node_count; node++)
        ends[node + 1] += ends[node];
    for (guint i = 0; i < array->len; i++)
        needs[ends[MIN(given[i].node, node_count)]++] = given[i];
    for (uint32_t node = 0, first = 0; node < node_count; first = ends[node++]) {
        uint32_t next = first + 1;
        while (next < ends[node] && need_order(&needs[next - 1], &needs[next]) <= 0)
            next++;
        if (next < ends[node])
            qsort(&needs[first], ends[node] - first, sizeof *needs, need_order);
    }
    g_free(ends);
}

static void sort_needs(GArray *array, uint32_t node_count) {
    sort_by_node(array, node_count);
    struct written_need *needs = (void *)array->data;
    guint count = 0;
    for (guint i = 0; i < array->len; i++)
        if (count == 0 || needs[i].node != needs[count - 1].node ||
            needs[i].edge.node != needs[count - 1].edge.node)
            needs[count++] = needs[i];
    g_array_set_size(array, count);
}

static void write_steps(struct wire *wire, const struct graph_writer *writer) {
    wire_u32(wire, &writer->terms->len);
    for (guint i = 0; i < writer->terms->len; i++) {
        struct bytes terms = {0};
        terms.data = g_bytes_get_data(writer->terms->pdata[i], &terms.size);
        wire_bytes(wire, &terms, STEP_TERMS_BYTES_MAX);
    }
    wire_u32(wire, &writer->groups->len);
    for (guint i = 0; i < writer->groups->len; i++)
        wire_u32(wire, &g_array_index(writer->groups, uint32_t, i));
    wire_u32(wire, &writer->steps->len);
    for (guint i = 0; i < writer->steps->len; i++)
        graph_step_wire(wire, &g_array_index(writer->steps, struct graph_step, i));
}

static void write_needs(struct wire *wire, struct graph_writer *writer) {
    struct written_need *needs = (void *)writer->needs->data;
    wire_u32(wire, &writer->node_count);
    wire_u32(wire, &writer->needs->len);
    for (uint32_t node = 0, next = 0; node < writer->node_count; node++) {
        uint32_t count = 0, lowest = 0;
        while (next + count < writer->needs->len && needs[next + count].node == node)
            count++;
        for (wire_u32(wire, &count); count > 0; count--, next++) {
            graph_edge_wire(wire, &needs[next].edge, lowest);
            lowest = needs[next].edge.node + 1;
        }
    }
}

const struct task_graph *graph_writer_finish(struct graph_writer *writer, bool has_temporaries,
                                             GArray *cycle) {
    sort_needs(writer->needs, writer->node_count);
    size_t numbers = 8 + writer->groups->len + 4 * (size_t)writer->steps->len + writer->node_count +
                     writer->needs->len + writer->terms->len;
    size_t capacity =
        numbers * NUMBER_BYTES_MAX + (size_t)writer->terms->len * STEP_TERMS_BYTES_MAX;
    g_autofree uint8_t *buffer = g_malloc(capacity);
    struct wire wire = wire_writer(buffer, capacity);
    wire_bool(&wire, &has_temporaries);
    write_steps(&wire, writer);
    write_needs(&wire, writer);
    wire_u32(&wire, &(uint32_t){0}); /* No task is reused. */
    graph_writer_free(writer);
    return wire_complete(&wire) ? task_graph_open(wire_so_far(&wire), cycle) : NULL;
}

const struct task_graph *task_graph_with_reused(const struct task_graph *graph,
                                                const struct reused_task *reused, uint32_t count) {
    size_t capacity = graph->reused_offset + NUMBER_BYTES_MAX;
    for (uint32_t i = 0; i < count; i++)
        capacity += RESULT_BYTES_BESIDE_MANIFEST + reused[i].result.manifest.size;
    g_autofree uint8_t *buffer = g_malloc(capacity);
    struct wire wire = wire_writer(buffer, capacity);
    wire_raw(&wire, (void *)graph->encoded.data, graph->reused_offset);
    wire_u32(&wire, &count);
    for (uint32_t i = 0; i < count; i++) {
        struct reused_task copy = reused[i];
        reused_task_wire(&wire, &copy);
    }
    return wire_complete(&wire) ? task_graph_open(wire_so_far(&wire), NULL) : NULL;
}
