/* When a buyer or a standby that follows a job replaces its silent keeper. */
#pragma once

#include "buyer/remote_job.h"

/* Embedded in its owner. Zeroed, it knows nothing. */
struct failover {
    int64_t keepers_us;     /* The keeper's own setting, as it last said. */
    int64_t rival_heard_us; /* When a peer with a better claim last said that it stands by. */
};

/* For each tick of the keeper's silence. Asks the other successors whether one has taken over, and
 * returns whether this peer should. */
bool failover_is_due(struct failover *failover, const struct remote_job *remote,
                     const struct job_row *job, int64_t silent_us);
/* Takes note of a KEEPS message. `held` is the last change that this peer has. Returns whether the
 * message names a later keeper, and comes from a peer that would know. */
bool failover_on_answer(struct failover *failover, const struct remote_job *remote,
                        const struct job_row *job, uint64_t held, const struct public_key *from,
                        const struct keeper_answer *answer);
