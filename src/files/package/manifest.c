#include "files/package/manifest.h"

#include "files/store/hash.h"

enum { MANIFEST_VERSION = 1, STREAM_MODE = 0666 };

static bool has_last_tree(const struct manifest *manifest) {
    return data_ref_size(&manifest->temporaries) > 0 || manifest_has_checkpoint(manifest);
}

static void manifest_wire(struct wire *wire, struct manifest *manifest) {
    uint8_t version = MANIFEST_VERSION;
    wire_u8(wire, &version);
    wire_require(wire, version == MANIFEST_VERSION);
    data_ref_wire(wire, &manifest->streams[STREAM_OUT], BLOB_BYTES_MAX);
    data_ref_wire(wire, &manifest->streams[STREAM_ERR], BLOB_BYTES_MAX);
    data_ref_wire(wire, &manifest->tree, TREE_BYTES_MAX);
    if (wire->reading ? !wire_has_more(wire) : !has_last_tree(manifest))
        return;
    data_ref_wire(wire, &manifest->temporaries, TREE_BYTES_MAX);
    if (data_ref_size(&manifest->temporaries) > 0)
        return;
    data_ref_wire(wire, &manifest->checkpoint, TREE_BYTES_MAX);
    data_ref_wire(wire, &manifest->checkpoint_ages, (uint64_t)AGE_BYTES * TREE_ENTRIES_MAX);
    wire_require(wire, manifest_has_checkpoint(manifest));
}

struct bytes manifest_write(struct manifest *manifest, uint8_t buffer[static MANIFEST_BYTES_MAX]) {
    struct wire wire = wire_writer(buffer, MANIFEST_BYTES_MAX);
    if (data_ref_size(&manifest->streams[STREAM_OUT]) > 0 ||
        data_ref_size(&manifest->streams[STREAM_ERR]) > 0 || data_ref_size(&manifest->tree) > 0 ||
        has_last_tree(manifest))
        manifest_wire(&wire, manifest);
    return wire_so_far(&wire);
}

static bool malformed(GError **error) {
    return files_fail(error, FILES_ERROR_INVALID, "the result is malformed, or from a newer souk");
}

bool manifest_read(const struct result *result, struct manifest *manifest, GError **error) {
    *manifest = (struct manifest){0};
    if (result->manifest.size == 0)
        return true;
    struct wire wire = wire_reader(result->manifest);
    manifest_wire(&wire, manifest);
    if (wire_complete(&wire) && result->manifest.size <= MANIFEST_BYTES_MAX)
        return true;
    *manifest = (struct manifest){0};
    return malformed(error);
}

uint64_t manifest_stored_bytes(const struct manifest *manifest) {
    return data_ref_stored_size(&manifest->streams[STREAM_OUT]) +
           data_ref_stored_size(&manifest->streams[STREAM_ERR]) +
           data_ref_stored_size(&manifest->tree) + data_ref_stored_size(&manifest->temporaries) +
           data_ref_stored_size(&manifest->checkpoint) +
           data_ref_stored_size(&manifest->checkpoint_ages);
}

struct id manifest_digest(const struct manifest *manifest, const struct result *result) {
    struct manifest compared = *manifest;
    compared.streams[STREAM_ERR] = compared.checkpoint = (struct data_ref){0};
    uint32_t code = result->code;
    uint8_t buffer[MANIFEST_BYTES_MAX + 16];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    wire_choice(&wire, result->outcome, OUTCOME_COUNT);
    wire_u32(&wire, &code);
    manifest_wire(&wire, &compared);
    return hash_of(wire_so_far(&wire));
}

uint64_t manifest_made(const struct manifest *manifest, char *const stream_names[STREAM_COUNT]) {
    struct manifest readable = *manifest;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (!stream_names[stream])
            readable.streams[stream] = (struct data_ref){0};
    uint8_t buffer[MANIFEST_BYTES_MAX];
    struct id digest = hash_of(manifest_write(&readable, buffer));
    uint64_t made;
    memcpy(&made, &digest, sizeof made);
    return MAX(GUINT64_FROM_LE(made), 1);
}

struct id manifest_checkpoint_digest(const struct manifest *manifest) {
    const struct data_ref *tree = &manifest->checkpoint;
    return tree->stored ? tree->blob.id : hash_of(tree->bytes);
}

static bool load_tree(const struct blobs *blobs, const struct public_key *buyer,
                      const struct data_ref *ref, GBytes **bytes, struct tree *tree,
                      GError **error) {
    if (data_ref_size(ref) == 0)
        return true;
    *bytes = data_ref_load(blobs, buyer, ref, error);
    return *bytes && (tree_read(bytes_of(*bytes), tree) || malformed(error));
}

bool contents_load(struct result_contents *contents, const struct blobs *blobs,
                   const struct public_key *buyer, const struct result *result, GError **error) {
    *contents = (struct result_contents){0};
    return manifest_read(result, &contents->manifest, error) &&
           load_tree(blobs, buyer, &contents->manifest.tree, &contents->tree_bytes, &contents->tree,
                     error) &&
           contents_load_checkpoint(contents, blobs, buyer, error);
}

bool contents_load_temporaries(struct result_contents *contents, const struct blobs *blobs,
                               const struct public_key *buyer, GError **error) {
    return load_tree(blobs, buyer, &contents->manifest.temporaries, &contents->temporaries_bytes,
                     &contents->temporaries, error);
}

bool contents_load_checkpoint(struct result_contents *contents, const struct blobs *blobs,
                              const struct public_key *buyer, GError **error) {
    return load_tree(blobs, buyer, &contents->manifest.checkpoint, &contents->checkpoint_bytes,
                     &contents->checkpoint, error);
}

void contents_clear(struct result_contents *contents) {
    tree_clear(&contents->tree);
    tree_clear(&contents->temporaries);
    tree_clear(&contents->checkpoint);
    g_clear_pointer(&contents->checkpoint_bytes, g_bytes_unref);
    g_clear_pointer(&contents->tree_bytes, g_bytes_unref);
    g_clear_pointer(&contents->temporaries_bytes, g_bytes_unref);
}

void contents_visit_checkpoint(const struct result_contents *contents, blob_visitor *visit,
                               void *owner) {
    const struct manifest *manifest = &contents->manifest;
    const struct data_ref *refs[] = {&manifest->streams[STREAM_OUT], &manifest->streams[STREAM_ERR],
                                     &manifest->checkpoint, &manifest->checkpoint_ages};
    for (size_t i = 0; i < G_N_ELEMENTS(refs); i++)
        if (refs[i]->stored)
            visit(owner, &refs[i]->blob);
    for (uint32_t i = 0; i < contents->checkpoint.blob_count; i++)
        visit(owner, &contents->checkpoint.blobs[i]);
}

struct tree_entry manifest_stream_entry(const struct manifest *manifest, enum stream stream,
                                        const struct blob **blob) {
    const struct data_ref *ref = &manifest->streams[stream];
    *blob = ref->stored ? &ref->blob : NULL;
    return (struct tree_entry){
        .kind = ENTRY_FILE,
        .path = stream == STREAM_OUT ? "stdout" : "stderr",
        .mode = STREAM_MODE,
        .data = (const char *)ref->bytes.data,
        .size = data_ref_size(ref),
    };
}

static int compare_with_entry(const void *path, const void *entry) {
    return path_order(path, ((const struct tree_entry *)entry)->path);
}

const struct tree_entry *outputs_find(const struct tree *tree, const char *path) {
    if (tree->entry_count == 0)
        return NULL;
    return bsearch(path, tree->entries, tree->entry_count, sizeof(struct tree_entry),
                   compare_with_entry);
}
