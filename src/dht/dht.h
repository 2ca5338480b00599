/* One node of the Kademlia DHT. */
#pragma once

#include "dht/contact_directory.h"
#include "dht/record.h"

enum {
    DATAGRAM_BYTES_MAX = 1232, /* On the network, sealed. */
    ENVELOPE_BYTES = 72,       /* The sender's key, a nonce and a tag. */
    DHT_MESSAGE_BYTES_MAX = DATAGRAM_BYTES_MAX - ENVELOPE_BYTES,
    DHT_NOTE_BYTES_MAX = 1024,
    DHT_K_MAX = 20, /* The most contacts that fit one datagram. */
    DHT_SEEDS_MAX = 256,
};

struct dht_driver {
    /* Seals and sends one datagram, or drops it. */
    void (*send)(void *context, const struct contact *to, struct bytes message);
    /* As `send`, but from another port, so that it passes no NAT or firewall that only lets
     * answers in. That is how `to` learns whether it can be reached. NULL in a network that has
     * neither. */
    void (*send_from_other_port)(void *context, const struct contact *to, struct bytes message);
    struct contact_directory *shared_contacts; /* NULL to have each node keep its own. */
};

struct dht_settings {
    uint32_t k, alpha;         /* From 1 to DHT_K_MAX. */
    struct address advertised; /* Where others reach this node; port 0 leaves it to be learned. */
};

struct dht;

/* `env`, `driver` and `settings` outlive the node. */
struct dht *dht_new(struct env *env, const struct dht_driver *driver,
                    const struct dht_settings *settings);
void dht_free(struct dht *dht);

/* Joins through `seed`, and comes back to it whenever the node finds itself alone. */
void dht_add_seed(struct dht *dht, const struct public_key *key, const struct address *address);
/* Forgets the seeds, but not the contacts that they led to. */
void dht_clear_seeds(struct dht *dht);
/* In place of joining, gives a new node the routing table that joining would, and sends nothing.
 * `everyone` holds the network's reachable peers, sorted by id; a node that is not among them is
 * unreachable.
 */
void dht_fill(struct dht *dht, const struct contact *everyone, size_t count);
/* The driver has opened the envelope, which vouches for the sender's key but not its address. */
void dht_on_datagram(struct dht *dht, const struct contact *from, struct bytes message);

/* For a coming dht_on_datagram from the peer `from`. See base/prefetch.h. */
bool dht_prefetch(const struct dht *dht, const struct id *from, struct bytes message,
                  unsigned step);

/* The address to give to others: the advertised one, or else the one that they report seeing. */
struct address dht_own_address(const struct dht *dht);
/* Contacts in the routing table that answered when last asked. */
size_t dht_contact_count(const struct dht *dht);
/* Whether the node has no seeds, or has found its neighbours and still has a contact. */
bool dht_joined(const struct dht *dht);
/* About how many reachable peers there are, this one included. */
uint64_t dht_size_estimate(struct dht *dht);
/* The typical round trip to other peers. */
int64_t dht_round_trip_us(const struct dht *dht);

/* Unknown until a first peer has been met. An unreachable node enters nobody's routing table. */
enum dht_reach { DHT_REACH_UNKNOWN, DHT_REACHABLE, DHT_UNREACHABLE, DHT_REACH_COUNT };
enum dht_reach dht_reach(const struct dht *dht);

struct dht_contact_view {
    struct contact contact;
    uint32_t bucket;       /* How many leading bits its id shares with this node's. */
    int64_t silent_us;     /* Since it was last heard, to the second. */
    int64_t round_trip_us; /* 0 if never measured. */
    bool failing;          /* It did not answer when last asked. Still worth remembering. */
    bool only_watches;     /* Outside the routing table, and known only by its watch here. */
};
/* `visit` must not call into the node. */
void dht_visit_contacts(const struct dht *dht,
                        void (*visit)(void *owner, const struct dht_contact_view *view),
                        void *owner);

struct dht_counters {
    uint64_t sent, received, timeouts;
    uint64_t lookups, lookup_hops; /* Hops to the closest peer, summed over finished lookups. */
    uint64_t wakes_sent, wakes_received;
    uint64_t dropped_malformed;
    uint64_t dropped_unknown;            /* Messages of a type that a later version has added. */
    uint64_t dropped_forged;             /* Records with a bad signature. */
    uint64_t dropped_unasked;            /* Replies and wakes that nothing waits for. */
    uint64_t dropped_stale;              /* Records older than the version held. */
    uint64_t dropped_full;               /* Records and watches past a limit. */
    uint64_t records_held, watches_held; /* Now, rather than in all. */
};
const struct dht_counters *dht_counters(const struct dht *dht);

/* Every function below that takes a callback calls it once, later. Work still running when the
 * node is freed ends without it. */

/* Finds the k reachable peers closest to `target`, closest first. This node may be among them. */
void dht_lookup(struct dht *dht, const struct id *target,
                void (*found)(void *owner, const struct contact *closest, size_t count),
                void *owner);

/* Looks up a peer's present address. `contact` is NULL if there is none. */
void dht_find_peer(struct dht *dht, const struct id *id,
                   void (*found)(void *owner, const struct id *id, const struct contact *contact),
                   void *owner);

/* Signs `value` and stores it on the k peers closest to `key`, in place of this node's earlier
 * record of that `name`. An empty value withdraws the record. `done` may be NULL. */
void dht_put(struct dht *dht, const struct id *key, uint64_t name, struct bytes value,
             int64_t life_us, void (*done)(void *owner, size_t copies), void *owner);
/* Gives the newest version of each live record under `key`, oldest first, with signatures checked.
 * It merges what all holders have, so none of them can hide a record or undo a withdrawal. */
void dht_get(struct dht *dht, const struct id *key,
             void (*done)(void *owner, const struct record *const *records, size_t count),
             void *owner);

/* Notes are single unacknowledged datagrams for the layers above. */
void dht_send_note(struct dht *dht, const struct contact *to, struct bytes note);
void dht_set_note_handler(struct dht *dht,
                          void (*on_note)(void *owner, const struct contact *from,
                                          struct bytes note),
                          void *owner);
