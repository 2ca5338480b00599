#include "files/sweep.h"

#include "files/collect.h"
#include "files/package/manifest.h"
#include "files/package/package.h"
#include "files/parts.h"
#include "files/store/disk.h"
#include "files/store/pins.h"
#include "files/store/room.h"

#include <fcntl.h>

/* A file's times come from a clock that lags by a tick. */
#define CLOCK_LAG_US (20 * MILLISECOND_US)

/* A stored package body or output tree, which names further blobs. */
struct stored_list {
    struct blob_key key;
    bool is_body;
};

struct sweep {
    struct files *files;
    int64_t before_wall_us, graceless_before_wall_us;
    bool short_of_room, deleted_any;
    void (*done)(void *owner, bool deleted_any);
    void *owner;
    GTree *live;
    GArray *lists;
    GError *error; /* Something live could not be read, so nothing is known to be dead. */
};

struct sweep *sweep_begin(struct files *files, int64_t grace_us) {
    /* A buyer or standby saves a page of changes only once the slowest of its copies has come. */
    int64_t copying_since_us = collections_oldest_copy_wall_us(files->collections);
    int64_t now_us = MIN(g_get_real_time(), copying_since_us);
    bool short_of_room = room_is_short(files->room);
    struct sweep *sweep = g_new(struct sweep, 1);
    *sweep = (struct sweep){
        .files = files,
        .before_wall_us = now_us - (short_of_room ? MIN(grace_us, FILES_SHORT_GRACE_US) : grace_us),
        .graceless_before_wall_us = copying_since_us - CLOCK_LAG_US,
        .short_of_room = short_of_room,
        .live = g_tree_new_full(blob_key_order, NULL, g_free, NULL),
        .lists = g_array_new(false, false, sizeof(struct stored_list)),
    };
    pin_table_begin_sweep(files->blobs.pins);
    return sweep;
}

void sweep_abandon(struct sweep *sweep) {
    pin_table_end_sweep(sweep->files->blobs.pins);
    g_tree_unref(sweep->live);
    g_array_unref(sweep->lists);
    g_clear_error(&sweep->error);
    g_free(sweep);
}

void sweep_keep_blob(struct sweep *sweep, const struct public_key *buyer, const struct blob *blob) {
    struct blob_key key = {*buyer, blob->id};
    g_tree_insert(sweep->live, g_memdup2(&key, sizeof key), sweep);
}

static void mark_list(struct sweep *sweep, const struct public_key *buyer, struct bytes list,
                      bool is_body) {
    struct tree tree;
    tree_read(is_body ? package_tree_bytes(list) : list, &tree);
    for (uint32_t i = 0; i < tree.blob_count; i++)
        sweep_keep_blob(sweep, buyer, &tree.blobs[i]);
    tree_clear(&tree);
}

static void mark_data(struct sweep *sweep, const struct public_key *buyer,
                      const struct data_ref *ref, bool is_body) {
    if (!ref->stored) {
        mark_list(sweep, buyer, ref->bytes, is_body);
        return;
    }
    sweep_keep_blob(sweep, buyer, &ref->blob);
    g_array_append_vals(sweep->lists, &(struct stored_list){{*buyer, ref->blob.id}, is_body}, 1);
}

void sweep_keep_package(struct sweep *sweep, const struct public_key *buyer,
                        const struct id *package) {
    GBytes *head = sweep->files->env.host.get_head(sweep->files->env.host_context, package);
    struct package read = {0};
    if (head && package_read_head(&read, head, &(struct blob_key){*buyer, *package}, NULL))
        mark_data(sweep, buyer, &read.body_ref, true);
    package_clear(&read);
}

void sweep_keep_bound(struct sweep *sweep, const struct public_key *buyer,
                      const struct blob *list) {
    if (list->size > 0)
        mark_data(sweep, buyer, &(struct data_ref){.stored = true, .blob = *list}, false);
}

void sweep_keep_result(struct sweep *sweep, const struct public_key *buyer,
                       const struct result *result) {
    struct manifest manifest;
    manifest_read(result, &manifest, NULL);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (manifest.streams[stream].stored)
            sweep_keep_blob(sweep, buyer, &manifest.streams[stream].blob);
    mark_data(sweep, buyer, &manifest.tree, false);
    mark_data(sweep, buyer, &manifest.checkpoint, false);
    if (manifest.checkpoint_ages.stored)
        sweep_keep_blob(sweep, buyer, &manifest.checkpoint_ages.blob);
    if (manifest.temporaries.stored)
        sweep_keep_blob(sweep, buyer, &manifest.temporaries.blob);
}

static void mark_stored_lists(struct sweep *sweep) {
    const struct blobs *blobs = &sweep->files->blobs;
    for (unsigned i = 0; i < sweep->lists->len && blobs_may_continue(blobs, NULL, &sweep->error);
         i++) {
        const struct stored_list *list = &g_array_index(sweep->lists, struct stored_list, i);
        uint64_t size;
        if (blobs_find(blobs, &list->key, &size) < 0) /* A result that was not taken. */
            continue;
        g_autoptr(GBytes) bytes = blobs_map(blobs, &list->key, &sweep->error);
        if (!bytes)
            return;
        mark_list(sweep, &list->key.buyer, bytes_of(bytes), list->is_body);
    }
}

static void delete_unnamed(struct sweep *sweep, int folder) {
    struct blobs *blobs = &sweep->files->blobs;
    g_autoptr(GPtrArray) names = disk_list(folder);
    for (unsigned i = 0; names && i < names->len && !blobs->closing; i++) {
        struct blob_key key;
        if (!blob_key_from_name(names->pdata[i], &key) || g_tree_lookup(sweep->live, &key))
            continue;
        /* Rows that name this peer's own files can come long after the work that stored them. */
        bool has_grace = !sweep->short_of_room || public_key_equal(&key.buyer, &blobs->self);
        sweep->deleted_any |=
            blobs_drop(blobs, &key, folder,
                       has_grace ? sweep->before_wall_us : sweep->graceless_before_wall_us);
    }
}

static void run_sweep(void *owner) {
    struct sweep *sweep = owner;
    struct blobs *blobs = &sweep->files->blobs;
    mark_stored_lists(sweep);
    if (sweep->error)
        return;
    delete_unnamed(sweep, blobs->kept);
    delete_unnamed(sweep, blobs->results);
    delete_unnamed(sweep, blobs->held); /* What a claim holds there is pinned. */
    blobs_recount(blobs);
}

static void on_swept(void *owner) {
    struct sweep *sweep = owner;
    if (sweep->error && sweep->error->code != FILES_ERROR_BROKEN)
        g_warning("old files were not cleared: %s", sweep->error->message);
    if (sweep->done && !sweep->files->env.closed)
        sweep->done(sweep->owner, sweep->deleted_any);
    sweep_abandon(sweep);
}

void sweep_finish(struct sweep *sweep, void (*done)(void *owner, bool deleted_any), void *owner) {
    sweep->done = done;
    sweep->owner = owner;
    workers_run(sweep->files->env.workers, WORK_LONG, run_sweep, on_swept, sweep);
}
