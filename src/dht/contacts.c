#include "dht/node.h"

#define SUSPECT_AFTER_US (5 * MINUTE_US)
#define LAPSE_MAX_US MINUTE_US /* A shorter silence is put down to packet loss. */

enum { GREETINGS_MAX = 256, SUSPECTS_PER_FAILURE = 2 };

static void ping(struct dht *dht, struct contact peer) {
    rpc_ask(dht, &peer, &(struct datagram){.type = DATAGRAM_PING}, 0, NULL, NULL);
}

static void check(struct dht *dht, struct route *route) {
    if (!route)
        return;
    route->checking = true;
    ping(dht, *routing_contact(&dht->table, route));
}

static void on_greeted(void *owner, const struct contact *peer, const struct datagram *reply) {
    struct dht *dht = owner;
    dht->greetings--;
    reach_on_pong(dht, peer, reply);
}

/* Pings the source of a request, which may be forged: so only once, and only so many at a time. */
static void greet(struct dht *dht, const struct contact *peer, unsigned flags) {
    if (dht->greetings == GREETINGS_MAX)
        return;
    dht->greetings++;
    struct datagram greeting = {.type = DATAGRAM_PING, .probe = reach_wants_probe(dht)};
    rpc_ask(dht, peer, &greeting, ASK_ONCE | flags, on_greeted, dht);
}

static bool is_at(const struct dht *dht, const struct route *route, const struct contact *peer) {
    return route && address_equal(&routing_contact(&dht->table, route)->address, &peer->address);
}

void contacts_on_request(struct dht *dht, const struct contact *from, enum dht_reach reach) {
    struct route *route = routing_find(&dht->table, &from->id);
    if (reach == DHT_REACH_UNKNOWN)
        sites_on_restart(dht, from);
    if (reach == DHT_REACHABLE) {
        if (is_at(dht, route, from) && !route->failing)
            routing_mark_heard(&dht->table, route);
        else if (route || routing_has_room(&dht->table, from))
            greet(dht, from, 0);
        else
            check(dht, routing_add_spare(&dht->table, from));
    } else if (route) {
        /* A last contact is kept whatever it says of itself, since it has answered us. */
        if (reach == DHT_UNREACHABLE && (route->failing || dht->table.live > 1))
            routing_remove(&dht->table, &from->id);
    } else if (dht_reach(dht) == DHT_REACH_UNKNOWN && dht->table.live == 0 && dht->greetings == 0) {
        greet(dht, from, ASK_GUEST); /* A founder may never meet anyone else to ask. */
    }
}

void contacts_on_answer(struct dht *dht, const struct contact *peer, enum dht_reach reach,
                        int64_t round_trip_us) {
    struct routing *table = &dht->table;
    struct route *route = routing_find(table, &peer->id);
    bool was_failing = route && route->failing;
    bool lapsed = was_failing && routing_silent_us(table, route) < LAPSE_MAX_US;
    bool is_new = !is_at(dht, route, peer);
    if (reach == DHT_UNREACHABLE && table->live > (route && !route->failing)) {
        routing_remove(table, &peer->id);
        return;
    }
    if (is_new) {
        routing_remove(table, &peer->id);
        route = routing_insert(table, peer);
    }
    if (!route) {
        check(dht, routing_add_spare(table, peer));
        return;
    }
    routing_mark_heard(table, route);
    if (round_trip_us > 0)
        route->round_trip_us =
            route->round_trip_us ? (3 * route->round_trip_us + round_trip_us) / 4 : round_trip_us;
    if (is_new || was_failing) {
        joining_on_contact(dht, was_failing && !lapsed);
        sites_on_contact(dht, peer, lapsed);
        if (!lapsed)
            holder_on_contact(dht, peer);
    }
}

/* Departures come in crowds, so each one makes the node check on others. A quiet network pays
 * nothing for this, and after a mass departure it runs through the table. */
void contacts_on_silence(struct dht *dht, const struct contact *peer) {
    sites_on_silence(dht, peer);
    struct route *route = routing_find(&dht->table, &peer->id);
    if (!is_at(dht, route, peer) || route->failing)
        return;
    routing_mark_failing(&dht->table, route);
    for (struct contact spare; routing_take_spare(&dht->table, &peer->id, &spare);)
        ping(dht, spare);
    for (int i = 0; i < SUSPECTS_PER_FAILURE; i++)
        check(dht, routing_most_silent(&dht->table, SUSPECT_AFTER_US));
    joining_on_failure(dht);
}

size_t dht_contact_count(const struct dht *dht) {
    return dht->table.live;
}

void dht_visit_contacts(const struct dht *dht,
                        void (*visit)(void *owner, const struct dht_contact_view *view),
                        void *owner) {
    const struct route *route = NULL;
    for (uint32_t index = 0; (route = routing_at(&dht->table, index)); index++) {
        const struct contact *contact = routing_contact(&dht->table, route);
        visit(owner, &(struct dht_contact_view){.contact = *contact,
                                                .bucket = shared_bits(&dht->env->id, &contact->id),
                                                .silent_us = routing_silent_us(&dht->table, route),
                                                .round_trip_us = route->round_trip_us,
                                                .failing = route->failing});
    }
    holder_visit_guests(dht, visit, owner);
}
