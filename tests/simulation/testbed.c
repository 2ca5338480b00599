#include "tests/simulation/testbed.h"

#include "job/wait_text.h"
#include "market/message.h"

#include <math.h>
#include <stdio.h>

#define LATENCY_US (10 * MILLISECOND_US)
#define COMMIT_US (2 * MILLISECOND_US)
#define JOINING_US (10 * SECOND_US)
enum { TURNS_MAX = 2000000 }; /* Far above what any test needs. */

struct started_run {
    struct id job;
    uint32_t task;
    struct ancestry ancestry;
};

G_GNUC_PRINTF(3, 4)
static void narrate(const struct testbed *bed, uint32_t node, const char *format, ...) {
    if (!bed->verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%11.6f node %u ", seconds_of(bed->events.now_us), node);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

static unsigned short_id(const struct id *id) {
    return id->bytes[0] << 8 | id->bytes[1];
}

static int64_t latency_us(void *owner, uint32_t from, uint32_t to) {
    return from == to ? 0 : ((struct testbed *)owner)->latency_us;
}

/* Unless the test says otherwise, a package that has bytes is one input of every task. */
static size_t inputs_of(void *owner, const struct call *call, uint32_t task,
                        struct task_input inputs[static TASK_INPUTS_MAX]) {
    struct testbed *bed = owner;
    if (bed->inputs_of)
        return bed->inputs_of(call, task, inputs);
    inputs[0] = (struct task_input){.blob = {call->terms.package, call->terms.package_bytes}};
    return call->terms.package_bytes > 0;
}

static const struct task_graph *graph_of(void *owner, const struct call *call) {
    return workflow_audit_script(((struct testbed *)owner)->workflow_audit, &call->terms)->graph;
}

static void run_starting(void *owner, struct node *node, const struct run_request *request,
                         struct run_plan *plan) {
    struct testbed *bed = owner;
    struct member *member = &bed->members[node->index];
    const struct machine_script *script = &member->script;
    struct started_run run = {.job = request->call->id, .task = request->task};
    double length_us = script->slowdown * request->call->terms.estimate_us;
    *plan = (struct run_plan){
        .read = plan->read,
        .resumed = plan->resumed,
        .length_us = isinf(length_us) ? NEVER_US : (int64_t)length_us,
        .checkpoint_every_us = script->checkpoint_every_us
                                   ? script->checkpoint_every_us
                                   : request->call->terms.estimate_us / 3 + 1,
        .checkpoint_bytes = script->checkpoint_bytes,
        .outstays_grace = script->outstays_grace,
        .outcome = script->outcome,
        .code = script->code,
        .answer = request->task,
        .output_bytes = script->output_bytes,
        .note = g_memdup2(&run, sizeof run),
    };
    addition_audit_run_starting(bed->addition_audit, node, request);
    if (request->call->terms.step_count > 0)
        workflow_audit_run_starting(bed->workflow_audit, node, request, plan);
    uint64_t right_answer = plan->answer;
    plan->answer += script->lie;
    if (bed->adjust_run)
        bed->adjust_run(bed, node, request, plan);
    ((struct started_run *)plan->note)->ancestry = checkpoint_audit_run_starting(
        bed->checkpoint_audit, node, request, plan, plan->answer - right_answer);
    input_audit_run_starting(bed->input_audit, node, request);
    member->started++;
    if (++member->running > member->settings.seller.slots)
        audit_fail(bed->audit, "node %u has more runs than slots", node->index);
    narrate(bed, node->index, "starts %04x task %u run %u", short_id(&run.job), run.task,
            request->run);
}

static void run_ended(void *owner, struct node *node, const struct run_plan *plan) {
    struct testbed *bed = owner;
    struct member *member = &bed->members[node->index];
    g_autofree struct started_run *run = plan->note;
    bool finished = plan->finished;
    member->running--;
    member->finished += finished;
    if (finished && plan->outcome == OUTCOME_EXITED && plan->code == 0)
        audit_run_finished(bed->audit, node, &run->job, run->task, plan->answer);
    narrate(bed, node->index, "%s %04x task %u", finished ? "finishes" : "stops",
            short_id(&run->job), run->task);
}

static uint64_t checkpoint_taken(void *owner, struct node *node, const struct run_plan *plan,
                                 bool last) {
    struct testbed *bed = owner;
    struct ancestry ancestry = ((const struct started_run *)plan->note)->ancestry;
    ancestry.spoilt |= bed->members[node->index].script.spoils_checkpoints;
    narrate(bed, node->index, "takes %s checkpoint of %04x task %u", last ? "its last" : "a",
            short_id(&ancestry.job), ancestry.task);
    return checkpoint_audit_taken(bed->checkpoint_audit, ancestry);
}

static void narrate_row(const struct testbed *bed, uint32_t node, const struct row *row) {
    if (row->kind == ROW_JOB)
        narrate(bed, node,
                "commits job %04x: state %d handover %d command %d sequence %u collected %u "
                "epoch %u standby %d wait %d",
                short_id(&row->job.id), row->job.progress.state, row->job.handover,
                row->job.command, (unsigned)row->job.progress.sequence,
                (unsigned)row->job.collected, row->job.epoch, row->job.progress.standby.state,
                row->job.progress.waiting.cause);
    else if (row->kind == ROW_RESET)
        narrate(bed, node, "commits a reset of %04x", short_id(&row->reset));
    else if (row->kind == ROW_RECONCILIATION)
        narrate(bed, node, "commits reconciliation %04x with %u: collected %u, %s",
                short_id(&row->reconciliation.job),
                testnet_node_with_key(bed->testnet, &row->reconciliation.keeper)->index,
                (unsigned)row->reconciliation.collected,
                row->reconciliation.closed ? "closed" : "open");
    else if (row->kind == ROW_TASK)
        narrate(bed, node, "commits %04x task %u: state %d, run %u shown", short_id(&row->task.job),
                row->task.task, row->task.state, row->task.shown_run);
    else if (row->kind == ROW_RUN)
        narrate(bed, node, "commits %04x task %u run %u: fate %d, outcome %d",
                short_id(&row->run.job), row->run.task, row->run.run, row->run.fate,
                row->run.result.outcome);
    else if (row->kind == ROW_CLAIM)
        narrate(bed, node, "commits claim %04x run %u at epoch %u: %s%s", short_id(&row->claim.job),
                row->claim.run, row->claim.epoch,
                row->claim.closed    ? "closed"
                : row->claim.holding ? "holding"
                                     : "open",
                row->claim.receipt.size > 0 ? ", paid" : "");
}

static void row_saved(void *owner, struct node *node, const struct row *row) {
    struct testbed *bed = owner;
    workflow_audit_row_saved(bed->workflow_audit, row);
    failover_audit_row_saved(bed->failover_audit, node, row);
    queue_audit_row_saved(bed->queue_audit, node, row);
}

static void row_committed(void *owner, struct node *node, const struct row *row) {
    struct testbed *bed = owner;
    narrate_row(bed, node->index, row);
    workflow_audit_row_committed(bed->workflow_audit, node, row);
    audit_row_committed(bed->audit, node, row);
    addition_audit_row_committed(bed->addition_audit, node, row);
    failover_audit_row_committed(bed->failover_audit, node, row);
    checkpoint_audit_row_committed(bed->checkpoint_audit, node, row);
}

static void delivered(void *owner, uint32_t from, uint32_t to, struct bytes message, bool on_link) {
    struct testbed *bed = owner;
    struct id digest;
    bed->testnet->driver.crypto.hash(NULL, message, &digest);
    uint64_t facts[] = {0, bed->events.now_us, (uint64_t)from << 32 | to};
    memcpy(facts, &digest, sizeof *facts);
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        bed->trace = random_branch((struct random){bed->trace}, facts[i]).state;
    bed->messages++;
    if (on_link) {
        bed->heard_us[(size_t)to * bed->count + from] = bed->events.now_us;
        input_audit_delivered(bed->input_audit, to, message);
        failover_audit_delivered(bed->failover_audit, from, to, message);
    }
    struct message decoded;
    if (bed->verbose && on_link && message_decode(message, &decoded))
        narrate(bed, to, "gets message %d from %u about %04x run %u", decoded.type, from,
                short_id(&decoded.job), decoded.run);
    else if (bed->verbose)
        narrate(bed, to, "gets datagram %d from %u", message.data[0], from);
}

static void turn_ended(void *owner, struct node *node) {
    struct testbed *bed = owner;
    audit_turn_ended(bed->audit, node);
    workflow_audit_turn_ended(bed->workflow_audit, node);
    if (++bed->turns == TURNS_MAX)
        audit_fail(bed->audit, "the market is spinning");
    if (audit_failure(bed->audit))
        events_stop(&bed->events);
    if (bed->after_turn)
        bed->after_turn(bed, node);
}

/* Every message between honest peers is well-formed. */
static void stopping(void *owner, struct node *node) {
    struct testbed *bed = owner;
    narrate(bed, node->index, "goes down");
    failover_audit_stopping(bed->failover_audit, node);
    if (peer_counters(node->peer)->messages_malformed > 0)
        audit_fail(bed->audit, "node %u got a malformed message", node->index);
}

static bool collected(void *owner, struct node *node, const struct collected_files *files) {
    struct testbed *bed = owner;
    if (bed->accepts_files && !bed->accepts_files(bed, node, files))
        return false;
    if (files->kind == COLLECT_ADDITION)
        addition_audit_collected(bed->addition_audit, node, files);
    else if (files->checkpoint.note)
        checkpoint_audit_collected(bed->checkpoint_audit, node, files);
    else
        audit_files_collected(bed->audit, node, files);
    return true;
}

static void job_cleared(void *owner, struct node *node, const struct id *job) {
    audit_job_cleared(((struct testbed *)owner)->audit, node, job);
}

static enum serving serving(void *owner, const struct node *source, const struct node *asker,
                            const struct call *call) {
    struct testbed *bed = owner;
    input_audit_serving(bed->input_audit, source, asker, &call->id);
    narrate(bed, source->index, "serves node %u for %04x", asker->index, short_id(&call->id));
    return bed->members[source->index].serving;
}

static void bytes_moved(void *owner, const struct call *call, enum traffic_kind kind,
                        double bytes) {
    (void)call;
    ((struct testbed *)owner)->moved_bytes[kind] += bytes;
}

static void fetched(void *owner, struct node *node, const struct fetched_input *input) {
    struct testbed *bed = owner;
    bed->url_downloads += input->from_server;
    input_audit_fetched(bed->input_audit, node, input);
    narrate(bed, node->index, "has input %04x of %04x", short_id(&input->blob.id),
            short_id(&input->call->id));
}

static const struct testnet_hooks hooks = {
    .latency_us = latency_us,
    .inputs_of = inputs_of,
    .run_starting = run_starting,
    .graph_of = graph_of,
    .run_ended = run_ended,
    .checkpoint_taken = checkpoint_taken,
    .row_saved = row_saved,
    .row_committed = row_committed,
    .delivered = delivered,
    .turn_ended = turn_ended,
    .stopping = stopping,
    .collected = collected,
    .job_cleared = job_cleared,
    .serving = serving,
    .bytes_moved = bytes_moved,
    .fetched = fetched,
};

struct testbed *testbed_new(enum market_mode mode, uint32_t sellers, uint64_t seed) {
    struct testbed *bed = g_new0(struct testbed, 1);
    bed->count = FIRST_SELLER + sellers;
    bed->latency_us = LATENCY_US;
    bed->verbose = g_getenv("SOUK_NARRATE") != NULL;
    struct testnet_settings settings = {
        .node_count = bed->count, .seed = seed, .keep_receipts = true};
    bed->testnet = testnet_new(&bed->events, &settings, &hooks, bed);
    bed->nodes = bed->testnet->nodes;
    bed->audit = audit_new(bed->testnet);
    bed->checkpoint_audit = checkpoint_audit_new(bed->testnet, bed->audit);
    bed->input_audit = input_audit_new(bed->testnet, bed->audit);
    bed->workflow_audit = workflow_audit_new(bed->testnet, bed->audit);
    bed->failover_audit = failover_audit_new(bed->testnet, bed->audit);
    bed->addition_audit = addition_audit_new(bed->audit);
    bed->queue_audit = queue_audit_new(bed->audit);
    bed->members = g_new(struct member, bed->count);
    bed->heard_us = g_new0(int64_t, (size_t)bed->count * bed->count);
    for (uint32_t i = 0; i < bed->count; i++) {
        bed->members[i] =
            (struct member){.settings = peer_default_settings(mode), .script.slowdown = 1};
        testbed_set_slots(bed, i, i >= FIRST_SELLER);
        bed->nodes[i].settings = &bed->members[i].settings;
        bed->nodes[i].commit_us = COMMIT_US;
        node_invite(&bed->nodes[i], &bed->nodes[KEEPER]);
    }
    bed->members[KEEPER].settings.keeper.keep_for_others = true;
    return bed;
}

void testbed_free(struct testbed *bed) {
    for (uint32_t i = 0; i < bed->count; i++) {
        node_stop(&bed->nodes[i], NODE_OFF);
        disk_free(bed->members[i].backup);
    }
    failover_audit_free(bed->failover_audit); /* It needs the testnet for that. */
    testnet_free(bed->testnet);
    workflow_audit_free(bed->workflow_audit);
    checkpoint_audit_free(bed->checkpoint_audit);
    input_audit_free(bed->input_audit);
    addition_audit_free(bed->addition_audit);
    queue_audit_free(bed->queue_audit);
    audit_free(bed->audit);
    events_clear(&bed->events);
    g_free(bed->members);
    g_free(bed->heard_us);
    g_free(bed);
}

void testbed_set_slots(struct testbed *bed, uint32_t node, uint32_t slots) {
    struct seller_settings *seller = &bed->members[node].settings.seller;
    seller->slots = seller->capacity.cpus = slots;
}

void testbed_start(struct testbed *bed) {
    for (uint32_t i = 0; i < bed->count; i++)
        node_start(&bed->nodes[i]);
    testbed_wait(bed, JOINING_US);
}

void testbed_wait(struct testbed *bed, int64_t duration_us) {
    events_run(&bed->events, bed->events.now_us + duration_us);
}

/* Steps grow with the wait, so that its length is known to about 1%. */
bool testbed_step(struct testbed *bed, int64_t since_us, int64_t limit_us) {
    int64_t waited_us = bed->events.now_us - since_us;
    if (waited_us >= limit_us || audit_failure(bed->audit))
        return false;
    testbed_wait(bed, MIN(MILLISECOND_US + waited_us / 100, limit_us - waited_us));
    return true;
}

struct terms testbed_terms(struct terms terms) {
    terms.task_count = terms.open ? 0 : MAX(terms.task_count, 1);
    terms.award_count = MAX(terms.award_count, 1);
    terms.mac = MAX(terms.mac, terms.award_count);
    terms.reward = MAX(terms.reward, 1);
    terms.estimate_us = terms.estimate_us ? terms.estimate_us : SECOND_US;
    return terms;
}

static struct id draw_package(struct node *node) {
    struct id package = {0};
    memcpy(&package, &(uint64_t){random_next(&node->random)}, sizeof(uint64_t));
    return package;
}

static void narrate_workflow(const struct testbed *bed, const struct scripted_workflow *workflow) {
    for (uint32_t i = 0; bed->verbose && i < workflow->graph->task_count; i++) {
        const struct task_script *task = &workflow->tasks[i];
        struct terms terms = scripted_workflow_terms(workflow, i);
        g_autoptr(GString) needs = g_string_new(NULL);
        g_autoptr(GArray) needed = scripted_workflow_needs(workflow, i);
        g_autoptr(GArray) read = task_graph_producers(workflow->graph, i);
        for (unsigned j = 0; j < needed->len + read->len; j++)
            g_string_append_printf(needs, "%s %u", j == needed->len ? ", reads" : "",
                                   j < needed->len
                                       ? g_array_index(needed, uint32_t, j)
                                       : g_array_index(read, uint32_t, j - needed->len));
        printf("task %u: MAC %u, award %d:%u,%s%s%s%s needs%s\n", i, terms.mac, terms.award,
               terms.award_count, task->temporary_bytes ? " temporary," : "",
               task->varies ? " varies," : "", task->fails ? " fails," : "",
               task->reused ? " reused," : "", needs->str);
    }
}

struct terms testbed_add_workflow(struct testbed *bed, struct scripted_workflow *workflow,
                                  struct terms terms) {
    scripted_workflow_seal(workflow);
    terms = testbed_terms(terms);
    terms.package = draw_package(&bed->nodes[KEEPER]);
    task_graph_fill_terms(workflow->graph, &terms);
    workflow_audit_add(bed->workflow_audit, &terms.package, workflow);
    narrate_workflow(bed, workflow);
    return terms;
}

struct id testbed_submit(struct testbed *bed, uint32_t buyer, uint32_t keeper, struct terms terms) {
    return testbed_submit_after(bed, buyer, keeper, terms, (struct bytes){0});
}

struct id testbed_submit_after(struct testbed *bed, uint32_t buyer, uint32_t keeper,
                               struct terms terms, struct bytes prerequisites) {
    if (terms.step_count == 0) {
        terms = testbed_terms(terms);
        terms.estimate_us = MAX(terms.estimate_us, 0);
        terms.package = draw_package(&bed->nodes[buyer]);
    }
    struct id job = {0};
    struct contact standbys[STANDBYS_MAX];
    struct submission submission = {
        .standbys = standbys, .prerequisites = prerequisites, .controls = bed->controls};
    uint64_t named = node_bit(buyer) | node_bit(keeper);
    for (uint32_t i = 0; i < bed->standby_count; i++) {
        if (!(named & node_bit(bed->standbys[i])))
            standbys[submission.standby_count++] = *node_contact(&bed->nodes[bed->standbys[i]]);
        named |= node_bit(bed->standbys[i]);
    }
    if (!node_submit(&bed->nodes[buyer], &terms, submission,
                     keeper == buyer ? NULL : &bed->nodes[keeper], &job))
        audit_fail(bed->audit, "the terms of a job were refused");
    failover_audit_submitted(bed->failover_audit, &job, named);
    narrate(bed, buyer, "submits %04x to %u: %u tasks, MAC %u, award %d:%u", short_id(&job), keeper,
            terms.task_count, terms.mac, terms.award, terms.award_count);
    return job;
}

struct given_command {
    struct peer *peer;
    enum job_command command; /* COMMAND_NONE takes the job back. */
};

static void give_command(void *owner, const struct row *row) {
    const struct given_command *command = owner;
    if (command->command == COMMAND_NONE)
        peer_take_back(command->peer, &row->job);
    else
        peer_command(command->peer, &row->job, command->command);
}

void testbed_command(struct testbed *bed, uint32_t buyer, const struct id *job,
                     enum job_command command) {
    struct node *node = &bed->nodes[buyer];
    narrate(bed, buyer, "commands %d for %04x", command, short_id(job));
    disk_find(node->disk, &(struct row){.kind = ROW_JOB, .job.id = *job}, give_command,
              &(struct given_command){node_enter(node), command});
    node_leave(node);
}

static void give_stop(void *peer, const struct row *row) {
    struct env *env = peer_env(peer);
    struct id self = env_peer_id(env, &env->key);
    if (row->job.progress.state == JOB_OPEN && !job_is_stood_by(&row->job, &env->key))
        peer_stop_job(peer, &row->job, &self);
}

void testbed_stop_job(struct testbed *bed, uint32_t index, const struct id *job) {
    struct node *node = &bed->nodes[index];
    narrate(bed, index, "stops %04x on an order", short_id(job));
    disk_find(node->disk, &(struct row){.kind = ROW_JOB, .job.id = *job}, give_stop,
              node_enter(node));
    node_leave(node);
}

struct given_amendment {
    struct peer *peer;
    const struct amendment_request *request;
};

static void give_amendment(void *owner, const struct row *row) {
    const struct given_amendment *given = owner;
    g_assert_true(peer_amend(given->peer, &row->job, given->request));
}

void testbed_amend(struct testbed *bed, uint32_t buyer, const struct id *job,
                   struct amendment_request request) {
    struct node *node = &bed->nodes[buyer];
    narrate(bed, buyer, "amends %04x", short_id(job));
    disk_find(node->disk, &(struct row){.kind = ROW_JOB, .job.id = *job}, give_amendment,
              &(struct given_amendment){node_enter(node), &request});
    node_leave(node);
}

struct given_addition {
    struct peer *peer;
    const struct addition_request *request;
};

static void give_addition(void *owner, const struct row *row) {
    const struct given_addition *given = owner;
    if (row->job.progress.state == JOB_OPEN && row->job.handover != HANDOVER_REFUSED &&
        !peer_is_loading(given->peer, &row->job.id))
        peer_add(given->peer, &row->job, given->request);
}

void testbed_add(struct testbed *bed, uint32_t buyer, const struct id *job,
                 struct addition_request request) {
    struct node *node = &bed->nodes[buyer];
    narrate(bed, buyer, "adds %u tasks to %04x, cancels %u%s", request.task_count, short_id(job),
            request.cancelled_count, request.closes ? ", and closes it" : "");
    peer_advance(node_enter(node));
    disk_find(node->disk, &(struct row){.kind = ROW_JOB, .job.id = *job}, give_addition,
              &(struct given_addition){node->peer, &request});
    node_leave(node);
}

void testbed_take_back(struct testbed *bed, uint32_t buyer, const struct id *job) {
    testbed_command(bed, buyer, job, COMMAND_NONE);
}

void testbed_back_up(struct testbed *bed, uint32_t node) {
    struct node *machine = &bed->nodes[node];
    node_stop(machine, NODE_CRASHED);
    narrate(bed, node, "is backed up");
    disk_free(bed->members[node].backup);
    bed->members[node].backup = machine->disk ? disk_duplicate(machine->disk) : disk_new();

    audit_back_up(bed->audit, machine);
    node_start(machine);
}

void testbed_restore(struct testbed *bed, uint32_t node, bool noticed) {
    struct node *machine = &bed->nodes[node];
    node_stop(machine, NODE_CRASHED);
    narrate(bed, node, "is restored");
    disk_free(machine->disk);
    machine->disk = disk_duplicate(bed->members[node].backup);
    machine->disk_is_copy = noticed;
    audit_restore(bed->audit, machine, noticed);
    node_start(machine);
}

void testbed_set_presence(struct testbed *bed, uint32_t node, struct presence presence) {
    peer_set_presence(node_enter(&bed->nodes[node]), &presence);
    node_leave(&bed->nodes[node]);
}

struct job_progress testbed_progress(const struct testbed *bed, uint32_t node,
                                     const struct id *job) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[node], job);
    return book ? book->job.progress : (struct job_progress){0};
}

struct wait_reason testbed_wait_reason(const struct testbed *bed, uint32_t node,
                                       const struct id *job) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[node], job);
    return book ? peer_wait_reason(node_enter(&bed->nodes[node]), &book->job)
                : (struct wait_reason){.cause = WAIT_NONE};
}

char *testbed_waiting(const struct testbed *bed, uint32_t node, const struct id *job) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[node], job);
    struct wait_reason reason = testbed_wait_reason(bed, node, job);
    return book ? wait_text(&reason, &book->terms, NULL, "the keeper") : NULL;
}

uint32_t testbed_runs_with_fate(const struct testbed *bed, uint32_t node, const struct id *job,
                                enum fate fate) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[node], job);
    if (!book)
        return 0;
    uint32_t count = 0;
    GHashTableIter at;
    g_hash_table_iter_init(&at, book->runs);
    for (void *run; g_hash_table_iter_next(&at, NULL, &run);)
        count += ((struct audited_run *)run)->row.fate == fate;
    return count;
}

uint32_t testbed_running(const struct testbed *bed) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < bed->count; i++)
        count += bed->members[i].running;
    return count;
}

uint32_t testbed_started(const struct testbed *bed) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < bed->count; i++)
        count += bed->members[i].started;
    return count;
}

uint32_t testbed_busy_seller(const struct testbed *bed) {
    uint32_t seller = FIRST_SELLER;
    while (seller + 1 < bed->count && bed->members[seller].running == 0)
        seller++;
    return seller;
}
