#include "files/package/tree.h"

enum { ENTRY_BYTES_MIN = 4 };

void string_wire(struct wire *wire, const char **text, size_t size_max) {
    struct bytes bytes = {(const uint8_t *)*text, wire->reading || !*text ? 0 : strlen(*text) + 1};
    wire_bytes(wire, &bytes, size_max);
    wire_require(wire,
                 bytes.size > 0 && strnlen((const char *)bytes.data, bytes.size) == bytes.size - 1);
    *text = wire->failed ? "" : (const char *)bytes.data;
}

static void content_wire(struct wire *wire, struct tree_entry *entry) {
    wire_u32(wire, &entry->blob);
    if (entry->blob != ENTRY_INLINE) {
        wire_u64(wire, &entry->offset);
        wire_u64(wire, &entry->size);
        return;
    }
    struct bytes content = {(const uint8_t *)entry->data, entry->size};
    wire_bytes(wire, &content, TREE_INLINE_BYTES_MAX);
    entry->data = (const char *)content.data;
    entry->size = content.size;
}

void entry_wire(struct wire *wire, struct tree_entry *entry) {
    entry->kind = wire_choice(wire, entry->kind, ENTRY_KIND_COUNT);
    entry->mode = wire_choice(wire, entry->mode, ACCESSPERMS + 1);
    string_wire(wire, &entry->path, ENTRY_PATH_SIZE);
    wire_require(wire, path_is_plain(entry->path));
    if (entry->kind == ENTRY_FILE)
        content_wire(wire, entry);
    if (entry->kind == ENTRY_LINK) {
        string_wire(wire, &entry->data, TREE_PATH_SIZE);
        wire_require(wire, entry->data[0] != '\0');
    }
}

/* Refuses a count of more items than the remaining bytes could hold. */
static uint32_t read_count(struct wire *wire, size_t item_bytes_min) {
    uint32_t count = 0;
    wire_u32(wire, &count);
    wire_require(wire, count <= MIN((wire->capacity - wire->used) / item_bytes_min,
                                    (size_t)TREE_ENTRIES_MAX));
    return wire->failed ? 0 : count;
}

static bool content_exists(const struct tree *tree, const struct tree_entry *entry) {
    if (entry->blob == ENTRY_INLINE)
        return true;
    if (entry->blob > tree->blob_count)
        return false;
    uint64_t size = tree->blobs[entry->blob - 1].size;
    return entry->offset <= size && entry->size <= size - entry->offset;
}

bool tree_read(struct bytes encoded, struct tree *tree) {
    *tree = (struct tree){0};
    if (encoded.size == 0)
        return true;
    struct wire wire = wire_reader(encoded);
    tree->blob_count = read_count(&wire, ID_BYTES);
    tree->blobs = g_new0(struct blob, tree->blob_count);
    for (uint32_t i = 0; i < tree->blob_count && !wire.failed; i++) {
        blob_wire(&wire, &tree->blobs[i]);
        tree->blob_bytes += tree->blobs[i].size;
    }
    tree->entry_count = read_count(&wire, ENTRY_BYTES_MIN);
    tree->entries = g_new0(struct tree_entry, tree->entry_count);
    for (uint32_t i = 0; i < tree->entry_count && !wire.failed; i++) {
        entry_wire(&wire, &tree->entries[i]);
        wire_require(&wire, content_exists(tree, &tree->entries[i]));
    }
    return wire_complete(&wire) && tree->blob_count <= tree->entry_count;
}

void tree_clear(struct tree *tree) {
    g_free(tree->blobs);
    g_free(tree->entries);
    *tree = (struct tree){0};
}

GBytes *tree_write(struct blob *blobs, uint32_t blob_count, uint32_t entry_count,
                   struct bytes entries) {
    size_t capacity = (blob_count + 1) * sizeof(struct blob) + entries.size;
    struct wire wire = wire_writer(g_malloc(capacity), capacity);
    wire_u32(&wire, &blob_count);
    for (uint32_t i = 0; i < blob_count; i++)
        blob_wire(&wire, &blobs[i]);
    wire_u32(&wire, &entry_count);
    if (entries.size > 0)
        wire_raw(&wire, (void *)entries.data, entries.size);
    return g_bytes_new_take(wire.start, wire.used);
}

const struct blob *tree_blob_of(const struct tree *tree, const struct tree_entry *entry) {
    return entry->blob == ENTRY_INLINE ? NULL : &tree->blobs[entry->blob - 1];
}

static bool name_is(const char *name, size_t size, const char *text) {
    return size == strlen(text) && memcmp(name, text, size) == 0;
}

bool path_is_plain(const char *path) {
    if (*path == '\0')
        return true;
    for (;; path++) {
        size_t size = strcspn(path, "/");
        if (size == 0 || size > TREE_NAME_BYTES_MAX || name_is(path, size, ".") ||
            name_is(path, size, ".."))
            return false;
        path += size;
        if (*path == '\0')
            return true;
    }
}

static int rank(char byte) {
    return byte == '\0' ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int path_order(const char *a, const char *b) {
    while (*a != '\0' && *a == *b)
        a++, b++;
    return rank(*a) - rank(*b);
}

bool path_is_below(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && path[size] == '/';
}

char *path_join(const char *folder, const char *name) {
    return g_strconcat(folder, *folder && *name ? "/" : "", name, NULL);
}

bool link_stays_inside(const char *path, const char *target) {
    int depth = 0;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        depth++;
    /* After a name, which may itself be a link, ".." could lead anywhere. */
    bool named = false;
    if (*target == '/')
        return false;
    for (size_t size; *target != '\0'; target += size + (target[size] == '/')) {
        size = strcspn(target, "/");
        if (!name_is(target, size, ".."))
            named |= size > 0 && !name_is(target, size, ".");
        else if (named || --depth < 0)
            return false;
    }
    return true;
}
