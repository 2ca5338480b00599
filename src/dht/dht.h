/* One node of the Kademlia DHT. */
#pragma once

#include "base/env.h"

enum {
    DATAGRAM_BYTES_MAX = 1232, /* On the network, sealed. */
    ENVELOPE_BYTES = 72,       /* The sender's key, a nonce and a tag. */
    DHT_MESSAGE_BYTES_MAX = DATAGRAM_BYTES_MAX - ENVELOPE_BYTES,
    RECORD_VALUE_BYTES_MAX = 920,
    DHT_NOTE_BYTES_MAX = 512,
};

/* A contact in the driver's table, which emulated peers share. */
typedef uint32_t contact_handle;

struct dht_driver {
    /* Seals and sends one datagram, or drops it. */
    void (*send)(void *context, const struct contact *to, struct bytes message);
    /* Equal key and address give an equal handle. Each `hold` is matched by one `release`. */
    contact_handle (*hold)(void *context, const struct public_key *key,
                           const struct address *address);
    void (*release)(void *context, contact_handle handle);
    /* Valid until the next `hold` or `release`. */
    const struct contact *(*contact)(void *context, contact_handle handle);
};

struct dht_settings {
    uint32_t k, alpha;
    struct address advertised; /* Where others reach this node; port 0 leaves it to be learned. */
};

struct dht;

/* `env`, `driver` and `settings` outlive the node. */
struct dht *dht_new(struct env *env, const struct dht_driver *driver,
                    const struct dht_settings *settings);
void dht_free(struct dht *dht);

/* Joins through `seed`, and comes back to it whenever the node finds itself alone. */
void dht_add_seed(struct dht *dht, const struct public_key *key, const struct address *address);
/* `message` came from `key`: the driver has opened its envelope. */
void dht_on_datagram(struct dht *dht, const struct public_key *key, const struct address *source,
                     struct bytes message);

/* The address to give to others: the advertised one, or else the one that they report seeing. */
struct address dht_own_address(const struct dht *dht);
size_t dht_contact_count(const struct dht *dht);

/* Looks up a peer's present address. `found` is called once, later, with NULL if there is none.
 * Lookups still running when the node is freed end without it. */
void dht_find_peer(struct dht *dht, const struct id *id,
                   void (*found)(void *owner, const struct id *id, const struct contact *contact),
                   void *owner);

/* Notes are single unacknowledged datagrams for the layers above. */
void dht_send_note(struct dht *dht, const struct contact *to, struct bytes note);
void dht_set_note_handler(struct dht *dht,
                          void (*on_note)(void *owner, const struct contact *from,
                                          struct bytes note),
                          void *owner);
