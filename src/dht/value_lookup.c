#include "dht/value_lookup.h"

#include "dht/internal.h"
#include "dht/key_reader.h"

struct value_lookup {
    struct env *env;
    struct key_reader *reader;
    GTree *newest; /* Records, by owner and name. */
    value_lookup_handler *done;
    void *owner;
};

static int name_order(const void *left, const void *right, void *unused) {
    const struct record *a = left, *b = right;
    if (a->name != b->name)
        return a->name < b->name ? -1 : 1;
    return id_order(&a->owner, &b->owner, unused);
}

static int age_order(const void *left, const void *right) {
    const struct record *a = *(struct record *const *)left, *b = *(struct record *const *)right;
    int64_t a_us = a->age_us + a->elapsed_us, b_us = b->age_us + b->elapsed_us;
    return (a_us < b_us) - (a_us > b_us);
}

static bool on_record(void *owner, const struct record *record) {
    struct value_lookup *value_lookup = owner;
    const struct record *known = g_tree_lookup(value_lookup->newest, record);
    if (!known || known->sequence < record->sequence) {
        struct record *copy = record_copy(record);
        /* Pages arrive at different times. on_read adds the clock back. */
        copy->elapsed_us -= env_now(value_lookup->env);
        g_tree_replace(value_lookup->newest, copy, copy);
    }
    return true;
}

static void on_read(void *owner, bool complete) {
    (void)complete;
    struct value_lookup *value_lookup = owner;
    GPtrArray *live = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(value_lookup->newest); node;
         node = g_tree_node_next(node)) {
        struct record *record = g_tree_node_value(node);
        record->elapsed_us += env_now(value_lookup->env);
        if (!record_withdrawn(record))
            g_ptr_array_add(live, record);
    }
    g_ptr_array_sort(live, age_order);
    value_lookup->done(value_lookup->owner, (const struct record *const *)live->pdata, live->len);
    g_ptr_array_unref(live);
}

struct value_lookup *value_lookup_start(struct dht *dht, const struct id *key,
                                        value_lookup_handler *done, void *owner) {
    static const struct key_reader_listener listener = {.on_record = on_record, .on_done = on_read};
    struct value_lookup *value_lookup = g_new(struct value_lookup, 1);
    *value_lookup =
        (struct value_lookup){.env = dht->node.env,
                              .reader = key_reader_new(dht, key, &listener, value_lookup),
                              .newest = g_tree_new_full(name_order, NULL, g_free, NULL),
                              .done = done,
                              .owner = owner};
    key_reader_start(value_lookup->reader, &(struct key_read_options){.breadth = READ_ALL});
    return value_lookup;
}

void value_lookup_free(struct value_lookup *value_lookup) {
    if (!value_lookup)
        return;
    key_reader_free(value_lookup->reader);
    g_tree_destroy(value_lookup->newest);
    g_free(value_lookup);
}
