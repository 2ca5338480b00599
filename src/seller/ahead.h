/* Seats taken ahead, which wait for a slot: so that short tasks do not each cost a round trip, and
 * so that inputs arrive while other tasks run. */
#pragma once

#include "seller/ranking.h"

/* A seat that fetches no large input goes back if it has not started by then. */
#define QUEUED_MAX_US (2 * SECOND_US)

/* How many more short tasks of the offer the seller would queue. */
uint32_t ahead_count(const struct slot_plan *plan, const struct known_offer *offer);
/* Asks the best offers for seats to queue. `asking` says that another request is open. */
void ahead_ask(struct slot_plan *plan, bool asking);
/* Whether its runs are short, and none is queued or asked for. */
bool ahead_lacks_seats(const struct slot_plan *plan);
/* Whether a run will soon end with no seat's inputs fetched, where tasks have large ones. */
bool ahead_lacks_inputs(const struct slot_plan *plan);
/* Where runs are very short, has the next queued seat wait in its sandbox for each run's slot. It
 * needs memory, storage and GPUs of its own. */
void ahead_follow(const struct slot_plan *plan);
/* Starts fetching the inputs of queued seats. */
void ahead_prefetch(const struct slot_plan *plan);
/* A slot is not promised to one buyer a whole run in advance. So a seat that has waited for long is
 * given back, when its turn comes, if a better offer of another buyer has been found since. */
void ahead_give_way(struct slot_plan *plan);
