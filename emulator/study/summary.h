/* What a cell's first `runs_in` runs say together. */
#pragma once

#include "emulator/model/estimate.h"
#include "emulator/study/study.h"

/* Takes in the next run, which has come, and drops its series. */
void summary_count_run(struct cell *cell);
/* Whether the interval is still wider than the cell's precision, and more runs could help. */
bool summary_wants_runs(const struct cell *cell);

/* An entry of "cells". */
json_t *summary_of(const struct cell *cell);
/* An entry of "details": the seeds, the defaults used, each run's figures, and the mean series,
 * which it takes from the cell. */
json_t *summary_details(struct cell *cell);

/* A figure of an entry of "cells" by its column's name, such as "utilisation", "queue_s" or
 * "queue_s_p99". */
struct estimate summary_figure(const json_t *summary, const char *name);

/* For each combination of the other parameters under which MAC was swept: the stable MAC with the
 * least permanence time, and the lowest whose time the intervals cannot tell from that. */
json_t *summary_best_macs(const json_t *cells);
