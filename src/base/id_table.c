#include "base/id_table.h"

#include <sodium.h>

static guint hash_of(const void *entry) {
    return ((const struct id_entry *)entry)->hash;
}

static gboolean same_id(const void *a, const void *b) {
    return id_equal(a, b);
}

static void set_hash(const struct id_table *table, struct id_entry *entry) {
    uint64_t hash = 0;
    crypto_shorthash((uint8_t *)&hash, entry->id.bytes, ID_BYTES, (const uint8_t *)table->secret);
    entry->hash = (guint)hash;
}

void id_table_init(struct id_table *table, const uint64_t secret[static 2],
                   GDestroyNotify free_entry) {
    *table = (struct id_table){g_hash_table_new_full(hash_of, same_id, free_entry, NULL),
                               {secret[0], secret[1]}};
}

void id_table_clear(struct id_table *table) {
    g_clear_pointer(&table->entries, g_hash_table_unref);
}

void *id_table_find(const struct id_table *table, const void *id) {
    struct id_entry wanted;
    memcpy(&wanted.id, id, ID_BYTES);
    set_hash(table, &wanted);
    return g_hash_table_lookup(table->entries, &wanted);
}

void id_table_add(struct id_table *table, struct id_entry *entry) {
    set_hash(table, entry);
    g_hash_table_add(table->entries, entry);
}

void id_table_remove(struct id_table *table, struct id_entry *entry) {
    g_hash_table_remove(table->entries, entry);
}
