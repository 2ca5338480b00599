#include "emulator/virtual/runs.h"

#include "emulator/virtual/checkpoint_fetch.h"
#include "emulator/virtual/holdings.h"
#include "emulator/virtual/links.h"
#include "emulator/virtual/manifest.h"
#include "emulator/virtual/producers.h"
#include "emulator/virtual/transfer.h"

#include <math.h>

enum run_phase {
    RUN_FETCHING_PACKAGE,
    RUN_FETCHING_CHECKPOINT,
    RUN_FETCHING_INPUTS,
    RUN_AWAITING_SLOT,
    RUN_RUNNING,
    RUN_IN_GRACE,
    RUN_STOPPED,
};

struct run_operation {
    struct operation operation;
    struct run_request request;
    enum run_phase phase;
    bool downloads, lists, refused, has_run;
    GArray *read; /* The struct made_files that the keeper has listed, if it `lists`. */
    struct run_inputs *inputs;
    struct checkpoint_fetch *fetch;
    struct run_plan plan; /* Once it has begun, its length is that of this run. */
    int64_t task_us;      /* The length of the whole task. */
    /* Its run time when it is next due, or so far if it is frozen or has been stopped. */
    int64_t run_us;
    bool frozen;
    struct run_operation *leader, *follower; /* While the follower awaits the leader's slot. */
    bool holds_checkpoint;                   /* It has reported one, which has not been released. */
    struct emulated_checkpoint last;         /* For its result. */
};

static bool holds_slot(const struct run_operation *run) {
    return run->phase == RUN_RUNNING || run->phase == RUN_IN_GRACE;
}

static void mark_stopped(struct run_operation *run) {
    struct testnet *testnet = run->operation.node->testnet;
    if (holds_slot(run) && testnet->hooks->run_ended)
        testnet->hooks->run_ended(testnet->owner, run->operation.node, &run->plan);
    if (run->leader)
        g_steal_pointer(&run->leader)->follower = NULL;
    struct run_operation *follower = g_steal_pointer(&run->follower);
    if (follower) {
        follower->leader = NULL;
        operation_schedule(&follower->operation, node_now(run->operation.node));
    }
    run->phase = RUN_STOPPED;
    g_clear_pointer(&run->inputs, run_inputs_free);
    g_clear_pointer(&run->fetch, checkpoint_fetch_free);
}

static void free_and_report(struct run_operation *run, const struct result *result) {
    struct node *node = run->operation.node;
    ticket effect = run->operation.ticket;
    operation_free(&run->operation);
    peer_on_run_ended(node_enter(node), effect, result);
    node_leave(node);
}

/* Running. */

static int64_t next_checkpoint_us(const struct run_operation *run) {
    int64_t every_us = run->plan.checkpoint_every_us;
    return run->request.call->terms.checkpoints && every_us > 0
               ? (run->run_us / every_us + 1) * every_us
               : NEVER_US;
}

static void run_on(struct run_operation *run) {
    int64_t until_us = MIN(run->plan.length_us, next_checkpoint_us(run));
    if (until_us == NEVER_US) {
        operation_schedule(&run->operation, NEVER_US);
        return;
    }
    operation_schedule(&run->operation, node_now(run->operation.node) + until_us - run->run_us);
    run->run_us = until_us;
}

/* The time is worked back from when it is due, since sleep puts that off. */
static void halt(struct run_operation *run) {
    if (run->operation.due_us != NEVER_US)
        run->run_us -= run->operation.due_us - node_now(run->operation.node);
    operation_schedule(&run->operation, NEVER_US);
}

static void begin(struct run_operation *run) {
    struct node *node = run->operation.node;
    const struct terms *terms = &run->request.call->terms;
    struct run_plan *plan = &run->plan;
    run->phase = RUN_RUNNING;
    run->has_run = true;
    plan->read = run->read;
    node->testnet->hooks->run_starting(node->testnet->owner, node, &run->request, plan);
    run->task_us = plan->length_us;
    if (plan->length_us != NEVER_US)
        plan->length_us -= llround(plan->resumed.done * (double)plan->length_us);
    if (terms->time_limit_us > 0 && plan->length_us > terms->time_limit_us) {
        plan->length_us = terms->time_limit_us;
        plan->outcome = OUTCOME_TIME_LIMIT;
    }
    run_on(run);
    peer_on_run_started(node_enter(node), run->operation.ticket);
    node_leave(node);
}

static struct emulated_checkpoint take_checkpoint(const struct run_operation *run, bool last) {
    struct node *node = run->operation.node;
    return (struct emulated_checkpoint){
        .note =
            node->testnet->hooks->checkpoint_taken(node->testnet->owner, node, &run->plan, last),
        .done = run->plan.resumed.done + (double)run->run_us / (double)MAX(run->task_us, 1),
    };
}

/* What it has printed, and `checkpoint` unless that is none. It borrows from `manifest`. */
static struct result stopped_result(const struct run_operation *run,
                                    struct emulated_checkpoint checkpoint,
                                    struct emulated_manifest *manifest) {
    manifest->answer = run->plan.answer;
    struct result result = {
        .outcome = OUTCOME_STOPPED,
        .manifest = {(const uint8_t *)manifest, run->has_run ? sizeof manifest->answer : 0}};
    if (checkpoint.note) {
        result.run_us = run->run_us;
        manifest_add_checkpoint(&result, manifest, checkpoint, run->plan.checkpoint_bytes);
    }
    return result;
}

/* One that falls due while the last is still on its way is left out. */
static void pass_checkpoint(struct run_operation *run) {
    struct node *node = run->operation.node;
    if (run->holds_checkpoint) {
        run_on(run);
        return;
    }
    struct emulated_manifest manifest;
    struct result checkpoint = stopped_result(run, take_checkpoint(run, false), &manifest);
    run->holds_checkpoint = true;
    run_on(run);
    peer_on_checkpoint(node_enter(node), run->operation.ticket, &checkpoint);
    node_leave(node);
}

static void finish(struct run_operation *run) {
    const struct call *call = run->request.call;
    struct emulated_manifest manifest;
    struct result result = manifest_result(&call->terms, &run->plan, &manifest);
    if (call->terms.step_count > 0 && result_succeeded(&result))
        holdings_note_made(run->operation.node, &run->request, &result);
    if (call->terms.checkpoints && result.outcome == OUTCOME_TIME_LIMIT)
        manifest_add_checkpoint(&result, &manifest, take_checkpoint(run, true),
                                run->plan.checkpoint_bytes);
    run->plan.finished = true;
    mark_stopped(run);
    free_and_report(run, &result);
}

static void end_run(struct run_operation *run, bool saves) {
    if (saves && run->request.call->terms.checkpoints)
        run->last = take_checkpoint(run, true);
    mark_stopped(run);
    operation_schedule(&run->operation, node_now(run->operation.node) + run->plan.stop_us);
}

/* Fetching its files. */

static void fail_to_fetch(struct run_operation *run) {
    free_and_report(run,
                    &(struct result){.outcome = OUTCOME_SELLER_FAULT, .detail = "the link broke"});
}

static struct run_operation *run_with(const struct node *node, ticket effect);

static void begin_when_slot_is_free(struct run_operation *run) {
    struct node *node = run->operation.node;
    struct run_operation *leader =
        run->request.follows ? run_with(node, run->request.follows) : NULL;
    if (!leader || !holds_slot(leader)) {
        begin(run);
        return;
    }
    run->phase = RUN_AWAITING_SLOT;
    run->leader = leader;
    leader->follower = run;
    operation_schedule(&run->operation, node_now(node) + SLOT_WAIT_US);
}

static void begin_if_inputs_are_here(struct run_operation *run) {
    enum inputs_state state = run_inputs_state(run->inputs);
    if (state == INPUTS_HERE)
        begin_when_slot_is_free(run);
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

static void await_checkpoint(struct run_operation *run) {
    enum inputs_state state = checkpoint_fetch_state(run->fetch, &run->plan.resumed);
    g_clear_pointer(&run->fetch, checkpoint_fetch_free);
    if (state == INPUTS_HERE)
        fetch_inputs(run);
    else
        fail_to_fetch(run);
}

static void fetch_checkpoint(struct run_operation *run) {
    run->phase = RUN_FETCHING_CHECKPOINT;
    run->fetch = checkpoint_fetch_new(&run->operation, &run->request);
}

enum { PACKAGE_BYTES = 200, PACKAGES_KEPT = 256 };

static bool has_package(const struct node *node, const struct call *call) {
    for (guint i = node->packages ? node->packages->len : 0; i-- > 0;)
        if (id_equal(&g_array_index(node->packages, struct id, i), &call->terms.package))
            return true;
    return false;
}

size_t runs_read_package(void *context, const struct call *call, uint8_t *package,
                         size_t capacity) {
    (void)context, (void)call;
    g_assert(capacity >= PACKAGE_BYTES);
    memset(package, 0, PACKAGE_BYTES);
    return PACKAGE_BYTES;
}

void runs_take_package(void *context, const struct call *call, struct bytes package) {
    (void)package;
    struct node *node = context;
    if (has_package(node, call))
        return;
    if (!node->packages)
        node->packages = g_array_new(false, false, sizeof(struct id));
    else if (node->packages->len == PACKAGES_KEPT)
        g_array_remove_index(node->packages, 0);
    g_array_append_val(node->packages, call->terms.package);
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
        runs_take_package(node, run->request.call, (struct bytes){0});
        (run->request.checkpoint != 0 ? fetch_checkpoint : fetch_inputs)(run);
    }
}

static void advance_run(struct operation *operation) {
    struct run_operation *run = (struct run_operation *)operation;
    struct emulated_manifest manifest;
    if (run->phase == RUN_RUNNING) {
        (run->run_us < run->plan.length_us ? pass_checkpoint : finish)(run);
    } else if (run->phase == RUN_IN_GRACE) {
        end_run(run, true);
    } else if (run->phase == RUN_AWAITING_SLOT && !run->leader) {
        begin(run);
    } else if (run->phase == RUN_STOPPED || run->phase == RUN_AWAITING_SLOT) {
        struct result result = stopped_result(run, run->last, &manifest);
        free_and_report(run, &result);
    } else if (run->phase == RUN_FETCHING_PACKAGE) {
        advance_package(run);
    } else if (run->phase == RUN_FETCHING_CHECKPOINT) {
        await_checkpoint(run);
    } else {
        begin_if_inputs_are_here(run);
    }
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
    bool downloads = !has_package(node, request->call);
    bool lists = producers_exist(node, request);
    int64_t due_us = downloads || lists ? links_reply_us(node, request->keeper) : node_now(node);
    struct run_operation *run = operation_new(node, &run_kind, effect, due_us);
    run->request = *request;
    run->downloads = downloads;
    run->lists = lists;
    run->refused = downloads && transfer_is_refused(node, request->keeper, &request->call->id,
                                                    FILES_ACCESS_INPUTS);
    call_ref(request->call);
}

/* NULL once its end has been reported. */
static struct run_operation *run_with(const struct node *node, ticket effect) {
    for (GList *at = node->operations.head; at; at = at->next) {
        struct operation *operation = at->data;
        if (operation->kind == &run_kind && operation->ticket == effect)
            return (struct run_operation *)operation;
    }
    return NULL;
}

void runs_stop(void *context, ticket effect, bool grace) {
    struct run_operation *run = run_with(context, effect);
    if (!run || run->phase == RUN_STOPPED)
        return;
    bool asks = grace && run->phase == RUN_RUNNING;
    if (run->phase == RUN_RUNNING)
        halt(run);
    if (asks && run->plan.outstays_grace) {
        run->phase = RUN_IN_GRACE;
        operation_schedule(&run->operation, node_now(context) + run->request.call->terms.grace_us);
    } else {
        end_run(run, asks);
    }
}

void runs_freeze(void *context, ticket effect, bool frozen) {
    struct node *node = context;
    struct run_operation *run = run_with(node, effect);
    g_assert(run && run->phase == RUN_RUNNING && frozen != run->frozen);
    run->frozen = frozen;
    if (node->testnet->hooks->run_frozen)
        node->testnet->hooks->run_frozen(node->testnet->owner, node, &run->plan, frozen);
    (frozen ? halt : run_on)(run);
}

void runs_release_checkpoint(void *context, ticket effect, bool taken) {
    (void)taken;
    struct node *node = context;
    struct run_operation *run = run_with(node, effect);
    g_assert(run && run->holds_checkpoint);
    run->holds_checkpoint = false;
    if (run->phase == RUN_RUNNING && node->testnet->hooks->checkpoint_released)
        node->testnet->hooks->checkpoint_released(node->testnet->owner, node, &run->plan);
}
