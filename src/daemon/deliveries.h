/* Sends winning results to their job's --deliver URL, a few at a time, until each has arrived. */
#pragma once

#include "daemon/internal.h"

/* Each sets or clears `host->deliveries`. */
void deliveries_open(struct host *host);
void deliveries_close(struct host *host);

/* The table may have new rows. */
void deliveries_wake(struct host *host);
