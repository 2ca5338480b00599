#include "run/runner/folder_pool.h"

#include "files/files.h"
#include "files/store/disk.h"
#include "run/slurm/spool.h"

struct folder_pool {
    struct files *files;
    const struct run_area *area;
    GArray *spare;
    GQueue cleanups;
    bool closed;
};

struct folder_cleanup {
    GList link;
    struct folder_pool *pool;
    struct run_folder folder;
    unsigned clean;
    int overlay;
};

static void clear_now(void *owner) {
    struct folder_cleanup *cleanup = owner;
    const struct run_area *area = cleanup->pool->area;
    disk_close(&cleanup->overlay); /* This unmounts it, which can take a while. */
    cleanup->overlay = -1;
    if (cleanup->clean == CLEAN_NONE || !folder_renew(&cleanup->folder, area, cleanup->clean))
        folder_remove(&cleanup->folder, area);
}

static void on_cleared(void *owner) {
    g_autofree struct folder_cleanup *cleanup = owner;
    g_queue_unlink(&cleanup->pool->cleanups, &cleanup->link);
    if (cleanup->folder.name[0])
        g_array_append_val(cleanup->pool->spare, cleanup->folder);
}

void folder_pool_give_back(struct folder_pool *pool, struct run_folder *folder, unsigned clean,
                           int overlay) {
    if (!folder->name[0])
        return;
    if (clean == CLEAN_ALL) {
        g_array_append_val(pool->spare, *folder);
    } else {
        struct folder_cleanup *cleanup = g_new(struct folder_cleanup, 1);
        *cleanup = (struct folder_cleanup){{.data = cleanup}, pool, *folder, clean, overlay};
        g_queue_push_tail_link(&pool->cleanups, &cleanup->link);
        if (!pool->closed)
            files_work(pool->files, clear_now, on_cleared, cleanup);
    }
    folder->name[0] = '\0';
}

bool folder_pool_take(struct folder_pool *pool, struct run_folder *folder) {
    if (pool->spare->len == 0)
        return false;
    *folder = g_array_index(pool->spare, struct run_folder, pool->spare->len - 1);
    g_array_set_size(pool->spare, pool->spare->len - 1);
    return true;
}

struct folder_pool *folder_pool_new(struct files *files, const struct run_area *area) {
    struct folder_pool *pool = g_new0(struct folder_pool, 1);
    pool->files = files;
    pool->area = area;
    pool->spare = g_array_new(false, false, sizeof(struct run_folder));
    g_autoptr(GDir) listing = g_dir_open(area->runs, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        struct run_folder left;
        if (g_strlcpy(left.name, name, sizeof left.name) < sizeof left.name &&
            !slurm_spool_has(area->home, name, NULL))
            folder_pool_give_back(pool, &left, CLEAN_NONE, -1);
    }
    return pool;
}

void folder_pool_close(struct folder_pool *pool) {
    pool->closed = true;
}

void folder_pool_free(struct folder_pool *pool) {
    if (!pool)
        return;
    while (pool->cleanups.head) {
        struct folder_cleanup *cleanup = pool->cleanups.head->data;
        cleanup->clean = CLEAN_NONE;
        clear_now(cleanup);
        on_cleared(cleanup);
    }
    for (struct run_folder folder; folder_pool_take(pool, &folder);)
        folder_remove(&folder, pool->area);
    g_array_unref(pool->spare);
    g_free(pool);
}
