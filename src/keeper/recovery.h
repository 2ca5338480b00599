/* What happens when a seller cannot get a temporary from other sellers. The keeper fetches it from
 * its holder, to pass it on. If that fails too, the file is lost, and is made again. Its readers
 * wait meanwhile. */
#pragma once

#include "keeper/job.h"

/* Recovers the temporaries that the seller may lack for the task. False if the keeper had them all
 * already, so that the seller had no cause to fail. */
bool recovery_start(struct kept_job *job, uint32_t task, const struct public_key *seller);
/* WAIT_NONE if nothing is being recovered. */
struct wait_reason recovery_reason(const struct kept_job *job);
void recovery_free(struct kept_job *job);
