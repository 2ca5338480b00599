/* Finds things by an id or a public key that peers choose, faster than a tree does. The hash is
 * keyed, so they cannot flood it. It has no order: whoever needs one keeps a queue beside it. */
#pragma once

#include "base/id.h"

#include <glib.h>

/* The first member of whatever is in a table. */
struct id_entry {
    union {
        struct id id;
        struct public_key key;
    };
    guint hash;
};

struct id_table {
    GHashTable *entries;
    uint64_t secret[2];
};

/* `secret` is random. `free_entry` gets each entry that is removed or cleared. */
void id_table_init(struct id_table *table, const uint64_t secret[static 2],
                   GDestroyNotify free_entry);
void id_table_clear(struct id_table *table);

/* `id` is a struct id or a struct public_key. NULL if the table lacks it. */
void *id_table_find(const struct id_table *table, const void *id);
/* The entry's id is set, and the table lacks it. */
void id_table_add(struct id_table *table, struct id_entry *entry);
void id_table_remove(struct id_table *table, struct id_entry *entry);

static inline size_t id_table_count(const struct id_table *table) {
    return g_hash_table_size(table->entries);
}
