#include "files/checkpoint_fetch.h"

#include "files/checkpoint_bases.h"
#include "files/list_fetch.h"
#include "files/package/declared_outputs.h"
#include "files/parts.h"

struct checkpoint_fetch {
    struct files *files;
    struct list_order order;
    char **patterns;
    retrieval_done *done;
    void *owner;
    struct list_fetch *list;
    struct retrieval *retrieval;
    GBytes *manifest, *base_manifest;
    struct result_contents contents, base;
    bool reading, abandoned;
    GError *error;
};

static void finish(void *owner, const GError *cause) {
    struct checkpoint_fetch *fetch = owner;
    g_autoptr(GError) error = cause ? g_error_copy(cause) : NULL;
    g_prefix_error(&error, "its checkpoint: ");
    if (!error)
        checkpoint_bases_note(
            fetch->files->checkpoint_bases, &fetch->order.job, fetch->order.task,
            &(struct result){.has_checkpoint = true,
                             .manifest = bytes_of(fetch->manifest),
                             .file_bytes = retrieval_progress(fetch->retrieval).total_bytes});
    fetch->done(fetch->owner, error);
}

/* The keeper is trusted no more than the seller that made it. */
static void read_tree(void *owner) {
    struct checkpoint_fetch *fetch = owner;
    const struct blobs *blobs = &fetch->files->blobs;
    struct result_contents *contents = &fetch->contents;
    checkpoint_base_load(&fetch->base, blobs, &fetch->order.buyer, fetch->base_manifest);
    if (!contents_load_checkpoint(contents, blobs, &fetch->order.buyer, &fetch->error) ||
        !declared_check(fetch->patterns, &contents->checkpoint, &fetch->error))
        return;
    uint64_t entries = contents->checkpoint.entry_count;
    if (entries == 0 || data_ref_size(&contents->manifest.checkpoint_ages) != entries * AGE_BYTES)
        files_fail(&fetch->error, FILES_ERROR_INVALID, "it is malformed");
}

static void on_tree_read(void *owner) {
    struct checkpoint_fetch *fetch = owner;
    fetch->reading = false;
    if (fetch->abandoned) {
        checkpoint_fetch_free(fetch);
    } else if (fetch->error) {
        finish(fetch, fetch->error);
    } else {
        retrieval_add_contents(fetch->retrieval, &fetch->contents, false, &fetch->base);
        retrieval_start(fetch->retrieval, finish, fetch);
    }
}

static void on_tree(void *owner, const GError *error) {
    struct checkpoint_fetch *fetch = owner;
    fetch->reading = !error;
    if (error)
        finish(fetch, error);
    else
        workers_run(fetch->files->env.workers, WORK_LONG, read_tree, on_tree_read, fetch);
}

static void on_manifest(void *owner, GBytes *list, const GError *error) {
    struct checkpoint_fetch *fetch = owner;
    struct manifest *manifest = &fetch->contents.manifest;
    fetch->manifest = list ? g_bytes_ref(list) : NULL;
    if (error ||
        !manifest_read(&(struct result){.manifest = bytes_of(list)}, manifest, &fetch->error)) {
        finish(fetch, error ? error : fetch->error);
        return;
    }
    if (manifest->checkpoint.stored)
        retrieval_add_version(fetch->retrieval, &manifest->checkpoint.blob, NULL);
    retrieval_start(fetch->retrieval, on_tree, fetch);
}

struct checkpoint_fetch *checkpoint_fetch_start(struct files *files,
                                                const struct seat_request *request,
                                                char *const *patterns, retrieval_done *done,
                                                void *owner) {
    const struct list_order *order = &request->order;
    /* It is not offered to the job's other sellers, since only this seat may read it. */
    struct file_origin origin = {request->link, order->job, order->buyer, false};
    struct checkpoint_fetch *fetch = g_new(struct checkpoint_fetch, 1);
    *fetch = (struct checkpoint_fetch){
        .files = files,
        .order = *order,
        .patterns = g_strdupv((char **)patterns),
        .done = done,
        .owner = owner,
        .retrieval = retrieval_new(files->retriever, &origin, false),
        .base_manifest = checkpoint_bases_find(files->checkpoint_bases, &order->job, order->task),
    };
    fetch->list = list_fetch_start(files, request, on_manifest, fetch);
    return fetch;
}

void checkpoint_fetch_free(struct checkpoint_fetch *fetch) {
    if (!fetch)
        return;
    fetch->abandoned = true;
    if (fetch->reading)
        return;
    retrieval_free(fetch->retrieval);
    list_fetch_free(fetch->list);
    contents_clear(&fetch->contents);
    contents_clear(&fetch->base);
    g_bytes_unref(fetch->manifest);
    g_bytes_unref(fetch->base_manifest);
    g_strfreev(fetch->patterns);
    g_clear_error(&fetch->error);
    g_free(fetch);
}

struct byte_progress checkpoint_fetch_progress(const struct checkpoint_fetch *fetch) {
    return retrieval_progress(fetch->retrieval);
}

const struct result_contents *checkpoint_fetch_contents(const struct checkpoint_fetch *fetch) {
    return &fetch->contents;
}
