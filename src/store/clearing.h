/* Deletes old jobs, and then the files that no row names, by the rules in docs/market.md. */
#pragma once

#include "daemon/internal.h"

/* Each sets or clears `host->clearing`. */
void clearing_open(struct host *host);
void clearing_close(struct host *host);

/* Has the next round start soon. */
void clearing_request(struct host *host);
