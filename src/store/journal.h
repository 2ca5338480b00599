/* The core's saves and reads on their way through the store, and what waits for them. */
#pragma once

#include "daemon/internal.h"

/* Each of these sets or clears `host->journal` and `host->store`. */
bool journal_open(struct host *host, GError **error);
void journal_close(struct host *host);

/* Only right after peer_advance: that is when the core's rows agree with each other.
 * Returns when to call again, if it leaves rows that can wait; otherwise NEVER_US. */
int64_t journal_commit(struct host *host);
uint64_t journal_commit_count(const struct host *host);

/* The market driver's `save` and `read`, and the file store's `put_head` and `get_head`. */
void journal_save(void *context, const struct row *row);
void journal_read(void *context, ticket number, const struct read_request *request);
void journal_put_head(void *context, const struct id *package, struct bytes head);
GBytes *journal_get_head(void *context, const struct id *package);

/* A job as last saved, committed or not. NULL if it is unknown. Free it with g_free. */
struct loaded_job *journal_job(struct host *host, const struct id *job);
/* Calls `done` once all that is queued is durable, or with the store's failure. */
void journal_await(struct host *host, host_done *done, void *owner);
/* The same, but a store that is failing gets one more try, which takes up to a second. */
void journal_await_retry(struct host *host, host_done *done, void *owner);
/* Answers whoever waits for a commit, submissions too. */
void journal_fail_waiters(struct host *host, const GError *error);
