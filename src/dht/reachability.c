#include "dht/reachability.h"

#include "dht/address_checks.h"
#include "dht/distance.h"

enum { MISSES_MAX = 4 }; /* Enough that packet loss is seldom mistaken for a firewall. */

void reachability_assume(struct reachability *reachability, const struct address *address) {
    reachability->node->reach = address ? DHT_REACHABLE : DHT_UNREACHABLE;
    if (address)
        reachability->node->address = *address;
}

bool reachability_wants_probe(const struct reachability *reachability) {
    return !local_node_is_advertised(reachability->node) &&
           (reachability->node->reach == DHT_REACH_UNKNOWN || reachability->retesting);
}

static void set_state(struct reachability *reachability, enum dht_reach state) {
    bool changed = state != reachability->node->reach;
    reachability->node->reach = state;
    reachability->retesting = false;
    reachability->misses = 0;
    if (changed)
        reachability->on_change(reachability->owner, OWN_REACH_CHANGED);
}

static void ask_for_probe(struct reachability *reachability, struct contact peer) {
    rpc_ask(reachability->rpc, &peer, &(struct datagram){.type = DATAGRAM_PING, .probe = true},
            ASK_NO_INSERT, reachability_on_pong, reachability);
}

/* The helper is chosen at random, so no single peer can make the node believe it is unreachable. */
static const struct contact *random_contact(struct reachability *reachability) {
    struct id anywhere = {0};
    uint64_t head = reachability->node->env->crypto->random(reachability->node->env->context);
    memcpy(anywhere.bytes, &head, sizeof head);
    const struct routing_entry *entry = NULL;
    return routing_closest(&reachability->node->table, &anywhere, &entry, 1)
               ? routing_contact(&reachability->node->table, entry)
               : NULL;
}

void reachability_test(struct reachability *reachability) {
    const struct contact *helper = random_contact(reachability);
    reachability->retesting = true;
    if (helper && reachability_wants_probe(reachability))
        ask_for_probe(reachability, *helper);
}

void reachability_on_pong(void *owner, const struct contact *peer, const struct datagram *reply) {
    struct reachability *reachability = owner;
    if (!reply || !reachability_wants_probe(reachability))
        return;
    if (++reachability->misses == MISSES_MAX) {
        set_state(reachability, DHT_UNREACHABLE);
        return;
    }
    const struct contact *helper = random_contact(reachability);
    ask_for_probe(reachability, helper ? *helper : *peer);
}

void reachability_on_ping(struct reachability *reachability, const struct contact *from,
                          const struct datagram *ping) {
    if (ping->probe)
        rpc_send(reachability->rpc, from, &(struct datagram){.type = DATAGRAM_PROBE});
    rpc_reply(reachability->rpc, from, ping, &(struct datagram){0});
}

void reachability_on_probe(struct reachability *reachability) {
    set_state(reachability, DHT_REACHABLE);
}

/* A new address is accepted when two peers report it, or when the node's only contact does. */
static bool is_confirmed(const struct reachability *reachability, uint64_t reporter,
                         const struct address *observed) {
    if (reachability->node->address.port == 0)
        return true;
    if (address_is_loopback(observed) != address_is_loopback(&reachability->node->address))
        return !address_is_loopback(observed);
    if (reachability->node->table.live <= 1 && reporter == reachability->reporter)
        return true;
    return address_equal(observed, &reachability->proposed) &&
           (reporter != reachability->proposer || reachability->node->table.live <= 1);
}

void reachability_on_observed(struct reachability *reachability, const struct contact *reporter,
                              const struct address *observed) {
    if (address_equal(observed, &reachability->node->address)) {
        reachability->proposed.port = 0;
        return;
    }
    if (local_node_is_advertised(reachability->node) ||
        !address_is_credible(observed, &reporter->address))
        return;
    if (!is_confirmed(reachability, id_head(&reporter->id), observed)) {
        reachability->proposed = *observed;
        reachability->proposer = id_head(&reporter->id);
        return;
    }
    bool moved = reachability->node->address.port != 0;
    reachability->node->address = *observed;
    reachability->reporter = id_head(&reporter->id);
    reachability->on_change(reachability->owner, moved ? OWN_ADDRESS_CHANGED : OWN_ADDRESS_LEARNED);
}
