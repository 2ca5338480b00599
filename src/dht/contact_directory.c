#include "dht/contact_directory.h"

#include <glib.h>

struct private_directory {
    struct contact_directory directory;
    uint32_t *holds; /* Reference counts, by handle. 0 marks a free handle. */
    uint32_t size;
};

static contact_handle hold(struct contact_directory *directory, const struct contact *contact) {
    struct private_directory *own = (struct private_directory *)directory;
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

static void release(struct contact_directory *directory, contact_handle handle) {
    ((struct private_directory *)directory)->holds[handle]--;
}

struct contact_directory *contact_directory_new(void) {
    struct private_directory *own = g_new(struct private_directory, 1);
    *own = (struct private_directory){.directory = {.hold = hold, .release = release}};
    return &own->directory;
}

void contact_directory_free(struct contact_directory *directory) {
    if (!directory)
        return;
    g_free(((struct private_directory *)directory)->holds);
    g_free(directory->contacts);
    g_free(directory);
}

size_t contact_directory_count(const struct contact_directory *directory) {
    const struct private_directory *own = (const struct private_directory *)directory;
    size_t count = 0;
    for (contact_handle handle = 0; handle < own->size; handle++)
        count += own->holds[handle] > 0;
    return count;
}
