/* Bytes of files on their way over a link. They share the sender's uplink and the receiver's
 * downlink with other transfers, stand still while the path is down, and are lost if the link
 * closes. Messages do not wait behind them. */
#pragma once

#include "emulator/virtual/operation.h"

/* The first member of an operation of the receiver, whose `clear` calls transfer_clear. */
struct transfer {
    struct operation operation;
    link_id link;
    const struct call *call;
    enum traffic_kind traffic;
    int64_t ready_us; /* When its first bytes can arrive. */
    double left_bytes;
    struct flow flow;
};

enum transfer_state { TRANSFER_MOVING, TRANSFER_STALLED, TRANSFER_DONE, TRANSFER_BROKEN };

#define TRANSFER_CHECK_US SECOND_US

/* Takes a reference to `call`. The owner then sets `ready_us` and `left_bytes`. */
void transfer_init(struct transfer *transfer, link_id link, const struct call *call,
                   enum traffic_kind traffic);
void transfer_clear(struct transfer *transfer);

/* For the operation's `due`. Unless it is done or broken, `due` is called again when the bytes have
 * arrived, or after TRANSFER_CHECK_US. A `spare` one gets only what the sender leaves idle. */
enum transfer_state transfer_advance(struct transfer *transfer, bool spare);
/* Takes it off the network until the next transfer_advance. */
void transfer_pause(struct transfer *transfer);

/* What the peer at the other end of the link, which must be up, lets `node` read. `blob` may be
 * NULL. */
struct files_grant transfer_access(const struct node *node, link_id link, const struct id *job,
                                   const struct id *blob);
/* Whether the peer at the other end would refuse the files. One that is down refuses nothing: its
 * link breaks instead. */
bool transfer_is_refused(const struct node *node, link_id link, const struct id *job,
                         enum files_access needed);
