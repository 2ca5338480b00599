/* A peer's durable state, in SQLite. host/schema.c describes the tables.
 *
 * One thread does all the writing, a batch to a commit, so that a slow disk never holds up the
 * event loop. The loop reads through a connection of its own, which sees only what is durable. */
#pragma once

#include "home/home.h"
#include "market/row.h"

#include <sqlite3.h>

struct store;

/* A statement on the loop's read-only connection, with no parameter bound. `sql` is a string
 * constant: it is prepared once. Reset the statement before returning to the loop, which a
 * variable declared `g_autoptr(store_cursor)` does by itself. */
typedef sqlite3_stmt store_cursor;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(store_cursor, sqlite3_reset)
store_cursor *store_query(struct store *store, const char *sql);

void store_bind_id(sqlite3_stmt *statement, int parameter, const struct id *id);
struct id store_column_id(sqlite3_stmt *statement, int column);
/* Decodes a `row` column. `row` borrows from the statement until its next step. */
bool store_column_row(sqlite3_stmt *statement, int column, struct row *row);

/* Finds a job by an unambiguous prefix of its id, or "last" for this buyer's newest. `number` is
 * its key in the tables. */
bool store_find_job(struct store *store, const char *text, struct id *id, int64_t *number,
                    GError **error);
