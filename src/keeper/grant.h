/* Granting seats: a seller's request is answered from the tasks with the fewest runners. */
#pragma once

#include "keeper/offers.h"

void grant_on_want(struct offers *offers, struct session *session, const struct message *message);
