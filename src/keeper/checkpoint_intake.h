/* Fetching the checkpoint that a running seat has sent. One that cannot be had is passed over,
 * since the next will come. */
#pragma once

#include "keeper/seat.h"

/* The seat awaits a result, and its seller has a link. This ends a seat that has been overtaken. */
void checkpoint_intake_start(struct seat *seat, const struct result *checkpoint);
