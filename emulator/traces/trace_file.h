/* The text of a trace, row by row, for the readers in this folder. A file may be gzipped. It is
 * either CSV, recognised by the names of its columns, or rows of fields with no header. */
#pragma once

#include "util/table.h"

#include <jansson.h>

enum trace_kind { TRACE_UNKNOWN, TRACE_WORKLOAD, TRACE_AVAILABILITY, TRACE_LATENCY };

enum trace_column {
    COLUMN_SUBMIT,
    COLUMN_RUNTIME,
    COLUMN_PROCESSORS,
    COLUMN_MEMORY,
    COLUMN_HOST,
    COLUMN_START,
    COLUMN_END,
    COLUMN_STATE,
    COLUMN_FROM,
    COLUMN_TO,
    COLUMN_RTT,
    COLUMN_COUNT,
};

struct trace_file {
    const char *path;
    enum trace_kind kind;      /* What it looks like. */
    struct table *table;       /* For CSV; NULL otherwise. */
    int columns[COLUMN_COUNT]; /* -1 for one that it lacks. */

    char *text, *rest;
    char decimal_mark;         /* Of the numbers so far, or 0. */
    bool timed, day_fractions; /* For the check for spreadsheet dates in note_moment. */
    unsigned line;
    size_t rows;       /* Read so far. */
    GPtrArray *fields; /* Of the present row. */
    GError *failure;   /* The first. It ends the rows. */
};

/* By kind, what such a file should be, for errors. */
extern const char *const trace_forms[];

/* Opens the file and returns what `read` makes of it. After a failure, frees that with `release`
 * and returns NULL. TRACE_UNKNOWN accepts any kind. */
void *trace_file_load(const char *path, enum trace_kind kind, void *(*read)(struct trace_file *),
                      GDestroyNotify release, GError **error);

/* Moves to the next row, past blank lines, comments, and titles above the first row. */
bool trace_file_next(struct trace_file *file);
/* Of a row of bare fields, counted from 0. `what` names it in an error. */
double trace_file_number(struct trace_file *file, size_t field, const char *what);
/* Of a row of CSV. A missing column reads as "", or as `fallback`. */
const char *trace_file_cell(const struct trace_file *file, enum trace_column column);
/* As trace_file_cell, and refuses an empty one. */
const char *trace_file_host(struct trace_file *file, enum trace_column column);
/* A number; or a duration or a date, as seconds; or a size, as bytes: whichever suits the column.
 */
double trace_file_quantity(struct trace_file *file, enum trace_column column, double fallback);

/* Names the present row, or only the file once the rows have ended. */
void trace_file_fail(struct trace_file *file, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Orders structs that start with their time as a double. */
int trace_compare_times(const void *a, const void *b);
/* Numbers names in the order in which they first appear. The table frees its keys. */
guint trace_number_of(GHashTable *numbers, const char *name);
