/* Leaving a job to a later keeper, once this one has heard of it. Runs are not stopped: their
 * sellers are sent on to that keeper. */
#pragma once

#include "keeper/change_feed.h"

/* Whether a KEEPS message from this peer names a successor of the job's keeper. */
bool giving_way_is_due(const struct kept_job *job, const struct public_key *from,
                       const struct keeper_answer *answer);
/* Saves the job's last row here. The caller then drops the job. */
void giving_way_to(struct kept_job *job, struct change_feed *feed, const struct message *answer);
