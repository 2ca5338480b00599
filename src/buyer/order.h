/* A job that is kept elsewhere and not yet collected in full. Its order hands it over, passes on
 * commands, and copies its changes and results here. When all that is done, a reconciliation takes
 * its place. */
#pragma once

#include "buyer/agent.h"

/* Opens the order of a job that is new, and saves its row. */
void order_place(struct buyer *buyer, const struct job_row *job);
void order_restore(struct buyer *buyer, const struct job_row *job);
void order_command(struct buyer *buyer, const struct job_row *job, enum job_command command);
