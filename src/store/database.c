#include "store/database.h"

enum { BUSY_TIMEOUT_MS = 5000 };

static void finalize(void *statement) {
    sqlite3_finalize(statement);
}

bool database_open(struct database *database, const char *path, bool writable, GError **error) {
    static const char for_writing[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                      "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF;"
                                      "PRAGMA journal_size_limit = 8388608";
    int flags = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    database->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    if (sqlite3_open_v2(path, &database->db, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return fail_with(error, SOUK_ERROR_FAILED, "cannot open %s: %s", path,
                         g_strerror(sqlite3_system_errno(database->db)));
    sqlite3_busy_timeout(database->db, BUSY_TIMEOUT_MS);
    if (writable && sqlite3_exec(database->db, for_writing, NULL, NULL, NULL) != SQLITE_OK)
        return database_fail(database->db, error);
    return true;
}

void database_close(struct database *database) {
    g_clear_pointer(&database->statements, g_hash_table_unref);
    g_clear_pointer(&database->db, sqlite3_close);
}

sqlite3_stmt *database_statement(struct database *database, const char *sql) {
    sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);
    if (statement) {
        sqlite3_reset(statement);
        sqlite3_clear_bindings(statement);
    } else if (sqlite3_prepare_v3(database->db, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                                  NULL) == SQLITE_OK) {
        g_hash_table_insert(database->statements, (void *)sql, statement);
    }
    return statement;
}

bool database_damaged(const char *path, const char *symptom, GError **error) {
    return fail_with(error, SOUK_ERROR_DAMAGED,
                     "%s is damaged (%s) and was left as it is; restore it from a backup, or move "
                     "it and its -wal file away to start without past jobs and receipts",
                     path, symptom);
}

bool database_fail(sqlite3 *db, GError **error) {
    const char *path = sqlite3_db_filename(db, "main");
    switch (sqlite3_errcode(db)) {
    case SQLITE_FULL:
        return fail_with(
            error, SOUK_ERROR_NO_ROOM,
            "the disk that holds %s is full; free some space there, or `souk forget` old jobs",
            path);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return database_damaged(path, sqlite3_errmsg(db), error);
    case SQLITE_IOERR:
        return fail_with(error, SOUK_ERROR_FAILED,
                         "cannot use %s (%s); check that its disk works and has free space", path,
                         g_strerror(sqlite3_system_errno(db)));
    default:
        return fail_with(error, SOUK_ERROR_FAILED, "cannot use %s: %s", path, sqlite3_errmsg(db));
    }
}

void database_bind(sqlite3_stmt *statement, const struct sql_value *values) {
    for (int parameter = 1; values && values->type != VALUE_END; parameter++, values++) {
        if (values->type == VALUE_INTEGER)
            sqlite3_bind_int64(statement, parameter, values->integer);
        else if (values->type == VALUE_REAL)
            sqlite3_bind_double(statement, parameter, values->real);
        else if (values->type == VALUE_TEXT)
            sqlite3_bind_text(statement, parameter, (const char *)values->bytes.data,
                              (int)values->bytes.size, SQLITE_STATIC);
        else if (values->type == VALUE_BLOB)
            sqlite3_bind_blob(statement, parameter, values->bytes.data, (int)values->bytes.size,
                              SQLITE_STATIC);
    }
}
