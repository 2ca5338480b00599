#include "emulator/virtual/runs.h"

#include "emulator/virtual/arrivals.h"
#include "emulator/virtual/cache.h"
#include "emulator/virtual/crypto.h"
#include "emulator/virtual/downloads.h"
#include "emulator/virtual/holdings.h"
#include "emulator/virtual/links.h"
#include "emulator/virtual/manifest.h"
#include "emulator/virtual/producers.h"
#include "emulator/virtual/transfer.h"

enum run_phase { RUN_FETCHING_PACKAGE, RUN_FETCHING_INPUTS, RUN_RUNNING, RUN_STOPPED };

struct run_operation {
    struct operation operation;
    struct run_request request;
    enum run_phase phase;
    bool downloads, lists, refused, has_run;
    GArray *read; /* The struct made_files that the keeper has listed, if it `lists`. */
    struct run_inputs *inputs;
    struct run_plan plan;
};

struct collection_operation {
    struct transfer transfer; /* Its link is LINK_SELF if there is nothing to download. */
    bool refused;
    struct collected_files files;
    struct id digest;
    bool malformed;
    struct blob temporaries; /* Those that it collects. */
    /* A package comes in steps, so that sellers can have its first part before the rest is here. */
    struct arrival arrival;
    uint32_t steps, steps_done;
};

/* Whether the peer at the other end would refuse the files. One that is down refuses nothing: its
 * link breaks instead. */
static bool is_refused(const struct node *node, link_id link, const struct id *job,
                       enum files_access needed) {
    const struct node *source = links_remote(node, link);
    return source && source->peer && transfer_access(node, link, job, NULL).access < needed;
}

static void mark_stopped(struct run_operation *run) {
    struct testnet *testnet = run->operation.node->testnet;
    if (run->phase == RUN_RUNNING && testnet->hooks->run_ended)
        testnet->hooks->run_ended(testnet->owner, run->operation.node, &run->plan);
    run->phase = RUN_STOPPED;
    g_clear_pointer(&run->inputs, run_inputs_free);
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
    run->phase = RUN_RUNNING;
    run->has_run = true;
    run->plan.read = run->read;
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
    const struct call *call = run->request.call;
    struct emulated_manifest manifest;
    struct result result = manifest_result(&call->terms, &run->plan, &manifest);
    if (call->terms.step_count > 0 && result_succeeded(&result))
        holdings_note_made(run->operation.node, &run->request, &result);
    mark_stopped(run);
    free_and_report(run, &result);
}

static void fail_to_fetch(struct run_operation *run) {
    free_and_report(run,
                    &(struct result){.outcome = OUTCOME_SELLER_FAULT, .detail = "the link broke"});
}

static void begin_if_inputs_are_here(struct run_operation *run) {
    enum inputs_state state = run_inputs_state(run->inputs);
    if (state == INPUTS_HERE)
        begin(run);
    else if (state == INPUTS_FAILED)
        fail_to_fetch(run);
    else if (state == INPUTS_LOST)
        free_and_report(run, &(struct result){.outcome = OUTCOME_INPUT_LOST});
}

static bool has_other_terms_than_its_step(const struct run_operation *run) {
    const struct testnet *testnet = run->operation.node->testnet;
    const struct call *call = run->request.call;
    return call->terms.step_count > 0 &&
           !task_graph_allows(testnet->hooks->graph_of(testnet->owner, call), call,
                              run->request.task);
}

static void fetch_inputs(struct run_operation *run) {
    run->read = run->lists ? producers_list(run->operation.node, &run->request) : NULL;
    if (run->lists && !run->read) {
        fail_to_fetch(run);
    } else if (has_other_terms_than_its_step(run)) {
        free_and_report(run, &(struct result){.outcome = OUTCOME_BAD_INPUT});
    } else {
        run->phase = RUN_FETCHING_INPUTS;
        run->inputs = run_inputs_new(&run->operation, &run->request, run->read);
        begin_if_inputs_are_here(run);
    }
}

/* The package itself is small, and so is the list of other tasks' files. They take one round trip.
 */
static void advance_package(struct run_operation *run) {
    struct node *node = run->operation.node;
    link_id link = run->downloads || run->lists ? run->request.keeper : LINK_SELF;
    if (run->refused || (link != LINK_SELF && !links_remote(node, link))) {
        fail_to_fetch(run);
    } else if (link != LINK_SELF && !links_flowing(node, link)) {
        operation_schedule(&run->operation, node_now(node) + TRANSFER_CHECK_US);
    } else {
        node->package = run->request.call->terms.package;
        fetch_inputs(run);
    }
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
    if (run->phase == RUN_FETCHING_PACKAGE)
        advance_package(run);
    else
        begin_if_inputs_are_here(run);
}

static void clear_run(struct operation *operation) {
    struct run_operation *run = (struct run_operation *)operation;
    mark_stopped(run);
    g_clear_pointer(&run->read, g_array_unref);
    call_unref(run->request.call);
}

static const struct operation_kind run_kind = {sizeof(struct run_operation), advance_run,
                                               clear_run};

void runs_start(void *context, ticket effect, const struct run_request *request) {
    struct node *node = context;
    const struct terms *terms = &request->call->terms;
    bool downloads = !id_equal(&node->package, &terms->package);
    bool lists = producers_exist(node, request);
    int64_t due_us = downloads || lists ? links_reply_us(node, request->keeper) : node_now(node);
    struct run_operation *run = operation_new(node, &run_kind, effect, due_us);
    run->request = *request;
    run->downloads = downloads;
    run->lists = lists;
    run->refused =
        downloads && is_refused(node, request->keeper, &request->call->id, FILES_ACCESS_INPUTS);
    call_ref(request->call);
}

void runs_stop(void *context, ticket effect, bool grace) {
    (void)grace;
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
    struct node *node = collection->transfer.operation.node;
    const struct testnet *testnet = node->testnet;
    if (node->disk_full && collection->files.bytes > 0)
        return COLLECT_NO_ROOM;
    if (collection->malformed ||
        (testnet->hooks->collected &&
         !testnet->hooks->collected(testnet->owner, node, &collection->files)))
        return COLLECT_REJECTED;
    if (collection->temporaries.size > 0)
        holdings_note_collected(node, &collection->files, &collection->temporaries);
    return COLLECTED;
}

static enum transfer_state receive(struct collection_operation *collection) {
    enum transfer_state state;
    while ((state = transfer_advance(&collection->transfer, false)) == TRANSFER_DONE &&
           ++collection->steps_done < collection->steps) {
        collection->arrival.share = (double)collection->steps_done / collection->steps;
        collection->transfer.left_bytes = (double)collection->files.bytes / collection->steps;
    }
    return state;
}

static void advance_collection(struct operation *operation) {
    struct collection_operation *collection = (struct collection_operation *)operation;
    enum transfer_state state = collection->refused ? TRANSFER_BROKEN : TRANSFER_DONE;
    if (!collection->refused && collection->transfer.link != LINK_SELF)
        state = receive(collection);
    if (state != TRANSFER_DONE && state != TRANSFER_BROKEN)
        return;
    struct node *node = operation->node;
    ticket effect = operation->ticket;
    struct id digest = collection->digest;
    enum collect_status status = state == TRANSFER_DONE ? store_files(collection) : COLLECT_BROKEN;
    operation_free(operation);
    peer_on_collected(node_enter(node), effect, status, &digest);
    node_leave(node);
}

static void clear_collection(struct operation *operation) {
    arrival_end(operation->node, &((struct collection_operation *)operation)->arrival);
    transfer_clear((struct transfer *)operation);
}

static const struct operation_kind collection_kind = {sizeof(struct collection_operation),
                                                      advance_collection, clear_collection};

static void accept_package(struct operation *operation) {
    struct operation accepted = *operation;
    operation_free(operation);
    peer_on_package_accepted(node_enter(accepted.node), accepted.ticket);
    node_leave(accepted.node);
}

static const struct operation_kind acceptance_kind = {sizeof(struct operation), accept_package,
                                                      NULL};

static void pass_on_as_it_comes(struct collection_operation *collection) {
    enum { STEPS_MAX = 128 };
    const struct operation *operation = &collection->transfer.operation;
    const struct collected_files *files = &collection->files;
    collection->steps = MIN(chunk_count(files->bytes), (uint32_t)STEPS_MAX);
    collection->transfer.left_bytes /= collection->steps;
    collection->arrival.job = files->job;
    collection->arrival.step_us =
        microseconds_of(collection->transfer.left_bytes /
                        MIN(files->from->bytes_per_s, operation->node->bytes_per_s));
    arrival_begin(operation->node, &collection->arrival);
    operation_new(operation->node, &acceptance_kind, operation->ticket, operation->due_us);
}

static struct blob temporaries_in(const struct collect_request *request) {
    if (request->kind != COLLECT_TEMPORARIES)
        return (struct blob){0};
    return manifest_files(&request->call->id, request->task, request->result).temporaries;
}

static bool lacks(const struct node *node, link_id link, const struct blob *temporaries) {
    const struct node *holder = link == LINK_SELF ? node : links_remote(node, link);
    return temporaries->size > 0 && (!holder || (holder != node && holder->withholds) ||
                                     !cache_is_whole(holder, &temporaries->id));
}

void runs_collect(void *context, ticket effect, const struct collect_request *request) {
    struct node *node = context;
    const struct result *result = request->result;
    uint64_t size = result ? result->file_bytes : request->call->terms.package_bytes;
    size = request->kind == COLLECT_BOUND ? request->bound.size : size;
    struct blob temporaries = temporaries_in(request);
    if (temporaries.size > 0)
        size = lacks(node, LINK_SELF, &temporaries) ? temporaries.size : 0;
    /* Small outputs came with the result itself. */
    link_id from = result && size == 0 ? LINK_SELF : request->from;
    struct collection_operation *collection =
        operation_new(node, &collection_kind, effect, links_reply_us(node, from));
    transfer_init(&collection->transfer, from, request->call, TRAFFIC_OTHER);
    collection->transfer.left_bytes = (double)size;
    collection->refused = is_refused(node, from, &request->call->id,
                                     result ? FILES_ACCESS_RESULTS : FILES_ACCESS_INPUTS) ||
                          lacks(node, from, &temporaries);
    collection->malformed =
        request->kind == COLLECT_RESULT && !manifest_matches(&request->call->terms, result);
    collection->temporaries = temporaries;
    collection->files = (struct collected_files){
        .kind = request->kind,
        .job = request->call->id,
        .task = request->task,
        .succeeded = result && result_succeeded(result),
        .call = request->call,
        .from = links_remote(node, from),
        .bytes = size,
    };
    if (request->kind == COLLECT_PACKAGE && size >= EARLY_OFFER_BYTES_MIN && collection->files.from)
        pass_on_as_it_comes(collection);
    if (result) {
        collection->files.answer = manifest_answer(result);
        crypto_stand_in_hash(result->manifest, &collection->digest);
        collection->digest.bytes[0] ^= result->outcome;
        collection->digest.bytes[1] ^= result->code;
    }
}
