/* What the files of the virtual driver share among themselves. */
#pragma once

#include "base/prefetch.h"
#include "emulator/virtual/swarm.h"

#define NO_CONTACT UINT32_MAX

static inline int64_t node_now(const struct node *node) {
    return node->swarm->events->now_us;
}

/* crypto.c */

struct crypto_driver crypto_for(const struct swarm_settings *settings);
struct public_key crypto_give_key(struct node *node);
void crypto_stand_in_hash(struct bytes input, struct id *digest);

/* network.c */

void network_send(void *context, const struct contact *contact, struct bytes message);
void network_send_aside(void *context, const struct contact *contact, struct bytes message);
/* Nothing is released: the directory only grows, by one contact for each change of address. */
contact_handle network_hold(struct contact_directory *directory, const struct contact *contact);
struct address network_first_address(uint32_t index);
/* The node that has this address now, or NULL. */
struct node *network_node_at(const struct swarm *swarm, const struct address *address);
bool network_path_open(const struct node *a, const struct node *b);
int64_t network_latency_us(const struct node *from, const struct node *to);
/* Queues a packet on the sender's uplink, and returns when it arrives. */
int64_t network_arrival_us(struct node *from, const struct node *to, size_t size);
/* Queues files likewise, from the moment that `to` asks for them. */
int64_t network_download_us(struct node *from, const struct node *to, uint64_t size);
event_handler network_on_arrival;
bool network_prefetch(const void *arriving, unsigned step);
void network_free(struct swarm *swarm);

/* links.c */

link_id links_dial(void *context, const struct public_key *key, const struct address *address);
void links_send(void *context, link_id link, struct bytes message);
void links_hang_up(void *context, link_id link);
void links_hang_up_all(struct node *node);
/* The node at the other end, or NULL if the link is not open. */
struct node *links_remote(const struct node *node, link_id link);
/* The link's number at its other end. */
link_id links_remote_id(const struct node *node, link_id link);
/* Whether files could pass over it now. */
bool links_flowing(const struct node *node, link_id link);
event_handler links_on_arrival;
bool links_prefetch(const void *arriving_at, unsigned step);
/* What sending on the node's newest link touches. */
bool links_prefetch_send(const struct node *node, unsigned step);
void links_free(struct swarm *swarm);

/* chores.c: what a machine does for its peer. It freezes in sleep and is lost in a crash. */

struct chore {
    GList in_node;
    struct event event;
    int64_t due_us;
    struct node *node;
    const struct chore_kind *kind;
    ticket ticket;
};

struct chore_kind {
    size_t size; /* Of the struct that starts with the chore. */
    /* It calls chore_free, or chore_schedule to go on. */
    void (*due)(struct chore *chore);
    void (*drop)(struct chore *chore); /* Releases what it holds. May be NULL. */
};

/* Zeroed beyond the chore itself. */
void *chore_new(struct node *node, const struct chore_kind *kind, ticket effect, int64_t due_us);
void chore_schedule(struct chore *chore, int64_t due_us);
void chore_free(struct chore *chore);
void chores_freeze(struct node *node);
void chores_thaw(struct node *node, int64_t frozen_us);
void chores_free(struct node *node);

/* storage.c */

void storage_save(void *context, const struct row *row);
void storage_read(void *context, ticket effect, const struct read_request *request);
void storage_restore(struct node *node);

/* tables.c */

void tables_remember(struct node *node);
void tables_seed(struct node *node);

/* runs.c */

void runs_start(void *context, ticket effect, const struct run_request *request);
void runs_stop(void *context, ticket effect);
void runs_collect(void *context, ticket effect, const struct collect_request *request);
