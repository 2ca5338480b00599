#include "dht/directory.h"

#include <glib.h>

struct entry {
    struct contact contact;
    contact_handle handle;
    uint32_t holds;
};

struct directory {
    const struct crypto_driver *crypto;
    void *context;
    GTree *by_contact;
    GPtrArray *by_handle;
    GArray *unused_handles;
};

static int contact_order(const void *left, const void *right, void *unused) {
    const struct contact *a = left, *b = right;
    int order = id_order(&a->key, &b->key, unused);
    if (order == 0)
        order = memcmp(a->address.ip, b->address.ip, sizeof a->address.ip);
    return order != 0 ? order : a->address.port - b->address.port;
}

struct directory *directory_new(const struct crypto_driver *crypto, void *context) {
    struct directory *directory = g_new(struct directory, 1);
    *directory = (struct directory){
        .crypto = crypto,
        .context = context,
        .by_contact = g_tree_new_full(contact_order, NULL, NULL, g_free),
        .by_handle = g_ptr_array_new(),
        .unused_handles = g_array_new(false, false, sizeof(contact_handle)),
    };
    return directory;
}

void directory_free(struct directory *directory) {
    if (!directory)
        return;
    g_tree_destroy(directory->by_contact);
    g_ptr_array_unref(directory->by_handle);
    g_array_unref(directory->unused_handles);
    g_free(directory);
}

static contact_handle take_handle(struct directory *directory) {
    GArray *unused = directory->unused_handles;
    if (unused->len == 0) {
        g_ptr_array_add(directory->by_handle, NULL);
        return directory->by_handle->len - 1;
    }
    contact_handle handle = g_array_index(unused, contact_handle, unused->len - 1);
    g_array_set_size(unused, unused->len - 1);
    return handle;
}

contact_handle directory_hold(struct directory *directory, const struct public_key *key,
                              const struct address *address) {
    struct contact contact = {.key = *key, .address = *address};
    struct entry *entry = g_tree_lookup(directory->by_contact, &contact);
    if (!entry) {
        directory->crypto->peer_id(directory->context, key, &contact.id);
        entry = g_new(struct entry, 1);
        *entry = (struct entry){.contact = contact, .handle = take_handle(directory)};
        directory->by_handle->pdata[entry->handle] = entry;
        g_tree_insert(directory->by_contact, &entry->contact, entry);
    }
    entry->holds++;
    return entry->handle;
}

void directory_release(struct directory *directory, contact_handle handle) {
    struct entry *entry = directory->by_handle->pdata[handle];
    if (--entry->holds > 0)
        return;
    directory->by_handle->pdata[handle] = NULL;
    g_array_append_val(directory->unused_handles, handle);
    g_tree_remove(directory->by_contact, &entry->contact);
}

const struct contact *directory_contact(const struct directory *directory, contact_handle handle) {
    const struct entry *entry = directory->by_handle->pdata[handle];
    return &entry->contact;
}

size_t directory_count(const struct directory *directory) {
    return (size_t)g_tree_nnodes(directory->by_contact);
}
