#include "runner/folders.h"

#include "files/disk.h"
#include "files/files.h"
#include "runner/docket.h"

struct folders {
    struct files *files;
    const struct site *site;
    GArray *spare;
    GQueue removals;
    bool closed;
};

struct removal {
    GList link;
    struct folders *folders;
    struct folder folder;
    int overlay;
};

static void remove_now(void *owner) {
    struct removal *removal = owner;
    disk_close(&removal->overlay); /* This unmounts it, which can take a while. */
    removal->overlay = -1;
    folder_remove(&removal->folder, removal->folders->site);
}

static void removal_free(void *owner) {
    struct removal *removal = owner;
    g_queue_unlink(&removal->folders->removals, &removal->link);
    g_free(removal);
}

void folders_give_back(struct folders *folders, struct folder *folder, bool untouched,
                       int overlay) {
    if (!folder->name[0])
        return;
    if (untouched) {
        g_array_append_val(folders->spare, *folder);
    } else {
        struct removal *removal = g_new(struct removal, 1);
        *removal = (struct removal){{.data = removal}, folders, *folder, overlay};
        g_queue_push_tail_link(&folders->removals, &removal->link);
        if (folders->closed)
            remove_now(removal);
        else
            files_work(folders->files, remove_now, removal_free, removal);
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
            folders_give_back(folders, &left, false, -1);
    }
    return folders;
}

void folders_close(struct folders *folders) {
    folders->closed = true;
}

void folders_free(struct folders *folders) {
    if (!folders)
        return;
    for (struct folder folder; folders_take(folders, &folder);)
        folder_remove(&folder, folders->site);
    for (GList *link; (link = g_queue_pop_head_link(&folders->removals));) {
        remove_now(link->data);
        g_free(link->data);
    }
    g_array_unref(folders->spare);
    g_free(folders);
}
