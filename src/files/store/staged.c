#include "files/store/staged.h"

#include <errno.h>
#include <fcntl.h>

struct staged_blobs {
    GMutex lock;
    GTree *blobs;
};

static int staged_order(const void *a, const void *b) {
    const struct staged_blob *left = a, *right = b;
    int order = blob_key_order(&left->key, &right->key, NULL);
    return order != 0 ? order : strcmp(left->name, right->name);
}

struct staged_blobs *staged_blobs_new(void) {
    struct staged_blobs *all = g_new(struct staged_blobs, 1);
    g_mutex_init(&all->lock);
    all->blobs = g_tree_new(staged_order);
    return all;
}

void staged_blobs_free(struct staged_blobs *all) {
    g_assert(g_tree_nnodes(all->blobs) == 0);
    g_tree_unref(all->blobs);
    g_mutex_clear(&all->lock);
    g_free(all);
}

void staged_blobs_add(struct staged_blobs *all, const struct staged_blob *blob) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    g_tree_insert(all->blobs, (void *)blob, NULL);
}

void staged_blobs_remove(struct staged_blobs *all, const struct staged_blob *blob) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    g_tree_remove(all->blobs, blob);
}

int staged_blobs_open(struct staged_blobs *all, int folder, const struct blob_key *key) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    for (GTreeNode *node = g_tree_lower_bound(all->blobs, &(struct staged_blob){.key = *key}); node;
         node = g_tree_node_next(node)) {
        const struct staged_blob *blob = g_tree_node_key(node);
        if (blob_key_order(&blob->key, key, NULL) != 0)
            break;
        int file = openat(folder, blob->name, O_RDONLY | O_CLOEXEC);
        if (file >= 0 || errno != ENOENT)
            return file;
    }
    errno = ENOENT;
    return -1;
}
