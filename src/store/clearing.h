/* Deletes old jobs, and then the files that no row names, by the rules in docs/market.md. */
#pragma once

#include "files/files.h"
#include "home/config.h"
#include "store/journal.h"

struct clearing;

typedef void job_canceller(const void *owner, const struct id *job);

/* Borrows its arguments; `config` until the next clearing_configure. */
struct clearing *clearing_new(struct event_base *base, struct journal *journal, struct files *files,
                              const char *home, const struct config *config, job_canceller *cancel,
                              const void *owner);
void clearing_free(struct clearing *clearing); /* Accepts NULL. */

/* Has the next round start soon. */
void clearing_request(struct clearing *clearing);
/* The same, under new settings. */
void clearing_configure(struct clearing *clearing, const struct config *config);
/* The user has added inputs of this size to an open job. */
void clearing_note_added(struct clearing *clearing, uint64_t bytes);
/* It queues no more writes, so that a peer that is stopping comes to rest. */
void clearing_stop(struct clearing *clearing);
