#include "files/sweep.h"

#include "files/disk.h"
#include "files/manifest.h"
#include "files/package.h"
#include "files/state.h"

#include <fcntl.h>

/* A stored package body or output tree, which names further blobs. */
struct list {
    struct blob_key key;
    bool is_body;
};

struct sweep {
    struct files *files;
    int64_t before_wall_us;
    GTree *live;
    GArray *lists;
    GError *error; /* Something live could not be read, so nothing is known to be dead. */
};

struct sweep *sweep_begin(struct files *files, int64_t grace_us) {
    /* A buyer saves a page of results only once the slowest of their copies has come. */
    const int64_t *oldest_copy_us = g_queue_peek_head(&files->copies);
    int64_t now_us = g_get_real_time();
    struct sweep *sweep = g_new(struct sweep, 1);
    *sweep = (struct sweep){
        .files = files,
        .before_wall_us = (oldest_copy_us ? MIN(*oldest_copy_us, now_us) : now_us) - grace_us,
        .live = g_tree_new_full(blob_key_order, NULL, g_free, NULL),
        .lists = g_array_new(false, false, sizeof(struct list)),
    };
    return sweep;
}

void sweep_abandon(struct sweep *sweep) {
    g_tree_unref(sweep->live);
    g_array_unref(sweep->lists);
    g_clear_error(&sweep->error);
    g_free(sweep);
}

static void mark(struct sweep *sweep, const struct public_key *buyer, const struct blob *blob) {
    struct blob_key key = {*buyer, blob->id};
    g_tree_insert(sweep->live, g_memdup2(&key, sizeof key), sweep);
}

static void mark_list(struct sweep *sweep, const struct public_key *buyer, struct bytes list,
                      bool is_body) {
    struct tree tree;
    tree_read(is_body ? package_tree_bytes(list) : list, &tree);
    for (uint32_t i = 0; i < tree.blob_count; i++)
        mark(sweep, buyer, &tree.blobs[i]);
    tree_clear(&tree);
}

static void mark_piece(struct sweep *sweep, const struct public_key *buyer,
                       const struct piece *piece, bool is_body) {
    if (!piece->stored) {
        mark_list(sweep, buyer, piece->bytes, is_body);
        return;
    }
    mark(sweep, buyer, &piece->blob);
    g_array_append_vals(sweep->lists, &(struct list){{*buyer, piece->blob.id}, is_body}, 1);
}

void sweep_keep_package(struct sweep *sweep, const struct public_key *buyer,
                        const struct id *package) {
    GBytes *head = sweep->files->host.get_head(sweep->files->context, package);
    struct package read = {0};
    if (head && package_read_head(&read, head, &(struct blob_key){*buyer, *package}, NULL))
        mark_piece(sweep, buyer, &read.body_piece, true);
    package_clear(&read);
}

void sweep_keep_result(struct sweep *sweep, const struct public_key *buyer,
                       const struct result *result) {
    struct manifest manifest;
    manifest_read(result, &manifest, NULL);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (manifest.streams[stream].stored)
            mark(sweep, buyer, &manifest.streams[stream].blob);
    mark_piece(sweep, buyer, &manifest.tree, false);
}

static void mark_stored_lists(struct sweep *sweep) {
    const struct blobs *blobs = &sweep->files->blobs;
    for (unsigned i = 0; i < sweep->lists->len && blobs_carry_on(blobs, NULL, &sweep->error); i++) {
        const struct list *list = &g_array_index(sweep->lists, struct list, i);
        uint64_t size;
        if (!blobs_find_kept(blobs, &list->key, &size)) /* A result that was not taken. */
            continue;
        g_autoptr(GBytes) bytes = blobs_map(blobs, &list->key, &sweep->error);
        if (!bytes)
            return;
        mark_list(sweep, &list->key.buyer, bytes_of(bytes), list->is_body);
    }
}

static void clear_dead(void *owner) {
    struct sweep *sweep = owner;
    struct blobs *blobs = &sweep->files->blobs;
    mark_stored_lists(sweep);
    g_autoptr(GPtrArray) names = sweep->error ? NULL : disk_list(blobs->kept);
    if (!names)
        return;
    uint64_t kept_before = blobs->kept_bytes, others_before = blobs->others_bytes;
    uint64_t kept = 0, others = 0;
    for (unsigned i = 0; i < names->len && !blobs->closing; i++) {
        const char *name = names->pdata[i];
        struct blob_key key;
        struct stat status;
        if (!blob_key_from_name(name, &key) || fstatat(blobs->kept, name, &status, 0) != 0 ||
            (sweep->before_wall_us > 0 && !g_tree_lookup(sweep->live, &key) &&
             blobs_drop(blobs, name, sweep->before_wall_us)))
            continue;
        kept += status.st_size;
        others += public_key_equal(&key.buyer, &blobs->self) ? 0 : status.st_size;
    }
    /* By difference, since other threads go on adding. */
    blobs->kept_bytes += kept - kept_before;
    blobs->others_bytes += others - others_before;
}

static void run_sweep(void *owner) {
    GMutex *one_at_a_time = &((struct sweep *)owner)->files->sweeping;
    g_mutex_lock(one_at_a_time);
    clear_dead(owner);
    g_mutex_unlock(one_at_a_time);
}

static void on_swept(void *owner) {
    struct sweep *sweep = owner;
    if (sweep->error && sweep->error->code != FILES_ERROR_BROKEN)
        g_warning("old files were not cleared: %s", sweep->error->message);
    sweep_abandon(sweep);
}

void sweep_finish(struct sweep *sweep) {
    workers_run(sweep->files->workers, PACE_LONG, run_sweep, on_swept, sweep);
}

void sweep_count(struct files *files) {
    struct sweep *sweep = sweep_begin(files, 0);
    sweep->before_wall_us = 0;
    sweep_finish(sweep);
}
