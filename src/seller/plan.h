/* What the seller does with its slots: which seats to start, ask for, yield and release. The plan
 * has no state of its own. It reads the other parts, and changes them through their functions. */
#pragma once

#include "seller/known_offer.h"

void plan_slots(struct held_seats *seats, struct known_offers *offers, struct offer_search *search);
/* Offers to give up an extra seat, if `granted` cannot start otherwise. */
void plan_yield_for(const struct held_seat *granted);
