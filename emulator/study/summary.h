/* Reads the summaries of cells, which are the entries of "cells" in the results. */
#pragma once

#include "emulator/model/estimate.h"

/* A figure of an entry of "cells" by its column's name, such as "utilisation", "queue_s" or
 * "queue_s_p99". */
struct estimate summary_figure(const json_t *summary, const char *name);

/* For each combination of the other parameters under which MAC was swept: the stable MAC with the
 * least permanence time, and the lowest whose time the intervals cannot tell from that. */
json_t *summary_best_macs(const json_t *cells);
