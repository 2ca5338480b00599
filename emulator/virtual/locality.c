#include "emulator/virtual/locality.h"

#include "emulator/virtual/downloads.h"
#include "emulator/virtual/producers.h"

/* An emulated blob's id is no hash, so its first bytes alone may not tell it from others. */
static input_key key_of(const struct id *blob) {
    uint64_t start;
    memcpy(&start, blob, sizeof start);
    return (input_key)random_branch((struct random){0}, start).state;
}

size_t virtual_list_cached(void *context, const struct public_key *buyer, uint8_t *keys,
                           size_t capacity) {
    (void)buyer;
    const struct node *node = context;
    if (!node->files || !node->files->cache)
        return 0;
    size_t used = 0;
    GHashTableIter at;
    g_hash_table_iter_init(&at, node->files->cache);
    for (void *blob; used < capacity && g_hash_table_iter_next(&at, &blob, NULL);
         used += sizeof(input_key))
        memcpy(keys + used, &(input_key){GUINT32_TO_BE(key_of(blob))}, sizeof(input_key));
    return used;
}

/* Main inputs. */

struct search_operation {
    struct operation operation;
    input_key *keys;
};

struct input_list {
    struct task_input inputs[TASK_INPUTS_MAX];
    size_t count;
};

static struct input_list inputs_of(const struct node *node, const struct call *call,
                                   uint32_t task) {
    struct input_list list;
    list.count = node->testnet->hooks->inputs_of(node->testnet->owner, call, task, list.inputs);
    return list;
}

static bool has_input(const struct input_list *list, const struct blob *blob) {
    for (size_t i = 0; i < list->count; i++)
        if (id_equal(&list->inputs[i].blob.id, &blob->id))
            return true;
    return false;
}

static struct input_list common_inputs(const struct node *node, const struct call *call) {
    struct input_list common = inputs_of(node, call, 0);
    for (uint32_t task = 1; common.count > 0 && task < call->terms.task_count; task++) {
        struct input_list list = inputs_of(node, call, task);
        for (size_t i = common.count; i-- > 0;)
            if (!has_input(&list, &common.inputs[i].blob))
                common.inputs[i] = common.inputs[--common.count];
    }
    return common;
}

static input_key *main_inputs(const struct node *node, const struct call *call) {
    struct input_list common = common_inputs(node, call);
    input_key *keys = NULL;
    for (uint32_t task = 0; task < call->terms.task_count; task++) {
        struct input_list list = inputs_of(node, call, task);
        const struct blob *largest = NULL;
        for (size_t i = 0; i < list.count; i++) {
            const struct blob *blob = &list.inputs[i].blob;
            if (!has_input(&common, blob) && (!largest || blob->size > largest->size))
                largest = blob;
        }
        if (largest && !keys)
            keys = g_new0(input_key, call->terms.task_count);
        if (largest)
            keys[task] = key_of(&largest->id);
    }
    return keys;
}

static void report_search(struct operation *operation) {
    struct node *node = operation->node;
    peer_on_main_inputs(node_enter(node), operation->ticket,
                        ((struct search_operation *)operation)->keys);
    operation_free(operation);
    node_leave(node);
}

static void clear_search(struct operation *operation) {
    g_free(((struct search_operation *)operation)->keys);
}

static const struct operation_kind search_kind = {sizeof(struct search_operation), report_search,
                                                  clear_search};

void virtual_find_main_inputs(void *context, ticket effect, const struct call *call) {
    struct search_operation *search =
        operation_new(context, &search_kind, effect, node_now(context));
    search->keys = main_inputs(context, call);
}

/* Prefetching. An emulated disk always has room. */

struct prefetch_operation {
    struct operation operation;
    struct run_request request;
    bool begun;
    struct run_inputs *inputs;
};

static void advance_prefetch(struct operation *operation) {
    struct prefetch_operation *prefetch = (struct prefetch_operation *)operation;
    struct node *node = operation->node;
    if (!prefetch->begun) {
        prefetch->begun = true;
        const struct run_request *request = &prefetch->request;
        g_autoptr(GArray) read =
            producers_exist(node, request) ? producers_list(node, request) : NULL;
        prefetch->inputs = run_inputs_new(operation, request, read);
    }
    if (run_inputs_state(prefetch->inputs) == INPUTS_COMING)
        return;
    peer_on_prefetched(node_enter(node), operation->ticket);
    node_leave(node);
}

static void clear_prefetch(struct operation *operation) {
    struct prefetch_operation *prefetch = (struct prefetch_operation *)operation;
    run_inputs_free(prefetch->inputs);
    call_unref(prefetch->request.call);
}

static const struct operation_kind prefetch_kind = {sizeof(struct prefetch_operation),
                                                    advance_prefetch, clear_prefetch};

void virtual_prefetch(void *context, ticket effect, const struct run_request *request,
                      uint64_t reserved_bytes) {
    (void)reserved_bytes;
    struct prefetch_operation *prefetch =
        operation_new(context, &prefetch_kind, effect, node_now(context));
    prefetch->request = *request;
    call_ref(request->call);
}

void virtual_end_prefetch(void *context, ticket effect) {
    const struct node *node = context;
    for (GList *at = node->operations.head; at; at = at->next) {
        struct operation *operation = at->data;
        if (operation->kind == &prefetch_kind && operation->ticket == effect) {
            operation_free(operation);
            return;
        }
    }
}
