/* What a seller says about a seat that it holds, or once held. */
#pragma once

#include "keeper/job.h"
#include "keeper/query.h"

/* For AWAITS_FILES, AWAITS_MEMORY, STARTED, RESUME, RELEASE, YIELD, STOPPING and RESULT. */
void seat_messages_handle(struct kept_jobs *jobs, struct queries *queries, struct session *session,
                          const struct message *message);
