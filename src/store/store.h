/* A peer's durable state, in SQLite. store/migrations.c describes the tables, and the other headers
 * of this folder have the typed queries.
 *
 * One thread does all the writing, a batch to a commit, so that a slow disk never holds up the
 * event loop. A function that changes something only queues the change. The loop reads through a
 * connection of its own, which sees only what is durable. What a visitor is shown is borrowed, and
 * it must not start the same query again. */
#pragma once

#include "home/home.h"
#include "market/row.h"

struct event_base;
struct store;

/* Creates the file, or brings it to the present format. `attempted` is called after each commit,
 * which is the time for the next store_flush, and after each failure. A batch that fails is tried
 * again every second. */
struct store *store_open(struct event_base *base, const char *path, void (*attempted)(void *owner),
                         void *owner, GError **error);
/* Lets a commit under way end, drops what is still queued, and calls nobody. Accepts NULL. */
void store_close(struct store *store);

/* Calls `then` from the loop once all that is queued so far is durable, in the order asked. Until
 * it returns, nothing that was queued after the batch is committed. `owner` is freed with
 * `discard`, which may be NULL, whether or not that moment comes. */
void store_then(struct store *store, void (*then)(void *owner), void *owner,
                GDestroyNotify discard);
/* Whether something is queued and no commit is under way. */
bool store_can_flush(const struct store *store);
/* If so, starts to commit it, all together. */
void store_flush(struct store *store);
/* Whether any write is not yet durable. */
bool store_busy(const struct store *store);
/* Why the last commit failed, or NULL. */
const GError *store_failure(const struct store *store);

const char *store_path(const struct store *store);
/* A store for reading on another thread. It shows the file as it was at its first read. */
struct store *store_open_snapshot(const char *path, GError **error);
void store_close_snapshot(struct store *snapshot);

/* Checks a state file for damage. Blocks while it reads the whole file. */
bool store_check_file(const char *path, GError **error);
