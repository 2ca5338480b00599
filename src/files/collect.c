#include "files/collect.h"

#include "files/checkpoint_bases.h"
#include "files/meter.h"
#include "files/package/result_check.h"
#include "files/parts.h"
#include "files/store/quota.h"
#include "files/temporaries.h"
#include "files/transfer/package_cache.h"
#include "files/transfer/retrieval.h"
#include "util/log.h"

struct collections {
    GQueue judgings;
    GQueue copies; /* When each COLLECT_COPY or COLLECT_ADDITION in progress began, oldest first. */
};

/* The runner's handle on a collection. */
struct judging {
    struct collection *collection;
};

struct collection {
    struct files *files;
    ticket ticket;
    files_transferred *transferred;
    files_collected *done;
    void *owner;
    enum collect_kind kind;
    const struct call *call;
    uint32_t task;
    struct result result; /* Owns its manifest. */
    uint64_t storage_bytes;
    link_id from;
    struct package_hold hold;
    struct result_contents contents;
    GBytes *base_manifest; /* Of an earlier checkpoint, or NULL. */
    struct result_contents base;
    struct retrieval *retrieval;
    struct transfer_meter *meter; /* From when anything has to be fetched. */
    bool has_files;
    struct id digest;
    struct judging judging;
    int64_t began_wall_us;
    GError *error;
};

struct collections *collections_new(void) {
    return g_new0(struct collections, 1);
}

void collections_abandon_judgings(struct collections *collections) {
    while (collections->judgings.head)
        judging_finish(g_queue_pop_head(&collections->judgings), VERDICT_UNAVAILABLE);
}

void collections_free(struct collections *collections) {
    g_assert(!collections->judgings.head && !collections->copies.head);
    g_free(collections);
}

int64_t collections_oldest_copy_wall_us(const struct collections *collections) {
    return collections->copies.head ? *(const int64_t *)collections->copies.head->data : NEVER_US;
}

static bool kind_is_result(enum collect_kind kind) {
    return kind == COLLECT_RESULT || kind == COLLECT_COPY;
}

static enum collect_status status_of(const GError *error) {
    if (!error)
        return COLLECTED;
    if (error->code == FILES_ERROR_INVALID || error->code == FILES_ERROR_LOST)
        return COLLECT_REJECTED;
    return error->code == FILES_ERROR_BROKEN ? COLLECT_BROKEN : COLLECT_NO_ROOM;
}

static void finish_and_free(void *owner, const GError *error) {
    struct collection *collection = owner;
    struct files *files = collection->files;
    enum collect_status status = status_of(error);
    bool is_package = collection->kind == COLLECT_PACKAGE;
    bool is_result = kind_is_result(collection->kind);
    char job[ID_TEXT_SIZE];
    if (error && status != COLLECT_BROKEN)
        log_fault("job %.12s: not taking %s: %s", id_to_text(&collection->call->id, job),
                  is_result ? "a result" : "its files", error->message);
    if (!files->env.closed && !error && is_package)
        files->env.host.put_head(files->env.host_context, &collection->call->terms.package,
                                 bytes_of(collection->hold.package->head));
    if (!files->env.closed)
        collection->done(collection->owner, collection->ticket, status,
                         error || !is_result ? NULL : &collection->digest);
    if (!error && is_result)
        checkpoint_bases_note(files->checkpoint_bases, &collection->call->id, collection->task,
                              &collection->result);
    g_queue_remove(&files->collections->copies, &collection->began_wall_us);
    meter_free(collection->meter);
    retrieval_free(collection->retrieval);
    package_hold_clear(&collection->hold);
    contents_clear(&collection->contents);
    contents_clear(&collection->base);
    g_bytes_unref(collection->base_manifest);
    g_free((void *)collection->result.manifest.data);
    g_clear_error(&collection->error);
    call_unref(collection->call);
    g_free(collection);
}

static struct byte_progress measure(void *owner) {
    const struct collection *collection = owner;
    return collection->hold.package ? retrieval_progress(collection->retrieval)
                                    : package_hold_progress(&collection->hold);
}

static void on_measured(void *owner, const struct transfer_report *report) {
    const struct collection *collection = owner;
    if (!collection->files->env.closed)
        collection->transferred(collection->owner, collection->ticket, report);
}

static void start_meter(struct collection *collection) {
    static const enum transfer_stage stages[] = {[COLLECT_PACKAGE] = TRANSFER_INPUTS_TO_KEEPER,
                                                 [COLLECT_RESULT] = TRANSFER_RESULTS_TO_KEEPER,
                                                 [COLLECT_COPY] = TRANSFER_RESULTS_TO_BUYER,
                                                 [COLLECT_BOUND] = TRANSFER_INPUTS_TO_KEEPER,
                                                 [COLLECT_TEMPORARIES] =
                                                     TRANSFER_RESULTS_TO_KEEPER};
    if (collection->transferred && !collection->meter)
        collection->meter = meter_new(collection->files->env.base, stages[collection->kind],
                                      measure, on_measured, collection);
}

static void retrieve(struct collection *collection, retrieval_done *done) {
    start_meter(collection);
    retrieval_start(collection->retrieval, done, collection);
}

static void keep(struct collection *collection) {
    if (collection->has_files)
        retrieval_keep(collection->retrieval, finish_and_free, collection);
    else
        finish_and_free(collection, NULL);
}

void judging_finish(struct judging *judging, enum verdict verdict) {
    struct collection *collection = judging->collection;
    g_queue_remove(&collection->files->collections->judgings, judging);
    if (verdict == VERDICT_ACCEPTED) {
        collection->digest = (struct id){0};
        keep(collection);
        return;
    }
    if (verdict == VERDICT_REFUSED)
        files_fail(&collection->error, FILES_ERROR_INVALID, "the job's validator refused it");
    else
        files_fail(&collection->error, FILES_ERROR_DISK, "the job's validator cannot be run here");
    finish_and_free(collection, collection->error);
}

static void on_files(void *owner, const GError *error) {
    struct collection *collection = owner;
    struct files *files = collection->files;
    if (error) {
        finish_and_free(collection, error);
    } else if (collection->kind != COLLECT_RESULT || !result_succeeded(&collection->result) ||
               !recipe_of_task(collection->hold.package->recipe, collection->task, NULL)
                    ->validator[0]) {
        keep(collection);
    } else if (!files->env.runner.judge || files->env.closing) {
        judging_finish(&collection->judging, VERDICT_UNAVAILABLE);
    } else {
        meter_finish_and_free(g_steal_pointer(&collection->meter));
        g_queue_push_tail(&files->collections->judgings, &collection->judging);
        files->env.runner.judge(files->env.runner_context, &collection->judging, collection->call,
                                collection->task, &collection->result);
    }
}

static void add_data(struct collection *collection, const struct data_ref *ref) {
    if (ref->stored)
        retrieval_add(collection->retrieval, &ref->blob);
    collection->has_files |= ref->stored;
}

static void fetch_files(struct collection *collection) {
    if (collection->has_files)
        retrieve(collection, on_files);
    else
        on_files(collection, NULL);
}

static void fetch_tree_files(struct collection *collection, const struct tree *tree) {
    for (uint32_t i = 0; i < tree->blob_count; i++)
        retrieval_add(collection->retrieval, &tree->blobs[i]);
    collection->has_files |= tree->blob_count > 0;
    fetch_files(collection);
}

/* Taking a result, or its temporaries. */

static struct copy_name copy_name_of(const struct collection *collection) {
    return (struct copy_name){collection->call->id, collection->result.made};
}

static void on_temporaries(void *owner, const GError *error) {
    struct collection *collection = owner;
    struct copy_name name = copy_name_of(collection);
    if (!error && collection->from != LINK_SELF)
        temporaries_keep_copy(collection->files->temporaries, &name,
                              g_steal_pointer(&collection->retrieval));
    finish_and_free(collection, error);
}

static void fetch_temporaries(struct collection *collection) {
    const struct tree *tree = &collection->contents.temporaries;
    for (uint32_t i = 0; i < tree->blob_count; i++)
        retrieval_add_temporary(collection->retrieval, &tree->blobs[i], true);
    retrieve(collection, on_temporaries);
}

static void inspect(void *owner) {
    struct collection *collection = owner;
    struct result_contents *contents = &collection->contents;
    const struct blobs *blobs = &collection->files->blobs;
    const struct public_key *buyer = &collection->call->buyer;
    checkpoint_base_load(&collection->base, blobs, buyer, collection->base_manifest);
    if (contents_load(contents, blobs, buyer, &collection->result, &collection->error) &&
        contents_load_temporaries(contents, blobs, buyer, &collection->error))
        result_check(&collection->result, contents, collection->hold.package->recipe,
                     collection->task, &collection->error);
}

static void on_inspected(void *owner) {
    struct collection *collection = owner;
    const struct manifest *manifest = &collection->contents.manifest;
    if (collection->error) {
        finish_and_free(collection, collection->error);
    } else if (collection->kind == COLLECT_TEMPORARIES) {
        fetch_temporaries(collection);
    } else {
        collection->digest = manifest_digest(manifest, &collection->result);
        collection->has_files |= retrieval_add_contents(
            collection->retrieval, &collection->contents, true, &collection->base);
        fetch_files(collection);
    }
}

static void on_trees(void *owner, const GError *error) {
    struct collection *collection = owner;
    if (error)
        finish_and_free(collection, error);
    else
        workers_run(collection->files->env.workers, WORK_LONG, inspect, on_inspected, collection);
}

static bool check_limits(struct collection *collection) {
    const struct package *package = collection->hold.package;
    if (collection->task >= package->recipe->task_count)
        return files_fail(&collection->error, FILES_ERROR_INVALID, "its task cannot have run");
    uint64_t bytes_max = MAX(
        MAX(collection->files->env.settings.result_bytes, collection->storage_bytes),
        package_task_terms(package, collection->call, collection->task).resources.storage_bytes);
    return collection->kind == COLLECT_TEMPORARIES || collection->result.file_bytes <= bytes_max ||
           files_fail(
               &collection->error, FILES_ERROR_INVALID,
               "it is over the size limit; submit or retry the job with --storage to raise that");
}

static void take_result(struct collection *collection) {
    struct manifest *manifest = &collection->contents.manifest;
    struct copy_name name = copy_name_of(collection);
    bool has_copy = collection->kind == COLLECT_TEMPORARIES &&
                    temporaries_has_copy(collection->files->temporaries, &name);
    if (has_copy || !check_limits(collection) ||
        !manifest_read(&collection->result, manifest, &collection->error)) {
        finish_and_free(collection, collection->error);
    } else if (manifest->tree.stored || manifest->temporaries.stored ||
               manifest->checkpoint.stored || collection->base_manifest) {
        add_data(collection, &manifest->tree);
        add_data(collection, &manifest->temporaries);
        add_data(collection, &manifest->checkpoint);
        retrieve(collection, on_trees);
    } else {
        inspect(collection);
        on_inspected(collection);
    }
}

/* Taking inputs. */

static bool check_share(struct collection *collection, uint64_t bytes) {
    const struct files *files = collection->files;
    return public_key_equal(&collection->call->buyer, &files->blobs.self) ||
           bytes <= quota_share(files->env.settings.keep_bytes) ||
           files_fail(&collection->error, FILES_ERROR_NO_ROOM,
                      "they are larger than one buyer's share of the quota");
}

static void on_added_files(void *owner, const GError *error) {
    struct collection *collection = owner;
    collection->has_files |= !error && !retrieval_was_kept(collection->retrieval);
    on_files(collection, error ? error : collection->error);
}

static bool count_addition(struct collection *collection, uint64_t size, bool gives_way) {
    struct files *files = collection->files;
    const struct public_key *buyer = &collection->call->buyer;
    if (public_key_equal(buyer, &files->blobs.self))
        return true;
    if (!room_promise(files->room, buyer, size, false, gives_way, &collection->error))
        return false;
    quota_charge(room_additions(files->room), buyer, (int64_t)size);
    room_release(files->room, buyer, size);
    return true;
}

/* Only a result frees the room of its task's inputs, so further tasks must leave room for results.
 * Most additions name only files that an earlier one has brought, and need no sync. */
static void take_addition(struct collection *collection, const struct addition *addition) {
    const struct files_environment *env = &collection->files->env;
    bool gives_way = addition->content.task_count > 0 &&
                     env->host.awaits_results(env->host_context, &addition->job);
    if (gives_way)
        retrieval_give_way(collection->retrieval);
    bool has_room = count_addition(collection, addition->encoded.size, gives_way);
    g_autoptr(GArray) blobs = addition_blobs(addition);
    for (guint i = 0; has_room && i < blobs->len; i++) {
        const struct blob *blob = &g_array_index(blobs, struct added_blob, i).blob;
        retrieval_add_unless_released(collection->retrieval, blob);
        collection->has_files |=
            env->host.added_file_size(env->host_context, &addition->job, &blob->id) == 0;
    }
    retrieval_start(collection->retrieval, on_added_files, collection);
}

static void take_package(struct collection *collection) {
    const struct package *package = collection->hold.package;
    const struct files *files = collection->files;
    if (!check_share(collection, collection->call->terms.package_bytes) ||
        !package_check_terms(package, collection->call, &collection->error)) {
        finish_and_free(collection, collection->error);
        return;
    }
    add_data(collection, &package->body_ref);
    bool is_large = package->tree.blob_bytes >= EARLY_OFFER_BYTES_MIN;
    ticket number = collection->ticket;
    fetch_tree_files(collection, &package->tree);
    if (is_large && !files->env.closed)
        files->listener.on_accepted(files->listener.owner, number);
}

static void on_package(void *owner, const GError *error) {
    struct collection *collection = owner;
    if (!error) {
        (collection->kind == COLLECT_PACKAGE ? take_package : take_result)(collection);
        return;
    }
    collection->error = g_error_copy(error);
    /* A result is not to blame if we have lost our own copy of its package. */
    if (collection->kind != COLLECT_PACKAGE && error->code == FILES_ERROR_INVALID)
        collection->error->code = FILES_ERROR_DISK;
    finish_and_free(collection, collection->error);
}

static void on_list(void *owner, const GError *error) {
    struct collection *collection = owner;
    if (error) {
        finish_and_free(collection, error);
        return;
    }
    add_data(collection, &collection->hold.package->body_ref);
    fetch_tree_files(collection, &collection->hold.package->tree);
}

void files_collect(struct files *files, ticket number, const struct collect_request *request,
                   files_transferred *transferred, files_collected *done, void *owner) {
    const struct terms *terms = &request->call->terms;
    struct file_origin origin = origin_of(request->from, request->call);
    struct collection *collection = g_new(struct collection, 1);
    *collection = (struct collection){
        .files = files,
        .ticket = number,
        .transferred = transferred,
        .done = done,
        .owner = owner,
        .kind = request->kind,
        .call = call_ref(request->call),
        .task = request->task,
        .storage_bytes = request->storage_bytes,
        .from = request->from,
        .judging = {collection},
        .began_wall_us = g_get_real_time(),
        .retrieval =
            retrieval_new(files->retriever, &origin,
                          request->kind != COLLECT_TEMPORARIES || request->from != LINK_SELF),
    };
    if (request->kind == COLLECT_COPY || request->kind == COLLECT_ADDITION)
        g_queue_push_tail(&files->collections->copies, &collection->began_wall_us);
    if (request->kind == COLLECT_ADDITION) {
        take_addition(collection, request->addition);
        return;
    }
    if (request->kind == COLLECT_BOUND) {
        package_hold_list(&collection->hold, files->packages, &origin, &request->bound, on_list,
                          collection);
        return;
    }
    if (request->kind != COLLECT_PACKAGE) {
        struct bytes manifest = request->result->manifest;
        collection->result = *request->result;
        collection->result.manifest.data = g_memdup2(manifest.data, manifest.size);
        origin.link = LINK_SELF;
        const struct result *base = request->base;
        collection->base_manifest = base ? g_bytes_new(base->manifest.data, base->manifest.size)
                                         : checkpoint_bases_find(files->checkpoint_bases,
                                                                 &request->call->id, request->task);
    }
    package_hold(&collection->hold, files->packages, &origin, &terms->package, on_package,
                 collection);
    if (request->kind == COLLECT_PACKAGE)
        start_meter(collection);
}
