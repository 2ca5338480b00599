/* Settling up with the keeper that a job was taken back from, whenever it is seen again: the buyer
 * has it cancel the job, and books the receipts that it had issued and the buyer had not collected.
 * A reckoning frees itself when that is done. */
#pragma once

#include "buyer/agent.h"

/* `job` is the row as it was before being taken back, and has no other dealing. */
void reckoning_open(struct buyer *buyer, const struct job_row *job);
void reckoning_restore(struct buyer *buyer, const struct reckoning_row *row);
