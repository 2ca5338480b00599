#include "reuse/taken_results.h"

#include "files/package/manifest.h"
#include "reuse/digest.h"

/* Half of what a package's body may hold. */
enum { MANIFESTS_BYTES_MAX = PACKAGE_BODY_BYTES_MAX / 2 };

struct taken_results {
    struct blob_batch *batch;
    const struct package *package;
    GArray *tasks; /* Of struct reused_task. Each owns its manifest. */
    uint64_t manifest_bytes;
    GArray *blobs;
};

static void reused_task_clear(void *item) {
    bytes_clear(&((struct reused_task *)item)->result.manifest);
}

struct taken_results *taken_results_new(struct blob_batch *batch, const struct package *package) {
    struct taken_results *taken = g_new(struct taken_results, 1);
    *taken = (struct taken_results){.batch = batch,
                                    .package = package,
                                    .tasks = g_array_new(false, false, sizeof(struct reused_task)),
                                    .blobs = g_array_new(false, false, sizeof(struct blob))};
    g_array_set_clear_func(taken->tasks, reused_task_clear);
    return taken;
}

void taken_results_free(struct taken_results *taken) {
    g_array_unref(taken->tasks);
    g_array_unref(taken->blobs);
    g_free(taken);
}

static void add_stored(GArray *blobs, const struct data_ref *ref) {
    if (ref->stored)
        g_array_append_val(blobs, ref->blob);
}

static bool pin_blobs(struct taken_results *taken, guint first) {
    struct blob_batch *batch = taken->batch;
    for (guint i = first; i < taken->blobs->len; i++) {
        struct blob_key key = {batch->buyer, g_array_index(taken->blobs, struct blob, i).id};
        pins_add(batch->pins, &key);
        if (!blobs_renew(batch->blobs, &key))
            return false;
    }
    return true;
}

static uint64_t made_by(const struct recipe *recipe, uint32_t index,
                        const struct manifest *manifest) {
    struct task task;
    recipe_expand_files(recipe, index, &task, NULL);
    uint64_t made = manifest_made(manifest, task.stream_names);
    task_clear(&task);
    return made;
}

bool taken_results_add(void *owner, uint32_t task, struct result *result) {
    struct taken_results *taken = owner;
    CLEARING_CONTENTS struct result_contents contents = {0};
    if (taken->manifest_bytes > MANIFESTS_BYTES_MAX ||
        !contents_load(&contents, taken->batch->blobs, &taken->batch->buyer, result, NULL))
        return false;
    guint first = taken->blobs->len;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        add_stored(taken->blobs, &contents.manifest.streams[stream]);
    add_stored(taken->blobs, &contents.manifest.tree);
    add_stored(taken->blobs, &contents.manifest.temporaries);
    g_array_append_vals(taken->blobs, contents.tree.blobs, contents.tree.blob_count);
    if (!pin_blobs(taken, first)) {
        g_array_set_size(taken->blobs, first);
        return false;
    }
    if (result->made == 0) /* It comes from a plain job. */
        result->made = made_by(taken->package->recipe, task, &contents.manifest);
    struct reused_task reused = {task, *result};
    reused.result.manifest = bytes_copy(result->manifest);
    g_array_append_val(taken->tasks, reused);
    taken->manifest_bytes += result->manifest.size;
    return true;
}

uint32_t taken_results_count(const struct taken_results *taken) {
    return taken->tasks->len;
}

static void *fail_as_too_many(GError **error) {
    input_fail(error,
               "reuse: there are too many results to list in one job; split it into several");
    return NULL;
}

static int compare_tasks(const void *a, const void *b) {
    const struct reused_task *left = a, *right = b;
    return (left->task > right->task) - (left->task < right->task);
}

const struct task_graph *taken_results_graph(struct taken_results *taken, GError **error) {
    if (taken->manifest_bytes > MANIFESTS_BYTES_MAX)
        return fail_as_too_many(error);
    g_array_sort(taken->tasks, compare_tasks);
    const struct task_graph *graph = task_graph_with_reused(
        taken->package->recipe->graph, (void *)taken->tasks->data, taken->tasks->len);
    return graph ? graph : fail_as_too_many(error);
}

static void append_entry(GByteArray *entries, struct tree_entry entry) {
    uint8_t buffer[ENTRY_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    entry_wire(&wire, &entry);
    g_byte_array_append(entries, buffer, wire.used);
}

GBytes *taken_results_tree(struct taken_results *taken, struct package_draft *draft,
                           GError **error) {
    const struct tree *inputs = &taken->package->tree;
    g_autoptr(GArray) blobs = g_array_new(false, false, sizeof(struct blob));
    g_autoptr(GByteArray) entries = g_byte_array_new();
    g_autoptr(GHashTable) listed = digest_table_new(NULL);
    g_array_append_vals(blobs, inputs->blobs, inputs->blob_count);
    for (uint32_t i = 0; i < inputs->blob_count; i++)
        g_hash_table_add(listed, &inputs->blobs[i].id);
    for (uint32_t i = 0; i < inputs->entry_count; i++)
        append_entry(entries, inputs->entries[i]);
    for (guint i = 0; i < taken->blobs->len; i++) {
        struct blob *blob = &g_array_index(taken->blobs, struct blob, i);
        if (!g_hash_table_add(listed, &blob->id))
            continue;
        g_array_append_val(blobs, *blob);
        append_entry(entries,
                     (struct tree_entry){
                         .kind = ENTRY_FILE, .path = "", .blob = blobs->len, .size = blob->size});
        draft->blob_bytes += blob->size;
    }
    draft->parts.entry_count += blobs->len - inputs->blob_count;
    g_autoptr(GBytes) tree = tree_write((void *)blobs->data, blobs->len, draft->parts.entry_count,
                                        (struct bytes){entries->data, entries->len});
    if (draft->parts.entry_count > TREE_ENTRIES_MAX || g_bytes_get_size(tree) > TREE_BYTES_MAX)
        return fail_as_too_many(error);
    return g_steal_pointer(&tree);
}
