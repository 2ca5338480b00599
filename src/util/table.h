/* CSV and TSV files as people and spreadsheets save them, and CSV that is safe to open in one. */
#pragma once

#include "util/error.h"

/* Cells are separated by commas, semicolons, tabs or bars, whichever the file uses. The first row
 * names the columns; title lines above it, blank rows, unnamed empty columns and blanks around
 * unquoted cells are dropped. A cell keeps its bytes, UTF-8 or not. Read-only. */
struct table {
    char *name;
    char separator;
    size_t column_count, row_count; /* The header is not a row. */
    const char **columns;
    const char **cells; /* Row after row. */
    unsigned *lines;    /* Where each row starts in the file. */
    GStringChunk *storage;
};

struct table *table_load(const char *path, GError **error);
/* `name` is for errors. */
struct table *table_parse(const char *name, const char *bytes, size_t size, GError **error);
void table_free(struct table *table); /* Accepts NULL. */

typedef struct table Table; /* For g_autoptr. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* The column of that name, whatever its letter case, blanks, '-' and '_'; or -1. */
int table_column(const struct table *table, const char *name);

static inline const char *table_cell(const struct table *table, size_t row, size_t column) {
    return table->cells[row * table->column_count + column];
}

/* Reads a finite number, with a decimal comma too where commas do not separate the cells. */
bool table_number(const struct table *table, size_t row, size_t column, double *number,
                  GError **error);
/* Sets `error` to "NAME:LINE: message". Returns false. */
bool table_fail(const struct table *table, size_t row, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Appends one line of CSV. Text that a spreadsheet would run as a formula gets a leading
 * apostrophe; numbers stay numbers. A NULL cell is empty. */
void table_write_row(GString *out, const char *const *cells, size_t count);
