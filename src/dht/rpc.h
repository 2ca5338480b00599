/* Sends single datagrams, and requests that are repeated until they are answered. A node that
 * addresses itself gets the datagram a moment later, without the driver. */
#pragma once

#include "base/member.h"
#include "dht/datagram.h"
#include "dht/local_node.h"

/* What the requests reveal about peers, whoever asked. */
struct rpc_listener {
    /* `round_trip_us` is 0 if the answer could not be timed. `flags` are the request's. */
    void (*on_answer)(void *owner, const struct contact *peer, const struct datagram *reply,
                      unsigned flags, int64_t round_trip_us);
    /* Every attempt at a repeated request went unanswered. */
    void (*on_timeout)(void *owner, const struct contact *peer);
    /* Receives what the node has sent to itself. */
    void (*on_own_datagram)(void *owner, const struct contact *self, struct bytes message);
};

struct rpc {
    struct local_node *node;
    const struct dht_driver *driver;
    const struct rpc_listener *listener;
    void *owner;
    struct rpc_request **slots;         /* A request's id names its slot. */
    struct rpc_request *first_slots[8]; /* `slots` points here until more are needed. */
    uint32_t slot_count, pending, next_slot;
    int64_t round_trip_us, deviation_us; /* Smoothed over all peers; 0 until measured. */
    GQueue to_self;
    struct timer self_timer;
};

enum {
    ASK_ONCE = 1, /* Send no repeats: the address may be forged, or the caller repeats it itself. */
    /* Keep the peer out of the routing table: others may be unable to reach it. */
    ASK_NO_INSERT = 2,
};

/* `reply` is NULL if there was none. */
typedef void reply_handler(void *owner, const struct contact *asked, const struct datagram *reply);

void rpc_init(struct rpc *rpc, struct local_node *node, const struct dht_driver *driver,
              const struct rpc_listener *listener, void *owner);
void rpc_clear(struct rpc *rpc);

void rpc_send(struct rpc *rpc, const struct contact *to, struct datagram *datagram);
/* Fills in the header of `reply` from `request`, and the token unless it is set, and sends it. */
void rpc_reply(struct rpc *rpc, const struct contact *to, const struct datagram *request,
               struct datagram *reply);
/* Sends a request. `on_reply` may be NULL, and is never called before this returns. An owner that
 * may be freed before then joins the result to a queue of its own, for rpc_detach. The request
 * leaves that queue just before `on_reply`. */
struct member *rpc_ask(struct rpc *rpc, const struct contact *to, struct datagram *datagram,
                       unsigned flags, reply_handler *on_reply, void *owner);
/* Empties such a queue and cancels its callbacks. The requests go on, since their answers still
 * show which peers are alive. */
void rpc_detach(GQueue *requests);
/* Whether a request in such a queue is to `peer`. */
bool rpc_any_asks(const GQueue *requests, const struct contact *peer);
void rpc_on_reply(struct rpc *rpc, const struct contact *from, const struct datagram *reply);
/* For the reply to `id`. */
bool rpc_prefetch(const struct rpc *rpc, uint64_t id, unsigned step);

int64_t rpc_round_trip_us(const struct rpc *rpc);
/* How long to wait for the answer of a peer whose round trip is unknown. */
int64_t rpc_timeout_us(const struct rpc *rpc);
