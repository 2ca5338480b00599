#include "dht/internal.h"

enum { MISSES_MAX = 4 }; /* Enough that packet loss is seldom taken for a firewall. */

static bool is_advertised(const struct dht *dht) {
    return dht->settings->advertised.port != 0;
}

struct address dht_own_address(const struct dht *dht) {
    return is_advertised(dht) ? dht->settings->advertised : dht->reachability.address;
}

enum dht_reach dht_reach(const struct dht *dht) {
    return is_advertised(dht) ? DHT_REACHABLE : dht->reachability.state;
}

bool reachability_wants_probe(const struct dht *dht) {
    return !is_advertised(dht) &&
           (dht->reachability.state == DHT_REACH_UNKNOWN || dht->reachability.retesting);
}

static void set_state(struct dht *dht, enum dht_reach state) {
    bool changed = state != dht->reachability.state;
    dht->reachability.state = state;
    dht->reachability.retesting = false;
    dht->reachability.misses = 0;
    if (!changed)
        return;
    bootstrap_restart(dht);
    replica_sets_on_own_change(dht);
}

static void ask_for_probe(struct dht *dht, struct contact peer) {
    rpc_ask(dht, &peer, &(struct datagram){.type = DATAGRAM_PING, .probe = true}, ASK_NO_INSERT,
            reachability_on_pong, dht);
}

/* A random contact, so that no one peer can have the node think itself unreachable. */
static const struct contact *random_contact(struct dht *dht) {
    struct id anywhere = {0};
    uint64_t head = dht->env->crypto->random(dht->env->context);
    memcpy(anywhere.bytes, &head, sizeof head);
    const struct routing_entry *entry = NULL;
    return routing_closest(&dht->table, &anywhere, &entry, 1) ? routing_contact(&dht->table, entry)
                                                              : NULL;
}

void reachability_test(struct dht *dht) {
    const struct contact *helper = random_contact(dht);
    dht->reachability.retesting = true;
    if (helper && reachability_wants_probe(dht))
        ask_for_probe(dht, *helper);
}

void reachability_on_pong(void *owner, const struct contact *peer, const struct datagram *reply) {
    struct dht *dht = owner;
    if (!reply || !reachability_wants_probe(dht))
        return;
    if (++dht->reachability.misses == MISSES_MAX) {
        set_state(dht, DHT_UNREACHABLE);
        return;
    }
    const struct contact *helper = random_contact(dht);
    ask_for_probe(dht, helper ? *helper : *peer);
}

void reachability_on_ping(struct dht *dht, const struct contact *from,
                          const struct datagram *ping) {
    if (ping->probe)
        rpc_send(dht, from, &(struct datagram){.type = DATAGRAM_PROBE});
    node_reply(dht, from, ping, &(struct datagram){0});
}

void reachability_on_probe(struct dht *dht, const struct contact *from,
                           const struct datagram *probe) {
    (void)from;
    (void)probe;
    set_state(dht, DHT_REACHABLE);
}

/* An address changes on the word of two peers, or of the only one there is. */
static bool is_confirmed(const struct dht *dht, uint64_t reporter, const struct address *observed) {
    const struct reachability *reach = &dht->reachability;
    if (reach->address.port == 0)
        return true;
    if (address_is_loopback(observed) != address_is_loopback(&reach->address))
        return !address_is_loopback(observed);
    if (dht->table.live <= 1 && reporter == reach->reporter)
        return true;
    return address_equal(observed, &reach->proposed) &&
           (reporter != reach->proposer || dht->table.live <= 1);
}

void reachability_on_observed(struct dht *dht, const struct contact *reporter,
                              const struct address *observed) {
    struct reachability *reach = &dht->reachability;
    if (address_equal(observed, &reach->address)) {
        reach->proposed.port = 0;
        return;
    }
    if (is_advertised(dht) || !address_is_credible(observed, &reporter->address))
        return;
    if (!is_confirmed(dht, id_head(&reporter->id), observed)) {
        reach->proposed = *observed;
        reach->proposer = id_head(&reporter->id);
        return;
    }
    bool moved = reach->address.port != 0;
    reach->address = *observed;
    reach->reporter = id_head(&reporter->id);
    if (moved)
        bootstrap_on_move(dht);
    else
        replica_sets_on_own_change(dht);
}
