#include "files/store/hash_lists.h"

#include "files/store/chunk_hashes.h"
#include "files/store/disk.h"
#include "files/store/hash.h"

#include <fcntl.h>
#include <unistd.h>

struct hash_list {
    struct blob_key key;
    GBytes *hashes;
    GList use;
};

struct hash_lists {
    int folder;
    GMutex lock;
    GTree *by_key;
    GQueue by_use; /* The least recently used is first. */
    size_t bytes;
};

static void free_list(void *item) {
    struct hash_list *list = item;
    g_bytes_unref(list->hashes);
    g_free(list);
}

struct hash_lists *hash_lists_new(int folder) {
    struct hash_lists *lists = g_new(struct hash_lists, 1);
    *lists = (struct hash_lists){.folder = folder,
                                 .by_key = g_tree_new_full(blob_key_order, NULL, NULL, free_list)};
    g_mutex_init(&lists->lock);
    return lists;
}

void hash_lists_free(struct hash_lists *lists) {
    g_tree_unref(lists->by_key);
    g_mutex_clear(&lists->lock);
    g_free(lists);
}

static size_t memory_of(const struct hash_list *list) {
    enum { OVERHEAD_BYTES = 256 };
    return g_bytes_get_size(list->hashes) + OVERHEAD_BYTES;
}

static void forget(struct hash_lists *lists, struct hash_list *list) {
    lists->bytes -= memory_of(list);
    g_queue_unlink(&lists->by_use, &list->use);
    g_tree_remove(lists->by_key, &list->key);
}

void hash_lists_put(struct hash_lists *lists, const struct blob_key *key, GBytes *hashes) {
    if (g_bytes_get_size(hashes) == 0)
        return;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lists->lock);
    struct hash_list *list = g_tree_lookup(lists->by_key, key);
    if (list)
        forget(lists, list);
    list = g_new(struct hash_list, 1);
    *list = (struct hash_list){*key, g_bytes_ref(hashes), {.data = list}};
    lists->bytes += memory_of(list);
    while (lists->bytes > HASH_LISTS_MEMORY_BYTES && lists->by_use.head)
        forget(lists, lists->by_use.head->data);
    g_tree_insert(lists->by_key, &list->key, list);
    g_queue_push_tail_link(&lists->by_use, &list->use);
}

GBytes *hash_lists_get(struct hash_lists *lists, const struct blob_key *key) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lists->lock);
    struct hash_list *list = g_tree_lookup(lists->by_key, key);
    if (!list)
        return NULL;
    g_queue_unlink(&lists->by_use, &list->use);
    g_queue_push_tail_link(&lists->by_use, &list->use);
    return g_bytes_ref(list->hashes);
}

/* A saved list is followed by this, so that one that a crash left incomplete is not believed. */
static struct id checksum_of(const struct blob_key *key, struct bytes hashes) {
    const struct id parts[] = {key->id, hash_of(hashes)};
    return hash_of((struct bytes){(const uint8_t *)parts, sizeof parts});
}

void hash_lists_save(struct hash_lists *lists, const struct blob_key *key, uint64_t blob_size) {
    if (blob_size < HASH_LISTS_SAVED_BLOB_BYTES_MIN)
        return;
    g_autoptr(GBytes) hashes = hash_lists_get(lists, key);
    if (!hashes)
        return;
    char name[BLOB_NAME_SIZE];
    struct id checksum = checksum_of(key, bytes_of(hashes));
    /* Threads that race here write the same bytes. */
    CLOSING int file =
        openat(lists->folder, blob_name(key, name), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || !disk_write(file, bytes_of(hashes)) ||
        !disk_write(file, (struct bytes){checksum.bytes, sizeof checksum.bytes}))
        hash_lists_delete(lists, key);
}

GBytes *hash_lists_load(struct hash_lists *lists, const struct blob_key *key, uint64_t blob_size) {
    char name[BLOB_NAME_SIZE];
    CLOSING int file = openat(lists->folder, blob_name(key, name), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    size_t size = chunk_hashes_size(blob_size);
    g_autofree uint8_t *saved = g_malloc(size + sizeof(struct id));
    if (disk_read(file, saved, size + sizeof(struct id), 0) != (ssize_t)(size + sizeof(struct id)))
        return NULL;
    struct id checksum = checksum_of(key, (struct bytes){saved, size});
    if (memcmp(saved + size, checksum.bytes, sizeof checksum.bytes) != 0)
        return NULL;
    GBytes *hashes = g_bytes_new_take(g_steal_pointer(&saved), size);
    hash_lists_put(lists, key, hashes);
    return hashes;
}

void hash_lists_delete(struct hash_lists *lists, const struct blob_key *key) {
    char name[BLOB_NAME_SIZE];
    unlinkat(lists->folder, blob_name(key, name), 0);
}
