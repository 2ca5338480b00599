/* A queue statement: queue [COUNT] [NAMES] [in|from|matching [SLICE] ITEMS]. */
#pragma once

#include "util/error.h"

#include <stdint.h>

struct queue_statement {
    int64_t count;       /* Tasks for each item. */
    char **names;        /* The variables that an item sets; empty without items. */
    GPtrArray *items;    /* Without a list, one empty item. */
    int64_t first, step; /* Item i had the index first + i * step before the slice. */
    bool reads_disk;     /* The items are files' names, or a file's lines. */
};

/* `text` follows the word queue, with its macros expanded and any list in parentheses whole.
 * Files are sought from `folder`. Clear `queue` even after a failure. */
bool queue_read(const char *text, const char *folder, struct queue_statement *queue,
                GError **error);
void queue_clear(struct queue_statement *queue);

/* An item's value for each of the names; the last takes the rest. Free with g_strfreev. */
char **queue_split_item(const struct queue_statement *queue, const char *item, GError **error);
