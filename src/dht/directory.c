#include "dht/directory.h"

#include <glib.h>

struct own_directory {
    struct directory directory;
    uint32_t *holds; /* By handle; 0 if it is free. */
    uint32_t size;
};

static contact_handle hold(struct directory *directory, const struct contact *contact) {
    struct own_directory *own = (struct own_directory *)directory;
    contact_handle vacant = own->size;
    for (contact_handle handle = 0; handle < own->size; handle++) {
        if (own->holds[handle] == 0) {
            vacant = handle;
        } else if (contact_equal(&directory->contacts[handle], contact)) {
            own->holds[handle]++;
            return handle;
        }
    }
    struct contact copy = *contact;
    if (vacant == own->size) {
        own->size++;
        own->holds = g_renew(uint32_t, own->holds, own->size);
        directory->contacts = g_renew(struct contact, directory->contacts, own->size);
    }
    own->holds[vacant] = 1;
    directory->contacts[vacant] = copy;
    return vacant;
}

static void release(struct directory *directory, contact_handle handle) {
    ((struct own_directory *)directory)->holds[handle]--;
}

struct directory *directory_new(void) {
    struct own_directory *own = g_new(struct own_directory, 1);
    *own = (struct own_directory){.directory = {.hold = hold, .release = release}};
    return &own->directory;
}

void directory_free(struct directory *directory) {
    if (!directory)
        return;
    g_free(((struct own_directory *)directory)->holds);
    g_free(directory->contacts);
    g_free(directory);
}

size_t directory_count(const struct directory *directory) {
    const struct own_directory *own = (const struct own_directory *)directory;
    size_t count = 0;
    for (contact_handle handle = 0; handle < own->size; handle++)
        count += own->holds[handle] > 0;
    return count;
}
