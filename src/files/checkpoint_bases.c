#include "files/checkpoint_bases.h"

/* A manifest takes at most 16 KiB. Past this many, the oldest is forgotten. */
enum { BASES_MAX = 4096 };

struct checkpoint_base {
    struct base_key {
        struct id job;
        uint32_t task;
    } key;
    GBytes *manifest;
    GList by_age;
};

struct checkpoint_bases {
    GTree *by_key;
    GQueue by_age; /* The newest first. */
};

static int key_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct base_key));
}

static void free_base(void *item) {
    g_autofree struct checkpoint_base *base = item;
    g_bytes_unref(base->manifest);
}

struct checkpoint_bases *checkpoint_bases_new(void) {
    struct checkpoint_bases *bases = g_new0(struct checkpoint_bases, 1);
    bases->by_key = g_tree_new_full(key_order, NULL, NULL, free_base);
    return bases;
}

void checkpoint_bases_free(struct checkpoint_bases *bases) {
    g_tree_unref(bases->by_key);
    g_free(bases);
}

static void forget(struct checkpoint_bases *bases, struct checkpoint_base *base) {
    g_queue_unlink(&bases->by_age, &base->by_age);
    g_tree_remove(bases->by_key, &base->key);
}

void checkpoint_bases_note(struct checkpoint_bases *bases, const struct id *job, uint32_t task,
                           const struct result *checkpoint) {
    if (!checkpoint->has_checkpoint || chunk_count(checkpoint->file_bytes) < 2)
        return;
    struct checkpoint_base *base = g_tree_lookup(bases->by_key, &(struct base_key){*job, task});
    if (base || bases->by_age.length == BASES_MAX)
        forget(bases, base ? base : g_queue_peek_tail(&bases->by_age));
    base = g_new(struct checkpoint_base, 1);
    *base =
        (struct checkpoint_base){{*job, task},
                                 g_bytes_new(checkpoint->manifest.data, checkpoint->manifest.size),
                                 {.data = base}};
    g_tree_insert(bases->by_key, &base->key, base);
    g_queue_push_head_link(&bases->by_age, &base->by_age);
}

GBytes *checkpoint_bases_find(const struct checkpoint_bases *bases, const struct id *job,
                              uint32_t task) {
    const struct checkpoint_base *base =
        g_tree_lookup(bases->by_key, &(struct base_key){*job, task});
    return base ? g_bytes_ref(base->manifest) : NULL;
}

void checkpoint_base_load(struct result_contents *base, const struct blobs *blobs,
                          const struct public_key *buyer, GBytes *manifest) {
    if (manifest && !contents_load(base, blobs, buyer,
                                   &(struct result){.manifest = bytes_of(manifest)}, NULL)) {
        contents_clear(base);
        *base = (struct result_contents){0};
    }
}

static bool add_ref(struct retrieval *retrieval, const struct data_ref *ref,
                    const struct data_ref *base) {
    if (ref->stored)
        retrieval_add_version(retrieval, &ref->blob, base->stored ? &base->blob : NULL);
    return ref->stored;
}

static bool add_tree(struct retrieval *retrieval, const struct tree *tree,
                     const struct tree *base) {
    const struct blob **earlier = g_new0(const struct blob *, tree->blob_count);
    for (uint32_t i = 0; base->blob_count > 0 && i < tree->entry_count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        const struct tree_entry *old =
            tree_blob_of(tree, entry) ? outputs_find(base, entry->path) : NULL;
        if (old)
            earlier[entry->blob - 1] = tree_blob_of(base, old);
    }
    for (uint32_t i = 0; i < tree->blob_count; i++)
        retrieval_add_version(retrieval, &tree->blobs[i], earlier[i]);
    g_free(earlier);
    return tree->blob_count > 0;
}

bool retrieval_add_contents(struct retrieval *retrieval, const struct result_contents *contents,
                            bool with_outputs, const struct result_contents *base) {
    const struct manifest *manifest = &contents->manifest;
    bool any = add_ref(retrieval, &manifest->checkpoint_ages, &base->manifest.checkpoint_ages);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        any |= add_ref(retrieval, &manifest->streams[stream], &base->manifest.streams[stream]);
    any |= add_tree(retrieval, &contents->checkpoint, &base->checkpoint);
    return (with_outputs && add_tree(retrieval, &contents->tree, &base->checkpoint)) || any;
}
