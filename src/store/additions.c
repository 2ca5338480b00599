#include "store/additions.h"

#include "store/sql.h"

enum { HELD = -1, RELEASE_PAGE_ROWS = 256 };

static void put_file(struct store *store, const struct id *job, const struct blob *blob,
                     int64_t first_task, int64_t tasks) {
    store_write(store,
                "INSERT OR IGNORE INTO added_files VALUES (" JOB_NUMBER ", ?2, ?3, ?4, ?5, 1)"
                " ON CONFLICT DO UPDATE SET needed = 1",
                VALUES(value_id(job), value_id(&blob->id), value_integer((int64_t)blob->size),
                       value_integer(first_task), value_integer(tasks)));
}

void store_put_addition(struct store *store, const struct addition *addition) {
    struct addition_key key = addition_key_of(addition);
    store_write(
        store, "INSERT OR IGNORE INTO additions VALUES (" JOB_NUMBER ", ?2, ?3, ?4, ?5, ?6, ?7)",
        VALUES(value_id(&addition->job), value_integer(key.tasks), value_integer(key.number),
               value_integer(addition->before.tasks),
               value_integer(addition->released_size < addition->encoded.size),
               value_integer((int64_t)addition->released_size), value_blob(addition->encoded)));
    g_autoptr(GArray) blobs = addition_blobs(addition);
    for (guint i = 0; i < blobs->len; i++) {
        const struct added_blob *added = &g_array_index(blobs, struct added_blob, i);
        put_file(store, &addition->job, &added->blob, added->first_task, added->last_task + 1);
    }
}

const struct addition *store_find_addition(struct store *store, const struct id *job,
                                           struct addition_key from) {
    g_autoptr(store_cursor) found =
        store_select(store,
                     "SELECT addition FROM additions WHERE job = " JOB_NUMBER
                     " AND (tasks, number) >= (?2, ?3) ORDER BY tasks, number LIMIT 1",
                     VALUES(value_id(job), value_integer(from.tasks), value_integer(from.number)));
    return sqlite3_step(found) == SQLITE_ROW ? addition_restore(store_column_bytes(found, 0))
                                             : NULL;
}

uint64_t store_added_file_size(struct store *store, const struct id *job, const struct id *blob) {
    return (uint64_t)store_number(
        store, "SELECT size FROM added_files WHERE job = " JOB_NUMBER " AND blob = ?2",
        VALUES(value_id(job), value_id(blob)));
}

void store_hold_file(struct store *store, const struct id *job, const struct blob *blob) {
    put_file(store, job, blob, HELD, HELD);
}

#define HELD_FILE " WHERE job = " JOB_NUMBER " AND blob = ?2 AND first_task = -1"

void store_release_file(struct store *store, const struct id *job, const struct id *blob) {
    store_write(store, "DELETE FROM added_files" HELD_FILE, VALUES(value_id(job), value_id(blob)));
}

bool store_holds_file(struct store *store, const struct id *job, const struct blob *blob) {
    return store_number(
        store, "SELECT size = ?3 AND needed FROM added_files" HELD_FILE,
        VALUES(value_id(job), value_id(&blob->id), value_integer((int64_t)blob->size)));
}

#define PAGE_END(table)                                                                            \
    "SELECT max(rowid) FROM (SELECT rowid FROM " table                                             \
    " WHERE needed = 1 AND rowid > ? AND rowid <= ? ORDER BY 1 LIMIT ?)"
/* The rows of a page whose tasks have all succeeded or been cancelled. */
#define UNNEEDED(table)                                                                            \
    " WHERE needed = 1 AND rowid > ?1 AND rowid <= ?2 AND tasks - first_task = (SELECT count(*)"   \
    " FROM tasks t WHERE t.job = " table ".job AND task >= first_task AND task < " table           \
    ".tasks AND state IN (1, 4))"
G_STATIC_ASSERT(TASK_SUCCEEDED == 1 && TASK_SKIPPED == 4 && JOB_OPEN == 0);

struct release_position store_begin_release(struct store *store) {
    return (struct release_position){
        .additions.last = store_number(store, "SELECT max(rowid) FROM additions", NULL),
        .files.last = store_number(store, "SELECT max(rowid) FROM added_files", NULL)};
}

static bool release_page(struct store *store, const char *find_end, const char *release,
                         struct row_range *left) {
    int64_t end = store_number(store, find_end,
                               VALUES(value_integer(left->after), value_integer(left->last),
                                      value_integer(RELEASE_PAGE_ROWS)));
    if (end == 0)
        return false;
    store_write(store, release, VALUES(value_integer(left->after), value_integer(end)));
    left->after = end;
    return true;
}

bool store_release_inputs(struct store *store, struct release_position *position) {
    /* An addition is replaced, since a row that only shrinks would not give up its page. */
    return release_page(
               store, PAGE_END("additions"),
               "REPLACE INTO additions SELECT job, tasks, number, first_task, 0, released_size,"
               " substr(addition, 1, released_size) FROM additions" UNNEEDED("additions"),
               &position->additions) ||
           release_page(store, PAGE_END("added_files"),
                        "UPDATE added_files SET needed = 0" UNNEEDED(
                            "added_files") " AND (first_task >= 0 OR (SELECT state != 0 FROM jobs "
                                           "WHERE number = job))",
                        &position->files);
}

void store_visit_addition_bytes(struct store *store, addition_bytes_visitor *visit, void *owner) {
    g_autoptr(store_cursor) cursor =
        store_select(store,
                     "SELECT row, addition_bytes FROM jobs CROSS JOIN totals ON job = number WHERE "
                     "NOT mine AND addition_bytes > 0",
                     NULL);
    for (struct row job; sqlite3_step(cursor) == SQLITE_ROW;)
        if (store_column_row(cursor, 0, &job))
            visit(owner, &job.job.buyer, (uint64_t)sqlite3_column_int64(cursor, 1));
}
