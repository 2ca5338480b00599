/* A peer's durable state, in SQLite. store/migrations.c describes the tables.
 *
 * One thread does all the writing, a batch to a commit, so that a slow disk never holds up the
 * event loop. The loop reads through a connection of its own, which sees only what is durable. */
#pragma once

#include "market/row.h"
#include "store/database.h"

struct event_base;
struct store;

/* Creates the file, or brings it to the present format. `attempted` is called after each commit,
 * which is the time for the next store_flush, and after each failure. A batch that fails is tried
 * again every second. */
struct store *store_open(struct event_base *base, const char *path, void (*attempted)(void *owner),
                         void *owner, GError **error);
/* Lets a commit under way end, drops what is still queued, and calls nobody. Accepts NULL. */
void store_close(struct store *store);

/* Queues a statement. `sql` is a string constant, and `values` are copied. */
void store_write(struct store *store, const char *sql, const struct value *values);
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

/* A statement on the loop's read-only connection, with no parameter bound. `sql` is a string
 * constant: it is prepared once. Reset the statement before returning to the loop, which a
 * variable declared `g_autoptr(store_cursor)` does by itself. */
typedef sqlite3_stmt store_cursor;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(store_cursor, sqlite3_reset)
store_cursor *store_query(struct store *store, const char *sql);
/* The same, with `values` bound and borrowed. */
store_cursor *store_select(struct store *store, const char *sql, const struct value *values);
/* The first column of the first row, or 0 if there is none. */
int64_t store_number(struct store *store, const char *sql, const struct value *values);
/* Words the failure of a cursor's last step. Returns false. */
bool store_fail(struct store *store, GError **error);

struct bytes store_column_bytes(sqlite3_stmt *statement, int column);
struct id store_column_id(sqlite3_stmt *statement, int column);
/* Decodes a `row` column. `row` borrows from the statement until its next step. */
bool store_column_row(sqlite3_stmt *statement, int column, struct row *row);

/* Finds a job by an unambiguous prefix of its id, or "last" for this buyer's newest. `number` is
 * its key in the tables. */
bool store_find_job(struct store *store, const char *text, struct id *id, int64_t *number,
                    GError **error);
