/* Turns a finished run's tasks and totals into its figures. */
#pragma once

#include "emulator/model/world.h"

/* The "times", "figures", "metrics" and "series" that replication_run describes. `followed` is
 * false if the run ended early because it was overloaded. */
json_t *outcome_of(struct world *world, bool followed);
