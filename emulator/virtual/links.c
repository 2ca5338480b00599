#include "emulator/virtual/links.h"

#include "base/prefetch.h"
#include "emulator/virtual/holdings.h"
#include "emulator/virtual/network.h"

#define RETRANSMISSION_US (200 * MILLISECOND_US)
#define STALL_RETRY_US SECOND_US
#define DIAL_TIMEOUT_US (10 * SECOND_US)
#define STALL_TIMEOUT_US (2 * MINUTE_US)
enum { HANDSHAKE_ROUND_TRIPS = 2, TLS_RECORD_BYTES = 26, RETRANSMISSIONS_MAX = 8 };

enum segment_kind { SEGMENT_HANDSHAKE, SEGMENT_OPEN, SEGMENT_MESSAGE, SEGMENT_CLOSE };

struct segment {
    GList in_inbox;
    int64_t due_us;
    enum segment_kind kind;
    uint32_t size;
    uint8_t bytes[];
};

struct link_end {
    GList in_node;              /* First, so that it is also the end's address. */
    link_id id, other;          /* `other` is LINK_NONE until the handshake ends. */
    struct node *node, *remote; /* `remote` is NULL if nobody has the address dialled. */
    contact_handle node_address, remote_address;
    bool open;
    GQueue inbox; /* Segments on their way to this end. */
    struct event arrival;
};

static struct link_end *end_new(struct node *node, struct node *remote) {
    struct link_end *end = g_new(struct link_end, 1);
    *end = (struct link_end){
        .in_node.data = end,
        .id = handles_add(&node->testnet->links, end),
        .node = node,
        .remote = remote,
        .node_address = node->self,
        .remote_address = remote ? remote->self : NO_CONTACT,
        .arrival = event_of(links_on_arrival, end),
    };
    g_queue_push_tail_link(&node->links, &end->in_node);
    return end;
}

static void empty_inbox(struct link_end *end) {
    for (GList *first; (first = g_queue_pop_head_link(&end->inbox));)
        g_free(first->data);
}

static void end_free(void *object) {
    struct link_end *end = object;
    event_cancel(end->node->testnet->events, &end->arrival);
    g_queue_unlink(&end->node->links, &end->in_node);
    empty_inbox(end);
    g_free(end);
}

static struct link_end *end_of(const struct node *node, link_id link) {
    struct link_end *end = handles_get(&node->testnet->links, link);
    g_assert(!end || end->node == node);
    return end;
}

static struct link_end *other_end(const struct link_end *end) {
    return handles_get(&end->node->testnet->links, end->other);
}

static void await_first_segment(struct link_end *end) {
    const struct segment *first = g_queue_peek_head(&end->inbox);
    if (first && !event_pending(&end->arrival))
        event_schedule(end->node->testnet->events, &end->arrival,
                       MAX(first->due_us, node_now(end->node)));
}

static void post(struct link_end *to, enum segment_kind kind, int64_t due_us,
                 struct bytes message) {
    struct segment *segment = g_malloc(sizeof *segment + message.size);
    *segment = (struct segment){{.data = segment}, due_us, kind, message.size};
    if (message.size > 0)
        memcpy(segment->bytes, message.data, message.size);
    g_queue_push_tail_link(&to->inbox, &segment->in_inbox);
    await_first_segment(to);
}

static int64_t retransmissions_us(struct testnet *testnet) {
    int64_t delay_us = 0;
    for (int tries = 0; tries < RETRANSMISSIONS_MAX && testnet->faults.loss > 0 &&
                        random_chance(&testnet->random, testnet->faults.loss);
         tries++)
        delay_us += RETRANSMISSION_US << tries;
    return delay_us;
}

static void post_across(struct link_end *from, enum segment_kind kind, struct bytes message) {
    struct link_end *to = other_end(from);
    if (!to)
        return;
    int64_t due_us = network_arrival_us(from->node, to->node, message.size + TLS_RECORD_BYTES);
    post(to, kind, due_us + retransmissions_us(to->node->testnet), message);
}

link_id links_dial(void *context, const struct public_key *key, const struct address *address) {
    struct node *node = context, *remote = network_node_at(node->testnet, address);
    if (remote && (remote->behind_nat || !public_key_equal(&node_contact(remote)->key, key)))
        remote = NULL;
    int64_t due_us = node_now(node);
    for (int trip = 0; remote && trip < HANDSHAKE_ROUND_TRIPS; trip++)
        due_us += network_latency_us(node, remote) + network_latency_us(remote, node) +
                  retransmissions_us(node->testnet);
    struct link_end *end = end_new(node, remote);
    post(end, SEGMENT_HANDSHAKE, due_us, (struct bytes){0});
    return end->id;
}

void links_send(void *context, link_id link, struct bytes message) {
    g_assert(message.size <= MESSAGE_BYTES_MAX);
    struct link_end *end = end_of(context, link);
    if (end && end->open)
        post_across(end, SEGMENT_MESSAGE, message);
}

void links_hang_up(void *context, link_id link) {
    struct link_end *end = end_of(context, link);
    if (!end)
        return;
    post_across(end, SEGMENT_CLOSE, (struct bytes){0});
    end_free(handles_take(&end->node->testnet->links, link));
}

void links_hang_up_all(struct node *node) {
    while (!g_queue_is_empty(&node->links))
        links_hang_up(node, ((struct link_end *)g_queue_peek_head(&node->links))->id);
}

static bool path_open(const struct link_end *end) {
    return end->remote && network_path_open(end->node, end->remote) &&
           end->node->self == end->node_address && end->remote->self == end->remote_address;
}

struct node *links_remote(const struct node *node, link_id link) {
    const struct link_end *end = end_of(node, link);
    return end && end->open ? end->remote : NULL;
}

link_id links_remote_id(const struct node *node, link_id link) {
    return end_of(node, link)->other;
}

int64_t links_reply_us(const struct node *node, link_id link) {
    const struct node *remote = links_remote(node, link);
    if (!remote)
        return node_now(node);
    int64_t asked_us = node_now(node) + network_latency_us(node, remote);
    const struct link_end *other = other_end(end_of(node, link));
    for (const GList *at = other ? other->inbox.head : NULL; at; at = at->next)
        asked_us = MAX(asked_us, ((const struct segment *)at->data)->due_us);
    return asked_us + network_latency_us(remote, node);
}

/* After a stall, the messages that it held up go first. */
bool links_flowing(const struct node *node, link_id link) {
    const struct link_end *end = end_of(node, link);
    const struct link_end *other = end && path_open(end) ? other_end(end) : NULL;
    const struct segment *first = other && other->inbox.head ? other->inbox.head->data : NULL;
    return other && (!first || first->due_us >= node_now(node));
}

static void free_and_report_closed(struct link_end *end) {
    struct node *node = end->node;
    link_id link = end->id;
    links_hang_up(node, link);
    peer_on_link_closed(node_enter(node), link);
    node_leave(node);
}

static void report_opened(struct link_end *end) {
    struct node *node = end->node;
    struct public_key key = node_contact(end->remote)->key;
    end->open = true;
    peer_on_link_opened(node_enter(node), end->id, &key);
    holdings_offer_again(node, end->id, &key);
    node_leave(node);
}

/* The dialler is done first: its last flight is still on the way to the listener. */
static void finish_handshake(struct link_end *end) {
    if (end->remote->state != NODE_UP) {
        free_and_report_closed(end);
        return;
    }
    struct link_end *accepted = end_new(end->remote, end->node);
    accepted->other = end->id;
    end->other = accepted->id;
    post_across(end, SEGMENT_OPEN, (struct bytes){0});
    report_opened(end);
}

static void deliver(struct link_end *end, struct bytes message) {
    struct node *node = end->node;
    struct testnet *testnet = node->testnet;
    if (testnet->hooks->delivered)
        testnet->hooks->delivered(testnet->owner, end->remote->index, node->index, message, true);
    peer_on_message(node_enter(node), end->id, message);
    node_leave(node);
}

static void stall(struct link_end *end, const struct segment *first) {
    int64_t now_us = node_now(end->node);
    int64_t timeout_us = first->kind == SEGMENT_HANDSHAKE ? DIAL_TIMEOUT_US : STALL_TIMEOUT_US;
    if (now_us - first->due_us < timeout_us || end->node->state != NODE_UP)
        event_schedule(end->node->testnet->events, &end->arrival, now_us + STALL_RETRY_US);
    else if (first->kind == SEGMENT_OPEN) /* The peer was never told of this link. */
        links_hang_up(end->node, end->id);
    else
        free_and_report_closed(end);
}

void links_on_arrival(void *owner) {
    struct link_end *end = owner;
    struct segment *segment = g_queue_peek_head(&end->inbox);
    if (!path_open(end)) {
        stall(end, segment);
        return;
    }
    g_queue_pop_head_link(&end->inbox);
    await_first_segment(end);
    if (segment->kind == SEGMENT_HANDSHAKE)
        finish_handshake(end);
    else if (segment->kind == SEGMENT_OPEN)
        report_opened(end);
    else if (segment->kind == SEGMENT_MESSAGE)
        deliver(end, (struct bytes){segment->bytes, segment->size});
    else
        free_and_report_closed(end);
    g_free(segment);
}

/* `end` itself has been prefetched. */
static bool prefetch_other_end(const struct link_end *end, unsigned step) {
    const struct handles *links = &end->node->testnet->links;
    if (step == 0) {
        handles_prefetch(links, end->id);
        handles_prefetch(links, end->other);
        prefetch(end->remote, offsetof(struct node, seeds));
    } else if (step == 1) {
        prefetch(other_end(end), sizeof *end);
    }
    return step == 0;
}

bool links_prefetch(const void *arriving_at, unsigned step) {
    const struct link_end *end = arriving_at;
    if (step == 0) {
        prefetch(end, sizeof *end);
        return true;
    }
    if (step == 1) {
        prefetch(end->node, offsetof(struct node, slept_us));
        prefetch(end->inbox.head, sizeof(struct segment) + 1);
        return true;
    }
    bool more = prefetch_other_end(end, step - 2);
    return (end->node->peer && peer_prefetch_message(end->node->peer, end->id, step - 2)) || more;
}

bool links_prefetch_send(const struct node *node, unsigned step) {
    const struct link_end *end = (const struct link_end *)node->links.tail;
    if (end && step == 0)
        prefetch(end, sizeof *end);
    return end && (step == 0 || prefetch_other_end(end, step - 1));
}

void links_free(struct testnet *testnet) {
    handles_clear(&testnet->links, end_free);
}
