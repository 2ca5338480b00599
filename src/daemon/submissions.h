/* Jobs between host_submit and the moment that their keeper holds them. */
#pragma once

#include "daemon/internal.h"

/* Each sets or clears `host->submissions`. */
void submissions_open(struct host *host);
void submissions_close(struct host *host);

/* Whether the job's first commit may wait for that of its first seat. Its user stays for the
 * result, and gets that one flush sooner. */
bool submissions_can_wait(const struct host *host, const struct id *job);
void submissions_on_saved(struct host *host, const struct id *job);
void submissions_on_committed(struct host *host, const struct job_row *job);
void submissions_on_link_broken(struct host *host, const struct public_key *peer);
/* Their users get `error` and no id, so the jobs are cancelled. */
void submissions_fail_all(struct host *host, const GError *error);
