#include "dht/node.h"

enum { MISSES_MAX = 4 }; /* Enough that packet loss is seldom taken for a firewall. */

static bool is_advertised(const struct dht *dht) {
    return dht->settings->advertised.port != 0;
}

struct address dht_own_address(const struct dht *dht) {
    return is_advertised(dht) ? dht->settings->advertised : dht->reach.address;
}

enum dht_reach dht_reach(const struct dht *dht) {
    return is_advertised(dht) ? DHT_REACHABLE : dht->reach.state;
}

bool reach_wants_probe(const struct dht *dht) {
    return !is_advertised(dht) && (dht->reach.state == DHT_REACH_UNKNOWN || dht->reach.doubted);
}

static void conclude(struct dht *dht, enum dht_reach state) {
    bool changed = state != dht->reach.state;
    dht->reach.state = state;
    dht->reach.doubted = false;
    dht->reach.misses = 0;
    if (!changed)
        return;
    joining_restart(dht);
    sites_on_own_change(dht);
}

static void ask_for_probe(struct dht *dht, struct contact peer) {
    rpc_ask(dht, &peer, &(struct datagram){.type = DATAGRAM_PING, .probe = true}, ASK_GUEST,
            reach_on_pong, dht);
}

/* A random contact, so that no one peer can have the node think itself unreachable. */
static const struct contact *random_contact(struct dht *dht) {
    struct id anywhere = {0};
    uint64_t head = dht->env->crypto->random(dht->env->context);
    memcpy(anywhere.bytes, &head, sizeof head);
    const struct route *route = NULL;
    return routing_closest(&dht->table, &anywhere, &route, 1) ? routing_contact(&dht->table, route)
                                                              : NULL;
}

void reach_test(struct dht *dht) {
    const struct contact *helper = random_contact(dht);
    dht->reach.doubted = true;
    if (helper && reach_wants_probe(dht))
        ask_for_probe(dht, *helper);
}

void reach_on_pong(void *owner, const struct contact *peer, const struct datagram *reply) {
    struct dht *dht = owner;
    if (!reply || !reach_wants_probe(dht))
        return;
    if (++dht->reach.misses == MISSES_MAX) {
        conclude(dht, DHT_UNREACHABLE);
        return;
    }
    const struct contact *helper = random_contact(dht);
    ask_for_probe(dht, helper ? *helper : *peer);
}

void reach_on_ping(struct dht *dht, const struct contact *from, const struct datagram *ping) {
    if (ping->probe)
        rpc_send(dht, from, &(struct datagram){.type = DATAGRAM_PROBE});
    node_reply(dht, from, ping, &(struct datagram){0});
}

void reach_on_probe(struct dht *dht, const struct contact *from, const struct datagram *probe) {
    (void)from;
    (void)probe;
    conclude(dht, DHT_REACHABLE);
}

/* An address changes on the word of two peers, or of the only one there is. */
static bool is_convincing(const struct dht *dht, uint64_t witness, const struct address *observed) {
    const struct reach *reach = &dht->reach;
    if (reach->address.port == 0)
        return true;
    if (address_is_loopback(observed) != address_is_loopback(&reach->address))
        return !address_is_loopback(observed);
    if (dht->table.live <= 1 && witness == reach->witness)
        return true;
    return address_equal(observed, &reach->rumour) &&
           (witness != reach->rumour_witness || dht->table.live <= 1);
}

void reach_on_observed(struct dht *dht, const struct contact *witness,
                       const struct address *observed) {
    struct reach *reach = &dht->reach;
    if (address_equal(observed, &reach->address)) {
        reach->rumour.port = 0;
        return;
    }
    if (is_advertised(dht) || !address_is_credible(observed, &witness->address))
        return;
    if (!is_convincing(dht, id_head(&witness->id), observed)) {
        reach->rumour = *observed;
        reach->rumour_witness = id_head(&witness->id);
        return;
    }
    bool moved = reach->address.port != 0;
    reach->address = *observed;
    reach->witness = id_head(&witness->id);
    if (moved)
        joining_on_move(dht);
    else
        sites_on_own_change(dht);
}
