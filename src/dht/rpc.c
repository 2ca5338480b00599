#include "dht/internal.h"

#define TIMEOUT_MIN_US (50 * MILLISECOND_US)
#define TIMEOUT_FIRST_US (500 * MILLISECOND_US)
#define TIMEOUT_MAX_US (15 * SECOND_US)
#define LAST_WAIT_MIN_US SECOND_US /* A busy machine is not a dead one. */

enum { ATTEMPTS = 5, SLOT_BITS = 20, SLOT_MASK = (1 << SLOT_BITS) - 1 };

struct rpc_request {
    struct dht *dht;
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
    struct dht *dht = owner;
    for (GBytes *bytes; (bytes = g_queue_pop_head(&dht->rpc.to_self)); g_bytes_unref(bytes)) {
        struct contact self = node_contact(dht);
        size_t size = 0;
        const uint8_t *data = g_bytes_get_data(bytes, &size);
        node_receive(dht, &self, (struct bytes){data, size});
    }
}

/* No request is pending. */
static void reset_slots(struct rpc *rpc) {
    if (rpc->slots != rpc->first_slots)
        g_free(rpc->slots);
    rpc->slots = memset(rpc->first_slots, 0, sizeof rpc->first_slots);
    rpc->slot_count = G_N_ELEMENTS(rpc->first_slots);
}

void rpc_init(struct dht *dht) {
    reset_slots(&dht->rpc);
    dht->rpc.self_timer = timer_of(deliver_to_self, dht);
}

void rpc_clear(struct dht *dht) {
    struct rpc *rpc = &dht->rpc;
    for (uint32_t slot = 0; slot < rpc->slot_count; slot++) {
        if (rpc->slots[slot])
            timer_stop(dht->env, &rpc->slots[slot]->timer);
        g_free(rpc->slots[slot]);
    }
    reset_slots(rpc);
    g_queue_clear_full(&rpc->to_self, (GDestroyNotify)g_bytes_unref);
    timer_stop(dht->env, &rpc->self_timer);
}

static struct bytes encode(const struct dht *dht, struct datagram *datagram,
                           uint8_t buffer[static DHT_MESSAGE_BYTES_MAX]) {
    struct wire wire = wire_writer(buffer, DHT_MESSAGE_BYTES_MAX);
    datagram->reach = dht_reach(dht);
    datagram_wire(&wire, datagram);
    return wire_so_far(&wire);
}

static void transmit(struct dht *dht, const struct contact *to, struct bytes message) {
    if (node_is_self(dht, to)) {
        g_queue_push_tail(&dht->rpc.to_self, g_bytes_new(message.data, message.size));
        timer_start_within(dht->env, &dht->rpc.self_timer, 0);
        return;
    }
    bool other_port = message.data[0] == DATAGRAM_PROBE && dht->driver->send_from_other_port;
    dht->counters.sent++;
    (other_port ? dht->driver->send_from_other_port : dht->driver->send)(dht->env->context, to,
                                                                         message);
}

void rpc_send(struct dht *dht, const struct contact *to, struct datagram *datagram) {
    uint8_t buffer[DHT_MESSAGE_BYTES_MAX];
    transmit(dht, to, encode(dht, datagram, buffer));
}

int64_t dht_round_trip_us(const struct dht *dht) {
    return dht->rpc.round_trip_us > 0 ? dht->rpc.round_trip_us : TIMEOUT_FIRST_US / 5;
}

int64_t rpc_timeout_us(const struct dht *dht) {
    int64_t timeout_us = 2 * dht->rpc.round_trip_us + 4 * dht->rpc.deviation_us;
    return timeout_us > 0 ? CLAMP(timeout_us, TIMEOUT_MIN_US, TIMEOUT_MAX_US) : TIMEOUT_FIRST_US;
}

static int64_t timeout_for(const struct dht *dht, const struct contact *peer) {
    const struct routing_entry *entry = routing_find(&dht->table, &peer->id);
    if (!entry || entry->round_trip_us == 0)
        return rpc_timeout_us(dht);
    return CLAMP(3 * (int64_t)entry->round_trip_us, TIMEOUT_MIN_US, TIMEOUT_MAX_US);
}

/* Returns the sample that it took. */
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

/* An eighth stay free, which keeps the search short. */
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
    struct rpc *rpc = &request->dht->rpc;
    timer_stop(request->dht->env, &request->timer);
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
    timer_start(request->dht->env, &request->timer, wait_us);
    transmit(request->dht, &request->to, (struct bytes){request->encoded, request->size});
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
    request->dht->counters.timeouts++;
    if (!(request->flags & ASK_ONCE))
        contacts_on_timeout(request->dht, &request->to);
    /* A late answer is still measured, or a distant peer would never be waited for long enough. */
    request->given_up = true;
    timer_start(request->dht->env, &request->timer, TIMEOUT_MAX_US);
    tell_owner(request, NULL);
}

struct member *rpc_ask(struct dht *dht, const struct contact *to, struct datagram *datagram,
                       unsigned flags, reply_handler *on_reply, void *owner) {
    uint32_t slot = take_slot(&dht->rpc);
    datagram->id = dht->env->crypto->random(dht->env->context) << SLOT_BITS | slot;
    uint8_t buffer[DHT_MESSAGE_BYTES_MAX];
    struct bytes encoded = encode(dht, datagram, buffer);
    struct rpc_request *request = g_malloc(sizeof *request + encoded.size);
    *request = (struct rpc_request){.dht = dht,
                                    .to = *to,
                                    .type = datagram->type,
                                    .flags = flags,
                                    .id = datagram->id,
                                    .sent_us = env_now(dht->env),
                                    .timeout_us = timeout_for(dht, to),
                                    .timer = timer_of(on_overdue, request),
                                    .on_reply = on_reply,
                                    .owner = owner,
                                    .in_owner = member_of(request),
                                    .size = encoded.size};
    memcpy(request->encoded, encoded.data, encoded.size);
    dht->rpc.slots[slot] = request;
    attempt(request);
    return &request->in_owner;
}

void rpc_detach(GQueue *requests) {
    EACH_MEMBER (struct rpc_request, request, requests) {
        request->on_reply = NULL;
        member_leave(&request->in_owner);
    }
}

void rpc_on_reply(struct dht *dht, const struct contact *from, const struct datagram *reply) {
    uint32_t slot = reply->id & SLOT_MASK;
    struct rpc_request *request = slot < dht->rpc.slot_count ? dht->rpc.slots[slot] : NULL;
    if (!request || request->id != reply->id || request->type + 1 != reply->type ||
        !public_key_equal(&request->to.key, &from->key)) {
        dht->counters.dropped_unasked++;
        return;
    }
    if (!node_is_self(dht, from)) {
        int64_t sample_us =
            reply->attempt == 0 ? measure(&dht->rpc, env_now(dht->env) - request->sent_us) : 0;
        if (!(request->flags & ASK_NO_INSERT))
            contacts_on_answer(dht, &request->to, reply->reach, sample_us);
        reachability_on_observed(dht, &request->to, &reply->observed);
    }
    finish(request, reply);
}

bool rpc_prefetch(const struct dht *dht, uint64_t id, unsigned step) {
    uint32_t slot = id & SLOT_MASK;
    const struct rpc_request *request = slot < dht->rpc.slot_count ? dht->rpc.slots[slot] : NULL;
    if (request && step == 0)
        prefetch(request, sizeof *request);
    else if (request)
        prefetch(request->owner, 2 * CACHE_LINE_BYTES);
    return request && step == 0;
}
