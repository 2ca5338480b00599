/* One node of the Kademlia DHT. */
#pragma once

#include "dht/types.h"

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

enum dht_reach dht_reach(const struct dht *dht);

/* `visit` must not call into the node. */
void dht_visit_contacts(const struct dht *dht, dht_contact_visitor *visit, void *owner);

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
