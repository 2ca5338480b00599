/* The host's part in selling: the runner, and telling the core when the shop is open. */
#pragma once

#include "daemon/internal.h"
#include "daemon/offering.h"

/* Sets `host->shop` and `host->runner`, and takes `offering`. */
bool shop_open(struct host *host, struct offering *offering, GError **error);
void shop_close(struct host *host);
/* Takes `offering`. Then call shop_inform_core. */
void shop_restock(struct host *host, struct offering *offering);
/* Gives the core the presence and the debts. */
void shop_inform_core(struct host *host);

/* For good: SELLING_DRAINING lets runs end, and SELLING_STOPPED hands every seat back,
 * except that a broker leaves its runs with Slurm. */
void shop_wind_down(struct host *host, enum selling how);
/* Whether it holds no seat and has no run to wait for. */
bool shop_is_empty(const struct host *host);
/* Whether every slot has a run. */
bool shop_is_full(const struct host *host);
/* Fills in `selling`, `slots` and `busy_slots`. */
void shop_describe(const struct host *host, struct profile *profile);

/* The market driver's `start_run` and `stop_run`. */
void shop_start_run(void *context, ticket number, const struct run_request *request);
void shop_stop_run(void *context, ticket number);
