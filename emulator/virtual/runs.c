/* Runs, and the transfers of files before and after them. No bytes exist: only their time does. */
#include "emulator/virtual/parts.h"

#define TRANSFER_RETRY_US SECOND_US

enum run_phase { RUN_FETCHING, RUN_RUNNING, RUN_STOPPED };

struct run {
    struct chore chore;
    struct run_request request;
    enum run_phase phase;
    bool downloads, refused, has_run;
    struct run_plan plan;
};

struct collection {
    struct chore chore;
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
                                        &node_contact(question->asker)->key, question->job,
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

/* At the time that a download should end. If it has stalled, its chore comes due again. */
static enum transfer check_download(struct chore *chore, link_id link) {
    if (link == LINK_SELF || links_flowing(chore->node, link))
        return TRANSFER_DONE;
    if (!links_remote(chore->node, link))
        return TRANSFER_BROKEN;
    chore_schedule(chore, node_now(chore->node) + TRANSFER_RETRY_US);
    return TRANSFER_STALLED;
}

static void leave_processor(struct run *run) {
    struct swarm *swarm = run->chore.node->swarm;
    if (run->phase == RUN_RUNNING && swarm->hooks->run_ended)
        swarm->hooks->run_ended(swarm->owner, run->chore.node, &run->plan);
    run->phase = RUN_STOPPED;
}

static void report(struct run *run, const struct result *result) {
    struct node *node = run->chore.node;
    ticket effect = run->chore.ticket;
    chore_free(&run->chore);
    peer_on_run_ended(node_enter(node), effect, result);
    node_leave(node);
}

static void begin(struct run *run) {
    struct node *node = run->chore.node;
    const struct terms *terms = &run->request.call->terms;
    node->package = terms->package;
    run->phase = RUN_RUNNING;
    run->has_run = true;
    node->swarm->hooks->run_starting(node->swarm->owner, node, &run->request, &run->plan);
    if (terms->time_limit_us > 0 && run->plan.length_us > terms->time_limit_us) {
        run->plan.length_us = terms->time_limit_us;
        run->plan.outcome = OUTCOME_TIME_LIMIT;
    }
    if (run->plan.length_us != NEVER_US)
        chore_schedule(&run->chore, node_now(node) + run->plan.length_us);
    else
        chore_schedule(&run->chore, NEVER_US);
    peer_on_run_started(node_enter(node), run->chore.ticket);
    node_leave(node);
}

static void finish(struct run *run) {
    struct run_plan plan = run->plan;
    leave_processor(run);
    report(run, &(struct result){
                    .outcome = plan.outcome,
                    .code = plan.code,
                    .run_us = plan.length_us,
                    .cpu_us = plan.length_us,
                    .file_bytes = plan.output_bytes,
                    .manifest = {(const uint8_t *)&plan.answer, sizeof plan.answer},
                });
}

static void advance_run(struct chore *chore) {
    struct run *run = (struct run *)chore;
    if (run->phase == RUN_RUNNING) {
        finish(run);
        return;
    }
    if (run->phase == RUN_STOPPED) {
        struct run_plan plan = run->plan;
        struct bytes printed = {(const uint8_t *)&plan.answer,
                                run->has_run ? sizeof plan.answer : 0};
        report(run, &(struct result){.outcome = OUTCOME_STOPPED, .manifest = printed});
        return;
    }
    enum transfer transfer =
        run->refused ? TRANSFER_BROKEN
                     : check_download(chore, run->downloads ? run->request.keeper : LINK_SELF);
    if (transfer == TRANSFER_DONE)
        begin(run);
    else if (transfer == TRANSFER_BROKEN)
        report(run, &(struct result){.outcome = OUTCOME_SELLER_FAULT, .detail = "the link broke"});
}

static void drop_run(struct chore *chore) {
    struct run *run = (struct run *)chore;
    leave_processor(run);
    call_unref(run->request.call);
}

static const struct chore_kind run_kind = {sizeof(struct run), advance_run, drop_run};

void runs_start(void *context, ticket effect, const struct run_request *request) {
    struct node *node = context;
    const struct terms *terms = &request->call->terms;
    bool downloads = !id_equal(&node->package, &terms->package);
    int64_t due_us =
        downloads ? download_end_us(node, request->keeper, terms->package_bytes) : node_now(node);
    struct run *run = chore_new(node, &run_kind, effect, due_us);
    run->request = *request;
    run->downloads = downloads;
    run->refused =
        downloads && is_refused(node, request->keeper, &request->call->id, FILES_ACCESS_INPUTS);
    call_ref(request->call);
}

void runs_stop(void *context, ticket effect) {
    struct node *node = context;
    for (GList *at = node->chores.head; at; at = at->next) {
        struct chore *chore = at->data;
        if (chore->kind == &run_kind && chore->ticket == effect) {
            leave_processor((struct run *)chore);
            chore_schedule(chore, node_now(node));
        }
    }
}

static enum collect_status store_files(const struct collection *collection) {
    struct node *node = collection->chore.node;
    const struct swarm *swarm = node->swarm;
    if (node->disk_full && collection->has_bytes)
        return COLLECT_NO_ROOM;
    return !swarm->hooks->collected ||
                   swarm->hooks->collected(swarm->owner, node, &collection->files)
               ? COLLECTED
               : COLLECT_REJECTED;
}

static void advance_collection(struct chore *chore) {
    struct collection collection = *(struct collection *)chore;
    enum transfer transfer =
        collection.refused ? TRANSFER_BROKEN : check_download(chore, collection.from);
    if (transfer == TRANSFER_STALLED)
        return;
    chore_free(chore);
    peer_on_collected(node_enter(collection.chore.node), collection.chore.ticket,
                      transfer == TRANSFER_DONE ? store_files(&collection) : COLLECT_BROKEN,
                      &collection.digest);
    node_leave(collection.chore.node);
}

static const struct chore_kind collection_kind = {sizeof(struct collection), advance_collection,
                                                  NULL};

void runs_collect(void *context, ticket effect, const struct collect_request *request) {
    struct node *node = context;
    const struct result *result = request->result;
    uint64_t size = result ? result->file_bytes : request->call->terms.package_bytes;
    /* Small outputs came with the result itself. */
    link_id from = result && size == 0 ? LINK_SELF : request->from;
    struct collection *collection =
        chore_new(node, &collection_kind, effect, download_end_us(node, from, size));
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
