#include "emulator/virtual/runs.h"

#include "emulator/virtual/crypto.h"
#include "emulator/virtual/links.h"
#include "emulator/virtual/network.h"
#include "emulator/virtual/operation.h"

#define TRANSFER_RETRY_US SECOND_US

enum run_phase { RUN_FETCHING, RUN_RUNNING, RUN_STOPPED };

struct run_operation {
    struct operation operation;
    struct run_request request;
    enum run_phase phase;
    bool downloads, refused, has_run;
    struct run_plan plan;
};

struct collection_operation {
    struct operation operation;
    link_id from; /* LINK_SELF if there is nothing to download. */
    bool has_bytes, refused;
    struct collected_files files;
    struct id digest;
};

enum transfer { TRANSFER_DONE, TRANSFER_STALLED, TRANSFER_BROKEN };

static int64_t download_end_us(struct node *node, link_id link, uint64_t size) {
    struct node *source = links_remote(node, link);
    return source ? network_download_us(source, node, size) : node_now(node);
}

struct access_question {
    const struct node *asker, *source;
    link_id link; /* As the source numbers it. */
    const struct id *job;
    enum files_access access;
};

static void ask_access(void *owner, const struct row *stored) {
    struct access_question *question = owner;
    question->access = peer_file_access(question->source->peer, question->link,
                                        &node_contact(question->asker)->key, question->job, NULL,
                                        stored ? &stored->job : NULL)
                           .access;
}

/* Whether the peer at the other end would refuse the files. One that is down refuses nothing: its
 * link breaks instead. */
static bool is_refused(const struct node *node, link_id link, const struct id *job,
                       enum files_access needed) {
    const struct node *source = links_remote(node, link);
    if (!source || !source->peer)
        return false;
    struct access_question question = {node, source, links_remote_id(node, link), job, 0};
    ask_access(&question, NULL);
    if (question.access < needed && source->disk)
        disk_find(source->disk, &(struct row){.kind = ROW_JOB, .job.id = *job}, ask_access,
                  &question);
    return question.access < needed;
}

/* Called when a download should end. If it has stalled, the operation is scheduled again. */
static enum transfer check_download(struct operation *operation, link_id link) {
    if (link == LINK_SELF || links_flowing(operation->node, link))
        return TRANSFER_DONE;
    if (!links_remote(operation->node, link))
        return TRANSFER_BROKEN;
    operation_schedule(operation, node_now(operation->node) + TRANSFER_RETRY_US);
    return TRANSFER_STALLED;
}

static void mark_stopped(struct run_operation *run) {
    struct testnet *testnet = run->operation.node->testnet;
    if (run->phase == RUN_RUNNING && testnet->hooks->run_ended)
        testnet->hooks->run_ended(testnet->owner, run->operation.node, &run->plan);
    run->phase = RUN_STOPPED;
}

static void free_and_report(struct run_operation *run, const struct result *result) {
    struct node *node = run->operation.node;
    ticket effect = run->operation.ticket;
    operation_free(&run->operation);
    peer_on_run_ended(node_enter(node), effect, result);
    node_leave(node);
}

static void begin(struct run_operation *run) {
    struct node *node = run->operation.node;
    const struct terms *terms = &run->request.call->terms;
    node->package = terms->package;
    run->phase = RUN_RUNNING;
    run->has_run = true;
    node->testnet->hooks->run_starting(node->testnet->owner, node, &run->request, &run->plan);
    if (terms->time_limit_us > 0 && run->plan.length_us > terms->time_limit_us) {
        run->plan.length_us = terms->time_limit_us;
        run->plan.outcome = OUTCOME_TIME_LIMIT;
    }
    bool hangs = run->plan.length_us == NEVER_US;
    operation_schedule(&run->operation, hangs ? NEVER_US : node_now(node) + run->plan.length_us);
    peer_on_run_started(node_enter(node), run->operation.ticket);
    node_leave(node);
}

static void finish(struct run_operation *run) {
    struct run_plan plan = run->plan;
    mark_stopped(run);
    free_and_report(run, &(struct result){
                             .outcome = plan.outcome,
                             .code = plan.code,
                             .run_us = plan.length_us,
                             .cpu_us = plan.length_us,
                             .file_bytes = plan.output_bytes,
                             .manifest = {(const uint8_t *)&plan.answer, sizeof plan.answer},
                         });
}

static void advance_run(struct operation *operation) {
    struct run_operation *run = (struct run_operation *)operation;
    if (run->phase == RUN_RUNNING) {
        finish(run);
        return;
    }
    if (run->phase == RUN_STOPPED) {
        struct run_plan plan = run->plan;
        struct bytes printed = {(const uint8_t *)&plan.answer,
                                run->has_run ? sizeof plan.answer : 0};
        free_and_report(run, &(struct result){.outcome = OUTCOME_STOPPED, .manifest = printed});
        return;
    }
    enum transfer transfer =
        run->refused ? TRANSFER_BROKEN
                     : check_download(operation, run->downloads ? run->request.keeper : LINK_SELF);
    if (transfer == TRANSFER_DONE)
        begin(run);
    else if (transfer == TRANSFER_BROKEN)
        free_and_report(
            run, &(struct result){.outcome = OUTCOME_SELLER_FAULT, .detail = "the link broke"});
}

static void clear_run(struct operation *operation) {
    struct run_operation *run = (struct run_operation *)operation;
    mark_stopped(run);
    call_unref(run->request.call);
}

static const struct operation_kind run_kind = {sizeof(struct run_operation), advance_run,
                                               clear_run};

void runs_start(void *context, ticket effect, const struct run_request *request) {
    struct node *node = context;
    const struct terms *terms = &request->call->terms;
    bool downloads = !id_equal(&node->package, &terms->package);
    int64_t due_us =
        downloads ? download_end_us(node, request->keeper, terms->package_bytes) : node_now(node);
    struct run_operation *run = operation_new(node, &run_kind, effect, due_us);
    run->request = *request;
    run->downloads = downloads;
    run->refused =
        downloads && is_refused(node, request->keeper, &request->call->id, FILES_ACCESS_INPUTS);
    call_ref(request->call);
}

void runs_stop(void *context, ticket effect) {
    struct node *node = context;
    for (GList *at = node->operations.head; at; at = at->next) {
        struct operation *operation = at->data;
        if (operation->kind == &run_kind && operation->ticket == effect) {
            struct run_operation *run = (struct run_operation *)operation;
            mark_stopped(run);
            operation_schedule(operation, node_now(node) + run->plan.stop_us);
        }
    }
}

static enum collect_status store_files(const struct collection_operation *collection) {
    struct node *node = collection->operation.node;
    const struct testnet *testnet = node->testnet;
    if (node->disk_full && collection->has_bytes)
        return COLLECT_NO_ROOM;
    return !testnet->hooks->collected ||
                   testnet->hooks->collected(testnet->owner, node, &collection->files)
               ? COLLECTED
               : COLLECT_REJECTED;
}

static void advance_collection(struct operation *operation) {
    struct collection_operation collection = *(struct collection_operation *)operation;
    enum transfer transfer =
        collection.refused ? TRANSFER_BROKEN : check_download(operation, collection.from);
    if (transfer == TRANSFER_STALLED)
        return;
    operation_free(operation);
    peer_on_collected(node_enter(collection.operation.node), collection.operation.ticket,
                      transfer == TRANSFER_DONE ? store_files(&collection) : COLLECT_BROKEN,
                      &collection.digest);
    node_leave(collection.operation.node);
}

static const struct operation_kind collection_kind = {sizeof(struct collection_operation),
                                                      advance_collection, NULL};

void runs_collect(void *context, ticket effect, const struct collect_request *request) {
    struct node *node = context;
    const struct result *result = request->result;
    uint64_t size = result ? result->file_bytes : request->call->terms.package_bytes;
    /* Small outputs came with the result itself. */
    link_id from = result && size == 0 ? LINK_SELF : request->from;
    struct collection_operation *collection =
        operation_new(node, &collection_kind, effect, download_end_us(node, from, size));
    collection->from = from;
    collection->has_bytes = size > 0;
    collection->refused = is_refused(node, from, &request->call->id,
                                     result ? FILES_ACCESS_RESULTS : FILES_ACCESS_INPUTS);
    collection->files = (struct collected_files){request->kind, request->call->id, request->task,
                                                 result && result_succeeded(result), 0};
    if (result && result->manifest.size == sizeof collection->files.answer)
        memcpy(&collection->files.answer, result->manifest.data, result->manifest.size);
    if (result) {
        crypto_stand_in_hash(result->manifest, &collection->digest);
        collection->digest.bytes[0] ^= result->outcome;
        collection->digest.bytes[1] ^= result->code;
    }
}
