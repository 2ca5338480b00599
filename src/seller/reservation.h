/* Making room for a task that needs more than the end of one run frees. The seller takes its seat
 * ahead, and starts nothing that would delay it. The keeper recalls the seat for any seller that
 * has room sooner. */
#pragma once

#include "seller/ranking.h"

/* Both return whether they asked for a seat. */

/* Asks for one of the best offer, if smaller tasks would otherwise keep passing it. */
bool reservation_ask(struct slot_plan *plan);
/* Uses the room that is being held for runs that will have ended before it is needed, or that fit
 * beside the task. */
bool reservation_fill_gap(struct slot_plan *plan);
