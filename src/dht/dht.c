/* Puts a node's modules together, and passes each event to those that it concerns. */
#include "dht/dht.h"

#include "base/prefetch.h"
#include "dht/distance.h"
#include "dht/internal.h"

static void on_answer(void *owner, const struct contact *peer, const struct datagram *reply,
                      unsigned flags, int64_t round_trip_us) {
    struct dht *dht = owner;
    if (!(flags & ASK_NO_INSERT))
        contacts_on_answer(&dht->contacts, peer, reply->reach, round_trip_us);
    reachability_on_observed(&dht->reachability, peer, &reply->observed);
}

static void on_timeout(void *owner, const struct contact *peer) {
    contacts_on_timeout(&((struct dht *)owner)->contacts, peer);
}

static void on_own_change(void *owner, enum own_change change) {
    struct dht *dht = owner;
    if (change == OWN_REACH_CHANGED)
        bootstrap_restart(&dht->bootstrap);
    if (change == OWN_ADDRESS_CHANGED)
        bootstrap_on_move(&dht->bootstrap);
    else
        replica_sets_on_own_change(&dht->replica_sets);
}

static void handle(struct dht *dht, const struct contact *from, const struct datagram *datagram) {
    switch (datagram->type) {
    case DATAGRAM_PING:
        reachability_on_ping(&dht->reachability, from, datagram);
        break;
    case DATAGRAM_PROBE:
        reachability_on_probe(&dht->reachability);
        break;
    case DATAGRAM_FIND_NODE:
        lookup_on_find_node(&dht->lookups, from, datagram);
        break;
    case DATAGRAM_STORE:
        holder_on_store(&dht->holder, from, datagram);
        break;
    case DATAGRAM_FIND_VALUE:
        holder_on_find_value(&dht->holder, from, datagram);
        break;
    case DATAGRAM_SEARCH:
        holder_on_search(&dht->holder, from, datagram);
        break;
    case DATAGRAM_PONG:
    case DATAGRAM_NODES:
    case DATAGRAM_STORED:
    case DATAGRAM_VALUES:
    case DATAGRAM_SEARCH_REPLY:
        rpc_on_reply(&dht->rpc, from, datagram);
        break;
    case DATAGRAM_WAKE:
        replica_sets_on_wake(&dht->replica_sets, from, datagram);
        break;
    case DATAGRAM_MOVED:
        replica_sets_on_moved(&dht->replica_sets, from, datagram);
        break;
    case DATAGRAM_NOTE:
        if (dht->on_note)
            dht->on_note(dht->note_owner, from, datagram->payload);
        break;
    case DATAGRAM_TYPE_COUNT:
        dht->node.counters.dropped_unknown++;
        break;
    }
}

static void receive(void *owner, const struct contact *from, struct bytes message) {
    struct dht *dht = owner;
    struct datagram datagram;
    if (!datagram_decode(message, &datagram)) {
        dht->node.counters.dropped_malformed++;
        return;
    }
    if (datagram_is_request(datagram.type) && !local_node_is(&dht->node, from))
        contacts_on_request(&dht->contacts, from, &datagram);
    handle(dht, from, &datagram);
}

struct dht *dht_new(struct env *env, const struct dht_driver *driver,
                    const struct dht_settings *settings) {
    static const struct rpc_listener listener = {on_answer, on_timeout, receive};
    struct dht *dht = g_new(struct dht, 1);
    struct local_node *node = &dht->node;
    struct rpc *rpc = &dht->rpc;
    struct contact_directory *directory =
        driver->shared_contacts ? driver->shared_contacts : contact_directory_new();
    *dht = (struct dht){
        .node = {.env = env,
                 .settings = settings,
                 .table = {.env = env,
                           .directory = directory,
                           .k = CLAMP(settings->k, 1, DHT_K_MAX)}},
        .reachability = {.node = node, .rpc = rpc, .on_change = on_own_change, .owner = dht},
        .lookups = {.node = node, .rpc = rpc},
        .holder = {.node = node, .rpc = rpc},
        .replica_sets = {.node = node, .rpc = rpc, .lookups = &dht->lookups},
        .bootstrap = {.node = node,
                      .rpc = rpc,
                      .lookups = &dht->lookups,
                      .reachability = &dht->reachability,
                      .replica_sets = &dht->replica_sets},
        .contacts = {.node = node,
                     .rpc = rpc,
                     .reachability = &dht->reachability,
                     .bootstrap = &dht->bootstrap,
                     .replica_sets = &dht->replica_sets,
                     .holder = &dht->holder},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(node->secret); i++)
        node->secret[i] = env->crypto->random(env->context);
    rpc_init(rpc, node, driver, &listener, dht);
    bootstrap_init(&dht->bootstrap);
    return dht;
}

void dht_free(struct dht *dht) {
    if (!dht)
        return;
    operations_clear(dht);
    replica_sets_clear(&dht->replica_sets);
    lookups_clear(&dht->lookups);
    holder_clear(&dht->holder);
    bootstrap_clear(&dht->bootstrap);
    rpc_clear(&dht->rpc);
    routing_clear(&dht->node.table);
    if (!dht->rpc.driver->shared_contacts)
        contact_directory_free(dht->node.table.directory);
    g_free(dht);
}

void dht_add_seed(struct dht *dht, const struct public_key *key, const struct address *address) {
    bootstrap_add_seed(&dht->bootstrap, key, address);
}

void dht_clear_seeds(struct dht *dht) {
    bootstrap_clear_seeds(&dht->bootstrap);
}

void dht_on_datagram(struct dht *dht, const struct contact *from, struct bytes message) {
    dht->node.counters.received++;
    if (local_node_is(&dht->node, from) || message.size > DHT_MESSAGE_BYTES_MAX)
        dht->node.counters.dropped_malformed++;
    else
        receive(dht, from, message);
}

bool dht_prefetch(const struct dht *dht, const struct id *from, struct bytes message,
                  unsigned step) {
    if (step == 0) {
        prefetch(dht, offsetof(struct dht, bootstrap));
        prefetch(&dht->contacts, sizeof dht->contacts);
        return true;
    }
    if (step == 1)
        routing_prefetch_bucket(&dht->node.table, from);
    struct datagram_hint hint = datagram_peek(message);
    if (datagram_is_reply(hint.type))
        return rpc_prefetch(&dht->rpc, hint.id, step - 1);
    if (!hint.key)
        return false;
    if (hint.type == DATAGRAM_FIND_NODE)
        return routing_prefetch_closest(&dht->node.table, hint.key, step - 1);
    return holder_prefetch(&dht->holder, from, step - 1);
}

void dht_send_note(struct dht *dht, const struct contact *to, struct bytes note) {
    if (note.size <= DHT_NOTE_BYTES_MAX)
        rpc_send(&dht->rpc, to, &(struct datagram){.type = DATAGRAM_NOTE, .payload = note});
}

void dht_set_note_handler(struct dht *dht,
                          void (*on_note)(void *owner, const struct contact *from,
                                          struct bytes note),
                          void *owner) {
    dht->on_note = on_note;
    dht->note_owner = owner;
}

void dht_on_route_changed(struct dht *dht) {
    bootstrap_on_route_changed(&dht->bootstrap);
}

struct address dht_own_address(const struct dht *dht) {
    if (dht->node.settings->relay.port != 0 && dht_reach(dht) == DHT_UNREACHABLE)
        return dht->node.settings->relay;
    return local_node_contact(&dht->node).address;
}

enum dht_reach dht_reach(const struct dht *dht) {
    return local_node_reach(&dht->node);
}

bool dht_can_be_dialled(const struct dht *dht) {
    return dht_reach(dht) != DHT_UNREACHABLE || dht->node.settings->relay.port != 0;
}

size_t dht_contact_count(const struct dht *dht) {
    return dht->node.table.live;
}

bool dht_joined(const struct dht *dht) {
    return bootstrap_is_done(&dht->bootstrap);
}

uint64_t dht_size_estimate(struct dht *dht) {
    return lookups_size_estimate(&dht->lookups);
}

int64_t dht_round_trip_us(const struct dht *dht) {
    return rpc_round_trip_us(&dht->rpc);
}

const struct dht_counters *dht_counters(const struct dht *dht) {
    return &dht->node.counters;
}

void dht_visit_contacts(const struct dht *dht, dht_contact_visitor *visit, void *owner) {
    const struct routing_entry *entry = NULL;
    for (uint32_t index = 0; (entry = routing_at(&dht->node.table, index)); index++) {
        const struct contact *contact = routing_contact(&dht->node.table, entry);
        visit(owner,
              &(struct dht_contact_view){.contact = *contact,
                                         .bucket = shared_bits(&dht->node.env->id, &contact->id),
                                         .silent_us = routing_silent_us(&dht->node.table, entry),
                                         .round_trip_us = entry->round_trip_us,
                                         .failing = entry->failing});
    }
    holder_visit_watchers(&dht->holder, visit, owner);
}
