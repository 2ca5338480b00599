/* The event loop and the clock that the core runs on. At the end of each turn in which something
 * happened, it advances the core and then has the core's rows committed. */
#pragma once

#include "peer/peer.h"

#include <glib.h>

struct event_base;
struct loop;

/* `commit` is called right after the core has advanced, and returns when to call it again or
 * NEVER_US. */
struct loop *loop_new(int64_t (*commit)(void *context), void *context);
void loop_free(struct loop *loop);
/* Borrows `peer`. Call it before loop_run or loop_peer. */
void loop_attach(struct loop *loop, struct peer *peer);

/* Returns after loop_end or loop_abort. */
void loop_run(struct loop *loop);
void loop_end(struct loop *loop);
/* Ends it with a copy of `error`, unless it has failed already. */
void loop_abort(struct loop *loop, const GError *error);
const GError *loop_failure(const struct loop *loop);

struct event_base *loop_events(const struct loop *loop);
/* As of the last loop_catch_up. */
const struct clock *loop_clock(const struct loop *loop);

/* Has the core advanced, and what is queued in the store committed, later in this turn. */
void loop_wake(struct loop *loop);
/* The same, and brings the clock up to date. */
void loop_catch_up(struct loop *loop);
/* The core, after loop_catch_up. Ask for it afresh in each callback that gives the core an event.
 */
struct peer *loop_peer(struct loop *loop);
/* The core, for a question that changes nothing and needs no clock. */
const struct peer *loop_peek(const struct loop *loop);
