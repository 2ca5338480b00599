#include "files/package/made_list.h"

#include "files/package/input_index.h"
#include "files/package/merged_tree.h"
#include "files/store/cache.h"
#include "job/workflow/made_path.h"

enum { NUMBER_BYTES_MAX = 5, STREAM_FILE_MODE = 0644 };

struct list_writer {
    const struct package *package;
    struct blob_batch *batch;
    struct cache *cache;
    struct task task;
    struct input_index *index;
    struct merged_tree *merged;
    GByteArray *sources;
    GArray *generations;
};

/* These follow the tree. */
static void notes_wire(struct wire *wire, struct made_list *list) {
    for (uint32_t i = 0; i < list->tree.blob_count; i++)
        list->sources[i] = wire_choice(wire, list->sources[i], MADE_SOURCE_COUNT);
    for (uint32_t i = 0; i < list->tree.entry_count; i++)
        wire_u32(wire, &list->generations[i]);
}

bool made_list_read(struct bytes encoded, struct made_list *list) {
    *list = (struct made_list){0};
    struct wire wire = wire_reader(encoded);
    struct bytes tree = {0};
    wire_bytes(&wire, &tree, TREE_BYTES_MAX);
    if (!tree_read(tree, &list->tree))
        return false;
    list->sources = g_new0(uint8_t, list->tree.blob_count);
    list->generations = g_new0(uint32_t, list->tree.entry_count);
    notes_wire(&wire, list);
    return wire_complete(&wire);
}

void made_list_clear(struct made_list *list) {
    tree_clear(&list->tree);
    g_clear_pointer(&list->sources, g_free);
    g_clear_pointer(&list->generations, g_free);
}

struct list_writer *list_writer_new(const struct package *package, uint32_t task,
                                    struct blob_batch *batch, struct cache *cache, GError **error) {
    g_autoptr(GError) cause = NULL;
    g_autofree struct list_writer *writer = g_new(struct list_writer, 1);
    *writer = (struct list_writer){.package = package, .batch = batch, .cache = cache};
    if (!recipe_expand_files(package->recipe, task, &writer->task, &cause)) {
        files_fail(error, FILES_ERROR_INVALID, "%s", cause->message);
        return NULL;
    }
    writer->index = input_index_new(&writer->task);
    writer->merged = merged_tree_new(batch, MADE_INLINE_BYTES_MAX);
    writer->sources = g_byte_array_new();
    writer->generations = g_array_new(false, false, sizeof(uint32_t));
    return g_steal_pointer(&writer);
}

void list_writer_free(struct list_writer *writer) {
    if (!writer)
        return;
    merged_tree_free(writer->merged);
    input_index_free(writer->index);
    task_clear(&writer->task);
    g_byte_array_unref(writer->sources);
    g_array_unref(writer->generations);
    g_free(writer);
}

/* One of a producer's files. */
struct made_file {
    uint32_t task;
    const char *dir;
    struct tree_entry entry;
    const struct blob *blob;
    bool is_temporary;
};

/* Of the blob that the list has just gained for this file. An inline file has begun a pack. */
static uint8_t source_of(const struct list_writer *writer, const struct made_file *file) {
    if (!file->blob)
        return MADE_TEMPORARY_AT_KEEPER;
    if (!file->is_temporary)
        return MADE_OUTPUT;
    struct blob_key key = {writer->batch->buyer, file->blob->id};
    bool is_here = cache_has_whole(writer->cache, &key) ||
                   blobs_find(writer->batch->blobs, &key, &(uint64_t){0}) >= 0;
    return is_here ? MADE_TEMPORARY_AT_KEEPER : MADE_TEMPORARY_AT_SELLER;
}

/* Whether the file may give way to the one that was added before it. */
static bool check_rival(const struct list_writer *writer, const struct made_file *file,
                        struct merged_entry rival, GError **error) {
    const struct recipe *recipe = writer->package->recipe;
    if (recipe->ordered_by_after || rival.task == file->task ||
        (rival.kind == ENTRY_FOLDER && file->entry.kind == ENTRY_FOLDER))
        return true;
    g_autofree char *first = recipe_task_name(recipe, file->task);
    g_autofree char *second = recipe_task_name(recipe, rival.task);
    return files_fail(error, FILES_ERROR_INVALID,
                      "%s and %s both made '%s'; declare it in only one", first, second,
                      file->entry.path);
}

static bool add_if_taken(struct list_writer *writer, struct made_file file, GError **error) {
    g_autofree char *made = made_path_of(file.dir, file.entry.path);
    file.entry.path = made;
    struct merged_entry rival;
    if (!input_index_find(writer->index, made, NULL, NULL))
        return true;
    if (merged_tree_find(writer->merged, made, &rival))
        return check_rival(writer, &file, rival, error);
    if (!merged_tree_add_entry(writer->merged, &file.entry, file.blob, file.task, error))
        return false;
    g_array_append_val(writer->generations, writer->package->generations[file.task]);
    if (merged_tree_blobs(writer->merged)->len > writer->sources->len)
        g_byte_array_append(writer->sources, &(uint8_t){source_of(writer, &file)}, 1);
    return true;
}

static bool add_tree(struct list_writer *writer, struct made_file file, const struct tree *tree,
                     GError **error) {
    if (tree->entry_count == 0)
        return true;
    g_autoptr(GArray) ranges = input_index_narrow(writer->index, file.dir, tree);
    for (guint i = 0; i < ranges->len; i++) {
        struct entry_range range = g_array_index(ranges, struct entry_range, i);
        for (uint32_t j = range.first; j < range.end; j++) {
            file.entry = tree->entries[j];
            file.blob = tree_blob_of(tree, &file.entry);
            if (!add_if_taken(writer, file, error))
                return false;
        }
    }
    return true;
}

static bool add_streams(struct list_writer *writer, struct made_file file,
                        const struct manifest *manifest, GError **error) {
    const struct recipe *recipe = writer->package->recipe;
    struct task producer;
    if (!recipe_names_streams(recipe_of_task(recipe, file.task, NULL)) ||
        !recipe_expand_streams(recipe, file.task, &producer, NULL))
        return true;
    bool added = true;
    for (int stream = 0; added && stream < STREAM_COUNT; stream++) {
        file.entry = manifest_stream_entry(manifest, stream, &file.blob);
        file.entry.path = producer.stream_names[stream];
        file.entry.mode = STREAM_FILE_MODE;
        added = !file.entry.path || add_if_taken(writer, file, error);
    }
    task_clear(&producer);
    return added;
}

bool list_writer_add(struct list_writer *writer, const struct producer_files *producer,
                     GError **error) {
    struct made_file output = {.task = producer->task,
                               .dir = recipe_step_of(writer->package->recipe, producer->task)->dir};
    struct made_file temporary = output;
    temporary.is_temporary = true;
    return add_streams(writer, output, producer->manifest, error) &&
           add_tree(writer, output, producer->outputs, error) &&
           add_tree(writer, temporary, producer->temporaries, error);
}

GBytes *list_writer_finish(struct list_writer *writer, GError **error) {
    g_autoptr(GBytes) encoded = merged_tree_finish(writer->merged, error);
    if (!encoded)
        return NULL;
    struct bytes tree = bytes_of(encoded);
    struct made_list list = {
        .tree = {.blob_count = writer->sources->len, .entry_count = writer->generations->len},
        .sources = writer->sources->data,
        .generations = (uint32_t *)(void *)writer->generations->data,
    };
    size_t capacity =
        tree.size + list.tree.blob_count + (list.tree.entry_count + (size_t)1) * NUMBER_BYTES_MAX;
    struct wire wire = wire_writer(g_malloc(capacity), capacity);
    wire_bytes(&wire, &tree, TREE_BYTES_MAX);
    notes_wire(&wire, &list);
    return g_bytes_new_take(wire.start, wire.used);
}

const GArray *list_writer_blobs(const struct list_writer *writer) {
    return merged_tree_blobs(writer->merged);
}
