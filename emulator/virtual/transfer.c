#include "emulator/virtual/transfer.h"

#include "emulator/virtual/links.h"

#include <math.h>

static void note_left(struct transfer *transfer, double left_bytes) {
    const struct testnet *testnet = transfer->operation.node->testnet;
    if (testnet->hooks->bytes_moved && transfer->left_bytes > left_bytes)
        testnet->hooks->bytes_moved(testnet->owner, transfer->call, transfer->traffic,
                                    transfer->left_bytes - left_bytes);
    transfer->left_bytes = left_bytes;
}

static void on_flow_ended(void *owner) {
    struct transfer *transfer = owner;
    note_left(transfer, 0);
    operation_fire(&transfer->operation);
}

void transfer_init(struct transfer *transfer, link_id link, const struct call *call,
                   enum traffic_kind traffic) {
    transfer->link = link;
    transfer->call = call_ref(call);
    transfer->traffic = traffic;
    transfer->flow.events = transfer->operation.node->testnet->events;
    transfer->flow.ended = on_flow_ended;
    transfer->flow.owner = transfer;
}

void transfer_pause(struct transfer *transfer) {
    if (flow_is_moving(&transfer->flow))
        note_left(transfer, flow_stop(&transfer->flow));
}

void transfer_clear(struct transfer *transfer) {
    transfer_pause(transfer);
    call_unref(transfer->call);
}

static double upload_limit(const struct transfer *transfer, const struct node *source) {
    const struct testnet *testnet = source->testnet;
    return transfer->traffic == TRAFFIC_BETWEEN_SELLERS && testnet->hooks->upload_limit
               ? testnet->hooks->upload_limit(testnet->owner, source)
               : INFINITY;
}

static void start_flow(struct transfer *transfer, struct node *source, bool spare) {
    struct node *node = transfer->operation.node;
    struct node_files *from = node_files(source), *to = node_files(node);
    struct flow_leg *legs = transfer->flow.legs;
    legs[0] =
        (struct flow_leg){.pipe = &from->up, .bytes_per_s = source->bytes_per_s, .spare = spare};
    legs[1] = (struct flow_leg){
        .pipe = &from->uploads, .bytes_per_s = upload_limit(transfer, source), .spare = spare};
    legs[2] = (struct flow_leg){.pipe = &to->down, .bytes_per_s = node->bytes_per_s};
    if (!flow_start(&transfer->flow, transfer->left_bytes))
        note_left(transfer, 0);
}

enum transfer_state transfer_advance(struct transfer *transfer, bool spare) {
    struct operation *operation = &transfer->operation;
    struct node *node = operation->node, *source = links_remote(node, transfer->link);
    if (source && node_now(node) < transfer->ready_us) {
        operation_schedule(operation, transfer->ready_us);
        return TRANSFER_MOVING;
    }
    bool flowing = links_flowing(node, transfer->link);
    if (!flowing || spare != transfer->flow.legs[0].spare)
        transfer_pause(transfer);
    if (!source)
        return TRANSFER_BROKEN;
    if (flowing && transfer->left_bytes > 0 && !flow_is_moving(&transfer->flow))
        start_flow(transfer, source, spare);
    if (flowing && !flow_is_moving(&transfer->flow))
        return TRANSFER_DONE;
    operation_schedule(operation, node_now(node) + TRANSFER_CHECK_US);
    return flowing ? TRANSFER_MOVING : TRANSFER_STALLED;
}

struct access_question {
    const struct node *asker, *source;
    link_id link; /* As the source numbers it. */
    const struct id *job, *blob;
    struct files_grant grant;
};

static void ask_access(void *owner, const struct row *stored) {
    struct access_question *question = owner;
    question->grant = peer_file_access(question->source->peer, question->link,
                                       &node_contact(question->asker)->key, question->job,
                                       question->blob, stored ? &stored->job : NULL);
}

struct files_grant transfer_access(const struct node *node, link_id link, const struct id *job,
                                   const struct id *blob) {
    const struct node *source = links_remote(node, link);
    struct access_question question = {.asker = node,
                                       .source = source,
                                       .link = links_remote_id(node, link),
                                       .job = job,
                                       .blob = blob};
    ask_access(&question, NULL);
    if (question.grant.access == FILES_ACCESS_NONE && source->disk)
        disk_find(source->disk, &(struct row){.kind = ROW_JOB, .job.id = *job}, ask_access,
                  &question);
    return question.grant;
}

bool transfer_is_refused(const struct node *node, link_id link, const struct id *job,
                         enum files_access needed) {
    const struct node *source = links_remote(node, link);
    return source && source->peer && transfer_access(node, link, job, NULL).access < needed;
}
