#include "run/runner/folders.h"

#include "files/disk.h"
#include "files/files.h"
#include "run/runner/docket.h"

struct folders {
    struct files *files;
    const struct site *site;
    GArray *spare;
    GQueue clearances;
    bool closed;
};

struct clearance {
    GList link;
    struct folders *folders;
    struct folder folder;
    unsigned clean;
    int overlay;
};

static void clear_now(void *owner) {
    struct clearance *clearance = owner;
    const struct site *site = clearance->folders->site;
    disk_close(&clearance->overlay); /* This unmounts it, which can take a while. */
    clearance->overlay = -1;
    if (clearance->clean == CLEAN_NONE || !folder_renew(&clearance->folder, site, clearance->clean))
        folder_remove(&clearance->folder, site);
}

static void on_cleared(void *owner) {
    g_autofree struct clearance *clearance = owner;
    g_queue_unlink(&clearance->folders->clearances, &clearance->link);
    if (clearance->folder.name[0])
        g_array_append_val(clearance->folders->spare, clearance->folder);
}

void folders_give_back(struct folders *folders, struct folder *folder, unsigned clean,
                       int overlay) {
    if (!folder->name[0])
        return;
    if (clean == CLEAN_ALL) {
        g_array_append_val(folders->spare, *folder);
    } else {
        struct clearance *clearance = g_new(struct clearance, 1);
        *clearance = (struct clearance){{.data = clearance}, folders, *folder, clean, overlay};
        g_queue_push_tail_link(&folders->clearances, &clearance->link);
        if (!folders->closed)
            files_work(folders->files, clear_now, on_cleared, clearance);
    }
    folder->name[0] = '\0';
}

bool folders_take(struct folders *folders, struct folder *folder) {
    if (folders->spare->len == 0)
        return false;
    *folder = g_array_index(folders->spare, struct folder, folders->spare->len - 1);
    g_array_set_size(folders->spare, folders->spare->len - 1);
    return true;
}

struct folders *folders_new(struct files *files, const struct site *site) {
    struct folders *folders = g_new0(struct folders, 1);
    folders->files = files;
    folders->site = site;
    folders->spare = g_array_new(false, false, sizeof(struct folder));
    g_autoptr(GDir) listing = g_dir_open(site->runs, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        struct folder left;
        if (g_strlcpy(left.name, name, sizeof left.name) < sizeof left.name &&
            !docket_has(site->home, name, NULL))
            folders_give_back(folders, &left, CLEAN_NONE, -1);
    }
    return folders;
}

void folders_close(struct folders *folders) {
    folders->closed = true;
}

void folders_free(struct folders *folders) {
    if (!folders)
        return;
    while (folders->clearances.head) {
        struct clearance *clearance = folders->clearances.head->data;
        clearance->clean = CLEAN_NONE;
        clear_now(clearance);
        on_cleared(clearance);
    }
    for (struct folder folder; folders_take(folders, &folder);)
        folder_remove(&folder, folders->site);
    g_array_unref(folders->spare);
    g_free(folders);
}
