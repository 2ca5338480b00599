/* Jobs that are cancelled when the connection that submitted them closes, which is how the peer
 * learns that a `souk run` was killed. Nothing of this is stored, so a restart cancels no job. */
#pragma once

#include "api/exchange.h"

/* For an exchange whose client is still there. */
void attach_job(struct exchange *exchange, const struct id *job);
/* Lets every such job go on, since it is the peer that is about to close the connections. */
void detach_jobs(struct api *api);
