#include "files/store/pins.h"

#include <unistd.h>

struct pin {
    struct blob_key key;
    unsigned count;
};

struct pin_table {
    GMutex lock;
    GTree *pins; /* By key. */
    unsigned sweeps;
    GPtrArray *postponed; /* Pins to release when the last sweep ends. */
};

struct pin_table *pin_table_new(void) {
    struct pin_table *table = g_new0(struct pin_table, 1);
    g_mutex_init(&table->lock);
    table->pins = g_tree_new_full(blob_key_order, NULL, NULL, g_free);
    table->postponed = g_ptr_array_new();
    return table;
}

void pin_table_free(struct pin_table *table) {
    g_tree_unref(table->pins);
    g_ptr_array_unref(table->postponed);
    g_mutex_clear(&table->lock);
    g_free(table);
}

static void release_unless_sweeping(struct pin_table *table) {
    while (table->sweeps == 0 && table->postponed->len > 0) {
        struct pin *pin = g_ptr_array_steal_index(table->postponed, table->postponed->len - 1);
        g_assert(pin->count > 0);
        if (--pin->count == 0)
            g_tree_remove(table->pins, &pin->key);
    }
}

void pin_table_begin_sweep(struct pin_table *table) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    table->sweeps++;
}

void pin_table_end_sweep(struct pin_table *table) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    g_assert(table->sweeps > 0);
    table->sweeps--;
    release_unless_sweeping(table);
}

bool pin_table_unlink(struct pin_table *table, const struct blob_key *key, int folder,
                      const char *name) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);
    return !g_tree_lookup(table->pins, key) && unlinkat(folder, name, 0) == 0;
}

void pins_add(struct pins *pins, const struct blob_key *key) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pins->table->lock);
    struct pin *pin = g_tree_lookup(pins->table->pins, key);
    if (!pin) {
        pin = g_memdup2(&(struct pin){*key, 0}, sizeof *pin);
        g_tree_insert(pins->table->pins, &pin->key, pin);
    }
    pin->count++;
    if (!pins->held)
        pins->held = g_ptr_array_new();
    g_ptr_array_add(pins->held, pin);
}

void pins_clear(struct pins *pins) {
    if (!pins->held)
        return;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pins->table->lock);
    g_ptr_array_extend_and_steal(pins->table->postponed, g_steal_pointer(&pins->held));
    release_unless_sweeping(pins->table);
}
