#include "store/store.h"

#include "store/migrations.h"
#include "util/alarm.h"
#include "util/workers.h"

enum { BATCH_CHUNK_BYTES = 4096 };

struct write {
    const char *sql;
    struct value values[];
};

struct sequel {
    void (*then)(void *owner);
    void *owner;
    GDestroyNotify discard;
};

struct batch {
    GPtrArray *writes;
    GStringChunk *bytes; /* What the writes' values point to. */
    GArray *sequels;
    GError *error;
};

struct store {
    struct database reader, writer;
    struct workers *workers; /* Its own, so that no commit waits behind file work. */
    bool closing;
    struct batch *queued;
    struct batch *committing; /* The worker's, like `writer`, until on_committed. */
    struct alarm resume;      /* Tries a batch again, or ends one that has nothing to write. */
    GError *failure;
    void (*attempted)(void *owner);
    void *owner;
};

static void sequel_clear(void *item) {
    struct sequel *sequel = item;
    if (sequel->discard)
        sequel->discard(sequel->owner);
}

static struct batch *batch_new(void) {
    struct batch *batch = g_new0(struct batch, 1);
    batch->writes = g_ptr_array_new_with_free_func(g_free);
    batch->bytes = g_string_chunk_new(BATCH_CHUNK_BYTES);
    batch->sequels = g_array_new(false, false, sizeof(struct sequel));
    g_array_set_clear_func(batch->sequels, sequel_clear);
    return batch;
}

static void batch_free(struct batch *batch) {
    g_ptr_array_unref(batch->writes);
    g_string_chunk_free(batch->bytes);
    g_array_unref(batch->sequels);
    g_clear_error(&batch->error);
    g_free(batch);
}

static bool execute(struct database *database, const char *sql, const struct value *values) {
    sqlite3_stmt *statement = database_statement(database, sql);
    if (!statement)
        return false;
    database_bind(statement, values);
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK;
}

static bool batch_commit(struct batch *batch, struct database *database) {
    bool ok = execute(database, "BEGIN IMMEDIATE", NULL);
    for (guint i = 0; ok && i < batch->writes->len; i++) {
        const struct write *write = batch->writes->pdata[i];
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
    struct batch *batch = store->committing;
    if (store->closing)
        return;
    g_clear_error(&store->failure);
    store->failure = g_steal_pointer(&batch->error);
    if (store->failure) {
        alarm_set(&store->resume, SECOND_US);
    } else {
        for (guint i = 0; i < batch->sequels->len; i++) {
            const struct sequel *sequel = &g_array_index(batch->sequels, struct sequel, i);
            sequel->then(sequel->owner);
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
    const struct batch *batch = store->queued;
    return !store->committing && (batch->writes->len > 0 || batch->sequels->len > 0);
}

void store_flush(struct store *store) {
    struct batch *batch = store->queued;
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

void store_write(struct store *store, const char *sql, const struct value *values) {
    size_t count = 0;
    while (values && values[count].type != VALUE_END)
        count++;
    struct write *write = g_malloc(sizeof *write + (count + 1) * sizeof(struct value));
    write->sql = sql;
    for (size_t i = 0; i < count; i++) {
        struct value *value = &write->values[i];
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
    struct sequel sequel = {then, owner, discard};
    g_array_append_val(store->queued->sequels, sequel);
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
        schema_migrate(store->writer.db, schema_steps, error) &&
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

store_cursor *store_query(struct store *store, const char *sql) {
    sqlite3_stmt *statement = database_statement(&store->reader, sql);
    if (!statement)
        g_warning("cannot prepare \"%s\": %s", sql, sqlite3_errmsg(store->reader.db));
    return statement;
}

store_cursor *store_select(struct store *store, const char *sql, const struct value *values) {
    sqlite3_stmt *statement = store_query(store, sql);
    database_bind(statement, values);
    return statement;
}

int64_t store_number(struct store *store, const char *sql, const struct value *values) {
    g_autoptr(store_cursor) cursor = store_select(store, sql, values);
    return sqlite3_step(cursor) == SQLITE_ROW ? sqlite3_column_int64(cursor, 0) : 0;
}

bool store_fail(struct store *store, GError **error) {
    return database_fail(store->reader.db, error);
}

struct bytes store_column_bytes(sqlite3_stmt *statement, int column) {
    const uint8_t *data = sqlite3_column_blob(statement, column);
    return (struct bytes){data, (size_t)sqlite3_column_bytes(statement, column)};
}

struct id store_column_id(sqlite3_stmt *statement, int column) {
    struct id id;
    struct wire wire = wire_reader(store_column_bytes(statement, column));
    wire_id(&wire, &id);
    return id;
}

bool store_column_row(sqlite3_stmt *statement, int column, struct row *row) {
    struct wire wire = wire_reader(store_column_bytes(statement, column));
    *row = (struct row){0};
    row_wire(&wire, row);
    return wire_complete(&wire);
}

/* The id that starts with the digits of `prefix` and goes on with `filler`. */
static bool pad_id(const char *prefix, char filler, struct id *id) {
    char text[ID_TEXT_SIZE] = {0};
    size_t length = strlen(prefix);
    if (length == 0 || length >= sizeof text)
        return false;
    for (size_t i = 0; i < sizeof text - 1; i++)
        text[i] = i < length ? g_ascii_tolower(prefix[i]) : filler;
    return id_from_text(text, id);
}

bool store_find_job(struct store *store, const char *text, struct id *id, int64_t *number,
                    GError **error) {
    struct id low, high;
    g_autoptr(store_cursor) jobs = NULL;
    bool last = g_ascii_strcasecmp(text, "last") == 0;
    if (last)
        jobs = store_query(store,
                           "SELECT id, number FROM jobs WHERE mine ORDER BY number DESC LIMIT 1");
    else if (pad_id(text, '0', &low) && pad_id(text, 'f', &high))
        jobs = store_select(store, "SELECT id, number FROM jobs WHERE id BETWEEN ? AND ?",
                            VALUES(value_id(&low), value_id(&high)));
    int status = jobs ? sqlite3_step(jobs) : SQLITE_DONE;
    if (status == SQLITE_DONE && last)
        return fail_with(error, HOST_ERROR_NOT_FOUND, "there is no job; `souk submit` makes one");
    if (status == SQLITE_DONE)
        return fail_with(error, HOST_ERROR_NOT_FOUND,
                         "no job's id starts with '%s'; `souk jobs` lists them", text);
    if (status != SQLITE_ROW)
        return store_fail(store, error);
    *id = store_column_id(jobs, 0);
    *number = sqlite3_column_int64(jobs, 1);
    if (sqlite3_step(jobs) == SQLITE_ROW)
        return fail_with(error, HOST_ERROR_INVALID,
                         "several jobs start with '%s'; give more of the id", text);
    return true;
}
