/* A seat between its grant and its result: what its seller says of it, and when it lapses. */
#pragma once

#include "keeper/kept.h"

void keeper_on_seat_message(struct keeper *keeper, struct session *session,
                            const struct message *message);
/* Has each tick look at the bidder's seats, until nothing about them is pressing. Accepts NULL. */
void leases_watch(struct keeper *keeper, struct bidder *bidder);
/* `stalled_us` is time that the keeper itself was away, and that counts against no seller. */
void leases_tick(struct keeper *keeper, int64_t stalled_us);
