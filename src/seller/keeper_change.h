/* Following a job to a later keeper, with the runs unbroken. */
#pragma once

#include "seller/known_offer.h"

/* The connection's keeper is silent: asks the successors of each of its jobs who keeps it now. */
void keeper_change_ask(const struct keeper_connection *connection);
/* A KEEPS message. */
void keeper_change_on_answer(struct known_offers *offers, const struct public_key *from,
                             const struct message *message);
