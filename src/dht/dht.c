#include "dht/internal.h"

#include <sodium.h>

struct dht *dht_new(struct env *env, const struct dht_driver *driver,
                    const struct dht_settings *settings) {
    struct dht *dht = g_new(struct dht, 1);
    *dht = (struct dht){
        .env = env,
        .driver = driver,
        .settings = settings,
        .table = {.env = env,
                  .directory =
                      driver->shared_contacts ? driver->shared_contacts : contact_directory_new(),
                  .k = CLAMP(settings->k, 1, DHT_K_MAX)},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(dht->secret); i++)
        dht->secret[i] = env->crypto->random(env->context);
    rpc_init(dht);
    bootstrap_init(dht);
    return dht;
}

void dht_free(struct dht *dht) {
    if (!dht)
        return;
    operations_clear(dht);
    replica_sets_clear(dht);
    lookups_clear(dht);
    holder_clear(dht);
    bootstrap_clear(dht);
    rpc_clear(dht);
    routing_clear(&dht->table);
    if (!dht->driver->shared_contacts)
        contact_directory_free(dht->table.directory);
    g_free(dht);
}

const struct dht_counters *dht_counters(const struct dht *dht) {
    return &dht->counters;
}

uint64_t node_token(const struct dht *dht, const struct contact *peer) {
    uint64_t token = 0;
    crypto_shorthash((uint8_t *)&token, (const uint8_t *)&peer->address, sizeof peer->address,
                     (const uint8_t *)dht->secret);
    return token;
}

void node_reply(struct dht *dht, const struct contact *to, const struct datagram *request,
                struct datagram *reply) {
    reply->type = request->type + 1;
    reply->id = request->id;
    reply->attempt = request->attempt;
    reply->observed = to->address;
    reply->token = node_token(dht, to);
    rpc_send(dht, to, reply);
}

bool node_record_is_genuine(struct dht *dht, const struct contact *from, const struct id *key,
                            const struct record *record) {
    if (public_key_equal(&from->key, &record->owner) || record_verify(dht->env, key, record))
        return true;
    dht->counters.dropped_forged++;
    return false;
}

static void pass_note_up(struct dht *dht, const struct contact *from, const struct datagram *note) {
    if (dht->on_note)
        dht->on_note(dht->note_owner, from, note->payload);
}

typedef void datagram_handler(struct dht *dht, const struct contact *from,
                              const struct datagram *datagram);

static datagram_handler *const handlers[DATAGRAM_TYPE_COUNT] = {
    [DATAGRAM_PING] = reachability_on_ping,       [DATAGRAM_PONG] = rpc_on_reply,
    [DATAGRAM_FIND_NODE] = lookup_on_find_node,   [DATAGRAM_NODES] = rpc_on_reply,
    [DATAGRAM_STORE] = holder_on_store,           [DATAGRAM_STORED] = rpc_on_reply,
    [DATAGRAM_FIND_VALUE] = holder_on_find_value, [DATAGRAM_VALUES] = rpc_on_reply,
    [DATAGRAM_SEARCH] = holder_on_search,         [DATAGRAM_SEARCH_REPLY] = rpc_on_reply,
    [DATAGRAM_WAKE] = replica_sets_on_wake,       [DATAGRAM_MOVED] = replica_sets_on_moved,
    [DATAGRAM_PROBE] = reachability_on_probe,     [DATAGRAM_NOTE] = pass_note_up,
};

void node_receive(struct dht *dht, const struct contact *from, struct bytes message) {
    struct wire wire = wire_reader(message);
    struct datagram datagram = {0};
    datagram_wire(&wire, &datagram);
    if (!wire_complete(&wire)) {
        dht->counters.dropped_malformed++;
        return;
    }
    if (datagram.type == DATAGRAM_TYPE_COUNT) {
        dht->counters.dropped_unknown++;
        return;
    }
    if (datagram_is_request(datagram.type) && !node_is_self(dht, from))
        contacts_on_request(dht, from, datagram.reach);
    handlers[datagram.type](dht, from, &datagram);
}

void dht_on_datagram(struct dht *dht, const struct contact *from, struct bytes message) {
    dht->counters.received++;
    if (node_is_self(dht, from) || message.size > DHT_MESSAGE_BYTES_MAX)
        dht->counters.dropped_malformed++;
    else
        node_receive(dht, from, message);
}

bool dht_prefetch(const struct dht *dht, const struct id *from, struct bytes message,
                  unsigned step) {
    if (step == 0) {
        prefetch(dht, sizeof *dht);
        return true;
    }
    if (step == 1)
        routing_prefetch_bucket(&dht->table, from);
    struct datagram_hint hint = datagram_peek(message);
    if (datagram_is_reply(hint.type))
        return rpc_prefetch(dht, hint.id, step - 1);
    if (!hint.key)
        return false;
    if (hint.type == DATAGRAM_FIND_NODE)
        return routing_prefetch_closest(&dht->table, hint.key, step - 1);
    return holder_prefetch(dht, step - 1);
}

void dht_send_note(struct dht *dht, const struct contact *to, struct bytes note) {
    if (note.size <= DHT_NOTE_BYTES_MAX)
        rpc_send(dht, to, &(struct datagram){.type = DATAGRAM_NOTE, .payload = note});
}

void dht_set_note_handler(struct dht *dht,
                          void (*on_note)(void *owner, const struct contact *from,
                                          struct bytes note),
                          void *owner) {
    dht->on_note = on_note;
    dht->note_owner = owner;
}
