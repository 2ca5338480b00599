/* The client's CPU scheduling: round robin between projects by debt, and earliest deadline first
 * where round robin would miss a deadline. */
#pragma once

#include "emulator/baselines/boinc/client_state.h"

/* Charges the time since the last call to results, projects and debts. Call it before any change.
 */
void cpu_charge(struct client *client);
/* Starts and suspends results. Returns when the choice may next change. */
int64_t cpu_schedule(struct client *client);
