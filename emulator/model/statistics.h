/* What one run measures, beyond what workload.h reports by itself. Rates and shares cover the time
 * from the end of the warm-up to the duration. */
#pragma once

#include "base/fit.h"
#include "emulator/model/workload.h"

/* One datagram or session message was delivered. It is load on both hosts. */
void statistics_message(struct world *world, uint32_t from, uint32_t to);
/* Asks for the memory that a seller's messages and earnings are counted in. */
void statistics_prefetch(const struct world *world, const struct host *seller);
/* `count` lookups ended, after `hops` in all. */
void statistics_lookups(struct world *world, uint64_t count, uint64_t hops);

/* The successes in the measured time, timed from the first arrival. */
const struct fit *statistics_fit(const struct world *world);

/* A scheduler's own figure for this run. It comes out under `name` in each cell as a mean over the
 * runs with its interval. Setting it again replaces it; NAN is "no value". Names are copied. */
void statistics_metric(struct world *world, const char *name, double value);
/* The same under the name PART.FIGURE, or FIGURE where `part` is empty. */
void statistics_part_metric(struct world *world, const char *part, const char *figure,
                            double value);

/* A series against time: `read` is called at even steps from 0 to the duration. */
typedef double gauge_reader(void *owner);
void statistics_gauge(struct world *world, const char *name, gauge_reader *read, void *owner);
