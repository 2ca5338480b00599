#include "files/bind.h"

#include "files/package/manifest.h"
#include "files/package/merged_tree.h"
#include "files/parts.h"
#include "files/transfer/package_cache.h"
#include "files/transfer/retrieval.h"

/* Of the inputs and outputs of all tasks together. */
#define EXPANDED_ITEMS_MAX (INT64_C(1) << 28)

struct bind_work {
    struct files *files;
    const struct call *call;
    struct bind_source source;
    struct package_hold hold;
    struct pins pins;
    struct blob_batch batch;
    struct merged_tree *merged;
    struct retrieval *keeping;
    GPtrArray *manifests;
    struct binding binding; /* Its `job` is that of `manifests`. */
    GError *error;
};

static void begin(struct bind_work *work);

static void begin_next(struct files *files, const struct public_key *buyer) {
    GQueue *queue = g_tree_lookup(files->bindings, buyer);
    g_queue_pop_head(queue);
    if (queue->head)
        begin(queue->head->data);
    else
        g_tree_remove(files->bindings, buyer);
}

static void finish_and_free(void *owner) {
    g_autofree struct bind_work *work = owner;
    if (work->error && work->binding.status == BOUND)
        work->binding.status =
            work->error->code == FILES_ERROR_INVALID ? BIND_CONFLICT : BIND_NO_ROOM;
    if (work->error)
        text_assign(work->binding.detail, sizeof work->binding.detail, work->error->message);
    work->source.done(work->source.owner, &work->binding);
    retrieval_free(work->keeping);
    merged_tree_free(work->merged);
    batch_clear(&work->batch);
    pins_clear(&work->pins);
    package_hold_clear(&work->hold);
    g_ptr_array_unref(work->manifests);
    g_clear_error(&work->error);
    begin_next(work->files, &work->call->buyer);
    call_unref(work->call);
}

/* A keeper that is short of room deletes the files of results that their buyer has collected. */
static bool still_has(struct bind_work *work, const struct tree *tree) {
    for (uint32_t i = 0; i < tree->blob_count; i++) {
        struct blob_key key = {work->call->buyer, tree->blobs[i].id};
        pins_add(&work->pins, &key);
        if (!blobs_renew(&work->files->blobs, &key))
            return false;
    }
    return true;
}

static void merge_page(void *owner) {
    struct bind_work *work = owner;
    const struct blobs *blobs = &work->files->blobs;
    for (guint i = 0; i < work->manifests->len; i++) {
        CLEARING_CONTENTS struct result_contents contents = {0};
        struct result result = {.manifest = bytes_of(work->manifests->pdata[i])};
        if (!blobs_may_continue(blobs, NULL, &work->error))
            return;
        if (!contents_load(&contents, blobs, &work->call->buyer, &result, NULL) ||
            !still_has(work, &contents.tree)) {
            work->binding.status = BIND_LACKS_RESULTS;
            return;
        }
        if (!merged_tree_add(work->merged, &contents.tree, &work->binding.job, &work->error))
            return;
    }
}

static bool check_input(struct bind_work *work, const struct task_input *input) {
    const struct package *package = work->hold.package;
    const char *place = strcmp(input->place, ".") == 0 ? "" : input->place;
    if (input->is_url)
        return merged_tree_allows(work->merged, place, NULL, NULL, &work->error);
    const struct package_source *source = package_find_source(package, input->source);
    for (uint32_t i = 0; source && i < source->count; i++) {
        const struct tree_entry *entry = &package->tree.entries[source->first + i];
        g_autofree char *path = path_join(place, entry->path);
        if (!merged_tree_allows(work->merged, path, entry, tree_blob_of(&package->tree, entry),
                                &work->error))
            return false;
    }
    return true;
}

/* No task may have an input of its own in the place of a bound one. */
static bool check_own_inputs(struct bind_work *work) {
    const struct recipe *recipe = work->hold.package->recipe;
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int64_t budget = EXPANDED_ITEMS_MAX;
    for (uint32_t i = 0; i < recipe->task_count && !work->error;
         i = recipe_next_inputs(recipe, i)) {
        struct task task;
        if (!blobs_may_continue(&work->files->blobs, NULL, &work->error) ||
            !recipe_expand_files(recipe, i, &task, NULL))
            continue;
        for (size_t j = 0; j < task.input_count && !work->error; j++)
            if (g_hash_table_add(
                    seen, g_strjoin("//", task.inputs[j].place, task.inputs[j].source, NULL)))
                check_input(work, &task.inputs[j]);
        budget -= (int64_t)task.input_count + g_strv_length(task.outputs) +
                  g_strv_length(task.temporaries);
        task_clear(&task);
        if (budget < 0 && !work->error)
            files_fail(&work->error, FILES_ERROR_INVALID,
                       "its tasks have too many inputs of their own to compare; split the job");
    }
    return !work->error;
}

static void write_list(void *owner) {
    struct bind_work *work = owner;
    g_autoptr(GBytes) list =
        check_own_inputs(work) ? merged_tree_finish(work->merged, &work->error) : NULL;
    if (list && batch_add_bytes(&work->batch, bytes_of(list), &work->binding.bound, &work->error))
        batch_commit(&work->batch, &work->error);
}

static void on_kept(void *owner, const GError *error) {
    struct bind_work *work = owner;
    work->error = error ? g_error_copy(error) : NULL;
    finish_and_free(work);
}

static void on_room_found(void *owner, const GError *error) {
    struct bind_work *work = owner;
    if (error)
        on_kept(work, error);
    else
        retrieval_keep(work->keeping, on_kept, work);
}

/* What was made for another buyer counts against the quota, like the files that it sends. */
static void keep_list(void *owner) {
    struct bind_work *work = owner;
    if (work->error || public_key_equal(&work->call->buyer, &work->files->blobs.self)) {
        finish_and_free(work);
        return;
    }
    const GArray *blobs = merged_tree_blobs(work->merged);
    struct file_origin origin = origin_of(LINK_SELF, work->call);
    work->keeping = retrieval_new(work->files->retriever, &origin, true);
    retrieval_add(work->keeping, &work->binding.bound);
    for (guint i = 0; i < blobs->len; i++)
        retrieval_add(work->keeping, &g_array_index(blobs, struct blob, i));
    retrieval_start(work->keeping, on_room_found, work);
}

static void next_step(void *owner) {
    struct bind_work *work = owner;
    struct workers *workers = work->files->env.workers;
    if (work->error || work->binding.status != BOUND ||
        !blobs_may_continue(&work->files->blobs, NULL, &work->error)) {
        finish_and_free(work);
        return;
    }
    g_ptr_array_set_size(work->manifests, 0);
    switch (work->source.next_page(work->source.owner, &work->binding.job, work->manifests)) {
    case RESULT_PAGE_READ:
        workers_run(workers, WORK_LONG, merge_page, next_step, work);
        break;
    case RESULT_PAGE_NONE_LEFT:
        workers_run(workers, WORK_LONG, write_list, keep_list, work);
        break;
    default:
        work->binding.status = BIND_LACKS_RESULTS;
        finish_and_free(work);
    }
}

static void on_package(void *owner, const GError *error) {
    struct bind_work *work = owner;
    work->error = error ? g_error_copy(error) : NULL;
    next_step(work);
}

static void begin(struct bind_work *work) {
    struct file_origin origin = origin_of(LINK_SELF, work->call);
    package_hold(&work->hold, work->files->packages, &origin, &work->call->terms.package,
                 on_package, work);
}

void files_bind(struct files *files, const struct call *call, const struct bind_source *source) {
    struct bind_work *work = g_new(struct bind_work, 1);
    *work = (struct bind_work){
        .files = files,
        .call = call_ref(call),
        .source = *source,
        .pins.table = files->blobs.pins,
        .batch = {.blobs = &files->blobs, .buyer = call->buyer, .pins = &work->pins},
        .merged = merged_tree_new(&work->batch, TREE_INLINE_BYTES_MAX),
        .manifests = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
    };
    GQueue *queue = g_tree_lookup(files->bindings, &call->buyer);
    if (!queue) {
        queue = g_queue_new();
        g_tree_insert(files->bindings, g_memdup2(&call->buyer, sizeof call->buyer), queue);
    }
    g_queue_push_tail(queue, work);
    if (queue->length == 1)
        begin(work);
}
