#include "files/transfer/awaited_blobs.h"

struct awaited_blobs {
    const struct blobs *blobs;
    GTree *by_key;
    void (*on_change)(void *owner);
    void *watcher;
};

struct awaited_blob {
    struct blob_key key;
    struct file_origin origin;
    unsigned additions;
    bool looked_for, found; /* In the store, as when another retrieval has brought it. */
};

struct awaited_blobs *awaited_blobs_new(const struct blobs *blobs) {
    struct awaited_blobs awaited = {.blobs = blobs,
                                    .by_key = g_tree_new_full(blob_key_order, NULL, NULL, g_free)};
    return g_memdup2(&awaited, sizeof awaited);
}

void awaited_blobs_free(struct awaited_blobs *awaited) {
    g_tree_unref(awaited->by_key);
    g_free(awaited);
}

static void tell_watcher(const struct awaited_blobs *awaited) {
    if (awaited->on_change)
        awaited->on_change(awaited->watcher);
}

void awaited_blobs_add(struct awaited_blobs *awaited, const struct blob_key *key,
                       const struct file_origin *origin) {
    struct awaited_blob *blob = g_tree_lookup(awaited->by_key, key);
    if (!blob) {
        blob = g_memdup2(&(struct awaited_blob){.key = *key}, sizeof *blob);
        g_tree_insert(awaited->by_key, &blob->key, blob);
    }
    blob->origin = *origin;
    blob->additions++;
}

void awaited_blobs_remove(struct awaited_blobs *awaited, const struct blob_key *key,
                          bool has_come) {
    struct awaited_blob *blob = g_tree_lookup(awaited->by_key, key);
    blob->found |= has_come;
    if (--blob->additions > 0)
        return;
    g_tree_remove(awaited->by_key, key);
    tell_watcher(awaited);
}

void awaited_blobs_note_bytes(struct awaited_blobs *awaited, const struct blob_key *key) {
    if (awaited_blobs_has(awaited, key))
        tell_watcher(awaited);
}

bool awaited_blobs_has(struct awaited_blobs *awaited, const struct blob_key *key) {
    struct awaited_blob *blob = g_tree_lookup(awaited->by_key, key);
    if (blob && !blob->looked_for) {
        blob->looked_for = true;
        blob->found |= blobs_find(awaited->blobs, key, &(uint64_t){0}) >= 0;
    }
    return blob && !blob->found;
}

const struct file_origin *awaited_blobs_origin(const struct awaited_blobs *awaited,
                                               const struct blob_key *key) {
    const struct awaited_blob *blob = g_tree_lookup(awaited->by_key, key);
    return blob ? &blob->origin : NULL;
}

void awaited_blobs_watch(struct awaited_blobs *awaited, void (*on_change)(void *owner),
                         void *owner) {
    awaited->on_change = on_change;
    awaited->watcher = owner;
}
