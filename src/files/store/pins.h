/* Protects the blobs of work in progress from a sweep, until a committed row names them.
 * Any thread may call it. */
#pragma once

#include "files/store/blob.h"

#include <glib.h>

struct pin_table *pin_table_new(void);
void pin_table_free(struct pin_table *table);

/* Between these two calls, a blob that is unpinned still counts as pinned: the row that names it
 * may have come too late for the sweep to see. */
void pin_table_begin_sweep(struct pin_table *table);
void pin_table_end_sweep(struct pin_table *table);

/* Deletes the file `name` of `folder`, unless its blob is pinned. */
bool pin_table_unlink(struct pin_table *table, const struct blob_key *key, int folder,
                      const char *name);

/* The pins of one piece of work. */
struct pins {
    struct pin_table *table;
    GPtrArray *held; /* NULL at first. */
};

/* Call it before looking whether the blob exists. */
void pins_add(struct pins *pins, const struct blob_key *key);
/* Call it no sooner than the turn of the loop in which the row that names the blobs is saved. */
void pins_clear(struct pins *pins);
