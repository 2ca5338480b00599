/* One SQLite connection and its prepared statements. Only src/store includes this. */
#pragma once

#include "base/id.h"
#include "home/home.h"

#include <sqlite3.h>

struct database {
    sqlite3 *db;
    GHashTable *statements; /* By the address of their text. */
};

bool database_open(struct database *database, const char *path, bool writable, GError **error);
void database_close(struct database *database);
/* `sql` is a string constant. NULL if it cannot be prepared. */
sqlite3_stmt *database_statement(struct database *database, const char *sql);
/* Sets `error` to the connection's last error, in words for a user. Returns false. */
bool database_fail(sqlite3 *db, GError **error);
bool database_damaged(const char *path, const char *symptom, GError **error);

/* A statement's parameter. */
struct sql_value {
    enum { VALUE_END, VALUE_NULL, VALUE_INTEGER, VALUE_REAL, VALUE_TEXT, VALUE_BLOB } type;
    union {
        int64_t integer;
        double real;
        struct bytes bytes;
    };
};

#define VALUES(...) ((const struct sql_value[]){__VA_ARGS__, {.type = VALUE_END}})

static inline struct sql_value value_integer(int64_t integer) {
    return (struct sql_value){.type = VALUE_INTEGER, .integer = integer};
}

static inline struct sql_value value_real(double real) {
    return (struct sql_value){.type = VALUE_REAL, .real = real};
}

static inline struct sql_value value_null(void) {
    return (struct sql_value){.type = VALUE_NULL};
}

static inline struct sql_value value_text(const char *text) {
    return (struct sql_value){.type = VALUE_TEXT, .bytes = {(const uint8_t *)text, strlen(text)}};
}

static inline struct sql_value value_blob(struct bytes bytes) {
    return (struct sql_value){.type = VALUE_BLOB, .bytes = bytes};
}

static inline struct sql_value value_id(const struct id *id) {
    return value_blob((struct bytes){id->bytes, sizeof id->bytes});
}

/* The statement borrows the values' bytes. */
void database_bind(sqlite3_stmt *statement, const struct sql_value *values);
