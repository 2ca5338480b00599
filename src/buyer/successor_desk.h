/* Answers the two messages that a job's other parties send to one of its successors: WHO_KEEPS and
 * STAND_BY. Both take a read of this peer's disk. */
#pragma once

#include "buyer/remote_job.h"

struct successor_desk {
    struct remote_jobs *jobs;
    GQueue reading;
};

void successor_desk_on_message(struct successor_desk *desk, link_id link,
                               const struct public_key *from, const struct message *message);
void successor_desk_clear(struct successor_desk *desk);
