#include "dht/gathering.h"

#include "dht/node.h"
#include "dht/reader.h"

struct gathering {
    struct env *env;
    struct reader *reader;
    GTree *newest; /* Records, by owner and name. */
    gathering_handler *done;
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
    struct gathering *gathering = owner;
    const struct record *known = g_tree_lookup(gathering->newest, record);
    if (!known || known->sequence < record->sequence) {
        struct record *copy = record_copy(record);
        copy->elapsed_us -= env_now(gathering->env); /* Pages come at different times. */
        g_tree_replace(gathering->newest, copy, copy);
    }
    return true;
}

static void on_read(void *owner, bool complete) {
    (void)complete;
    struct gathering *gathering = owner;
    GPtrArray *live = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(gathering->newest); node;
         node = g_tree_node_next(node)) {
        struct record *record = g_tree_node_value(node);
        record->elapsed_us += env_now(gathering->env);
        if (!record_withdrawn(record))
            g_ptr_array_add(live, record);
    }
    g_ptr_array_sort(live, age_order);
    gathering->done(gathering->owner, (const struct record *const *)live->pdata, live->len);
    g_ptr_array_unref(live);
}

struct gathering *gathering_start(struct dht *dht, const struct id *key, gathering_handler *done,
                                  void *owner) {
    static const struct reader_listener listener = {.on_record = on_record, .on_done = on_read};
    struct gathering *gathering = g_new(struct gathering, 1);
    *gathering = (struct gathering){.env = dht->env,
                                    .reader = reader_new(dht, key, &listener, gathering),
                                    .newest = g_tree_new_full(name_order, NULL, g_free, NULL),
                                    .done = done,
                                    .owner = owner};
    reader_start(gathering->reader, &(struct reading){.breadth = READ_ALL});
    return gathering;
}

void gathering_free(struct gathering *gathering) {
    if (!gathering)
        return;
    reader_free(gathering->reader);
    g_tree_destroy(gathering->newest);
    g_free(gathering);
}
