/* The modules that make up a node, for the files that implement the DHT's public headers. The
 * modules themselves never see this: each has its own state, and calls only those listed before it
 * here. */
#pragma once

#include "dht/contacts.h"

struct dht {
    struct local_node node;
    struct rpc rpc;
    struct reachability reachability;
    struct lookups lookups;
    struct holder holder;
    struct replica_sets replica_sets;
    struct bootstrap bootstrap;
    struct contacts contacts;

    GQueue ops;        /* operations.c */
    uint64_t sequence; /* publication.c: of the last record signed. */
    void (*on_note)(void *owner, const struct contact *from, struct bytes note);
    void *note_owner;
};

/* Frees the operations under way, without their callbacks. */
void operations_clear(struct dht *dht);
