#include "files/package/merged_tree.h"

#include "files/store/hash.h"

enum { PACK_BYTES = 1 << 20 };

/* What a path holds. */
struct path_content {
    enum entry_kind kind;
    bool hashed; /* `id` is the content's own hash, or else that of the pack that holds it. */
    struct id id;
    uint64_t size, offset;
};

/* Trees of whole results know only its job, and trees of single entries only its task. */
struct path_maker {
    struct id job;
    uint32_t task;
};

struct merged_path {
    struct path_content content;
    struct path_maker maker;
};

struct merged_tree {
    struct blob_batch *batch;
    GTree *paths; /* Not a hash table, since sellers choose the names. */
    GTree *blob_numbers;
    GArray *blobs;
    GByteArray *entries, *pack;
    uint32_t entry_count, pack_number;
    size_t inline_bytes_left;
};

static int text_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return strcmp(a, b);
}

struct merged_tree *merged_tree_new(struct blob_batch *batch, size_t inline_bytes_max) {
    struct merged_tree *merged = g_new(struct merged_tree, 1);
    *merged = (struct merged_tree){
        .batch = batch,
        .paths = g_tree_new_full(text_order, NULL, g_free, g_free),
        .blob_numbers = g_tree_new_full(id_order, NULL, g_free, NULL),
        .blobs = g_array_new(false, true, sizeof(struct blob)),
        .entries = g_byte_array_new(),
        .pack = g_byte_array_new(),
        .inline_bytes_left = inline_bytes_max,
    };
    return merged;
}

void merged_tree_free(struct merged_tree *merged) {
    g_tree_unref(merged->paths);
    g_tree_unref(merged->blob_numbers);
    g_array_unref(merged->blobs);
    g_byte_array_unref(merged->entries);
    g_byte_array_unref(merged->pack);
    g_free(merged);
}

/* Comparing. */

static struct path_content content_of(const struct tree_entry *entry, const struct blob *blob) {
    struct path_content content = {.kind = entry->kind, .hashed = true};
    if (entry->kind == ENTRY_FOLDER)
        return content;
    content.size = entry->kind == ENTRY_LINK ? strlen(entry->data) : entry->size;
    content.id = blob ? blob->id : hash_of((struct bytes){(const void *)entry->data, content.size});
    content.hashed = !blob || entry->size == blob->size;
    content.offset = entry->offset;
    return content;
}

static bool hash_content(const struct merged_tree *merged, struct path_content *content,
                         GError **error) {
    if (content->hashed)
        return true;
    g_autoptr(GBytes) pack = blobs_map(
        merged->batch->blobs, &(struct blob_key){merged->batch->buyer, content->id}, error);
    if (!pack)
        return false;
    if (g_bytes_get_size(pack) < content->offset + content->size)
        return files_fail(error, FILES_ERROR_INVALID, "a stored file is cut short");
    content->id = hash_of((struct bytes){bytes_of(pack).data + content->offset, content->size});
    content->hashed = true;
    return true;
}

/* `job` is NULL for one of the job's own inputs. */
static bool conflict(const struct merged_path *there, const char *path, const struct id *job,
                     GError **error) {
    char first[ID_TEXT_SIZE], second[ID_TEXT_SIZE];
    id_to_text(&there->maker.job, first);
    if (!job)
        return files_fail(error, FILES_ERROR_INVALID,
                          "an output of job %.12s differs from its own input '%.120s'", first,
                          path);
    if (id_equal(job, &there->maker.job))
        return files_fail(error, FILES_ERROR_INVALID,
                          "two tasks of job %.12s made different files named '%.120s'", first,
                          path);
    return files_fail(error, FILES_ERROR_INVALID,
                      "jobs %.12s and %.12s made different files named '%.120s'", first,
                      id_to_text(job, second), path);
}

static bool agrees(const struct merged_tree *merged, struct merged_path *there, const char *path,
                   struct path_content content, const struct id *job, GError **error) {
    if (content.kind != there->content.kind || content.size != there->content.size)
        return conflict(there, path, job, error);
    return hash_content(merged, &there->content, error) && hash_content(merged, &content, error) &&
           (id_equal(&content.id, &there->content.id) || conflict(there, path, job, error));
}

static void note_path(struct merged_tree *merged, const char *path, struct path_content content,
                      const struct path_maker *maker) {
    struct merged_path noted = {content, *maker};
    g_tree_insert(merged->paths, g_strdup(path), g_memdup2(&noted, sizeof noted));
}

/* Whether all that is above `path` can be folders. With a `maker`, they are noted as such. */
static bool check_folders(struct merged_tree *merged, const char *path,
                          const struct path_maker *maker, GError **error) {
    g_autofree char *folder = g_strdup(path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        const struct merged_path *there = g_tree_lookup(merged->paths, folder);
        if (there)
            return there->content.kind == ENTRY_FOLDER ||
                   conflict(there, folder, maker ? &maker->job : NULL, error);
        if (maker)
            note_path(merged, folder, (struct path_content){.kind = ENTRY_FOLDER, .hashed = true},
                      maker);
    }
    return true;
}

bool merged_tree_allows(struct merged_tree *merged, const char *path,
                        const struct tree_entry *entry, const struct blob *blob, GError **error) {
    struct merged_path *there = g_tree_lookup(merged->paths, path);
    if (!there)
        return check_folders(merged, path, NULL, error);
    return entry ? agrees(merged, there, path, content_of(entry, blob), NULL, error)
                 : conflict(there, path, NULL, error);
}

/* Writing. */

static uint32_t number_of(struct merged_tree *merged, const struct blob *blob) {
    uint32_t number = GPOINTER_TO_UINT(g_tree_lookup(merged->blob_numbers, &blob->id));
    if (number != 0)
        return number;
    g_array_append_vals(merged->blobs, blob, 1);
    g_tree_insert(merged->blob_numbers, g_memdup2(&blob->id, sizeof blob->id),
                  GUINT_TO_POINTER(merged->blobs->len));
    return merged->blobs->len;
}

static bool close_pack(struct merged_tree *merged, GError **error) {
    struct bytes pack = {merged->pack->data, merged->pack->len};
    bool stored =
        pack.size == 0 ||
        batch_add_bytes(merged->batch, pack,
                        &g_array_index(merged->blobs, struct blob, merged->pack_number - 1), error);
    g_byte_array_set_size(merged->pack, 0);
    return stored;
}

/* Each result holds its smallest files itself. Those of all results would not fit in one tree. */
static bool pack_if_needed(struct merged_tree *merged, struct tree_entry *entry, GError **error) {
    if (entry->size <= merged->inline_bytes_left) {
        merged->inline_bytes_left -= entry->size;
        return true;
    }
    if (merged->pack->len == 0)
        merged->pack_number = g_array_set_size(merged->blobs, merged->blobs->len + 1)->len;
    entry->blob = merged->pack_number;
    entry->offset = merged->pack->len;
    g_byte_array_append(merged->pack, (const uint8_t *)entry->data, entry->size);
    return merged->pack->len < PACK_BYTES || close_pack(merged, error);
}

static bool append(struct merged_tree *merged, struct tree_entry entry, const struct blob *blob,
                   GError **error) {
    if (blob)
        entry.blob = number_of(merged, blob);
    else if (entry.kind == ENTRY_FILE && !pack_if_needed(merged, &entry, error))
        return false;
    uint8_t buffer[ENTRY_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    entry_wire(&wire, &entry);
    g_byte_array_append(merged->entries, buffer, wire.used);
    merged->entry_count++;
    size_t size = merged->entries->len + merged->blobs->len * sizeof(struct blob);
    return (wire_complete(&wire) && g_tree_nnodes(merged->paths) <= TREE_ENTRIES_MAX &&
            size <= TREE_BYTES_MAX - ENTRY_BYTES_MAX) ||
           files_fail(error, FILES_ERROR_INVALID,
                      "the files that it takes are over %d, or have over %d MiB of names",
                      TREE_ENTRIES_MAX, TREE_BYTES_MAX >> 20);
}

static bool add_new(struct merged_tree *merged, const struct tree_entry *entry,
                    const struct blob *blob, struct path_content content,
                    const struct path_maker *maker, GError **error) {
    note_path(merged, entry->path, content, maker);
    return check_folders(merged, entry->path, maker, error) && append(merged, *entry, blob, error);
}

bool merged_tree_add(struct merged_tree *merged, const struct tree *outputs, const struct id *job,
                     GError **error) {
    for (uint32_t i = 0; i < outputs->entry_count; i++) {
        const struct tree_entry *entry = &outputs->entries[i];
        const struct blob *blob = tree_blob_of(outputs, entry);
        struct path_content content = content_of(entry, blob);
        struct merged_path *there = g_tree_lookup(merged->paths, entry->path);
        if (there && !agrees(merged, there, entry->path, content, job, error))
            return false;
        if (!there && *entry->path &&
            !add_new(merged, entry, blob, content, &(struct path_maker){.job = *job}, error))
            return false;
    }
    return true;
}

bool merged_tree_find(const struct merged_tree *merged, const char *path,
                      struct merged_entry *found) {
    g_autofree char *nearest = g_strdup(path);
    const struct merged_path *there;
    for (char *slash;
         !(there = g_tree_lookup(merged->paths, nearest)) && (slash = strrchr(nearest, '/'));)
        *slash = '\0';
    if (!there || (there->content.kind == ENTRY_FOLDER && strcmp(nearest, path) != 0))
        return false;
    *found = (struct merged_entry){there->maker.task, there->content.kind};
    return true;
}

bool merged_tree_add_entry(struct merged_tree *merged, const struct tree_entry *entry,
                           const struct blob *blob, uint32_t task, GError **error) {
    return add_new(merged, entry, blob, (struct path_content){.kind = entry->kind},
                   &(struct path_maker){.task = task}, error);
}

GBytes *merged_tree_finish(struct merged_tree *merged, GError **error) {
    if (!close_pack(merged, error))
        return NULL;
    return tree_write((struct blob *)merged->blobs->data, merged->blobs->len, merged->entry_count,
                      (struct bytes){merged->entries->data, merged->entries->len});
}

const GArray *merged_tree_blobs(const struct merged_tree *merged) {
    return merged->blobs;
}
