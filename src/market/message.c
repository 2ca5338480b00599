#include "market/message.h"

static void idle_wire(struct wire *wire, struct message *message) {
    struct idleness *idle = &message->idle;
    wire_bool(wire, &idle->idle);
    wire_u32(wire, &idle->heard);
    wire_u32(wire, &idle->free.cpus);
    wire_u32(wire, &idle->free.gpus);
    wire_u64(wire, &idle->free.ram_bytes);
    wire_u64(wire, &idle->free.storage_bytes);
    idle->grade = (uint32_t)wire_number(wire, idle->grade, GRADE_MAX);
    idle->room = (uint32_t)wire_number(wire, idle->room, SEATS_PER_WANT_MAX);
    if (idle->room > 0)
        wire_id(wire, &idle->family);
}

static void taken_wire(struct wire *wire, struct message *message) {
    wire_bool(wire, &message->taken);
}

static void want_wire(struct wire *wire, struct message *message) {
    struct want *want = &message->want;
    wire_id(wire, &want->kind);
    wire_u32(wire, &want->now);
    wire_u32(wire, &want->ahead);
    wire_u32(wire, &want->runners_below);
    want->grade = (uint32_t)wire_number(wire, want->grade, GRADE_MAX);
    wire_bool(wire, &want->reserves);
    wire_require(wire, want->now <= SEATS_PER_WANT_MAX && want->ahead <= SEATS_PER_WANT_MAX);
}

static void runners_wire(struct wire *wire, struct message *message) {
    wire_u32(wire, &message->runners);
    wire_require(wire, message->runners <= MAC_MAX);
}

static void delivery_wire(struct wire *wire, struct message *message) {
    result_wire(wire, &message->result);
    result_tail_wire(wire, &message->result);
}

static void step_kind_wire(struct wire *wire, struct message *message) {
    bool has_kind = !id_equal(&message->kind, &(struct id){{0}});
    wire_bool(wire, &has_kind);
    if (has_kind)
        wire_id(wire, &message->kind);
}

static void decline_wire(struct wire *wire, struct message *message) {
    lack_wire(wire, &message->lack);
    step_kind_wire(wire, message);
}

static void hand_over_wire(struct wire *wire, struct message *message) {
    struct hand_over *job = &message->hand_over;
    wire_bytes(wire, &job->call, CALL_BYTES_MAX);
    wire_bytes(wire, &job->delegation, DELEGATION_BYTES_MAX);
    wire_u32(wire, &job->epoch);
    wire_bool(wire, &job->only_listed);
    wire_bytes(wire, &job->sellers, SELLER_LIST_MAX * sizeof(struct id));
    wire_u32(wire, &job->sequence);
    wire_bool(wire, &job->provisional);
    wire_bytes(wire, &job->prerequisites, PREREQUISITES_MAX * sizeof(struct prerequisite));
    optional_blob_wire(wire, &job->bound);
    wire_bytes(wire, &job->succession, SUCCESSION_BYTES_MAX);
    wire_bytes(wire, &job->amendment, AMENDMENT_BYTES_MAX);
}

static void amend_wire(struct wire *wire, struct message *message) {
    wire_bytes(wire, &message->amendment, AMENDMENT_BYTES_MAX);
}

static void carried_addition_wire(struct wire *wire, struct message *message) {
    wire_bytes(wire, &message->addition, ADDITION_BYTES_MAX);
}

static void ready_wire(struct wire *wire, struct message *message) {
    optional_blob_wire(wire, &message->bound);
}

static void position_wire(struct wire *wire, struct follow_position *position) {
    wire_u64(wire, &position->since);
    wire_u64(wire, &position->segment);
}

static void request_wire(struct wire *wire, struct message *message) {
    struct command_request *request = &message->request;
    request->command = wire_choice(wire, request->command, COMMAND_COUNT);
    position_wire(wire, &request->position);
    wire_bool(wire, &request->forked);
    wire_bytes(wire, &request->amendment, AMENDMENT_BYTES_MAX);
}

static void follow_wire(struct wire *wire, struct message *message) {
    struct follow *follow = &message->follow;
    position_wire(wire, &follow->position);
    wire_u32(wire, &follow->first_done);
    wire_require(wire, follow->first_done <= WORKFLOW_TASKS_MAX);
    wire_bytes(wire, &follow->done, DONE_TASKS_BYTES_MAX);
    wire_bool(wire, &follow->confirms);
    if (!wire_has_more(wire))
        return;
    wire_bool(wire, &follow->holds_chain);
    chain_end_wire(wire, &follow->chain);
}

static void task_change_wire(struct wire *wire, struct task_row *task) {
    wire_u32(wire, &task->task);
    wire_u64(wire, &task->sequence);
    task->state = wire_choice(wire, task->state, TASK_STATE_COUNT);
    wire_u32(wire, &task->first_run);
    wire_u32(wire, &task->shown_run);
    wire_micros(wire, &task->settled_wall_us);
    lineage_wire(wire, &task->lineage);
}

static void run_change_wire(struct wire *wire, struct run_row *run) {
    wire_u32(wire, &run->task);
    wire_u32(wire, &run->run);
    wire_u64(wire, &run->sequence);
    run->fate = wire_choice(wire, run->fate, FATE_COUNT);
    wire_key(wire, &run->seller);
    wire_bytes(wire, &run->receipt, RECEIPT_BYTES_MAX);
    wire_micros(wire, &run->started_wall_us);
    wire_micros(wire, &run->ended_wall_us);
    wire_bool(wire, &run->has_result);
    if (run->has_result) {
        wire_id(wire, &run->digest);
        result_wire(wire, &run->result);
        result_tail_wire(wire, &run->result);
    }
    run_tail_wire(wire, run);
}

static void change_wire(struct wire *wire, struct message *message) {
    struct row *change = &message->change;
    bool is_run = change->kind == ROW_RUN;
    wire_bool(wire, &is_run);
    change->kind = is_run ? ROW_RUN : ROW_TASK;
    *(is_run ? &change->run.job : &change->task.job) = message->job;
    if (is_run)
        run_change_wire(wire, &change->run);
    else
        task_change_wire(wire, &change->task);
}

static void command_wire(struct wire *wire, struct message *message) {
    message->command = wire_choice(wire, message->command, COMMAND_COUNT);
}

static void lease_wire(struct wire *wire, struct message *message) {
    wire_micros(wire, &message->lease_us);
}

static void carried_offer_wire(struct wire *wire, struct message *message) {
    offer_wire(wire, &message->offer);
}

static void grant_wire(struct wire *wire, struct message *message) {
    struct grant *grant = &message->grant;

    wire_u32(wire, &grant->rank);
    wire_require(wire, grant->rank >= 1 && grant->rank <= MAC_MAX);
    wire_bool(wire, &grant->ahead);
    wire_bool(wire, &grant->own_inputs);
    wire_bool(wire, &grant->unasked);
    wire_u32(wire, &grant->epoch);
    wire_bytes(wire, &grant->call, CALL_BYTES_MAX);
    wire_bytes(wire, &grant->delegation, DELEGATION_BYTES_MAX);
    optional_blob_wire(wire, &grant->bound);
    wire_u32(wire, &grant->checkpoint);
    wire_bytes(wire, &grant->succession, SUCCESSION_BYTES_MAX);
    wire_bytes(wire, &grant->package, GRANTED_PACKAGE_BYTES_MAX);
    if (wire_has_more(wire))
        wire_bytes(wire, &grant->addition, ADDITION_BYTES_MAX);
}

static void answer_wire(struct wire *wire, struct message *message) {
    wire_id(wire, &message->answer.kind);
    wire_micros(wire, &message->answer.retry_us);
    advert_wire(wire, &message->answer.advert);
}

static void verdict_wire(struct wire *wire, struct message *message) {
    wire_bytes(wire, &message->receipt, RECEIPT_BYTES_MAX);
}

static void cached_wire(struct wire *wire, struct message *message) {
    wire_bytes(wire, &message->cached, CACHED_KEYS_MAX * sizeof(input_key));
}

static void report_wire(struct wire *wire, struct message *message) {
    struct progress_report *report = &message->report;
    report->handover = wire_choice(wire, report->handover, HANDOVER_COUNT);
    wire_u64(wire, &report->through);
    wire_bool(wire, &report->released);
    wire_bytes(wire, &report->history, HISTORY_BYTES_MAX);
    struct job_progress *progress = &report->progress;
    progress->state = wire_choice(wire, progress->state, JOB_STATE_COUNT);
    wire_u64(wire, &progress->sequence);
    wire_u32(wire, &progress->running);
    wire_u32(wire, &progress->succeeded);
    wire_micros(wire, &progress->submitted_wall_us);
    wire_micros(wire, &progress->ended_wall_us);
    wait_reason_wire(wire, &progress->waiting);
    progress->readiness = wire_choice(wire, progress->readiness, READINESS_COUNT);
    optional_blob_wire(wire, &progress->bound);
    standby_report_wire(wire, &progress->standby);
    wire_micros(wire, &report->failover_us);
    wire_u64(wire, &report->collected);
    wire_bool(wire, &report->is_cancelled);
    wire_bytes(wire, &report->amendment, AMENDMENT_BYTES_MAX);
    if (wire_has_more(wire))
        chain_end_wire(wire, &progress->chain);
}

static void keeps_wire(struct wire *wire, struct message *message) {
    struct keeper_answer *answer = &message->keeps;
    answer->knows = wire_choice(wire, answer->knows, KNOWLEDGE_COUNT);
    successor_wire(wire, &answer->keeper);
    wire_bytes(wire, &answer->succession, SUCCESSION_BYTES_MAX);
    wire_u64(wire, &answer->sequence);
}

static void join_wire(struct wire *wire, struct message *message) {
    message->swarm.role = wire_choice(wire, message->swarm.role, SWARM_ROLE_COUNT);
    wire_bool(wire, &message->swarm.uploads);
    wire_address(wire, &message->swarm.address);
}

static void deal_wire(struct wire *wire, struct message *message) {
    wire_u32(wire, &message->swarm.first);
    wire_u32(wire, &message->swarm.count);
    wire_require(wire, message->swarm.count <= DEAL_CHUNKS_MAX);
}

static void partner_wire(struct wire *wire, struct message *message) {
    wire_key(wire, &message->swarm.partner);
}

static void lost_wire(struct wire *wire, struct message *message) {
    partner_wire(wire, message);
    wire_bool(wire, &message->swarm.at_fault);
}

static void meet_wire(struct wire *wire, struct message *message) {
    partner_wire(wire, message);
    wire_bool(wire, &message->swarm.may_read);
    wire_address(wire, &message->swarm.address);
}

static void have_wire(struct wire *wire, struct message *message) {
    wire_bool(wire, &message->swarm.greets);
    wire_bytes(wire, &message->swarm.runs, CHUNK_RUNS_BYTES_MAX);
}

static void transfer_wire(struct wire *wire, struct message *message) {
    transfer_report_wire(wire, &message->transfer);
}

enum subject { ABOUT_LINK, ABOUT_JOB, ABOUT_SEAT, ABOUT_BLOB };

static const struct layout {
    enum message_sender sender;
    enum subject subject;
    bool needs_commit;
    void (*body)(struct wire *wire, struct message *message);
} layouts[MESSAGE_TYPE_COUNT + 1] = {
    [MESSAGE_IDLE] = {SENT_BY_SELLER, ABOUT_LINK, false, idle_wire},
    [MESSAGE_WANT] = {SENT_BY_SELLER, ABOUT_JOB, false, want_wire},
    [MESSAGE_STARTED] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_RESUME] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_RELEASE] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_YIELD] = {SENT_BY_SELLER, ABOUT_SEAT, false, runners_wire},
    [MESSAGE_RESULT] = {SENT_BY_SELLER, ABOUT_SEAT, true, delivery_wire},
    [MESSAGE_DECLINE] = {SENT_BY_SELLER, ABOUT_JOB, false, decline_wire},
    [MESSAGE_WILLING] = {SENT_BY_SELLER, ABOUT_JOB, false, step_kind_wire},
    [MESSAGE_HAND_OVER] = {SENT_BY_BUYER, ABOUT_JOB, true, hand_over_wire},
    [MESSAGE_FOLLOW] = {SENT_BY_BUYER, ABOUT_JOB, true, follow_wire},
    [MESSAGE_COMMAND] = {SENT_BY_BUYER, ABOUT_JOB, true, request_wire},
    [MESSAGE_READY] = {SENT_BY_BUYER, ABOUT_JOB, true, ready_wire},
    [MESSAGE_AMEND] = {SENT_BY_BUYER, ABOUT_JOB, true, amend_wire},
    [MESSAGE_ADD] = {SENT_BY_BUYER, ABOUT_JOB, true, carried_addition_wire},
    [MESSAGE_ADDITION] = {SENT_BY_KEEPER, ABOUT_JOB, true, carried_addition_wire},
    [MESSAGE_RENEW] = {SENT_BY_SELLER_OR_BUYER, ABOUT_LINK, false, NULL},
    [MESSAGE_RENEWED] = {SENT_BY_KEEPER, ABOUT_LINK, false, lease_wire},
    [MESSAGE_OFFER] = {SENT_BY_KEEPER, ABOUT_LINK, false, carried_offer_wire},
    [MESSAGE_CANVASS] = {SENT_BY_KEEPER, ABOUT_LINK, false, carried_offer_wire},
    [MESSAGE_GRANT] = {SENT_BY_KEEPER, ABOUT_SEAT, true, grant_wire},
    [MESSAGE_ANSWER] = {SENT_BY_KEEPER, ABOUT_JOB, false, answer_wire},
    [MESSAGE_RECALL] = {SENT_BY_KEEPER, ABOUT_SEAT, false, NULL},
    [MESSAGE_RANK] = {SENT_BY_KEEPER, ABOUT_SEAT, false, runners_wire},
    [MESSAGE_STOP] = {SENT_BY_KEEPER, ABOUT_SEAT, true, NULL},
    [MESSAGE_VERDICT] = {SENT_BY_KEEPER, ABOUT_SEAT, true, verdict_wire},
    [MESSAGE_CHANGE] = {SENT_BY_KEEPER, ABOUT_JOB, true, change_wire},
    [MESSAGE_PROGRESS] = {SENT_BY_KEEPER, ABOUT_JOB, true, report_wire},
    [MESSAGE_COMMAND_DONE] = {SENT_BY_KEEPER, ABOUT_JOB, true, command_wire},
    [MESSAGE_UNCONFIRMED] = {SENT_BY_KEEPER, ABOUT_JOB, false, NULL},
    [MESSAGE_AWAITS_MEMORY] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_STOPPING] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_STARTING] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_CACHED] = {SENT_BY_SELLER, ABOUT_JOB, false, cached_wire},
    [MESSAGE_LIST_CACHED] = {SENT_BY_KEEPER, ABOUT_JOB, false, NULL},
    [MESSAGE_HOLDING] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_UNNEEDED] = {SENT_BY_KEEPER, ABOUT_SEAT, true, NULL},
    [MESSAGE_CHECKPOINT] = {SENT_BY_SELLER, ABOUT_SEAT, false, delivery_wire},
    [MESSAGE_SUSPENDED] = {SENT_BY_SELLER, ABOUT_SEAT, false, NULL},
    [MESSAGE_CHECKPOINT_DONE] = {SENT_BY_KEEPER, ABOUT_SEAT, true, taken_wire},
    [MESSAGE_WHO_KEEPS] = {SENT_TO_SUCCESSOR, ABOUT_JOB, false, NULL},
    [MESSAGE_STAND_BY] = {SENT_TO_SUCCESSOR, ABOUT_JOB, true, hand_over_wire},
    [MESSAGE_KEEPS] = {SENT_BY_KEEPER, ABOUT_JOB, true, keeps_wire},
    [MESSAGE_JOIN] = {SENT_TO_TRACKER, ABOUT_BLOB, false, join_wire},
    [MESSAGE_MORE] = {SENT_TO_TRACKER, ABOUT_BLOB, false, deal_wire},
    [MESSAGE_LOST] = {SENT_TO_TRACKER, ABOUT_BLOB, false, lost_wire},
    [MESSAGE_DEAL] = {SENT_BY_TRACKER, ABOUT_BLOB, false, deal_wire},
    [MESSAGE_MEET] = {SENT_BY_TRACKER, ABOUT_BLOB, false, meet_wire},
    [MESSAGE_UNSEATED] = {SENT_BY_TRACKER, ABOUT_JOB, false, partner_wire},
    [MESSAGE_DOWNLOAD] = {SENT_BY_TRACKER, ABOUT_BLOB, false, NULL},
    [MESSAGE_HAVE] = {SENT_BY_PARTNER, ABOUT_BLOB, false, have_wire},
    [MESSAGE_PART] = {SENT_BY_PARTNER, ABOUT_BLOB, false, NULL},
    [MESSAGE_AWAITS_FILES] = {SENT_BY_SELLER, ABOUT_SEAT, false, transfer_wire},
    [MESSAGE_TRANSFER] = {SENT_BY_KEEPER, ABOUT_JOB, false, transfer_wire},
};

static void message_wire(struct wire *wire, struct message *message) {
    message->type = wire_open_choice(wire, message->type, MESSAGE_TYPE_COUNT);
    const struct layout *layout = &layouts[message->type];
    if (layout->subject != ABOUT_LINK)
        wire_id(wire, &message->job);
    if (layout->subject == ABOUT_SEAT) {
        wire_u32(wire, &message->task);
        wire_u32(wire, &message->run);
    }
    if (layout->subject == ABOUT_BLOB) {
        wire_id(wire, &message->swarm.blob.id);
        message->swarm.blob.size = wire_number(wire, message->swarm.blob.size, BLOB_BYTES_MAX);
        wire_bool(wire, &message->swarm.keeper_lacks);
    }
    if (layout->body != NULL)
        layout->body(wire, message);
    wire_skip_rest(wire);
}

bool job_is_in_step(const struct job_row *job, const struct follow_position *position) {
    return position->since == 0 ||
           (position->since <= job->progress.sequence &&
            history_segment_of(job->history, position->since) == position->segment);
}

struct message hand_over_message(const struct job_row *job) {
    return (struct message){.type = MESSAGE_HAND_OVER,
                            .job = job->id,
                            .hand_over = {job->call, job->delegation, job->epoch, job->only_listed,
                                          job->sellers, (uint32_t)job->progress.sequence, false,
                                          job->prerequisites, job_bound_for_good(&job->progress),
                                          job->succession, job->amendment}};
}

/* A job that has been kept before may have tasks that are done, which its buyer has yet to name. */
struct job_row job_row_handed_over(const struct call *call, const struct public_key *keeper,
                                   const struct hand_over *job) {
    return (struct job_row){
        .id = call->id,
        .call = job->call,
        .delegation = job->delegation,
        .amendment = job->amendment,
        .buyer = call->buyer,
        .keeper = *keeper,
        .epoch = job->epoch,
        .only_listed = job->only_listed,
        .sellers = job->sellers,
        .prerequisites = job->prerequisites,
        .succession = job->succession,
        .handover = HANDOVER_KEPT,
        .progress.sequence = job->sequence,
        .progress.readiness = job->prerequisites.size > 0 ? UNREADY_CHECKING : READY,
        .progress.bound = job->bound,
        .unconfirmed = job->sequence > 0,
    };
}

enum message_sender message_sender(enum message_type type) {
    return layouts[type].sender;
}

bool message_needs_commit(enum message_type type) {
    return layouts[type].needs_commit;
}

struct bytes message_encode(const struct message *message, uint8_t *buffer, size_t capacity) {
    struct message fields = *message;
    struct wire wire = wire_writer(buffer, capacity);
    message_wire(&wire, &fields);
    return wire_complete(&wire) ? wire_so_far(&wire) : (struct bytes){0};
}

bool message_decode(struct bytes encoded, struct message *message) {
    struct wire wire = wire_reader(encoded);
    memset(message, 0, sizeof *message);
    message_wire(&wire, message);
    return wire_complete(&wire);
}
