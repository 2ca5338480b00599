#include "market/message.h"

static void idle_wire(struct wire *wire, struct message *message) {
    wire_bool(wire, &message->idle);
}

static void want_wire(struct wire *wire, struct message *message) {
    struct want *want = &message->want;
    wire_id(wire, &want->kind);
    wire_u32(wire, &want->now);
    wire_u32(wire, &want->ahead);
    wire_u32(wire, &want->runners_below);
    wire_require(wire, want->now <= SEATS_PER_WANT_MAX && want->ahead <= SEATS_PER_WANT_MAX);
}

static void runners_wire(struct wire *wire, struct message *message) {
    wire_u32(wire, &message->runners);
    wire_require(wire, message->runners <= MAC_MAX);
}

static void delivery_wire(struct wire *wire, struct message *message) {
    result_wire(wire, &message->result);
}

static void reason_wire(struct wire *wire, struct message *message) {
    wire_text(wire, message->reason, sizeof message->reason);
}

static void carried_row_wire(struct wire *wire, struct message *message) {
    row_wire(wire, &message->row);
    enum row_kind kind = message->row.kind;
    wire_require(wire, message->type == MESSAGE_HAND_OVER ? kind == ROW_JOB
                                                          : kind == ROW_TASK || kind == ROW_RUN);
}

static void since_wire(struct wire *wire, struct message *message) {
    wire_u64(wire, &message->since);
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
    wire_u32(wire, &grant->task);
    wire_u32(wire, &grant->rank);
    wire_require(wire, grant->rank >= 1 && grant->rank <= MAC_MAX);
    wire_bool(wire, &grant->ahead);
    wire_u32(wire, &grant->epoch);
    wire_bytes(wire, &grant->call, CALL_BYTES_MAX);
    wire_bytes(wire, &grant->delegation, DELEGATION_BYTES_MAX);
}

static void answer_wire(struct wire *wire, struct message *message) {
    wire_id(wire, &message->answer.kind);
    advert_wire(wire, &message->answer.advert);
    wire_micros(wire, &message->answer.retry_us);
}

static void verdict_wire(struct wire *wire, struct message *message) {
    wire_bytes(wire, &message->receipt, RECEIPT_BYTES_MAX);
}

static void report_wire(struct wire *wire, struct message *message) {
    struct progress_report *report = &message->report;
    report->handover = wire_choice(wire, report->handover, HANDOVER_COUNT);
    wire_u64(wire, &report->through);
    wire_bool(wire, &report->released);
    job_progress_wire(wire, &report->progress);
}

enum subject { ABOUT_LINK, ABOUT_JOB, ABOUT_SEAT };

static const struct layout {
    enum subject subject;
    bool needs_commit;
    void (*body)(struct wire *wire, struct message *message);
} layouts[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_IDLE] = {ABOUT_LINK, false, idle_wire},
    [MESSAGE_WANT] = {ABOUT_JOB, false, want_wire},
    [MESSAGE_STARTED] = {ABOUT_SEAT, false, NULL},
    [MESSAGE_RESUME] = {ABOUT_SEAT, false, NULL},
    [MESSAGE_RELEASE] = {ABOUT_SEAT, false, NULL},
    [MESSAGE_YIELD] = {ABOUT_SEAT, false, runners_wire},
    [MESSAGE_RESULT] = {ABOUT_SEAT, true, delivery_wire},
    [MESSAGE_DECLINE] = {ABOUT_JOB, false, reason_wire},
    [MESSAGE_WILLING] = {ABOUT_JOB, false, NULL},
    [MESSAGE_HAND_OVER] = {ABOUT_JOB, true, carried_row_wire},
    [MESSAGE_FOLLOW] = {ABOUT_JOB, true, since_wire},
    [MESSAGE_COMMAND] = {ABOUT_JOB, true, command_wire},
    [MESSAGE_RENEW] = {ABOUT_LINK, false, NULL},
    [MESSAGE_RENEWED] = {ABOUT_LINK, false, lease_wire},
    [MESSAGE_OFFER] = {ABOUT_LINK, false, carried_offer_wire},
    [MESSAGE_CANVASS] = {ABOUT_LINK, false, carried_offer_wire},
    [MESSAGE_GRANT] = {ABOUT_SEAT, true, grant_wire},
    [MESSAGE_ANSWER] = {ABOUT_JOB, false, answer_wire},
    [MESSAGE_RECALL] = {ABOUT_SEAT, false, NULL},
    [MESSAGE_RANK] = {ABOUT_SEAT, false, runners_wire},
    [MESSAGE_VERDICT] = {ABOUT_SEAT, true, verdict_wire},
    [MESSAGE_CHANGE] = {ABOUT_JOB, true, carried_row_wire},
    [MESSAGE_PROGRESS] = {ABOUT_JOB, true, report_wire},
    [MESSAGE_COMMAND_DONE] = {ABOUT_JOB, true, command_wire},
};

static void message_wire(struct wire *wire, struct message *message) {
    message->type = wire_choice(wire, message->type, MESSAGE_TYPE_COUNT);
    const struct layout *layout = &layouts[message->type];
    if (layout->subject != ABOUT_LINK)
        wire_id(wire, &message->job);
    if (layout->subject == ABOUT_SEAT)
        wire_u32(wire, &message->run);
    if (layout->body != NULL)
        layout->body(wire, message);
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
