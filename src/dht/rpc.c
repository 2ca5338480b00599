#include "dht/rpc.h"

#include "base/prefetch.h"

#include <assert.h>

#define TIMEOUT_MIN_US (50 * MILLISECOND_US)
#define TIMEOUT_FIRST_US (500 * MILLISECOND_US)
#define TIMEOUT_MAX_US (15 * SECOND_US)
#define LAST_WAIT_MIN_US SECOND_US /* So that a busy machine is not taken for dead. */

enum { ATTEMPTS = 5, SLOT_BITS = 20, SLOT_MASK = (1 << SLOT_BITS) - 1 };

struct rpc_request {
    struct rpc *rpc;
    struct contact to;
    enum datagram_type type;
    unsigned flags;
    bool given_up;
    uint64_t id;
    int64_t sent_us, timeout_us;
    struct timer timer;
    reply_handler *on_reply;
    void *owner;
    struct member in_owner;
    size_t size;
    uint8_t encoded[];
};

static void deliver_to_self(void *owner) {
    struct rpc *rpc = owner;
    for (GBytes *bytes; (bytes = g_queue_pop_head(&rpc->to_self)); g_bytes_unref(bytes)) {
        struct contact self = local_node_contact(rpc->node);
        size_t size = 0;
        const uint8_t *data = g_bytes_get_data(bytes, &size);
        rpc->listener->on_own_datagram(rpc->owner, &self, (struct bytes){data, size});
    }
}

static void reset_slots(struct rpc *rpc) {
    assert(rpc->pending == 0);
    if (rpc->slots != rpc->first_slots)
        g_free(rpc->slots);
    rpc->slots = memset(rpc->first_slots, 0, sizeof rpc->first_slots);
    rpc->slot_count = G_N_ELEMENTS(rpc->first_slots);
}

void rpc_init(struct rpc *rpc, struct local_node *node, const struct dht_driver *driver,
              const struct rpc_listener *listener, void *owner) {
    *rpc = (struct rpc){.node = node,
                        .driver = driver,
                        .listener = listener,
                        .owner = owner,
                        .self_timer = timer_of(deliver_to_self, rpc)};
    reset_slots(rpc);
}

void rpc_clear(struct rpc *rpc) {
    for (uint32_t slot = 0; slot < rpc->slot_count; slot++) {
        if (rpc->slots[slot])
            timer_stop(rpc->node->env, &rpc->slots[slot]->timer);
        g_free(rpc->slots[slot]);
    }
    rpc->pending = 0;
    reset_slots(rpc);
    g_queue_clear_full(&rpc->to_self, (GDestroyNotify)g_bytes_unref);
    timer_stop(rpc->node->env, &rpc->self_timer);
}

static struct bytes encode(const struct rpc *rpc, struct datagram *datagram,
                           uint8_t buffer[static DHT_MESSAGE_BYTES_MAX]) {
    datagram->reach = local_node_reach(rpc->node);
    return datagram_encode(datagram, buffer);
}

static void transmit(struct rpc *rpc, const struct contact *to, struct bytes message) {
    if (local_node_is(rpc->node, to)) {
        g_queue_push_tail(&rpc->to_self, g_bytes_new(message.data, message.size));
        timer_start_within(rpc->node->env, &rpc->self_timer, 0);
        return;
    }
    bool other_port = message.data[0] == DATAGRAM_PROBE && rpc->driver->send_from_other_port;
    rpc->node->counters.sent++;
    (other_port ? rpc->driver->send_from_other_port : rpc->driver->send)(rpc->node->env->context,
                                                                         to, message);
}

void rpc_send(struct rpc *rpc, const struct contact *to, struct datagram *datagram) {
    uint8_t buffer[DHT_MESSAGE_BYTES_MAX];
    transmit(rpc, to, encode(rpc, datagram, buffer));
}

int64_t rpc_round_trip_us(const struct rpc *rpc) {
    return rpc->round_trip_us > 0 ? rpc->round_trip_us : TIMEOUT_FIRST_US / 5;
}

int64_t rpc_timeout_us(const struct rpc *rpc) {
    int64_t timeout_us = 2 * rpc->round_trip_us + 4 * rpc->deviation_us;
    return timeout_us > 0 ? CLAMP(timeout_us, TIMEOUT_MIN_US, TIMEOUT_MAX_US) : TIMEOUT_FIRST_US;
}

static int64_t timeout_for(const struct rpc *rpc, const struct contact *peer) {
    const struct routing_entry *entry = routing_find(&rpc->node->table, &peer->id);
    if (!entry || entry->round_trip_us == 0)
        return rpc_timeout_us(rpc);
    return CLAMP(3 * (int64_t)entry->round_trip_us, TIMEOUT_MIN_US, TIMEOUT_MAX_US);
}

/* Updates the smoothed round trip and its deviation, as TCP does. Returns the sample that it
 * used. */
static int64_t measure(struct rpc *rpc, int64_t elapsed_us) {
    int64_t sample_us = CLAMP(elapsed_us, 1, TIMEOUT_MAX_US);
    if (rpc->round_trip_us == 0) {
        rpc->round_trip_us = sample_us;
        rpc->deviation_us = sample_us / 2;
    }
    rpc->deviation_us += (ABS(sample_us - rpc->round_trip_us) - rpc->deviation_us) / 4;
    rpc->round_trip_us += (sample_us - rpc->round_trip_us) / 8;
    return sample_us;
}

static void double_slots(struct rpc *rpc) {
    struct rpc_request **slots = g_new0(struct rpc_request *, 2 * rpc->slot_count);
    memcpy(slots, rpc->slots, rpc->slot_count * sizeof *slots);
    if (rpc->slots != rpc->first_slots)
        g_free(rpc->slots);
    rpc->slots = slots;
    rpc->slot_count *= 2;
}

/* An eighth of the slots stay free, which keeps the search short. */
static uint32_t take_slot(struct rpc *rpc) {
    if (rpc->pending > rpc->slot_count / 8 * 7)
        double_slots(rpc);
    do
        rpc->next_slot = (rpc->next_slot + 1) & (rpc->slot_count - 1);
    while (rpc->slots[rpc->next_slot]);
    rpc->pending++;
    return rpc->next_slot;
}

static void tell_owner(struct rpc_request *request, const struct datagram *reply) {
    reply_handler *on_reply = request->on_reply;
    request->on_reply = NULL;
    member_leave(&request->in_owner);
    if (on_reply)
        on_reply(request->owner, &request->to, reply);
}

static void finish(struct rpc_request *request, const struct datagram *reply) {
    struct rpc *rpc = request->rpc;
    timer_stop(request->rpc->node->env, &request->timer);
    assert(rpc->pending > 0 && rpc->slots[request->id & SLOT_MASK] == request);
    rpc->slots[request->id & SLOT_MASK] = NULL;
    rpc->pending--;
    tell_owner(request, reply);
    if (rpc->pending == 0)
        reset_slots(rpc);
    g_free(request);
}

static bool is_last_attempt(const struct rpc_request *request) {
    return (request->flags & ASK_ONCE) || request->encoded[DATAGRAM_ATTEMPT_AT] == ATTEMPTS - 1;
}

static void attempt(struct rpc_request *request) {
    int64_t wait_us = request->timeout_us;
    if (is_last_attempt(request))
        wait_us = MAX(2 * wait_us, LAST_WAIT_MIN_US);
    timer_start(request->rpc->node->env, &request->timer, wait_us);
    transmit(request->rpc, &request->to, (struct bytes){request->encoded, request->size});
}

static void on_overdue(void *owner) {
    struct rpc_request *request = owner;
    if (request->given_up) {
        finish(request, NULL);
        return;
    }
    if (!is_last_attempt(request)) {
        request->encoded[DATAGRAM_ATTEMPT_AT]++;
        attempt(request);
        return;
    }
    request->rpc->node->counters.timeouts++;
    if (!(request->flags & ASK_ONCE))
        request->rpc->listener->on_timeout(request->rpc->owner, &request->to);
    /* The request stays for a while, so that a late answer is still measured. Otherwise the timeout
     * would never grow enough for a distant peer. */
    request->given_up = true;
    timer_start(request->rpc->node->env, &request->timer, TIMEOUT_MAX_US);
    tell_owner(request, NULL);
}

struct member *rpc_ask(struct rpc *rpc, const struct contact *to, struct datagram *datagram,
                       unsigned flags, reply_handler *on_reply, void *owner) {
    assert(datagram_is_request(datagram->type));
    uint32_t slot = take_slot(rpc);
    datagram->id = rpc->node->env->crypto->random(rpc->node->env->context) << SLOT_BITS | slot;
    uint8_t buffer[DHT_MESSAGE_BYTES_MAX];
    struct bytes encoded = encode(rpc, datagram, buffer);
    struct rpc_request *request = g_malloc(sizeof *request + encoded.size);
    *request = (struct rpc_request){.rpc = rpc,
                                    .to = *to,
                                    .type = datagram->type,
                                    .flags = flags,
                                    .id = datagram->id,
                                    .sent_us = env_now(rpc->node->env),
                                    .timeout_us = timeout_for(rpc, to),
                                    .timer = timer_of(on_overdue, request),
                                    .on_reply = on_reply,
                                    .owner = owner,
                                    .in_owner = member_of(request),
                                    .size = encoded.size};
    memcpy(request->encoded, encoded.data, encoded.size);
    rpc->slots[slot] = request;
    attempt(request);
    return &request->in_owner;
}

void rpc_detach(GQueue *requests) {
    EACH_MEMBER (struct rpc_request, request, requests) {
        request->on_reply = NULL;
        member_leave(&request->in_owner);
    }
}

bool rpc_any_asks(const GQueue *requests, const struct contact *peer) {
    EACH_MEMBER (const struct rpc_request, request, requests)
        if (contact_equal(&request->to, peer))
            return true;
    return false;
}

void rpc_on_reply(struct rpc *rpc, const struct contact *from, const struct datagram *reply) {
    uint32_t slot = reply->id & SLOT_MASK;
    struct rpc_request *request = slot < rpc->slot_count ? rpc->slots[slot] : NULL;
    if (!request || request->id != reply->id || request->type + 1 != reply->type ||
        !public_key_equal(&request->to.key, &from->key)) {
        rpc->node->counters.dropped_unasked++;
        return;
    }
    if (!local_node_is(rpc->node, from)) {
        int64_t sample_us =
            reply->attempt == 0 ? measure(rpc, env_now(rpc->node->env) - request->sent_us) : 0;
        rpc->listener->on_answer(rpc->owner, &request->to, reply, request->flags, sample_us);
    }
    finish(request, reply);
}

bool rpc_prefetch(const struct rpc *rpc, uint64_t id, unsigned step) {
    uint32_t slot = id & SLOT_MASK;
    const struct rpc_request *request = slot < rpc->slot_count ? rpc->slots[slot] : NULL;
    if (request && step == 0)
        prefetch(request, sizeof *request);
    else if (request)
        prefetch(request->owner, 2 * CACHE_LINE_BYTES);
    return request && step == 0;
}

void rpc_reply(struct rpc *rpc, const struct contact *to, const struct datagram *request,
               struct datagram *reply) {
    assert(datagram_is_request(request->type));
    reply->type = request->type + 1;
    reply->id = request->id;
    reply->attempt = request->attempt;
    reply->observed = to->address;
    if (reply->token == 0)
        reply->token = local_node_token(rpc->node, to);
    rpc_send(rpc, to, reply);
}
