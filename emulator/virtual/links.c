/* Sessions, as TCP and TLS 1.3 behave: ordered, delayed rather than lossy, stalled while the path
 * is down, and closed when that lasts. */
#include "emulator/virtual/parts.h"

#define RETRANSMISSION_US (200 * MILLISECOND_US)
#define STALL_RETRY_US SECOND_US
#define DIAL_TIMEOUT_US (10 * SECOND_US)
#define STALL_TIMEOUT_US (2 * MINUTE_US)
enum { HANDSHAKE_ROUND_TRIPS = 2, TLS_RECORD_BYTES = 26, RETRANSMISSIONS_MAX = 8 };

enum parcel_kind { PARCEL_HANDSHAKE, PARCEL_OPEN, PARCEL_MESSAGE, PARCEL_CLOSE };

struct parcel {
    GList in_inbox;
    int64_t due_us;
    enum parcel_kind kind;
    uint32_t size;
    uint8_t bytes[];
};

struct link_end {
    GList in_node;              /* First, so that it is also the end's address. */
    link_id id, other;          /* `other` is LINK_NONE until the handshake ends. */
    struct node *node, *remote; /* `remote` is NULL if nobody has the address dialled. */
    contact_handle node_address, remote_address;
    bool open;
    GQueue inbox; /* Parcels on their way to this end. */
    struct event arrival;
};

static struct link_end *end_new(struct node *node, struct node *remote) {
    struct link_end *end = g_new(struct link_end, 1);
    *end = (struct link_end){
        .in_node.data = end,
        .id = handles_add(&node->swarm->links, end),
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
    event_cancel(end->node->swarm->events, &end->arrival);
    g_queue_unlink(&end->node->links, &end->in_node);
    empty_inbox(end);
    g_free(end);
}

static struct link_end *end_of(const struct node *node, link_id link) {
    struct link_end *end = handles_get(&node->swarm->links, link);
    g_assert(!end || end->node == node);
    return end;
}

static struct link_end *other_end(const struct link_end *end) {
    return handles_get(&end->node->swarm->links, end->other);
}

static void await_first_parcel(struct link_end *end) {
    const struct parcel *first = g_queue_peek_head(&end->inbox);
    if (first && !event_pending(&end->arrival))
        event_schedule(end->node->swarm->events, &end->arrival,
                       MAX(first->due_us, node_now(end->node)));
}

static void post(struct link_end *to, enum parcel_kind kind, int64_t due_us, struct bytes message) {
    struct parcel *parcel = g_malloc(sizeof *parcel + message.size);
    *parcel = (struct parcel){{.data = parcel}, due_us, kind, message.size};
    if (message.size > 0)
        memcpy(parcel->bytes, message.data, message.size);
    g_queue_push_tail_link(&to->inbox, &parcel->in_inbox);
    await_first_parcel(to);
}

static int64_t retransmissions_us(struct swarm *swarm) {
    int64_t delay_us = 0;
    for (int tries = 0; tries < RETRANSMISSIONS_MAX && swarm->weather.loss > 0 &&
                        random_chance(&swarm->random, swarm->weather.loss);
         tries++)
        delay_us += RETRANSMISSION_US << tries;
    return delay_us;
}

static void post_across(struct link_end *from, enum parcel_kind kind, struct bytes message) {
    struct link_end *to = other_end(from);
    if (!to)
        return;
    int64_t due_us = network_arrival_us(from->node, to->node, message.size + TLS_RECORD_BYTES);
    post(to, kind, due_us + retransmissions_us(to->node->swarm), message);
}

link_id links_dial(void *context, const struct public_key *key, const struct address *address) {
    struct node *node = context, *remote = network_node_at(node->swarm, address);
    if (remote && (remote->behind_nat || !public_key_equal(&node_contact(remote)->key, key)))
        remote = NULL;
    int64_t due_us = node_now(node);
    for (int trip = 0; remote && trip < HANDSHAKE_ROUND_TRIPS; trip++)
        due_us += network_latency_us(node, remote) + network_latency_us(remote, node) +
                  retransmissions_us(node->swarm);
    struct link_end *end = end_new(node, remote);
    post(end, PARCEL_HANDSHAKE, due_us, (struct bytes){0});
    return end->id;
}

void links_send(void *context, link_id link, struct bytes message) {
    g_assert(message.size <= MESSAGE_BYTES_MAX);
    struct link_end *end = end_of(context, link);
    if (end && end->open)
        post_across(end, PARCEL_MESSAGE, message);
}

void links_hang_up(void *context, link_id link) {
    struct link_end *end = end_of(context, link);
    if (!end)
        return;
    post_across(end, PARCEL_CLOSE, (struct bytes){0});
    end_free(handles_take(&end->node->swarm->links, link));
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

bool links_flowing(const struct node *node, link_id link) {
    const struct link_end *end = end_of(node, link);
    return end && path_open(end) && other_end(end);
}

static void close_here(struct link_end *end) {
    struct node *node = end->node;
    link_id link = end->id;
    links_hang_up(node, link);
    peer_on_link_closed(node_enter(node), link);
    node_leave(node);
}

static void open_here(struct link_end *end) {
    struct node *node = end->node;
    struct public_key key = node_contact(end->remote)->key;
    end->open = true;
    peer_on_link_opened(node_enter(node), end->id, &key);
    node_leave(node);
}

/* The dialler is done first: its last flight is still on the way to the listener. */
static void finish_handshake(struct link_end *end) {
    if (end->remote->state != NODE_UP) {
        close_here(end);
        return;
    }
    struct link_end *accepted = end_new(end->remote, end->node);
    accepted->other = end->id;
    end->other = accepted->id;
    post_across(end, PARCEL_OPEN, (struct bytes){0});
    open_here(end);
}

static void deliver(struct link_end *end, struct bytes message) {
    struct node *node = end->node;
    struct swarm *swarm = node->swarm;
    if (swarm->hooks->delivered)
        swarm->hooks->delivered(swarm->owner, end->remote->index, node->index, message, true);
    peer_on_message(node_enter(node), end->id, message);
    node_leave(node);
}

static void stall(struct link_end *end, const struct parcel *first) {
    int64_t now_us = node_now(end->node);
    int64_t timeout_us = first->kind == PARCEL_HANDSHAKE ? DIAL_TIMEOUT_US : STALL_TIMEOUT_US;
    if (now_us - first->due_us < timeout_us || end->node->state != NODE_UP)
        event_schedule(end->node->swarm->events, &end->arrival, now_us + STALL_RETRY_US);
    else if (first->kind == PARCEL_OPEN) /* Its peer has not heard of it. */
        links_hang_up(end->node, end->id);
    else
        close_here(end);
}

void links_on_arrival(void *owner) {
    struct link_end *end = owner;
    struct parcel *parcel = g_queue_peek_head(&end->inbox);
    if (!path_open(end)) {
        stall(end, parcel);
        return;
    }
    g_queue_pop_head_link(&end->inbox);
    await_first_parcel(end);
    if (parcel->kind == PARCEL_HANDSHAKE)
        finish_handshake(end);
    else if (parcel->kind == PARCEL_OPEN)
        open_here(end);
    else if (parcel->kind == PARCEL_MESSAGE)
        deliver(end, (struct bytes){parcel->bytes, parcel->size});
    else
        close_here(end);
    g_free(parcel);
}

/* From an end that is in the cache. */
static bool prefetch_other_end(const struct link_end *end, unsigned step) {
    const struct handles *links = &end->node->swarm->links;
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
        prefetch(end->inbox.head, sizeof(struct parcel) + 1);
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

void links_free(struct swarm *swarm) {
    handles_clear(&swarm->links, end_free);
}
