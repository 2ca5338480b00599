#include "dht/contacts.h"

#define SUSPECT_AFTER_US (5 * MINUTE_US)
#define FLAP_MAX_US MINUTE_US /* A shorter failure is a flap, most likely from packet loss. */

enum { VERIFICATIONS_MAX = 256, SUSPECTS_PER_FAILURE = 2 };

static void ping(struct contacts *contacts, struct contact peer) {
    rpc_ask(contacts->rpc, &peer, &(struct datagram){.type = DATAGRAM_PING}, 0, NULL, NULL);
}

static void check(struct contacts *contacts, struct routing_entry *entry) {
    if (!entry)
        return;
    entry->checking = true;
    ping(contacts, *routing_contact(&contacts->node->table, entry));
}

static void on_verified(void *owner, const struct contact *peer, const struct datagram *reply) {
    reachability_on_pong(((struct contacts *)owner)->reachability, peer, reply);
}

/* Pings the sender of a request to confirm its address. The address may be forged, so the ping is
 * not repeated, and only so many are under way at once.
 *
 * Only one goes to a sender at a time, since it is a request too. Two peers on a congested path
 * would otherwise answer each ping with another, and keep all answers too late to count. */
static void verify_sender(struct contacts *contacts, const struct contact *peer, unsigned flags) {
    if (contacts->verifications.length == VERIFICATIONS_MAX ||
        rpc_any_asks(&contacts->verifications, peer))
        return;
    struct datagram request = {.type = DATAGRAM_PING,
                               .probe = reachability_wants_probe(contacts->reachability)};
    member_join(rpc_ask(contacts->rpc, peer, &request, ASK_ONCE | flags, on_verified, contacts),
                &contacts->verifications);
}

static bool is_at(const struct contacts *contacts, const struct routing_entry *entry,
                  const struct contact *peer) {
    return entry &&
           address_equal(&routing_contact(&contacts->node->table, entry)->address, &peer->address);
}

void contacts_on_request(struct contacts *contacts, const struct contact *from,
                         const struct datagram *request) {
    struct routing_entry *entry = routing_find(&contacts->node->table, &from->id);
    enum dht_reach reach = request->reach;
    bool joins = request->type == DATAGRAM_FIND_NODE && request->joins;
    if (joins || reach == DHT_REACH_UNKNOWN)
        replica_sets_on_restart(contacts->replica_sets, from);
    bool is_live = is_at(contacts, entry, from) && !entry->failing;
    if (joins && is_live)
        holder_on_contact(contacts->holder, from);
    if (reach == DHT_REACHABLE) {
        if (is_live)
            routing_mark_heard(&contacts->node->table, entry);
        else if (!entry && !routing_has_room(&contacts->node->table, from))
            check(contacts, routing_add_replacement(&contacts->node->table, from));
        else
            verify_sender(contacts, from, 0);
    } else if (entry) {
        /* The last live contact is kept even if it calls itself unreachable, since it has
         * answered. */
        if (reach == DHT_UNREACHABLE && (entry->failing || contacts->node->table.live > 1))
            routing_remove(&contacts->node->table, &from->id);
    } else if (local_node_reach(contacts->node) == DHT_REACH_UNKNOWN &&
               contacts->node->table.live == 0 && contacts->verifications.length == 0) {
        verify_sender(contacts, from,
                      ASK_NO_INSERT); /* A founder may have nobody else to ask for a probe. */
    }
}

void contacts_on_answer(struct contacts *contacts, const struct contact *peer, enum dht_reach reach,
                        int64_t round_trip_us) {
    struct routing_table *table = &contacts->node->table;
    struct routing_entry *entry = routing_find(table, &peer->id);
    bool was_failing = entry && entry->failing;
    bool flapped = was_failing && routing_silent_us(table, entry) < FLAP_MAX_US;
    bool is_new = !is_at(contacts, entry, peer);
    if (reach == DHT_UNREACHABLE && table->live > (entry && !entry->failing)) {
        routing_remove(table, &peer->id);
        return;
    }
    if (is_new && entry)
        routing_remove(table, &peer->id);
    if (is_new)
        entry = routing_insert(table, peer);
    if (!entry) {
        check(contacts, routing_add_replacement(table, peer));
        return;
    }
    routing_mark_heard(table, entry);
    if (round_trip_us > 0)
        entry->round_trip_us =
            entry->round_trip_us ? (3 * entry->round_trip_us + round_trip_us) / 4 : round_trip_us;
    if (is_new || was_failing) {
        bootstrap_on_contact(contacts->bootstrap, was_failing && !flapped);
        replica_sets_on_contact(contacts->replica_sets, peer, flapped);
        if (!flapped)
            holder_on_contact(contacts->holder, peer);
    }
}

/* Peers often leave together, so each failure makes the node ping other contacts that have been
 * silent. A quiet network pays nothing for this, and after a mass departure the checks spread
 * through the whole table. */
void contacts_on_timeout(struct contacts *contacts, const struct contact *peer) {
    replica_sets_on_timeout(contacts->replica_sets, peer);
    struct routing_entry *entry = routing_find(&contacts->node->table, &peer->id);
    if (!is_at(contacts, entry, peer) || entry->failing)
        return;
    routing_mark_failing(&contacts->node->table, entry);
    for (struct contact replacement;
         routing_take_replacement(&contacts->node->table, &peer->id, &replacement);)
        ping(contacts, replacement);
    for (int i = 0; i < SUSPECTS_PER_FAILURE; i++)
        check(contacts, routing_least_recently_seen(&contacts->node->table, SUSPECT_AFTER_US));
    bootstrap_on_failure(contacts->bootstrap);
}
