#include "store/store.h"

#include "store/migrations.h"
#include "store/sql.h"
#include "util/alarm.h"
#include "util/workers.h"

enum { BATCH_CHUNK_BYTES = 4096 };

struct queued_write {
    const char *sql;
    struct sql_value values[];
};

struct commit_callback {
    void (*then)(void *owner);
    void *owner;
    GDestroyNotify discard;
};

struct write_batch {
    GPtrArray *writes;
    GStringChunk *bytes; /* What the writes' values point to. */
    GArray *callbacks;
    GError *error;
};

struct store {
    struct database reader, writer;
    struct workers *workers; /* Its own, so that no commit waits behind file work. */
    bool closing;
    struct write_batch *queued;
    struct write_batch *committing; /* The worker's, like `writer`, until on_committed. */
    struct alarm resume; /* Tries a batch again, or ends one that has nothing to write. */
    GError *failure;
    void (*attempted)(void *owner);
    void *owner;
};

static void callback_clear(void *item) {
    struct commit_callback *callback = item;
    if (callback->discard)
        callback->discard(callback->owner);
}

static struct write_batch *batch_new(void) {
    struct write_batch *batch = g_new0(struct write_batch, 1);
    batch->writes = g_ptr_array_new_with_free_func(g_free);
    batch->bytes = g_string_chunk_new(BATCH_CHUNK_BYTES);
    batch->callbacks = g_array_new(false, false, sizeof(struct commit_callback));
    g_array_set_clear_func(batch->callbacks, callback_clear);
    return batch;
}

static void batch_free(struct write_batch *batch) {
    g_ptr_array_unref(batch->writes);
    g_string_chunk_free(batch->bytes);
    g_array_unref(batch->callbacks);
    g_clear_error(&batch->error);
    g_free(batch);
}

static bool execute(struct database *database, const char *sql, const struct sql_value *values) {
    sqlite3_stmt *statement = database_statement(database, sql);
    if (!statement)
        return false;
    database_bind(statement, values);
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK;
}

static bool batch_commit(struct write_batch *batch, struct database *database) {
    bool ok = execute(database, "BEGIN IMMEDIATE", NULL);
    for (guint i = 0; ok && i < batch->writes->len; i++) {
        const struct queued_write *write = batch->writes->pdata[i];
        ok = execute(database, write->sql, write->values);
    }
    if (ok && execute(database, "COMMIT", NULL))
        return true;
    g_clear_error(&batch->error);
    database_fail(database->db, &batch->error);
    execute(database, "ROLLBACK", NULL);
    return false;
}

static void commit(void *owner) {
    struct store *store = owner;
    batch_commit(store->committing, &store->writer);
}

static void on_committed(void *owner) {
    struct store *store = owner;
    struct write_batch *batch = store->committing;
    g_assert(batch);
    if (store->closing)
        return;
    g_clear_error(&store->failure);
    store->failure = g_steal_pointer(&batch->error);
    if (store->failure) {
        alarm_set(&store->resume, SECOND_US);
    } else {
        for (guint i = 0; i < batch->callbacks->len; i++) {
            const struct commit_callback *callback =
                &g_array_index(batch->callbacks, struct commit_callback, i);
            callback->then(callback->owner);
        }
        g_clear_pointer(&store->committing, batch_free);
    }
    store->attempted(store->owner);
}

static void on_resume(void *owner) {
    struct store *store = owner;
    if (store->committing->writes->len > 0)
        workers_run(store->workers, WORK_QUICK, commit, on_committed, store);
    else
        on_committed(store);
}

bool store_can_flush(const struct store *store) {
    const struct write_batch *batch = store->queued;
    return !store->committing && (batch->writes->len > 0 || batch->callbacks->len > 0);
}

void store_flush(struct store *store) {
    struct write_batch *batch = store->queued;
    if (!store_can_flush(store))
        return;
    store->committing = batch;
    store->queued = batch_new();
    if (batch->writes->len > 0)
        workers_run(store->workers, WORK_QUICK, commit, on_committed, store);
    else
        alarm_set(&store->resume, 0);
}

bool store_busy(const struct store *store) {
    return store->committing || store->queued->writes->len > 0;
}

void store_write(struct store *store, const char *sql, const struct sql_value *values) {
    size_t count = 0;
    while (values && values[count].type != VALUE_END)
        count++;
    struct queued_write *write = g_malloc(sizeof *write + (count + 1) * sizeof(struct sql_value));
    write->sql = sql;
    for (size_t i = 0; i < count; i++) {
        struct sql_value *value = &write->values[i];
        *value = values[i];
        if (value->type == VALUE_TEXT || value->type == VALUE_BLOB)
            value->bytes.data = (uint8_t *)g_string_chunk_insert_len(
                store->queued->bytes, (const char *)value->bytes.data, (gssize)value->bytes.size);
    }
    write->values[count].type = VALUE_END;
    g_ptr_array_add(store->queued->writes, write);
}

void store_then(struct store *store, void (*then)(void *owner), void *owner,
                GDestroyNotify discard) {
    struct commit_callback callback = {then, owner, discard};
    g_array_append_val(store->queued->callbacks, callback);
}

const GError *store_failure(const struct store *store) {
    return store->failure;
}

struct store *store_open(struct event_base *base, const char *path, void (*attempted)(void *owner),
                         void *owner, GError **error) {
    struct store *store = g_new0(struct store, 1);
    store->queued = batch_new();
    alarm_init(&store->resume, base, on_resume, store);
    store->attempted = attempted;
    store->owner = owner;
    store->workers = workers_new(base, error);
    if (store->workers && database_open(&store->writer, path, true, error) &&
        migrations_apply(store->writer.db, migration_steps, error) &&
        database_open(&store->reader, path, false, error))
        return store;
    store_close(store);
    return NULL;
}

void store_close(struct store *store) {
    if (!store)
        return;
    store->closing = true;
    if (store->workers) {
        workers_drain(store->workers);
        workers_free(store->workers);
    }
    g_clear_pointer(&store->committing, batch_free);
    batch_free(store->queued);
    alarm_clear(&store->resume);
    database_close(&store->reader);
    database_close(&store->writer);
    g_clear_error(&store->failure);
    g_free(store);
}

const char *store_path(const struct store *store) {
    return sqlite3_db_filename(store->reader.db, "main");
}

struct store *store_open_snapshot(const char *path, GError **error) {
    struct store *snapshot = g_new0(struct store, 1);
    if (database_open(&snapshot->reader, path, false, error) &&
        (execute(&snapshot->reader, "BEGIN", NULL) || store_fail(snapshot, error)))
        return snapshot;
    store_close_snapshot(snapshot);
    return NULL;
}

void store_close_snapshot(struct store *snapshot) {
    database_close(&snapshot->reader);
    g_free(snapshot);
}

store_cursor *store_select(struct store *store, const char *sql, const struct sql_value *values) {
    sqlite3_stmt *statement = database_statement(&store->reader, sql);
    if (!statement)
        g_warning("cannot prepare \"%s\": %s", sql, sqlite3_errmsg(store->reader.db));
    database_bind(statement, values);
    return statement;
}

int64_t store_number(struct store *store, const char *sql, const struct sql_value *values) {
    g_autoptr(store_cursor) cursor = store_select(store, sql, values);
    return sqlite3_step(cursor) == SQLITE_ROW ? sqlite3_column_int64(cursor, 0) : 0;
}

bool store_fail(struct store *store, GError **error) {
    return database_fail(store->reader.db, error);
}

struct bytes store_column_bytes(store_cursor *cursor, int column) {
    const uint8_t *data = sqlite3_column_blob(cursor, column);
    return (struct bytes){data, (size_t)sqlite3_column_bytes(cursor, column)};
}

struct id store_column_id(store_cursor *cursor, int column) {
    struct id id;
    struct wire wire = wire_reader(store_column_bytes(cursor, column));
    wire_id(&wire, &id);
    return id;
}

bool store_column_row(store_cursor *cursor, int column, struct row *row) {
    return row_decode(store_column_bytes(cursor, column), row);
}

struct lineage store_column_lineage(store_cursor *cursor, int column) {
    struct wire wire = wire_reader(store_column_bytes(cursor, column));
    struct lineage lineage = {0};
    lineage_wire(&wire, &lineage);
    return lineage;
}

bool store_check_file(const char *path, GError **error) {
    struct database database = {0};
    bool intact = database_open(&database, path, false, error);
    if (intact) {
        sqlite3_stmt *check = database_statement(&database, "PRAGMA quick_check(1)");
        if (!check || sqlite3_step(check) != SQLITE_ROW)
            intact = database_fail(database.db, error);
        else if (!g_str_equal(sqlite3_column_text(check, 0), "ok"))
            intact = database_damaged(path, "it fails SQLite's check", error);
    }
    database_close(&database);
    return intact;
}
