/* A delivered result: fetching its files, and deciding its seat's fate. */
#pragma once

#include "keeper/seat.h"

/* The seat awaits a result, and its seller has a link. */
void results_take(struct seat *seat, const struct result *result);
/* Fetches the seat's files again, if that has failed and another try is due. */
void results_retry(struct seat *seat);
