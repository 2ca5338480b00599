/* A peer's question that takes a read of the keeper's disk to answer. */
#pragma once

#include "keeper/session.h"

/* The first member of a larger struct, which the module that starts the query defines. */
struct query {
    struct queries *all;
    struct member in_all;
    struct pending_op op;
    link_id link;
    struct public_key asker;
    struct read_request read;
    void (*clear)(struct query *query); /* Frees what that struct owns. May be NULL. */
};

struct queries {
    struct sessions *sessions;
    GQueue open;
};

/* Allocates `size` zeroed bytes, and reads. The handlers' owner is the query, and the last of them
 * frees it. NULL, after hanging up, if the session has too many under way. */
void *query_start(struct queries *queries, struct session *session, size_t size,
                  const struct read_request *read, const struct op_handlers *handlers);
/* Does nothing if the link has closed. */
void query_reply(const struct query *query, const struct message *message);
void query_free(struct query *query);
void queries_clear(struct queries *queries);
