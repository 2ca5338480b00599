/* The files that a job's seats wait for: inputs, as their sellers report them, and results, as this
 * peer measures them. A buyer on another peer is told at most twice a second. */
#pragma once

#include "keeper/seat.h"

/* The results on their way here, added up. If there are none, the inputs of the task that has most
 * left to fetch: tasks on one seller share their downloads, so a sum would count bytes twice. */
struct transfer_report transfers_of(const struct kept_job *job);
/* Takes the seat's latest figures. */
void transfers_note(struct seat *seat, const struct transfer_report *report);
