#include "emulator/virtual/task_files.h"

#include "emulator/virtual/crypto.h"
#include "emulator/virtual/links.h"
#include "emulator/virtual/operation.h"

static struct emulated_manifest manifest_of(const struct result *result) {
    struct emulated_manifest manifest = {0};
    if (result->manifest.size > 0)
        memcpy(&manifest, result->manifest.data, MIN(result->manifest.size, sizeof manifest));
    return manifest;
}

uint64_t task_files_answer(const struct result *result) {
    return manifest_of(result).answer;
}

static void fill_from_manifest(const struct terms *terms, struct result *result) {
    struct emulated_manifest manifest = manifest_of(result);
    bool counts = terms->step_count > 0 && result_succeeded(result);
    result->held_bytes = counts ? manifest.held_bytes : 0;
    result->made = counts ? random_branch((struct random){0}, manifest.answer).state : 0;
}

struct result task_files_result(const struct terms *terms, const struct run_plan *plan,
                                struct emulated_manifest *manifest) {
    *manifest = (struct emulated_manifest){plan->answer, plan->temporary_bytes};
    struct result result = {
        .outcome = plan->outcome,
        .code = plan->code,
        .run_us = plan->length_us,
        .cpu_us = plan->length_us,
        .file_bytes = plan->output_bytes,
        .manifest = {(const uint8_t *)manifest,
                     manifest->held_bytes > 0 ? sizeof *manifest : sizeof manifest->answer},
    };
    fill_from_manifest(terms, &result);
    return result;
}

bool task_files_match(const struct terms *terms, const struct result *result) {
    struct result expected = *result;
    fill_from_manifest(terms, &expected);
    return result->made == expected.made && result->held_bytes == expected.held_bytes &&
           result->held_bytes <= BLOB_BYTES_MAX;
}

static struct blob blob_of(const struct id *job, uint32_t task, uint64_t answer, uint64_t size,
                           bool is_temporary) {
    uint64_t name[] = {0, task, answer, size, is_temporary};
    memcpy(name, job, sizeof *name);
    struct blob blob = {.size = size};
    crypto_stand_in_hash((struct bytes){(const uint8_t *)name, sizeof name}, &blob.id);
    return blob;
}

struct task_files task_files_of(const struct id *job, uint32_t task, const struct result *result) {
    uint64_t answer = task_files_answer(result);
    return (struct task_files){
        .task = task,
        .known = true,
        .answer = answer,
        .outputs = blob_of(job, task, answer, result->file_bytes, false),
        .temporaries = blob_of(job, task, answer, result->held_bytes, true),
    };
}

/* Listing. */

static const struct task_graph *graph_of(const struct node *node, const struct call *call) {
    return node->testnet->hooks->graph_of(node->testnet->owner, call);
}

bool task_files_are_read_by(const struct node *node, const struct run_request *request) {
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
    struct task_files files;
};

static void follow_shown_run(void *owner, const struct row *row) {
    struct lookup *lookup = owner;
    if (row->kind == ROW_TASK) {
        struct run_row shown = {
            .job = row->task.job, .task = row->task.task, .run = row->task.shown_run};
        disk_find(lookup->disk, &(struct row){.kind = ROW_RUN, .run = shown}, follow_shown_run,
                  lookup);
    } else if (row->run.has_result && result_succeeded(&row->run.result)) {
        lookup->files = task_files_of(&row->run.job, row->run.task, &row->run.result);
    }
}

GArray *task_files_list(const struct node *node, const struct run_request *request) {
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
    GArray *list = g_array_sized_new(false, false, sizeof(struct task_files), producers->len);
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
