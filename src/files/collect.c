/* Taking a package or a result from another peer: fetching, checking and keeping its files. */
#include "files/declared.h"
#include "files/manifest.h"
#include "files/packages.h"
#include "files/quota.h"
#include "files/retrieval.h"

/* The runner's handle on a collection. */
struct judging {
    struct collection *taking;
};

struct collection {
    struct files *files;
    ticket ticket;
    files_collected *done;
    void *owner;
    enum collect_kind kind;
    const struct call *call;
    uint32_t task;
    struct result result; /* Owns its manifest. */
    uint64_t bytes_max;
    struct package_hold hold;
    struct contents contents;
    struct retrieval *retrieval;
    bool has_files;
    struct id digest;
    struct judging judging;
    int64_t began_wall_us;
    GError *error;
};

static enum collect_status status_of(const GError *error) {
    if (!error)
        return COLLECTED;
    if (error->code == FILES_ERROR_INVALID)
        return COLLECT_REJECTED;
    return error->code == FILES_ERROR_BROKEN ? COLLECT_BROKEN : COLLECT_NO_ROOM;
}

static void finish(void *owner, const GError *error) {
    struct collection *taking = owner;
    struct files *files = taking->files;
    enum collect_status status = status_of(error);
    bool is_package = taking->kind == COLLECT_PACKAGE;
    char job[ID_TEXT_SIZE];
    if (error && status != COLLECT_BROKEN)
        g_message("job %.12s: not taking %s: %s", id_to_text(&taking->call->id, job),
                  is_package ? "its files" : "a result", error->message);
    if (!files->quiet && !error && is_package)
        files->host.put_head(files->context, &taking->call->terms.package,
                             bytes_of(taking->hold.package->head));
    if (!files->quiet)
        taking->done(taking->owner, taking->ticket, status,
                     error || is_package ? NULL : &taking->digest);
    g_queue_remove(&files->copies, &taking->began_wall_us);
    retrieval_free(taking->retrieval);
    package_hold_clear(&taking->hold);
    contents_clear(&taking->contents);
    g_free((void *)taking->result.manifest.data);
    g_clear_error(&taking->error);
    call_unref(taking->call);
    g_free(taking);
}

static void keep(struct collection *taking) {
    if (taking->has_files)
        retrieval_keep(taking->retrieval, finish, taking);
    else
        finish(taking, NULL);
}

void judging_finish(struct judging *judging, enum verdict verdict) {
    struct collection *taking = judging->taking;
    g_queue_remove(&taking->files->judgings, judging);
    if (verdict == VERDICT_ACCEPTED) {
        taking->digest = (struct id){0};
        keep(taking);
        return;
    }
    if (verdict == VERDICT_REFUSED)
        files_fail(&taking->error, FILES_ERROR_INVALID, "the job's validator refused it");
    else
        files_fail(&taking->error, FILES_ERROR_DISK, "the job's validator cannot be run here");
    finish(taking, taking->error);
}

static void on_files(void *owner, const GError *error) {
    struct collection *taking = owner;
    struct files *files = taking->files;
    if (error) {
        finish(taking, error);
    } else if (taking->kind != COLLECT_RESULT || !result_succeeded(&taking->result) ||
               !taking->hold.package->recipe->validator[0]) {
        keep(taking);
    } else if (!files->runner.judge || files->blobs.closing) {
        judging_finish(&taking->judging, VERDICT_UNAVAILABLE);
    } else {
        g_queue_push_tail(&files->judgings, &taking->judging);
        files->runner.judge(files->runner_context, &taking->judging, taking->call, taking->task,
                            &taking->result);
    }
}

static void add_piece(struct collection *taking, const struct piece *piece) {
    if (piece->stored)
        retrieval_add(taking->retrieval, &piece->blob);
    taking->has_files |= piece->stored;
}

static void fetch_tree_files(struct collection *taking, const struct tree *tree) {
    for (uint32_t i = 0; i < tree->blob_count; i++)
        retrieval_add(taking->retrieval, &tree->blobs[i]);
    taking->has_files |= tree->blob_count > 0;
    if (taking->has_files)
        retrieval_start(taking->retrieval, on_files, taking);
    else
        on_files(taking, NULL);
}

static bool check_sizes(struct collection *taking) {
    const struct manifest *manifest = &taking->contents.manifest;
    const struct tree *tree = &taking->contents.tree;
    if (taking->result.file_bytes != manifest_stored_bytes(manifest) + tree->blob_bytes)
        return files_fail(&taking->error, FILES_ERROR_INVALID, "its size is misstated");
    /* Many entries can name one blob, so a small result could otherwise fill the buyer's folder. */
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < tree->entry_count; i++)
        bytes += tree->entries[i].size;
    return bytes <= tree->blob_bytes + TREE_INLINE_BYTES_MAX ||
           files_fail(&taking->error, FILES_ERROR_INVALID, "its files overlap");
}

static void check_outputs(struct collection *taking) {
    const struct recipe *recipe = taking->hold.package->recipe;
    const struct tree *tree = &taking->contents.tree;
    bool succeeded = result_succeeded(&taking->result);
    struct task task;
    if (tree->entry_count == 0 && !(succeeded && recipe->outputs[0]))
        return;
    if (taking->task >= recipe->task_count || !recipe_expand(recipe, taking->task, &task, NULL)) {
        files_fail(&taking->error, FILES_ERROR_INVALID, "its task cannot have run");
        return;
    }
    const char *missing = NULL;
    if (declared_check(task.outputs, tree, &taking->error) && succeeded)
        missing = declared_missing(task.outputs, tree);
    if (missing)
        files_fail(&taking->error, FILES_ERROR_INVALID, "it claims success without '%s'", missing);
    task_clear(&task);
}

static void inspect(void *owner) {
    struct collection *taking = owner;
    if (contents_load(&taking->contents, &taking->files->blobs, &taking->call->buyer,
                      &taking->result, &taking->error) &&
        check_sizes(taking))
        check_outputs(taking);
}

static void on_inspected(void *owner) {
    struct collection *taking = owner;
    const struct manifest *manifest = &taking->contents.manifest;
    if (taking->error) {
        finish(taking, taking->error);
        return;
    }
    taking->digest = manifest_digest(manifest, &taking->result);
    add_piece(taking, &manifest->streams[STREAM_OUT]);
    add_piece(taking, &manifest->streams[STREAM_ERR]);
    fetch_tree_files(taking, &taking->contents.tree);
}

static void on_tree(void *owner, const GError *error) {
    struct collection *taking = owner;
    if (error)
        finish(taking, error);
    else
        workers_run(taking->files->workers, PACE_LONG, inspect, on_inspected, taking);
}

static void take_result(struct collection *taking) {
    const struct piece *tree = &taking->contents.manifest.tree;
    if (taking->result.file_bytes > taking->bytes_max)
        files_fail(&taking->error, FILES_ERROR_INVALID,
                   "it is over the size limit; submit the job with --storage to raise that");
    if (taking->error ||
        !manifest_read(&taking->result, &taking->contents.manifest, &taking->error)) {
        finish(taking, taking->error);
    } else if (tree->stored) {
        add_piece(taking, tree);
        retrieval_start(taking->retrieval, on_tree, taking);
    } else {
        inspect(taking);
        on_inspected(taking);
    }
}

static void take_package(struct collection *taking) {
    const struct package *package = taking->hold.package;
    const struct files *files = taking->files;
    if (!public_key_equal(&taking->call->buyer, &files->blobs.self) &&
        taking->call->terms.package_bytes > quota_share(files->settings.keep_bytes))
        files_fail(&taking->error, FILES_ERROR_NO_ROOM,
                   "they are larger than one buyer's share of the quota");
    if (taking->error || !package_check_terms(package, &taking->call->terms, &taking->error)) {
        finish(taking, taking->error);
        return;
    }
    add_piece(taking, &package->body_piece);
    fetch_tree_files(taking, &package->tree);
}

static void on_package(void *owner, const GError *error) {
    struct collection *taking = owner;
    if (!error) {
        (taking->kind == COLLECT_PACKAGE ? take_package : take_result)(taking);
        return;
    }
    taking->error = g_error_copy(error);
    /* A result is not to blame if we have lost our own copy of its package. */
    if (taking->kind != COLLECT_PACKAGE && error->code == FILES_ERROR_INVALID)
        taking->error->code = FILES_ERROR_DISK;
    finish(taking, taking->error);
}

void files_collect(struct files *files, ticket number, const struct collect_request *request,
                   files_collected *done, void *owner) {
    const struct terms *terms = &request->call->terms;
    struct origin origin = origin_of(request->from, request->call);
    struct collection *taking = g_new(struct collection, 1);
    *taking = (struct collection){
        .files = files,
        .ticket = number,
        .done = done,
        .owner = owner,
        .kind = request->kind,
        .call = call_ref(request->call),
        .task = request->task,
        .bytes_max = MAX(files->settings.result_bytes, terms->resources.storage_bytes),
        .judging = {taking},
        .began_wall_us = g_get_real_time(),
        .retrieval = retrieval_new(files, &origin, true),
    };
    if (request->kind == COLLECT_COPY)
        g_queue_push_tail(&files->copies, &taking->began_wall_us);
    if (request->kind != COLLECT_PACKAGE) {
        struct bytes manifest = request->result->manifest;
        taking->result = *request->result;
        taking->result.manifest.data = g_memdup2(manifest.data, manifest.size);
        origin.link = LINK_SELF;
    }
    package_hold(&taking->hold, files, &origin, &terms->package, on_package, taking);
}
