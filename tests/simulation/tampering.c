#include "tests/simulation/tampering.h"

#include "market/message.h"

enum { TRIES = 8, REMEMBERED = 16 };

struct tampering {
    struct testbed *bed;
    struct node *node;
    struct random *random;
    void (*send)(void *context, link_id link, struct bytes message);
    GArray *targets;
    GBytes *sent[REMEMBERED];
};

static uint64_t below(const struct tampering *tampering, uint64_t limit) {
    return random_below(tampering->random, limit);
}

/* Changes one byte after the job's id, where the fields are. */
static bool change_a_byte(struct tampering *tampering, struct bytes encoded, uint8_t *buffer,
                          struct message *message) {
    for (int try = 0; try < TRIES && encoded.size > 1 + ID_BYTES; try++) {
        memcpy(buffer, encoded.data, encoded.size);
        /* Numbers come before long keys and signatures, so early bytes are picked more often. */
        size_t span = encoded.size - 1 - ID_BYTES;
        uint8_t *byte = &buffer[1 + ID_BYTES + below(tampering, 1 + below(tampering, span))];
        *byte = below(tampering, 2) ? *byte + 1U : below(tampering, 8);
        if (message_decode((struct bytes){buffer, encoded.size}, message))
            return true;
    }
    return message_decode(encoded, message);
}

static void lie_about_result(struct tampering *tampering, struct result *result) {
    result->outcome = below(tampering, OUTCOME_COUNT);
    result->code = below(tampering, 2);
    result->run_us = below(tampering, HOUR_US);
    result->made += result->made != 0 && below(tampering, 2);
}

static void lie_about_progress(struct tampering *tampering, struct progress_report *report) {
    static const uint8_t other_history[HISTORY_SEGMENT_BYTES] = {1};
    report->progress.state = below(tampering, JOB_STATE_COUNT);
    report->progress.succeeded += below(tampering, 100);
    report->progress.running += below(tampering, 100);
    if (below(tampering, 4) == 0)
        report->history = (struct bytes){other_history, sizeof other_history};
}

static void lie_about_change(struct tampering *tampering, struct row *change) {
    if (change->kind == ROW_TASK && change->task.lineage.made != 0 && below(tampering, 2))
        change->task.lineage = (struct lineage){.made = below(tampering, 2),
                                                .held_bytes = below(tampering, 2),
                                                .read = below(tampering, 2),
                                                .first_valid_run = below(tampering, 100),
                                                .blocker = below(tampering, 100)};
    else if (change->kind == ROW_TASK)
        change->task.state = below(tampering, TASK_STATE_COUNT);
    else
        change->run.fate = below(tampering, FATE_COUNT);
}

static void lie_about_keeper(struct tampering *tampering, struct keeper_answer *answer) {
    answer->knows = KNOWS_AS_STANDBY + below(tampering, 2);
    answer->sequence += below(tampering, 1000);
    answer->keeper.key = node_contact(tampering->node)->key;
    answer->keeper.address = node_contact(tampering->node)->address;
    answer->keeper.epoch = below(tampering, SUCCESSORS_MAX);
}

static void lie(struct tampering *tampering, struct message *message) {
    static const uint8_t all_done[] = {0xff, 0xff};
    if (message->type == MESSAGE_RESULT)
        lie_about_result(tampering, &message->result);
    else if (message->type == MESSAGE_PROGRESS)
        lie_about_progress(tampering, &message->report);
    else if (message->type == MESSAGE_CHANGE)
        lie_about_change(tampering, &message->change);
    else if (message->type == MESSAGE_FOLLOW)
        message->follow.done = (struct bytes){all_done, below(tampering, sizeof all_done + 1)};
    else if (message->type == MESSAGE_KEEPS)
        lie_about_keeper(tampering, &message->keeps);
    else if (message->type == MESSAGE_STAND_BY)
        message->hand_over.epoch = below(tampering, SUCCESSORS_MAX);
    else if (message->type == MESSAGE_COMMAND)
        message->request.command = below(tampering, COMMAND_COUNT);
    else if (message->type == MESSAGE_STARTED)
        message->type = below(tampering, 2) ? MESSAGE_RELEASE : MESSAGE_RESUME;
    else if (message->type == MESSAGE_GRANT && below(tampering, 2))
        message->type = MESSAGE_STOP;
}

static void send_tampered(struct tampering *tampering, link_id link, struct bytes encoded) {
    uint8_t changed[MESSAGE_BYTES_MAX], buffer[MESSAGE_BYTES_MAX];
    struct message message;
    uint64_t way = below(tampering, 3);
    if (!(way == 0 ? change_a_byte(tampering, encoded, changed, &message)
                   : message_decode(encoded, &message)))
        g_assert_not_reached();
    if (way == 1)
        lie(tampering, &message);
    else if (way == 2)
        message.job =
            g_array_index(tampering->targets, struct id, below(tampering, tampering->targets->len));
    tampering->send(tampering->node, link, message_encode(&message, buffer, sizeof buffer));
}

static void send_or_tamper(void *context, link_id link, struct bytes encoded) {
    struct node *node = context;
    struct tampering *tampering = ((struct testbed *)node->testnet->owner)->owner;
    if (node != tampering->node) {
        tampering->send(context, link, encoded);
        return;
    }
    GBytes **earlier = &tampering->sent[below(tampering, REMEMBERED)];
    uint64_t draw = below(tampering, 40);
    if (draw < 8)
        send_tampered(tampering, link, encoded);
    if (draw >= 8 && draw < 10 && *earlier)
        send_tampered(tampering, link,
                      (struct bytes){g_bytes_get_data(*earlier, NULL), g_bytes_get_size(*earlier)});
    if (draw >= 4 && draw != 10) /* Otherwise it is replaced, or dropped. */
        tampering->send(context, link, encoded);
    g_clear_pointer(earlier, g_bytes_unref);
    *earlier = g_bytes_new(encoded.data, encoded.size);
}

struct tampering *tampering_start(struct testbed *bed, uint32_t node, struct random *random) {
    struct tampering *tampering = g_new(struct tampering, 1);
    *tampering = (struct tampering){
        .bed = bed,
        .node = &bed->nodes[node],
        .random = random,
        .send = bed->testnet->driver.market.send,
        .targets = g_array_new(false, false, sizeof(struct id)),
    };
    bed->owner = tampering;
    bed->testnet->driver.market.send = send_or_tamper;
    audit_distrust(bed->audit, tampering->node);
    return tampering;
}

void tampering_add_target(struct tampering *tampering, const struct id *job) {
    g_array_append_vals(tampering->targets, job, 1);
}

void tampering_stop(struct tampering *tampering) {
    node_stop(tampering->node, NODE_OFF);
    tampering->bed->testnet->driver.market.send = tampering->send;
    for (size_t i = 0; i < REMEMBERED; i++)
        g_clear_pointer(&tampering->sent[i], g_bytes_unref);
    g_array_unref(tampering->targets);
    g_free(tampering);
}
