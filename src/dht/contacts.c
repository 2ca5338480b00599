#include "dht/internal.h"

#define SUSPECT_AFTER_US (5 * MINUTE_US)
#define FLAP_MAX_US MINUTE_US /* A shorter silence is put down to packet loss. */

enum { VERIFICATIONS_MAX = 256, SUSPECTS_PER_FAILURE = 2 };

static void ping(struct dht *dht, struct contact peer) {
    rpc_ask(dht, &peer, &(struct datagram){.type = DATAGRAM_PING}, 0, NULL, NULL);
}

static void check(struct dht *dht, struct routing_entry *entry) {
    if (!entry)
        return;
    entry->checking = true;
    ping(dht, *routing_contact(&dht->table, entry));
}

static void on_verified(void *owner, const struct contact *peer, const struct datagram *reply) {
    struct dht *dht = owner;
    dht->verifications--;
    reachability_on_pong(dht, peer, reply);
}

/* Pings the source of a request, which may be forged: so only once, and only so many at a time. */
static void verify_sender(struct dht *dht, const struct contact *peer, unsigned flags) {
    if (dht->verifications == VERIFICATIONS_MAX)
        return;
    dht->verifications++;
    struct datagram request = {.type = DATAGRAM_PING, .probe = reachability_wants_probe(dht)};
    rpc_ask(dht, peer, &request, ASK_ONCE | flags, on_verified, dht);
}

static bool is_at(const struct dht *dht, const struct routing_entry *entry,
                  const struct contact *peer) {
    return entry && address_equal(&routing_contact(&dht->table, entry)->address, &peer->address);
}

void contacts_on_request(struct dht *dht, const struct contact *from, enum dht_reach reach) {
    struct routing_entry *entry = routing_find(&dht->table, &from->id);
    if (reach == DHT_REACH_UNKNOWN)
        replica_sets_on_restart(dht, from);
    if (reach == DHT_REACHABLE) {
        if (is_at(dht, entry, from) && !entry->failing)
            routing_mark_heard(&dht->table, entry);
        else if (entry || routing_has_room(&dht->table, from))
            verify_sender(dht, from, 0);
        else
            check(dht, routing_add_replacement(&dht->table, from));
    } else if (entry) {
        /* A last contact is kept whatever it says of itself, since it has answered us. */
        if (reach == DHT_UNREACHABLE && (entry->failing || dht->table.live > 1))
            routing_remove(&dht->table, &from->id);
    } else if (dht_reach(dht) == DHT_REACH_UNKNOWN && dht->table.live == 0 &&
               dht->verifications == 0) {
        verify_sender(dht, from, ASK_NO_INSERT); /* A founder may never meet anyone else to ask. */
    }
}

void contacts_on_answer(struct dht *dht, const struct contact *peer, enum dht_reach reach,
                        int64_t round_trip_us) {
    struct routing_table *table = &dht->table;
    struct routing_entry *entry = routing_find(table, &peer->id);
    bool was_failing = entry && entry->failing;
    bool flapped = was_failing && routing_silent_us(table, entry) < FLAP_MAX_US;
    bool is_new = !is_at(dht, entry, peer);
    if (reach == DHT_UNREACHABLE && table->live > (entry && !entry->failing)) {
        routing_remove(table, &peer->id);
        return;
    }
    if (is_new) {
        routing_remove(table, &peer->id);
        entry = routing_insert(table, peer);
    }
    if (!entry) {
        check(dht, routing_add_replacement(table, peer));
        return;
    }
    routing_mark_heard(table, entry);
    if (round_trip_us > 0)
        entry->round_trip_us =
            entry->round_trip_us ? (3 * entry->round_trip_us + round_trip_us) / 4 : round_trip_us;
    if (is_new || was_failing) {
        bootstrap_on_contact(dht, was_failing && !flapped);
        replica_sets_on_contact(dht, peer, flapped);
        if (!flapped)
            holder_on_contact(dht, peer);
    }
}

/* Departures come in crowds, so each one makes the node check on others. A quiet network pays
 * nothing for this, and after a mass departure it runs through the table. */
void contacts_on_timeout(struct dht *dht, const struct contact *peer) {
    replica_sets_on_timeout(dht, peer);
    struct routing_entry *entry = routing_find(&dht->table, &peer->id);
    if (!is_at(dht, entry, peer) || entry->failing)
        return;
    routing_mark_failing(&dht->table, entry);
    for (struct contact replacement;
         routing_take_replacement(&dht->table, &peer->id, &replacement);)
        ping(dht, replacement);
    for (int i = 0; i < SUSPECTS_PER_FAILURE; i++)
        check(dht, routing_least_recently_seen(&dht->table, SUSPECT_AFTER_US));
    bootstrap_on_failure(dht);
}

size_t dht_contact_count(const struct dht *dht) {
    return dht->table.live;
}

void dht_visit_contacts(const struct dht *dht,
                        void (*visit)(void *owner, const struct dht_contact_view *view),
                        void *owner) {
    const struct routing_entry *entry = NULL;
    for (uint32_t index = 0; (entry = routing_at(&dht->table, index)); index++) {
        const struct contact *contact = routing_contact(&dht->table, entry);
        visit(owner, &(struct dht_contact_view){.contact = *contact,
                                                .bucket = shared_bits(&dht->env->id, &contact->id),
                                                .silent_us = routing_silent_us(&dht->table, entry),
                                                .round_trip_us = entry->round_trip_us,
                                                .failing = entry->failing});
    }
    holder_visit_watchers(dht, visit, owner);
}
