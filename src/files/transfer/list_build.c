#include "files/transfer/list_build.h"

#include "files/package/made_list.h"

enum {
    /* The inline files of so many results need no pack, and their list fits in a reply. */
    FEW_PRODUCERS = MADE_INLINE_BYTES_MAX / MANIFEST_BYTES_MAX,
    REPLY_INLINE_BYTES_MAX = 512 << 10,
    /* A list of more producers takes much memory, so each buyer has one built at a time. */
    MANY_PRODUCERS = 16384,
    PAGE_PRODUCERS = 512,
    PAGE_TREE_BYTES = 16 << 20,
    REPLY_OVERHEAD_BYTES = 512,
};

enum { OUTPUTS, TEMPORARIES, TREE_COUNT };

struct list_builder {
    const struct files_environment *env;
    struct blobs *blobs;
    struct cache *cache;
    struct package_cache *packages;
    GQueue large; /* The builds of many producers. The first of each buyer is at work. */
};

struct producer {
    uint32_t task;
    GBytes *encoded;
    struct manifest manifest;
    /* A stored tree comes from the cache, since each of a million tasks may read one file of it. */
    struct package_hold stored[TREE_COUNT];
};

struct list_build {
    struct list_builder *builder;
    struct list_order order;
    void (*done)(void *owner);
    void *owner;
    atomic_bool stopped;
    bool is_small, is_large;
    struct package_hold hold;
    struct pins pins;
    struct blob_batch batch;
    struct list_writer *writer;
    GArray *producers; /* Those that are still to be read. */
    GPtrArray *page;
    GBytes *checkpoint; /* Its manifest. */
    unsigned trees_awaited;
    GError *error;
    GBytes *reply;
    GArray *blob_ids; /* Sorted. NULL for none. */
};

/* The reply. */

struct list_reply {
    bool failed;
    struct data_ref list;
    enum files_error code;
    char reason[REASON_SIZE];
};

static void reply_wire(struct wire *wire, struct list_reply *reply) {
    wire_bool(wire, &reply->failed);
    if (reply->failed) {
        reply->code = wire_choice(wire, reply->code, FILES_ERROR_COUNT);
        wire_text(wire, reply->reason, sizeof reply->reason);
    } else {
        data_ref_wire(wire, &reply->list, MADE_LIST_BYTES_MAX);
    }
    wire_skip_rest(wire);
}

static GBytes *reply_write(struct list_reply *reply) {
    size_t capacity = reply->list.bytes.size + REPLY_OVERHEAD_BYTES;
    struct wire wire = wire_writer(g_malloc(capacity), capacity);
    reply_wire(&wire, reply);
    return g_bytes_new_take(wire.start, wire.used);
}

bool list_reply_read(struct bytes encoded, struct data_ref *list, GError **error) {
    struct list_reply reply = {0};
    struct wire wire = wire_reader(encoded);
    reply_wire(&wire, &reply);
    *list = reply.list;
    if (!wire_complete(&wire))
        return files_fail(error, FILES_ERROR_BROKEN, "the keeper's list of inputs is malformed");
    return !reply.failed || files_fail(error, reply.code, "%s", reply.reason);
}

/* Work that may be on another thread. */

static void prepare(void *owner) {
    struct list_build *build = owner;
    const struct package *package = build->hold.package;
    build->producers = task_graph_producers(package->recipe->graph, build->order.task);
    build->writer = list_writer_new(package, build->order.task, &build->batch,
                                    build->builder->cache, &build->error);
}

static const struct data_ref *tree_ref(const struct producer *producer, int which) {
    return which == OUTPUTS ? &producer->manifest.tree : &producer->manifest.temporaries;
}

static void add_producer(struct list_build *build, const struct producer *producer) {
    struct tree inline_trees[TREE_COUNT] = {0};
    const struct tree *trees[TREE_COUNT];
    bool is_sound = true;
    for (int i = 0; i < TREE_COUNT; i++) {
        const struct package *stored = producer->stored[i].package;
        trees[i] = stored ? &stored->tree : &inline_trees[i];
        is_sound &= stored || tree_read(tree_ref(producer, i)->bytes, &inline_trees[i]);
    }
    struct producer_files files = {producer->task, &producer->manifest, trees[OUTPUTS],
                                   trees[TEMPORARIES]};
    if (is_sound)
        list_writer_add(build->writer, &files, &build->error);
    else
        files_fail(&build->error, FILES_ERROR_INVALID, "a result that it reads is malformed");
    for (int i = 0; i < TREE_COUNT; i++)
        tree_clear(&inline_trees[i]);
}

static int compare_ids(const void *a, const void *b) {
    return id_order(a, b, NULL);
}

static void index_blobs(struct list_build *build, const struct data_ref *list) {
    const GArray *blobs = list_writer_blobs(build->writer);
    if (blobs->len == 0 && !list->stored)
        return;
    build->blob_ids = g_array_sized_new(false, false, sizeof(struct id), blobs->len + 1);
    for (guint i = 0; i < blobs->len; i++)
        g_array_append_val(build->blob_ids, g_array_index(blobs, struct blob, i).id);
    if (list->stored)
        g_array_append_val(build->blob_ids, list->blob.id);
    g_array_sort(build->blob_ids, compare_ids);
}

static void write_list(struct list_build *build) {
    struct list_reply reply = {0};
    g_autoptr(GBytes) list = list_writer_finish(build->writer, &build->error);
    if (!list || !data_ref_make(&build->batch, bytes_of(list), REPLY_INLINE_BYTES_MAX, &reply.list,
                                &build->error))
        return;
    if (build->batch.work) /* It can be built again, so it is never synced. */
        batch_expose(&build->batch);
    index_blobs(build, &reply.list);
    build->reply = reply_write(&reply);
}

static bool may_continue(struct list_build *build) {
    return !build->error &&
           blobs_may_continue(build->builder->blobs, &build->stopped, &build->error);
}

static void merge_page(void *owner) {
    struct list_build *build = owner;
    for (guint i = 0; i < build->page->len && may_continue(build); i++)
        add_producer(build, build->page->pdata[i]);
    if (build->producers->len == 0 && may_continue(build))
        write_list(build);
    if (build->reply || build->error)
        g_clear_pointer(&build->writer, list_writer_free);
}

/* The steps on the loop. */

static void perform(struct list_build *build, void (*work)(void *), void (*done)(void *)) {
    if (!build->is_small) {
        workers_run(build->builder->env->workers, WORK_LONG, work, done, build);
        return;
    }
    work(build);
    done(build);
}

static void read_page(void *owner);

static struct list_build *first_large_of(const struct list_builder *builder,
                                         const struct public_key *buyer) {
    for (const GList *node = builder->large.head; node; node = node->next)
        if (public_key_equal(&((struct list_build *)node->data)->order.buyer, buyer))
            return node->data;
    return NULL;
}

static void finish(void *owner) {
    struct list_build *build = owner;
    struct list_builder *builder = build->builder;
    if (build->error) {
        struct list_reply reply = {.failed = true, .code = build->error->code};
        text_assign(reply.reason, sizeof reply.reason, build->error->message);
        build->reply = reply_write(&reply);
    }
    g_clear_pointer(&build->writer, list_writer_free);
    g_clear_pointer(&build->producers, g_array_unref);
    package_hold_clear(&build->hold);
    if (build->is_large) {
        g_queue_remove(&builder->large, build);
        struct list_build *next = first_large_of(builder, &build->order.buyer);
        if (next)
            perform(next, prepare, read_page);
    }
    build->done(build->owner);
}

static void free_producer(void *item) {
    g_autofree struct producer *producer = item;
    for (int i = 0; i < TREE_COUNT; i++)
        package_hold_clear(&producer->stored[i]);
    g_bytes_unref(producer->encoded);
}

static void note_lost(struct list_build *build) {
    if (!build->error)
        files_fail(&build->error, FILES_ERROR_LOST, "the keeper lacks a result that it reads");
}

static void on_tree(void *owner, const GError *error) {
    struct list_build *build = owner;
    if (error && may_continue(build))
        note_lost(build);
    if (--build->trees_awaited == 0)
        perform(build, merge_page, read_page);
}

static struct file_origin own_origin(const struct list_build *build) {
    return (struct file_origin){LINK_SELF, build->order.job, build->order.buyer, false};
}

/* Returns the size of its stored trees. */
static uint64_t read_producer(struct list_build *build, uint32_t task) {
    const struct files_environment *env = build->builder->env;
    struct producer *producer = g_new0(struct producer, 1);
    g_ptr_array_add(build->page, producer);
    producer->task = task;
    producer->encoded = env->host.shown_manifest(env->host_context, &build->order.job, task);
    if (!producer->encoded ||
        !manifest_read(&(struct result){.manifest = bytes_of(producer->encoded)},
                       &producer->manifest, NULL))
        note_lost(build);
    if (build->order.kind == LIST_MADE_OUTPUTS)
        producer->manifest.temporaries = (struct data_ref){0};
    uint64_t bytes = 0;
    for (int i = 0; i < TREE_COUNT; i++) {
        if (!tree_ref(producer, i)->stored)
            continue;
        struct file_origin origin = own_origin(build);
        bytes += tree_ref(producer, i)->blob.size;
        build->is_small = false;
        build->trees_awaited++;
        package_hold_list(&producer->stored[i], build->builder->packages, &origin,
                          &tree_ref(producer, i)->blob, on_tree, build);
    }
    return bytes;
}

/* The last producers come first, since theirs are the files that count. */
static void read_page(void *owner) {
    struct list_build *build = owner;
    GArray *producers = build->producers;
    g_ptr_array_set_size(build->page, 0);
    if (build->reply || !may_continue(build)) {
        finish(build);
        return;
    }
    for (uint64_t bytes = 0; producers->len > 0 && build->page->len < PAGE_PRODUCERS &&
                             bytes < PAGE_TREE_BYTES && !build->error;
         g_array_set_size(producers, producers->len - 1))
        bytes += read_producer(build, g_array_index(producers, uint32_t, producers->len - 1));
    if (build->trees_awaited == 0)
        perform(build, merge_page, read_page);
}

/* A producer may be counted twice. */
static uint64_t count_producers(const struct task_graph *graph, uint32_t task) {
    struct graph_edges needs = task_graph_needs(graph, task);
    uint64_t count = 0;
    for (const struct graph_edge *need = needs.items; need < needs.items + needs.count; need++)
        if (need->reads)
            count += task_graph_is_join(graph, need->node)
                         ? task_graph_needs(graph, need->node).count
                         : 1;
    return count;
}

static void on_package(void *owner, const GError *error) {
    struct list_build *build = owner;
    const struct task_graph *graph = error ? NULL : build->hold.package->recipe->graph;
    if (!graph || build->order.task >= graph->task_count) {
        files_fail(&build->error, FILES_ERROR_BROKEN, "the keeper cannot read the workflow");
        finish(build);
        return;
    }
    uint64_t count = count_producers(graph, build->order.task);
    build->is_small = count <= FEW_PRODUCERS;
    build->is_large = count > MANY_PRODUCERS;
    if (build->is_large)
        g_queue_push_tail(&build->builder->large, build);
    if (!build->is_large || first_large_of(build->builder, &build->order.buyer) == build)
        perform(build, prepare, read_page);
}

static struct list_build *build_new(struct list_builder *builder, const struct list_order *order,
                                    void (*done)(void *owner), void *owner) {
    struct list_build *build = g_new(struct list_build, 1);
    *build = (struct list_build){
        .builder = builder,
        .order = *order,
        .done = done,
        .owner = owner,
        .pins.table = builder->blobs->pins,
        .batch = {.blobs = builder->blobs,
                  .buyer = order->buyer,
                  .stop = &build->stopped,
                  .pins = &build->pins},
        .page = g_ptr_array_new_with_free_func(free_producer),
    };
    return build;
}

struct list_build *list_build_start(struct list_builder *builder, const struct list_order *order,
                                    void (*done)(void *owner), void *owner) {
    struct list_build *build = build_new(builder, order, done, owner);
    struct file_origin origin = own_origin(build);
    package_hold(&build->hold, builder->packages, &origin, &order->package, on_package, build);
    return build;
}

/* A newer checkpoint may outdate it while its seat is still fetching it. */
static void allow_blob(void *owner, const struct blob *blob) {
    struct list_build *build = owner;
    pins_add(&build->pins, &(struct blob_key){build->order.buyer, blob->id});
    g_array_append_val(build->blob_ids, blob->id);
}

static void list_checkpoint(void *owner) {
    struct list_build *build = owner;
    CLEARING_CONTENTS struct result_contents contents = {0};
    if (!build->checkpoint) {
        files_fail(&build->error, FILES_ERROR_BROKEN, "the task's checkpoint has been replaced");
        return;
    }
    struct result result = {.manifest = bytes_of(build->checkpoint)};
    if (!contents_load(&contents, build->builder->blobs, &build->order.buyer, &result,
                       &build->error))
        return;
    build->blob_ids = g_array_new(false, false, sizeof(struct id));
    contents_visit_checkpoint(&contents, allow_blob, build);
    g_array_sort(build->blob_ids, compare_ids);
    build->reply = reply_write(&(struct list_reply){.list.bytes = result.manifest});
}

struct list_build *list_build_start_checkpoint(struct list_builder *builder,
                                               const struct list_order *order, GBytes *manifest,
                                               void (*done)(void *owner), void *owner) {
    struct list_build *build = build_new(builder, order, done, owner);
    build->checkpoint = manifest;
    perform(build, list_checkpoint, finish);
    return build;
}

void list_build_stop(struct list_build *build) {
    build->stopped = true;
}

void list_build_free(struct list_build *build) {
    batch_clear(&build->batch);
    pins_clear(&build->pins);
    g_ptr_array_unref(build->page);
    g_clear_pointer(&build->blob_ids, g_array_unref);
    g_clear_error(&build->error);
    g_bytes_unref(build->reply);
    g_bytes_unref(build->checkpoint);
    g_free(build);
}

struct bytes list_build_reply(const struct list_build *build) {
    return bytes_of(build->reply);
}

bool list_build_has_blobs(const struct list_build *build) {
    return build->blob_ids != NULL;
}

bool list_build_names_blob(const struct list_build *build, const struct id *blob) {
    return build->blob_ids && g_array_binary_search(build->blob_ids, blob, compare_ids, NULL);
}

struct list_builder *list_builder_new(const struct files_environment *env, struct blobs *blobs,
                                      struct cache *cache, struct package_cache *packages) {
    struct list_builder builder = {env, blobs, cache, packages, G_QUEUE_INIT};
    return g_memdup2(&builder, sizeof builder);
}

void list_builder_free(struct list_builder *builder) {
    g_assert(!builder->large.head);
    g_free(builder);
}
