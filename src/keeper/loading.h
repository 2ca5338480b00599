/* Reading a job back from disk: after a restart, to retry it, or to take it over. Other jobs go on
 * meanwhile; only messages about this one wait. */
#pragma once

#include "keeper/step.h"

struct loading;

/* `replay` is given each message that had to wait, once its job has been read. */
struct loading *
loading_new(struct kept_jobs *jobs,
            void (*replay)(void *owner, link_id link, const struct message *message), void *owner);
void loading_free(struct loading *loading);

/* Takes up a job if it is open. */
void loading_restore(struct loading *loading, const struct id *job);
/* Opens the failed and unfinished tasks of the session's own job again, and acknowledges that. */
void loading_retry(struct loading *loading, const struct id *job,
                   const struct command_request *request, struct session *buyer);

bool loading_has(const struct loading *loading, const struct id *job);
/* Holds the message back and returns true if its job is being read. */
bool loading_defer(struct loading *loading, struct session *session, const struct message *message);
