#include "files/task_files.h"

#include "files/package/declared_outputs.h"
#include "files/package/gather.h"
#include "files/package/tree_writer.h"
#include "files/parts.h"
#include "files/store/disk.h"
#include "files/store/hash.h"
#include "files/store/room.h"
#include "files/transfer/package_cache.h"
#include "files/transfer/retrieval.h"

#include <sys/mman.h>
#include <unistd.h>

enum { URL_FILE_MODE = 0755 };

/* Where one input's bytes are. */
struct input_location {
    const struct task_input *input; /* NULL for none. */
    const struct package_source
        *source; /* NULL for a URL, which has a position in the retrieval. */
    unsigned position;
};

struct task_files {
    struct files *files;
    const struct call *call;
    uint32_t index;
    task_files_ready *ready;
    void *owner;
    struct package_hold hold;
    struct blob bound;
    struct package_hold bound_hold; /* Its package is NULL if the task has no bound inputs. */
    bool expanded;
    struct task task;
    struct task_input image_input;
    struct input_location *inputs, standard_input, image;
    struct retrieval *retrieval; /* NULL if the package holds everything. */
    GHashTable *blobs_needed;
    struct transfer_meter *meter; /* While anything is being fetched. */
    transfer_listener *listener;
    uint64_t new_bytes_max;
    struct task_size size;
    file_lender *lend;
    void *lender;
    struct untouched *untouched;
    atomic_bool interrupted;
    GBytes *manifest;
    struct pins pins; /* Of the result. */
};

static struct retrieval *retrieval_of(struct task_files *task) {
    if (!task->retrieval) {
        task->retrieval = retrieval_new(task->files->retriever, &task->hold.origin, false);
        task->blobs_needed = g_hash_table_new(NULL, NULL);
    }
    return task->retrieval;
}

static const struct tree_entry *entries_of(const struct task_files *task,
                                           const struct input_location *location) {
    return &task->hold.package->tree.entries[location->source->first];
}

static bool need_source(struct task_files *task, struct input_location *location, GError **error) {
    const struct package *package = task->hold.package;
    const struct task_input *input = location->input;
    location->source = package_find_source(package, input->source);
    if (!location->source || (!input->place && entries_of(task, location)->kind != ENTRY_FILE))
        return files_fail(error, FILES_ERROR_INVALID, "the package lacks '%s'", input->source);
    task->size.entries += input->place ? location->source->count : 0;
    if (task->size.entries > TREE_ENTRIES_MAX)
        return files_fail(error, FILES_ERROR_INVALID, "the task has too many input files");
    for (uint32_t i = 0; i < (input->place ? location->source->count : 1); i++) {
        const struct tree_entry *entry = entries_of(task, location) + i;
        const struct blob *blob = tree_blob_of(&package->tree, entry);
        task->size.bytes += input->place ? entry->size : 0;
        if (blob && retrieval_of(task) && g_hash_table_add(task->blobs_needed, (void *)blob))
            retrieval_add(task->retrieval, blob);
    }
    return true;
}

static bool need(struct task_files *task, const struct task_input *input,
                 struct input_location *location, GError **error) {
    if (!input->source)
        return true;
    location->input = input;
    if (!input->is_url)
        return need_source(task, location, error);
    struct id sha256;
    bool has_hash = input->sha256 && id_from_text(input->sha256, &sha256);
    uint64_t bytes_max =
        MAX(task->files->env.settings.cache_bytes, task->call->terms.resources.storage_bytes);
    bytes_max = MIN(bytes_max, task->new_bytes_max / (task->task.input_count + 1));
    location->position =
        retrieval_add_url(retrieval_of(task), input->source, has_hash ? &sha256 : NULL, bytes_max);
    return true;
}

static void need_bound_inputs(struct task_files *task) {
    const struct tree *tree = &task->bound_hold.package->tree;
    task->size.entries += tree->entry_count;
    for (uint32_t i = 0; i < tree->entry_count; i++)
        task->size.bytes += tree->entries[i].size;
    for (uint32_t i = 0; i < tree->blob_count; i++) {
        retrieval_add(retrieval_of(task), &tree->blobs[i]);
        g_hash_table_add(task->blobs_needed, &tree->blobs[i]);
    }
}

static bool check_room(const struct task_files *task, GError **error) {
    if (task->new_bytes_max == UINT64_MAX || !task->retrieval)
        return true;
    uint64_t bytes = 0;
    GHashTableIter at;
    g_hash_table_iter_init(&at, task->blobs_needed);
    for (void *item; g_hash_table_iter_next(&at, &item, NULL);) {
        const struct blob *blob = item;
        if (!cache_has(task->files->cache, &(struct blob_key){task->call->buyer, blob->id}))
            bytes += blob->size;
    }
    return bytes <= task->new_bytes_max ||
           files_fail(error, FILES_ERROR_NO_ROOM, "there is no room to fetch its inputs early");
}

static bool plan(struct task_files *task, GError **error) {
    const struct recipe *recipe = task->hold.package->recipe;
    g_autoptr(GError) cause = NULL;
    if (!package_check_terms(task->hold.package, &task->call->terms, error))
        return false;
    if (task->index >= recipe->task_count)
        return files_fail(error, FILES_ERROR_INVALID, "the job has no such task");
    task->expanded = recipe_expand(recipe, task->index, &task->task, &cause);
    if (!task->expanded ||
        (recipe->image && !task_input_parse(recipe->image, &task->image_input, &cause)))
        return files_fail(error, FILES_ERROR_INVALID, "%s", cause->message);
    if (task->bound_hold.package)
        need_bound_inputs(task);
    task->inputs = g_new0(struct input_location, task->task.input_count);
    for (size_t i = 0; i < task->task.input_count; i++)
        if (!need(task, &task->task.inputs[i], &task->inputs[i], error))
            return false;
    return need(task, &task->task.standard_input, &task->standard_input, error) &&
           need(task, &task->image_input, &task->image, error) && check_room(task, error);
}

static struct byte_progress measure(void *owner) {
    const struct task_files *task = owner;
    return task->retrieval ? retrieval_progress(task->retrieval)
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

static void on_retrieved(void *owner, const GError *error) {
    struct task_files *task = owner;
    meter_finish_and_free(g_steal_pointer(&task->meter));
    for (size_t i = 0; !error && i < task->task.input_count; i++) {
        if (task->inputs[i].source)
            continue;
        task->size.entries++;
        task->size.bytes += retrieval_blob(task->retrieval, task->inputs[i].position)->size;
    }
    if (!task->files->env.closed)
        task->ready(task->owner, error);
}

static void on_lists(void *owner, const GError *error) {
    struct task_files *task = owner;
    g_autoptr(GError) unplanned = NULL;
    if (!error && plan(task, &unplanned) && task->retrieval) {
        start_meter(task);
        retrieval_start(task->retrieval, on_retrieved, task);
    } else {
        on_retrieved(task, error ? error : unplanned);
    }
}

static void on_package(void *owner, const GError *error) {
    struct task_files *task = owner;
    if (error || task->bound.size == 0)
        on_lists(task, error);
    else
        package_hold_list(&task->bound_hold, task->files->packages, &task->hold.origin,
                          &task->bound, on_lists, task);
}

struct task_files *task_files_fetch(struct files *files, const struct run_request *request,
                                    task_files_ready *ready, void *owner) {
    struct task_files *task = g_new(struct task_files, 1);
    *task = (struct task_files){
        .files = files,
        .call = call_ref(request->call),
        .index = request->task,
        .bound = request->bound,
        .new_bytes_max = UINT64_MAX,
        .ready = ready,
        .owner = owner,
        .pins.table = files->blobs.pins,
    };
    struct file_origin origin = origin_of_seat(request->keeper, request->call);
    package_hold(&task->hold, files->packages, &origin, &request->call->terms.package, on_package,
                 task);
    if (task->hold.waiting)
        start_meter(task);
    return task;
}

void task_files_watch(struct task_files *task, transfer_listener *listener) {
    task->listener = listener;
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
    if (task->pins.held)
        room_note_use(task->files->room);
    pins_clear(&task->pins);
    meter_free(task->meter);
    retrieval_free(task->retrieval);
    g_clear_pointer(&task->blobs_needed, g_hash_table_unref);
    if (task->expanded)
        task_clear(&task->task);
    task_input_clear(&task->image_input);
    package_hold_clear(&task->hold);
    package_hold_clear(&task->bound_hold);
    call_unref(task->call);
    g_bytes_unref(task->manifest);
    untouched_free(task->untouched);
    g_free(task->inputs);
    g_free(task);
}

void task_files_interrupt(struct task_files *task) {
    task->interrupted = true;
}

const struct recipe *task_files_recipe(const struct task_files *task) {
    return task->hold.package->recipe;
}

struct task_size task_files_size(const struct task_files *task) {
    return task->size;
}

void task_files_set_lender(struct task_files *task, file_lender *lend, void *owner) {
    task->lend = lend;
    task->lender = owner;
}

/* A day before its date on the buyer. So every seller gives an input the same date, and what the
 * task writes is newer even if this machine's clock is hours behind. */
static int64_t date_on_seller(uint64_t wall_us) {
    return MAX((int64_t)wall_us - G_TIME_SPAN_DAY, 1);
}

static int64_t date_of_entry(const struct package *package, uint32_t index) {
    return date_on_seller(package->dates_wall_us[index]);
}

/* A URL has no date of its own, so its hash picks one from 1981 to 1998. That is the same on every
 * seller and older than local inputs, and tools that trust dates still see a change of content. */
static int64_t date_of_url(const struct id *digest) {
    enum { YEAR_1981_S = 347155200, SPAN_S = 1 << 29 };
    uint32_t number;
    memcpy(&number, digest, sizeof number);
    return (YEAR_1981_S + GUINT32_FROM_LE(number) % SPAN_S) * SECOND_US;
}

static bool place_entries(const struct task_files *task, const struct package_source *source,
                          const char *place, struct tree_writer *writer, GError **error) {
    const struct package *package = task->hold.package;
    for (uint32_t i = source->first; i < source->first + source->count; i++) {
        const struct tree_entry *entry = &package->tree.entries[i];
        g_autofree char *path = path_join(place, entry->path);
        writer->date_wall_us = date_of_entry(package, i);
        if (!tree_writer_put(writer, path, entry, tree_blob_of(&package->tree, entry), error))
            return false;
    }
    return true;
}

static const char *place_of(const struct input_location *location) {
    return strcmp(location->input->place, ".") == 0 ? "" : location->input->place;
}

static bool place_input(const struct task_files *task, const struct input_location *location,
                        struct tree_writer *writer, GError **error) {
    if (location->source)
        return place_entries(task, location->source, place_of(location), writer, error);
    const struct blob *blob = retrieval_blob(task->retrieval, location->position);
    struct tree_entry entry = {.kind = ENTRY_FILE, .mode = URL_FILE_MODE, .size = blob->size};
    writer->date_wall_us = date_of_url(retrieval_digest(task->retrieval, location->position));
    return tree_writer_put(writer, place_of(location), &entry, blob, error);
}

/* This comes last, since placing anything in a folder moves its date. */
static bool date_folders(const struct task_files *task, const struct input_location *location,
                         struct tree_writer *writer, GError **error) {
    const struct package *package = task->hold.package;
    const struct package_source *source = location->source;
    for (uint32_t i = 0; source && i < source->count; i++) {
        const struct tree_entry *entry = entries_of(task, location) + i;
        if (entry->kind != ENTRY_FOLDER)
            continue;
        g_autofree char *path = path_join(place_of(location), entry->path);
        writer->date_wall_us = date_of_entry(package, source->first + i);
        if (*path && !tree_writer_date_folder(writer, path, error))
            return false;
    }
    return true;
}

static bool place_bound_inputs(const struct task_files *task, struct tree_writer *writer,
                               GError **error) {
    const struct tree *tree = &task->bound_hold.package->tree;
    writer->date_wall_us = date_on_seller(package_newest_date(task->hold.package));
    for (uint32_t i = 0; i < tree->entry_count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        if (!tree_writer_put(writer, entry->path, entry, tree_blob_of(tree, entry), error))
            return false;
    }
    return true;
}

bool task_files_lay_out(struct task_files *task, int folder, uid_t user, gid_t group,
                        GError **error) {
    struct tree_writer writer = tree_writer_of(&task->files->blobs, &task->call->buyer, folder);
    writer.stop = &task->interrupted;
    writer.user = user;
    writer.group = group;
    if (declared_only_changes(task->task.outputs)) {
        untouched_free(task->untouched);
        writer.untouched = task->untouched = untouched_new();
    } else {
        writer.lend = task->lend;
        writer.lender = task->lender;
    }
    /* These come first, so that nothing that the keeper names replaces one of the buyer's files. */
    bool written = !task->bound_hold.package || place_bound_inputs(task, &writer, error);
    for (size_t i = 0; written && i < task->task.input_count; i++)
        written = place_input(task, &task->inputs[i], &writer, error);
    for (size_t i = 0; written && i < task->task.input_count; i++)
        written = date_folders(task, &task->inputs[i], &writer, error);
    tree_writer_clear(&writer);
    return written;
}

static bool open_blob(const struct task_files *task, const struct blob *blob,
                      const struct id *digest, struct task_file *file, GError **error) {
    struct blob_key key = {task->call->buyer, blob->id};
    *file = (struct task_file){blobs_open(&task->files->blobs, &key, error), blob->size, *digest};
    return file->descriptor >= 0;
}

static bool open_in_memory(struct bytes content, struct task_file *file, GError **error) {
    *file = (struct task_file){memfd_create("input", MFD_CLOEXEC), content.size, hash_of(content)};
    if (file->descriptor >= 0 && disk_write(file->descriptor, content) &&
        lseek(file->descriptor, 0, SEEK_SET) == 0)
        return true;
    disk_close(&file->descriptor);
    return files_fail_on_disk(error, "cannot copy an input");
}

static bool open_input(const struct task_files *task, const struct input_location *location,
                       struct task_file *file, GError **error) {
    *file = (struct task_file){.descriptor = -1};
    if (!location->input)
        return true;
    if (!location->source)
        return open_blob(task, retrieval_blob(task->retrieval, location->position),
                         retrieval_digest(task->retrieval, location->position), file, error);
    const struct tree_entry *entry = entries_of(task, location);
    const struct blob *blob = tree_blob_of(&task->hold.package->tree, entry);
    if (!blob)
        return open_in_memory((struct bytes){(const uint8_t *)entry->data, entry->size}, file,
                              error);
    if (entry->size == blob->size)
        return open_blob(task, blob, &blob->id, file, error);
    struct blob_key key = {task->call->buyer, blob->id};
    g_autoptr(GBytes) pack = blobs_map(&task->files->blobs, &key, error);
    return pack && open_in_memory((struct bytes){bytes_of(pack).data + entry->offset, entry->size},
                                  file, error);
}

bool task_files_open_stdin(struct task_files *task, struct task_file *file, GError **error) {
    return open_input(task, &task->standard_input, file, error);
}

bool task_files_open_image(struct task_files *task, struct task_file *file, GError **error) {
    return open_input(task, &task->image, file, error);
}

void task_files_gather(struct task_files *task, const struct gather_request *request,
                       struct result *result) {
    struct blob_batch batch = {
        &task->files->blobs, task->call->buyer, &task->interrupted, &task->pins, NULL, NULL};
    g_bytes_unref(task->manifest);
    task->manifest = gather_result(&batch, task->task.outputs, task->untouched, request, result);
    batch_clear(&batch);
}

bool task_files_declares_outputs(const struct task_files *task) {
    return task->task.outputs[0] != NULL;
}

GVariant *task_files_memo(const struct task_files *task) {
    return g_variant_new("(^aaymv)", task->task.outputs,
                         task->untouched ? untouched_to_variant(task->untouched) : NULL);
}

struct task_files *task_files_recall(struct files *files, const struct call *call, GVariant *memo) {
    struct task_files *task = g_new(struct task_files, 1);
    *task = (struct task_files){
        .files = files, .call = call_ref(call), .expanded = true, .pins.table = files->blobs.pins};
    g_autoptr(GVariant) untouched = NULL;
    g_variant_get(memo, "(^aaymv)", &task->task.outputs, &untouched);
    task->untouched = untouched ? untouched_from_variant(untouched) : NULL;
    return task;
}
