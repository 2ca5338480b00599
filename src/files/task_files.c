#include "files/task_files.h"

#include "files/checkpoint_bases.h"
#include "files/checkpoint_fetch.h"
#include "files/list_fetch.h"
#include "files/package/checkpoint_layout.h"
#include "files/package/declared_outputs.h"
#include "files/parts.h"
#include "files/store/hash.h"
#include "files/task_inputs.h"
#include "files/temporaries.h"
#include "files/transfer/unwritten_results.h"
#include "job/template.h"

/* A longer list of made inputs is read on another thread. */
enum { SHORT_LIST_BYTES = 16 << 10 };

#define MEMO_TYPE G_VARIANT_TYPE("(aaymv)")

struct task_files {
    struct files *files;
    struct run_request request; /* With references to its call and addition. */
    enum task_purpose purpose;
    uint64_t new_bytes_max;
    task_files_ready *ready;
    void *owner;
    struct package_hold hold;
    struct package_hold bound_hold; /* Its package is NULL if the task has no bound inputs. */
    struct task task;
    struct list_fetch *list_fetch;
    GBytes *list;
    bool reading_list, abandoned;
    GError *error; /* Of reading the list. */
    struct made_inputs *made;
    struct task_inputs *inputs;
    struct checkpoint_fetch *checkpoint; /* Until it is laid out. */
    struct transfer_meter *meter;        /* While anything is being fetched. */
    transfer_listener *listener;
    tree_finder *find_tree;
    void *finder;
    file_lender *lend;
    void *lender;
    struct untouched *untouched;
    struct placed_inputs *placed;
    atomic_bool interrupted;
    GBytes *manifest;
    struct pins pins; /* Of the result. */
    GPtrArray *unwritten;
};

/* Fetching: the package, the lists of bound and made inputs, the blobs, and then the checkpoint. */

static struct retrieval *retrieval_of(const struct task_files *task) {
    return task->inputs ? task_inputs_retrieval(task->inputs) : NULL;
}

static struct byte_progress measure(void *owner) {
    const struct task_files *task = owner;
    if (task->checkpoint)
        return checkpoint_fetch_progress(task->checkpoint);
    return retrieval_of(task) ? retrieval_progress(retrieval_of(task))
                              : package_hold_progress(&task->hold);
}

static void on_measured(void *owner, const struct transfer_report *report) {
    const struct task_files *task = owner;
    if (task->listener && !task->files->env.closed)
        task->listener(task->owner, report);
}

static void start_meter(struct task_files *task) {
    if (!task->meter)
        task->meter =
            meter_new(task->files->env.base, TRANSFER_INPUTS_TO_SELLER, measure, on_measured, task);
}

static void end_fetch(void *owner, const GError *error) {
    struct task_files *task = owner;
    meter_finish_and_free(g_steal_pointer(&task->meter));
    if (!task->files->env.closed)
        task->ready(task->owner, error);
}

static struct seat_request seat_request_of(const struct task_files *task, enum list_kind kind) {
    const struct run_request *request = &task->request;
    const struct call *call = request->call;
    return (struct seat_request){request->keeper,
                                 request->run,
                                 {call->id, call->terms.package, call->buyer, request->task, kind}};
}

/* A checkpoint is not fetched ahead of its run. */
static void on_blobs(void *owner, const GError *error) {
    struct task_files *task = owner;
    if (!error)
        task_inputs_note_retrieved(task->inputs);
    if (error || task->request.checkpoint == 0 || task->new_bytes_max != UINT64_MAX) {
        end_fetch(task, error);
        return;
    }
    struct seat_request seat = seat_request_of(task, LIST_CHECKPOINT);
    start_meter(task);
    task->checkpoint =
        checkpoint_fetch_start(task->files, &seat, task->task.checkpoints, end_fetch, task);
}

static void fetch_blobs(struct task_files *task) {
    const struct package *bound = task->bound_hold.package;
    struct input_sources sources = {
        .task = &task->task,
        .recipe = task_files_recipe(task, NULL),
        .package = task->hold.package,
        .bound = bound ? &bound->tree : NULL,
        .made = task->made,
        .added = task_files_added(task),
        .may_lack_made = task->purpose != FOR_SEAT,
        .origin = task->hold.origin,
        .storage_bytes = task_files_terms(task).resources.storage_bytes,
        .new_bytes_max = task->new_bytes_max,
        .find_tree = task->find_tree,
        .finder = task->finder,
    };
    g_autoptr(GError) error = NULL;
    task->inputs = task_inputs_new(task->files, &sources, &error);
    if (!retrieval_of(task)) {
        on_blobs(task, error);
        return;
    }
    start_meter(task);
    retrieval_check_own(retrieval_of(task), swarm_own_bytes_max(&task->request.call->terms));
    retrieval_start(retrieval_of(task), on_blobs, task);
}

static void read_list(void *owner) {
    struct task_files *task = owner;
    task->made = made_inputs_new(bytes_of(task->list), &task->task, &task->error);
}

static void on_list_read(void *owner) {
    struct task_files *task = owner;
    g_autoptr(GError) error = g_steal_pointer(&task->error);
    task->reading_list = false;
    if (task->abandoned)
        task_files_free(task);
    else if (error)
        end_fetch(task, error);
    else
        fetch_blobs(task);
}

static void on_list(void *owner, GBytes *list, const GError *error) {
    struct task_files *task = owner;
    task->list = list;
    if (error) {
        end_fetch(task, error);
    } else if (g_bytes_get_size(list) > SHORT_LIST_BYTES) {
        task->reading_list = true;
        workers_run(task->files->env.workers, WORK_LONG, read_list, on_list_read, task);
    } else {
        read_list(task);
        on_list_read(task);
    }
}

static bool expand(struct task_files *task, GError **error) {
    const struct package *package = task->hold.package;
    const struct run_request *request = &task->request;
    g_autoptr(GError) cause = NULL;
    if (request->task >= package->recipe->task_count)
        return files_fail(error, FILES_ERROR_INVALID, "the job has no such task");
    if (request->call->terms.open && !task_files_added(task))
        return files_fail(error, FILES_ERROR_BROKEN, "its task was lost in a restart");
    if (request->call->terms.open && request->addition->is_released)
        return files_fail(error, FILES_ERROR_INVALID,
                          "a task's inputs are deleted once it has succeeded or been cancelled");
    if (task->purpose == FOR_SEAT &&
        !package_check_seat(package, request->call, request->task, error))
        return false;
    return recipe_expand_files(package->recipe, request->task, &task->task, &cause) ||
           files_fail(error, FILES_ERROR_INVALID, "%s", cause->message);
}

static bool reads_other_tasks(const struct task_files *task) {
    const struct task_graph *graph = task->hold.package->recipe->graph;
    struct graph_edges needs =
        graph ? task_graph_needs(graph, task->request.task) : (struct graph_edges){0};
    for (uint32_t i = 0; i < needs.count; i++)
        if (needs.items[i].reads)
            return true;
    return false;
}

static void fetch_list(struct task_files *task) {
    struct seat_request seat =
        seat_request_of(task, task->purpose == FOR_SEAT ? LIST_MADE : LIST_MADE_OUTPUTS);
    task->list_fetch = list_fetch_start(task->files, &seat, on_list, task);
}

static void on_bound_list(void *owner, const GError *error) {
    struct task_files *task = owner;
    g_autoptr(GError) faulty = NULL;
    if (error || !expand(task, &faulty))
        end_fetch(task, error ? error : faulty);
    else if (reads_other_tasks(task))
        fetch_list(task);
    else
        fetch_blobs(task);
}

static void on_package(void *owner, const GError *error) {
    struct task_files *task = owner;
    if (error || task->request.bound.size == 0)
        on_bound_list(task, error);
    else
        package_hold_list(&task->bound_hold, task->files->packages, &task->hold.origin,
                          &task->request.bound, on_bound_list, task);
}

static struct task_files *task_files_new(struct files *files, const struct run_request *request) {
    struct task_files *task = g_new(struct task_files, 1);
    *task = (struct task_files){.files = files,
                                .request = *request,
                                .new_bytes_max = UINT64_MAX,
                                .pins.table = files->blobs.pins};
    call_ref(request->call);
    addition_ref(request->addition);
    return task;
}

struct task_files *task_files_fetch(struct files *files, const struct run_request *request,
                                    task_files_ready *ready, void *owner) {
    struct task_files *task = task_files_new(files, request);
    task->ready = ready;
    task->owner = owner;
    struct file_origin origin = origin_of_seat(request->keeper, request->call);
    package_hold(&task->hold, files->packages, &origin, &request->call->terms.package, on_package,
                 task);
    if (task->hold.waiting)
        start_meter(task);
    return task;
}

struct task_files *task_files_fetch_for(struct files *files, const struct run_request *request,
                                        enum task_purpose purpose, task_files_ready *ready,
                                        void *owner) {
    struct task_files *task = task_files_fetch(files, request, ready, owner);
    task->purpose = purpose;
    if (purpose != FOR_SEAT && request->call->terms.open)
        task->request.addition = files->env.host.read_addition(
            files->env.host_context, &request->call->id, addition_key_for_task(request->task));
    return task;
}

void task_files_watch(struct task_files *task, transfer_listener *listener) {
    task->listener = listener;
}

void task_files_set_tree_finder(struct task_files *task, tree_finder *find, void *owner) {
    task->find_tree = find;
    task->finder = owner;
}

struct task_files *task_files_prefetch(struct files *files, const struct run_request *request,
                                       uint64_t bytes_max, task_files_ready *ready, void *owner) {
    struct task_files *task = task_files_fetch(files, request, ready, owner);
    uint64_t limit = files->env.settings.cache_bytes, cached = cache_bytes(files->cache);
    uint64_t in_use = cached - MIN(cached, cache_idle_bytes(files->cache));
    task->new_bytes_max = MIN(bytes_max, limit - MIN(limit, in_use));
    return task;
}

void task_files_free(struct task_files *task) {
    if (!task)
        return;
    meter_free(g_steal_pointer(&task->meter));
    task->abandoned = true;
    if (task->reading_list)
        return;
    if (task->pins.held)
        room_note_use(task->files->room);
    pins_clear(&task->pins);
    checkpoint_fetch_free(task->checkpoint);
    task_inputs_free(task->inputs);
    made_inputs_free(task->made);
    list_fetch_free(task->list_fetch);
    task_clear(&task->task);
    package_hold_clear(&task->hold);
    package_hold_clear(&task->bound_hold);
    call_unref(task->request.call);
    addition_unref(task->request.addition);
    g_bytes_unref(task->manifest);
    g_clear_pointer(&task->unwritten, g_ptr_array_unref);
    untouched_free(task->untouched);
    g_free(task);
}

void task_files_interrupt(struct task_files *task) {
    task->interrupted = true;
}

/* Laying out. */

const struct recipe *task_files_recipe(const struct task_files *task, uint32_t *own_index) {
    return recipe_of_task(task->hold.package->recipe, task->request.task, own_index);
}

const struct added_task *task_files_added(const struct task_files *task) {
    return addition_task(task->request.addition, task->request.task);
}

struct terms task_files_terms(const struct task_files *task) {
    return package_task_terms(task->hold.package, task->request.call, task->request.task);
}

/* The length of the folder that a declared path lies in, up to the first part that is a glob. */
static size_t folder_length(const char *pattern) {
    const char *slash = memrchr(pattern, '/', strcspn(pattern, "*?["));
    return slash ? slash - pattern : 0;
}

static size_t count_in_folders(char *const *patterns) {
    size_t count = 0;
    for (; *patterns; patterns++)
        count += folder_length(*patterns) > 0;
    return count;
}

/* Where an input is in the way, the task may yet replace it. */
static void make_folders_of(char *const *patterns, struct tree_writer *writer) {
    static const struct tree_entry entry = {.kind = ENTRY_FOLDER, .mode = 0755};
    for (; *patterns; patterns++) {
        g_autofree char *folder = g_strndup(*patterns, folder_length(*patterns));
        if (*folder)
            tree_writer_put(writer, folder, &entry, NULL, NULL);
    }
}

struct task_size task_files_size(const struct task_files *task) {
    struct task_size size = task_inputs_size(task->inputs);
    size.entries += count_in_folders(task->task.outputs) + count_in_folders(task->task.temporaries);
    const struct tree *tree =
        task->checkpoint ? &checkpoint_fetch_contents(task->checkpoint)->checkpoint : NULL;
    size.entries += tree ? tree->entry_count : 0;
    return size;
}

void task_files_set_lender(struct task_files *task, file_lender *lend, void *owner) {
    task->lend = lend;
    task->lender = owner;
}

void task_files_set_placed(struct task_files *task, struct placed_inputs *placed) {
    task->placed = placed;
}

struct id task_files_own_inputs(const struct task_files *task) {
    const struct recipe *recipe = task_files_recipe(task, NULL);
    const struct added_task *added = task_files_added(task);
    g_autoptr(GString) list = g_string_new(NULL);
    if (task->made || template_list_varies(recipe, recipe->inputs))
        g_string_printf(list, "%u %u", task->request.task, task->request.run);
    for (uint32_t i = 0; added && i < added->file_count; i++) {
        const struct added_file *file = &added->files[i];
        if (!*file->path)
            continue;
        g_string_append_printf(list, "%s%c%d", file->path, '\0', file->executable);
        g_string_append_len(list, (const char *)&file->blob.id, sizeof file->blob.id);
    }
    return list->len > 0 ? hash_of((struct bytes){(const uint8_t *)list->str, list->len})
                         : (struct id){0};
}

static bool is_removed(void *owner, const char *path, enum entry_kind kind) {
    const struct task_files *task = owner;
    return checkpoint_removes(&checkpoint_fetch_contents(task->checkpoint)->checkpoint,
                              task->task.checkpoints, path, kind);
}

bool task_files_lay_out(struct task_files *task, int folder, uid_t user, gid_t group,
                        GError **error) {
    struct tree_writer writer =
        tree_writer_of(&task->files->blobs, &task->request.call->buyer, folder);
    writer.stop = &task->interrupted;
    writer.user = user;
    writer.group = group;
    writer.placed = task->placed;
    if (outputs_are_changes(task->task.outputs) || outputs_are_changes(task->task.temporaries) ||
        outputs_are_changes(task->task.checkpoints)) {
        untouched_free(task->untouched);
        writer.untouched = task->untouched = untouched_new();
    } else if (!task->task.checkpoints[0]) { /* A running task's overlay cannot be read. */
        writer.lend = task->lend;
        writer.lender = task->lender;
    }
    writer.skips = task->checkpoint ? is_removed : NULL;
    writer.skipper = task;
    bool written = task_inputs_write(task->inputs, &writer, error);
    writer.skips = NULL;
    /* The kernel dates what the task writes by a clock that is a little behind. */
    if (written && task->checkpoint)
        written = checkpoint_write(checkpoint_fetch_contents(task->checkpoint),
                                   g_get_real_time() - SECOND_US, &writer, error);
    if (written && task->purpose != FOR_VALIDATOR) {
        make_folders_of(task->task.outputs, &writer);
        make_folders_of(task->task.temporaries, &writer);
    }
    if (written && task->placed)
        placed_inputs_remove_others(task->placed, folder);
    tree_writer_clear(&writer);
    return written;
}

bool task_files_lay_out_streams(struct task_files *task, int folder, uid_t user, GError **error) {
    if (!task->checkpoint)
        return true;
    struct tree_writer writer =
        tree_writer_of(&task->files->blobs, &task->request.call->buyer, folder);
    writer.stop = &task->interrupted;
    writer.user = writer.group = user;
    writer.modes_allowed = S_IRWXU;
    bool written = tree_writer_put_streams(
        &writer, "", &checkpoint_fetch_contents(task->checkpoint)->manifest, error);
    tree_writer_clear(&writer);
    return written;
}

struct id task_files_release_checkpoint(struct task_files *task) {
    struct id digest = {0};
    if (task->checkpoint)
        digest = manifest_checkpoint_digest(&checkpoint_fetch_contents(task->checkpoint)->manifest);
    g_clear_pointer(&task->checkpoint, checkpoint_fetch_free);
    return digest;
}

bool task_files_open_stdin(struct task_files *task, struct task_file *file, GError **error) {
    return task_inputs_open_stdin(task->inputs, file, error);
}

GPtrArray *task_files_open_trees(struct task_files *task, GError **error) {
    return task_inputs_open_trees(task->inputs, error);
}

/* Gathering. */

struct gathered_task task_files_gathered(const struct task_files *task) {
    return (struct gathered_task){&task->task, task->untouched,
                                  task->request.call->terms.step_count > 0};
}

void task_files_gather(struct task_files *task, const struct gather_request *request,
                       struct result *result) {
    const struct call *call = task->request.call;
    g_clear_pointer(&task->unwritten, g_ptr_array_unref);
    task->unwritten = unwritten_results_begin(task->files->unwritten, &task->request, result);
    struct blob_batch batch = {.blobs = &task->files->blobs,
                               .buyer = call->buyer,
                               .stop = &task->interrupted,
                               .pins = &task->pins,
                               .unwritten = task->unwritten};
    struct gathered_task gathered = task_files_gathered(task);
    g_bytes_unref(task->manifest);
    task->manifest = gather_result(&batch, &gathered, request, result);
    batch_clear(&batch);
}

void task_files_note_gathered(const struct task_files *task, const struct result *result) {
    checkpoint_bases_note(task->files->checkpoint_bases, &task->request.call->id,
                          task->request.task, result);
    struct file_origin origin = origin_of_seat(task->request.keeper, task->request.call);
    temporaries_offer(task->files->temporaries, &origin, result);
    unwritten_results_add(task->files->unwritten, &task->request, task->unwritten);
}

bool task_files_declares_files(const struct task_files *task) {
    return task->task.outputs[0] || task->task.temporaries[0];
}

/* A plain job's memo is the first part of that of a workflow or a job with checkpoints. */
GVariant *task_files_memo(const struct task_files *task) {
    char *const *names = task->task.stream_names;
    GVariant *plain = g_variant_new("(^aaymv)", task->task.outputs,
                                    task->untouched ? untouched_to_variant(task->untouched) : NULL);
    if (task->request.call->terms.step_count == 0 && !task->task.checkpoints[0])
        return plain;
    return g_variant_new("(@(aaymv)^aay^aay^ay^ay)", plain, task->task.temporaries,
                         task->task.checkpoints, names[STREAM_OUT] ? names[STREAM_OUT] : "",
                         names[STREAM_ERR] ? names[STREAM_ERR] : "");
}

struct task_files *task_files_recall(struct files *files, const struct run_request *request,
                                     GVariant *memo) {
    struct task_files *task = task_files_new(files, request);
    char **names = task->task.stream_names;
    g_autoptr(GVariant) plain = NULL, untouched = NULL;
    if (g_variant_is_of_type(memo, MEMO_TYPE)) {
        plain = g_variant_ref(memo);
        task->task.temporaries = g_new0(char *, 1);
        task->task.checkpoints = g_new0(char *, 1);
    } else {
        g_variant_get(memo, "(@(aaymv)^aay^aay^ay^ay)", &plain, &task->task.temporaries,
                      &task->task.checkpoints, &names[STREAM_OUT], &names[STREAM_ERR]);
    }
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (names[stream] && !*names[stream])
            g_clear_pointer(&names[stream], g_free);
    g_variant_get(plain, "(^aaymv)", &task->task.outputs, &untouched);
    task->untouched = untouched ? untouched_from_variant(untouched) : NULL;
    return task;
}
