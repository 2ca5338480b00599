#include "dht/lookup.h"

#include "dht/address_checks.h"
#include "dht/distance.h"

#include <assert.h>

enum { QUERIES_BASE = 64, QUERIES_PER_K = 8 }; /* Lying peers cannot prolong a lookup past these. */

enum candidate_state { UNASKED, ASKED, ANSWERED, DISMISSED };

/* One key at two addresses is two candidates, so that a wrong address cannot mask the right one. */
struct lookup_candidate {
    uint64_t distance;
    struct lookup_result found;
    int64_t asked_us;
    uint8_t state, hops;
};

struct lookup {
    struct lookups *lookups;
    GList link;
    struct id target;
    enum lookup_kind kind;
    struct lookup_candidate
        /* Closest first. None is ever dropped, since all the closer ones may be invented. */
        *candidates;
    uint8_t *key_ends; /* The last byte of each one's key, which is quick to search. */
    uint32_t count, capacity, queries_left, answers;
    GQueue requests;
    struct timer timer;
    const struct lookup_reader *reader; /* May be NULL. */
    lookup_handler *done;
    void *owner;
};

static int tie_order(const struct lookup *lookup, const struct contact *a,
                     const struct contact *b) {
    return id_equal(&a->id, &b->id) ? memcmp(&a->address, &b->address, sizeof a->address)
                                    : distance_order(&lookup->target, &a->id, &b->id);
}

/* Returns whether the contact is a candidate. `at` receives its index, or where it belongs. */
static bool locate(const struct lookup *lookup, const struct contact *contact, uint32_t *at) {
    uint64_t distance = id_head(&contact->id) ^ id_head(&lookup->target);
    uint32_t place = 0;
    for (uint32_t i = 0; i < lookup->count; i++) /* For so few, this beats a binary search. */
        place += lookup->candidates[i].distance < distance;
    int order = -1;
    while (place < lookup->count && lookup->candidates[place].distance == distance &&
           (order = tie_order(lookup, contact, &lookup->candidates[place].found.contact)) > 0)
        place++;
    *at = place;
    return order == 0;
}

static void add(struct lookup *lookup, const struct contact *contact, enum candidate_state state,
                uint8_t hops) {
    uint32_t at = 0;
    if (locate(lookup, contact, &at))
        return;
    if (lookup->count == lookup->capacity) {
        lookup->capacity = MAX(32, 2 * lookup->capacity);
        lookup->candidates = g_renew(struct lookup_candidate, lookup->candidates, lookup->capacity);
        lookup->key_ends = g_realloc(lookup->key_ends, lookup->capacity);
    }
    memmove(lookup->key_ends + at + 1, lookup->key_ends + at, lookup->count - at);
    lookup->key_ends[at] = contact->key.bytes[PUBLIC_KEY_BYTES - 1];
    struct lookup_candidate *place = &lookup->candidates[at];
    memmove(place + 1, place, (lookup->count++ - at) * sizeof *place);
    *place = (struct lookup_candidate){.distance = id_head(&contact->id) ^ id_head(&lookup->target),
                                       .found.contact = *contact,
                                       .state = state,
                                       .hops = hops};
}

static void add_from_table(struct lookup *lookup) {
    const struct routing_table *table = &lookup->lookups->node->table;
    const struct routing_entry *closest[DHT_K_MAX];
    size_t count = routing_closest_unordered(table, &lookup->target, NULL, closest, table->k);
    for (size_t i = 0; i < count; i++)
        add(lookup, routing_contact(table, closest[i]), UNASKED, 1);
}

/* Most referrals repeat earlier ones, and this saves hashing their keys into ids. */
static bool is_candidate(const struct lookup *lookup, const struct contact *referral) {
    const uint8_t *ends = lookup->key_ends, *last = ends + lookup->count;
    for (const uint8_t *at = ends;
         (at = memchr(at, referral->key.bytes[PUBLIC_KEY_BYTES - 1], last - at)); at++)
        if (contact_equal(&lookup->candidates[at - ends].found.contact, referral))
            return true;
    return false;
}

static void add_referrals(struct lookup *lookup, const struct contact *source,
                          struct bytes referrals, uint8_t hops) {
    struct lookups *lookups = lookup->lookups;
    struct wire wire = wire_reader(referrals);
    for (uint32_t i = 0; i < lookups->node->table.k && !wire_complete(&wire); i++) {
        struct contact contact; /* Zeroing all of it takes longer than reading it. */
        contact.address.port = 0;
        referral_wire(&wire, &contact);
        if (is_candidate(lookup, &contact))
            continue;
        contact.id = env_peer_id(lookups->node->env, &contact.key);
        if (!local_node_is(lookups->node, &contact) &&
            address_is_credible(&contact.address, &source->address))
            add(lookup, &contact, UNASKED, hops);
    }
}

void lookup_cancel(struct lookup *lookup) {
    struct lookups *lookups = lookup->lookups;
    rpc_detach(&lookup->requests);
    timer_stop(lookups->node->env, &lookup->timer);
    g_queue_unlink(&lookups->running, &lookup->link);
    g_free(lookup->candidates);
    g_free(lookup->key_ends);
    g_free(lookup);
}

void lookups_clear(struct lookups *lookups) {
    while (lookups->running.head)
        lookup_cancel(g_queue_peek_head(&lookups->running));
}

/* The usual distance from a key to its kth closest peer, as a share of the id space; 0 if fewer
 * than k peers are known. The average over lookups is the more precise, but if it is far from the
 * routing table's own figure, the network must have changed and the table's is used. */
static double kth_distance(struct lookups *lookups) {
    double own = routing_kth_distance(&lookups->node->table);
    return lookups->kth_distance > own / 4 && lookups->kth_distance < own * 8
               ? lookups->kth_distance
               : own;
}

uint64_t lookups_size_estimate(struct lookups *lookups) {
    double share = kth_distance(lookups);
    uint64_t known = lookups->node->table.live + 1;
    return share > 0 ? MAX((uint64_t)(lookups->node->table.k / MAX(share, 0x1p-32)), known) : known;
}

static void finish(struct lookup *lookup) {
    struct lookups *lookups = lookup->lookups;
    struct lookup_result closest[DHT_K_MAX];
    size_t count = 0;
    for (uint32_t i = 0; i < lookup->count && count < lookups->node->table.k; i++) {
        const struct lookup_candidate *candidate = &lookup->candidates[i];
        if (candidate->state != ANSWERED)
            continue;
        if (count == 0)
            lookups->node->counters.lookup_hops += candidate->hops;
        closest[count++] = candidate->found;
    }
    lookups->node->counters.lookups++;
    if (count == lookups->node->table.k && !id_equal(&lookup->target, &closest->contact.id)) {
        double sample = distance_share(&lookup->target, &closest[count - 1].contact.id);
        lookups->kth_distance = (7 * kth_distance(lookups) + sample) / 8;
    }
    lookup_handler *done = lookup->done;
    void *owner = lookup->owner;
    lookup_cancel(lookup);
    done(owner, closest, count);
}

static reply_handler on_nodes;

static void send_request(struct lookup *lookup, const struct contact *to) {
    struct lookups *lookups = lookup->lookups;
    struct datagram request = {.type = DATAGRAM_FIND_NODE,
                               .key = lookup->target,
                               .payload = padding_for_referrals(lookups->node->table.k),
                               .joins = lookups->node->joins};
    struct version_digest digests[SEARCH_DIGESTS];
    if (lookup->reader) {
        /* Each peer gets its own salt, so none can craft a record whose digest hides another
         * elsewhere. */
        request.type = DATAGRAM_SEARCH;
        request.salt = lookups->node->env->crypto->random(lookups->node->env->context);
        request.payload = (struct bytes){memset(digests, 0, sizeof digests), sizeof digests};
        lookup->reader->list_known(lookup->owner, request.salt, digests);
    }
    assert(lookup->queries_left > 0);
    lookup->queries_left--;
    member_join(rpc_ask(lookups->rpc, to, &request, 0, on_nodes, lookup), &lookup->requests);
}

/* Other peers go on referring to one that has left. A contact that is known to be failing is still
 * asked, but counts as overdue from the start. */
static void ask(struct lookup *lookup, struct lookup_candidate *candidate) {
    candidate->state = ASKED;
    candidate->asked_us = env_now(lookup->lookups->node->env);
    const struct routing_table *table = &lookup->lookups->node->table;
    const struct routing_entry *entry =
        table->failing > 0 ? routing_find(table, &candidate->found.contact.id) : NULL;
    if (entry && entry->failing)
        candidate->asked_us -= 2 * rpc_timeout_us(lookup->lookups->rpc);
    send_request(lookup, &candidate->found.contact);
}

/* Asks the k closest candidates that are not overdue, alpha at a time. Once the very closest has
 * answered, the lookup has converged and asks the rest at once. */
static void advance(void *owner) {
    struct lookup *lookup = owner;
    struct lookups *lookups = lookup->lookups;
    int64_t timeout_us = rpc_timeout_us(lookups->rpc), wait_us = NEVER_US;
    bool fast = lookup->kind == LOOKUP_FAST && lookup->answers > 0, unfinished = false;
    uint32_t width = MAX(lookups->node->settings->alpha, 1), in_flight = 0, considered = 0;
    for (uint32_t i = 0; i < lookup->count && considered < lookups->node->table.k; i++) {
        struct lookup_candidate *candidate = &lookup->candidates[i];
        if (candidate->state == UNASKED && lookup->queries_left == 0)
            candidate->state = DISMISSED;
        if (candidate->state == UNASKED && in_flight < width)
            ask(lookup, candidate);
        int64_t waited_us =
            candidate->state == ASKED ? env_now(lookups->node->env) - candidate->asked_us : 0;
        if (candidate->state == DISMISSED || (fast && waited_us >= 2 * timeout_us))
            continue;
        unfinished |= candidate->state != ANSWERED;
        if (candidate->state == ASKED)
            wait_us = MIN(wait_us, timeout_us - waited_us % timeout_us);
        if (waited_us >= timeout_us)
            continue;
        in_flight += candidate->state == ASKED;
        if (considered++ == 0 && candidate->state == ANSWERED)
            width = lookups->node->table.k;
    }
    if (unfinished)
        timer_start(lookups->node->env, &lookup->timer, MIN(wait_us, timeout_us));
    else
        finish(lookup);
}

static bool has_answered_elsewhere(const struct lookup *lookup, uint32_t at) {
    const struct id *id = &lookup->candidates[at].found.contact.id;
    while (at > 0 && id_equal(&lookup->candidates[at - 1].found.contact.id, id))
        at--;
    for (; at < lookup->count && id_equal(&lookup->candidates[at].found.contact.id, id); at++)
        if (lookup->candidates[at].state == ANSWERED)
            return true;
    return false;
}

static void on_nodes(void *owner, const struct contact *asked, const struct datagram *reply) {
    struct lookup *lookup = owner;
    uint32_t at = 0;
    locate(lookup, asked, &at);
    assert(at < lookup->count && lookup->candidates[at].state == ASKED);
    struct lookup_candidate *candidate = &lookup->candidates[at];
    candidate->state = reply && !has_answered_elsewhere(lookup, at) ? ANSWERED : DISMISSED;
    if (reply && lookup->reader) {
        candidate->found.has_more = reply->values.more;
        lookup->reader->on_page(lookup->owner, asked, reply->page);
    }
    if (reply) {
        lookup->answers++;
        candidate->found.token = reply->token;
        add_referrals(lookup, asked, reply->payload, candidate->hops + 1);
    } else {
        add_from_table(lookup);
    }
    if (reply && lookup->kind == LOOKUP_PEER && id_equal(&asked->id, &lookup->target))
        finish(lookup);
    else
        advance(lookup);
}

struct lookup *lookup_start(struct lookups *lookups, const struct id *target, enum lookup_kind kind,
                            lookup_handler *done, void *owner) {
    struct lookup *lookup = g_new(struct lookup, 1);
    *lookup = (struct lookup){.lookups = lookups,
                              .link.data = lookup,
                              .target = *target,
                              .kind = kind,
                              .queries_left = QUERIES_BASE + QUERIES_PER_K * lookups->node->table.k,
                              .timer = timer_of(advance, lookup),
                              .done = done,
                              .owner = owner};
    g_queue_push_tail_link(&lookups->running, &lookup->link);
    struct contact self = local_node_contact(lookups->node);
    if (local_node_reach(lookups->node) != DHT_UNREACHABLE)
        add(lookup, &self, ANSWERED, 0);
    add_from_table(lookup);
    timer_start(lookups->node->env, &lookup->timer, 0);
    return lookup;
}

void lookup_also_read(struct lookup *lookup, const struct lookup_reader *reader) {
    lookup->reader = reader;
}

struct bytes lookup_referrals(const struct routing_table *table, const struct contact *asker,
                              const struct id *target, size_t count,
                              uint8_t buffer[static DHT_K_MAX * REFERRAL_BYTES]) {
    const struct routing_entry *closest[DHT_K_MAX];
    size_t found = routing_closest_unordered(table, target, routing_find(table, &asker->id),
                                             closest, MIN(table->k, count));
    struct wire wire = wire_writer(buffer, DHT_K_MAX * REFERRAL_BYTES);
    for (size_t i = 0; i < found; i++) {
        struct contact contact = *routing_contact(table, closest[i]);
        referral_wire(&wire, &contact);
    }
    return wire_so_far(&wire);
}

void lookup_on_find_node(struct lookups *lookups, const struct contact *from,
                         const struct datagram *request) {
    uint8_t buffer[DHT_K_MAX * REFERRAL_BYTES];
    size_t count = referrals_for_padding(request->payload);
    struct datagram reply = {
        .payload = lookup_referrals(&lookups->node->table, from, &request->key, count, buffer)};
    rpc_reply(lookups->rpc, from, request, &reply);
}
