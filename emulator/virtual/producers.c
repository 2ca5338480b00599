#include "emulator/virtual/producers.h"

#include "emulator/virtual/links.h"
#include "emulator/virtual/manifest.h"
#include "emulator/virtual/operation.h"

static const struct task_graph *graph_of(const struct node *node, const struct call *call) {
    return node->testnet->hooks->graph_of(node->testnet->owner, call);
}

bool producers_exist(const struct node *node, const struct run_request *request) {
    if (request->call->terms.step_count == 0)
        return false;
    struct graph_edges needs = task_graph_needs(graph_of(node, request->call), request->task);
    for (uint32_t i = 0; i < needs.count; i++)
        if (needs.items[i].reads)
            return true;
    return false;
}

struct lookup {
    struct disk *disk;
    struct made_files files;
};

static void follow_shown_run(void *owner, const struct row *row) {
    struct lookup *lookup = owner;
    if (row->kind == ROW_TASK) {
        struct run_row shown = {
            .job = row->task.job, .task = row->task.task, .run = row->task.shown_run};
        disk_find(lookup->disk, &(struct row){.kind = ROW_RUN, .run = shown}, follow_shown_run,
                  lookup);
    } else if (row->run.has_result && result_succeeded(&row->run.result)) {
        lookup->files = manifest_files(&row->run.job, row->run.task, &row->run.result);
    }
}

GArray *producers_list(const struct node *node, const struct run_request *request) {
    bool is_own = request->keeper == LINK_SELF;
    if (!is_own && !links_flowing(node, request->keeper))
        return NULL;
    const struct node *keeper = is_own ? node : links_remote(node, request->keeper);
    const struct id *job = &request->call->id;
    if (!peer_link_has_run(keeper->peer,
                           is_own ? LINK_SELF : links_remote_id(node, request->keeper), job,
                           request->task, request->run))
        return NULL;
    g_autoptr(GArray) producers =
        task_graph_producers(graph_of(node, request->call), request->task);
    GArray *list = g_array_sized_new(false, false, sizeof(struct made_files), producers->len);
    for (unsigned i = 0; i < producers->len; i++) {
        struct lookup lookup = {keeper->disk, {.task = g_array_index(producers, uint32_t, i)}};
        disk_find(keeper->disk,
                  &(struct row){.kind = ROW_TASK, .task = {.job = *job, .task = lookup.files.task}},
                  follow_shown_run, &lookup);
        g_array_append_val(list, lookup.files);
    }
    return list;
}

/* Reading the graph. */

struct graph_operation {
    struct operation operation;
    const struct task_graph *graph; /* The user's, which outlives the testnet. */
};

static void report_graph(struct operation *operation) {
    struct node *node = operation->node;
    peer_on_graph(node_enter(node), operation->ticket,
                  ((struct graph_operation *)operation)->graph);
    operation_free(operation);
    node_leave(node);
}

static const struct operation_kind graph_kind = {sizeof(struct graph_operation), report_graph,
                                                 NULL};

void virtual_read_graph(void *context, ticket effect, const struct call *call) {
    struct node *node = context;
    struct graph_operation *reading =
        operation_new(node, &graph_kind, effect, node_now(node) + node->commit_us / 2);
    reading->graph = graph_of(node, call);
}
