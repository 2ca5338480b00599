#include "files/package/gather.h"

#include "files/package/declared_outputs.h"
#include "files/package/manifest.h"
#include "files/package/packer.h"
#include "files/store/disk.h"
#include "files/store/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

G_STATIC_ASSERT((int)GATHER_INLINE_BYTES == TREE_INLINE_BYTES_MAX);
/* The rest is for the version and the references' own bytes. */
G_STATIC_ASSERT(STREAM_COUNT *GATHER_INLINE_BYTES + MANIFEST_TREES_BYTES_MAX + 128 <=
                MANIFEST_BYTES_MAX);

enum { AGES_INLINE_BYTES_MAX = 2048 };

/* The outputs, the temporaries or the checkpoint. */
struct gathered_files {
    char *const *patterns;
    struct blob_batch *batch;
    GBytes *encoded; /* NULL if none were taken. */
    struct tree tree;
    GArray *stamps; /* Of the checkpoint's entries. */
};

struct gathering {
    struct blob_batch *batch;
    const struct untouched *untouched;
    struct gathered_files outputs, temporaries, checkpoint;
    GByteArray *ages;
    bool is_paused;
    struct result *result;
    struct manifest manifest;
    uint64_t bytes_left;
    uint8_t small_streams[STREAM_COUNT][GATHER_INLINE_BYTES];
    GError *error; /* The seller's own fault. */
};

/* A run that has already failed keeps its first reason. */
G_GNUC_PRINTF(3, 4)
static void mark_failed(struct result *result, enum outcome outcome, const char *format, ...) {
    if (!result_succeeded(result))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    result->outcome = outcome;
    text_assign(result->detail, sizeof result->detail, detail);
}

static uint64_t measure_stream(struct gathering *gathering, const struct run_stream *stream) {
    struct stat status = {.st_size = (off_t)stream->bytes.size};
    if (stream->descriptor >= 0 && fstat(stream->descriptor, &status) != 0 && !gathering->error)
        files_fail_on_disk(&gathering->error, "cannot read the run's output");
    uint64_t size = MIN((uint64_t)status.st_size, gathering->bytes_left);
    if (size < (uint64_t)status.st_size)
        mark_failed(gathering->result, OUTCOME_OUTPUT_LIMIT,
                    "stdout and stderr are over the size limit");
    gathering->bytes_left -= size;
    return size;
}

static bool take_stream(struct gathering *gathering, enum stream which,
                        const struct run_stream *stream, uint64_t size) {
    struct data_ref *ref = &gathering->manifest.streams[which];
    struct bytes bytes = {stream->bytes.data, size};
    if (stream->descriptor >= 0 && size > GATHER_INLINE_BYTES) {
        ref->stored = true;
        return (!gathering->is_paused &&
                batch_link_file(gathering->batch, stream->descriptor, size, &ref->blob)) ||
               batch_add_file(gathering->batch, stream->descriptor, size, "the run's output",
                              &ref->blob, &gathering->error);
    }
    if (stream->descriptor >= 0) {
        bytes.data = gathering->small_streams[which];
        if (disk_read(stream->descriptor, gathering->small_streams[which], size, 0) !=
            (ssize_t)size)
            return files_fail_on_disk(&gathering->error, "cannot read the run's output");
    }
    return data_ref_make(gathering->batch, bytes, GATHER_INLINE_BYTES, ref, &gathering->error);
}

static const char *why_unusable(int descriptor) {
    struct stat status;
    if (descriptor < 0)
        return errno == EXDEV ? "a link out of the working folder" : g_strerror(errno);
    if (fstat(descriptor, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return "not a regular file or a folder";
    return NULL;
}

/* A declared output that is itself a link comes back as what it leads to. */
static bool pack_output(struct gathering *gathering, struct packer *packer, int folder,
                        const char *path, GError **error) {
    CLOSING int output = disk_open(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_BENEATH);
    if (output < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    if (output < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return files_fail_on_disk(error, "cannot read '%s'", path);
    const char *why = why_unusable(output);
    if (!why)
        return packer_add(packer, output, path, "", error);
    mark_failed(gathering->result, OUTCOME_MISSING_OUTPUT, "%s (%s)", path, why);
    return true;
}

/* A path that is among the outputs already is not taken again, and is not missing. */
static void check_complete(struct gathering *gathering, const struct gathered_files *files,
                           const char *left_out) {
    const struct tree *also = files == &gathering->outputs ? NULL : &gathering->outputs.tree;
    const char *missing = declared_missing(files->patterns, &files->tree, also);
    if (missing)
        mark_failed(gathering->result, OUTCOME_MISSING_OUTPUT, "%s", missing);
    if (left_out)
        mark_failed(gathering->result, OUTCOME_EXITED,
                    "left out a special file or outward link: %s", left_out);
}

static void take_files(struct gathering *gathering, struct gathered_files *files,
                       const struct gather_request *request) {
    int folder = request->folder;
    if (*files->patterns && folder < 0)
        mark_failed(gathering->result, OUTCOME_MISSING_OUTPUT, "%s", *files->patterns);
    if (!*files->patterns || folder < 0 || gathering->error)
        return;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) paths = declared_expand(files->patterns, folder);
    struct packer_rules rules = {
        .bytes_max = gathering->bytes_left,
        .links_stay_inside = true,
        .untouched = outputs_are_changes(files->patterns) ? gathering->untouched : NULL,
        .taken = files->stamps ? NULL : &gathering->outputs.tree,
        .disposable_folder = request->is_paused ? -1 : request->written_folder,
        .stamps = files->stamps};
    struct packer *packer = packer_new(files->batch, &rules);
    const struct packer_tally *tally = packer_tally(packer);
    bool packed = true;
    for (unsigned i = 0; packed && i < paths->len; i++)
        packed = pack_output(gathering, packer, folder, paths->pdata[i], &error);
    files->encoded = packed ? packer_finish(packer, &error) : NULL;
    if (files->encoded) {
        tree_read(bytes_of(files->encoded), &files->tree);
        check_complete(gathering, files, tally->left_out);
        gathering->bytes_left -= tally->bytes;
    } else if (error->code == FILES_ERROR_INVALID) {
        mark_failed(gathering->result,
                    tally->over_limit ? OUTCOME_OUTPUT_LIMIT : OUTCOME_MISSING_OUTPUT, "%s",
                    error->message);
        if (request->is_paused)
            text_assign(gathering->result->detail, REASON_SIZE, error->message);
        batch_clear(files->batch);
    } else {
        gathering->error = g_steal_pointer(&error);
    }
    packer_free(packer);
}

static bool take_tree(struct gathering *gathering, const struct gathered_files *files,
                      size_t inline_max, struct data_ref *ref) {
    return !files->encoded || data_ref_make(gathering->batch, bytes_of(files->encoded), inline_max,
                                            ref, &gathering->error);
}

static int64_t date_at(const GArray *stamps, guint index) {
    struct timespec date = g_array_index(stamps, struct file_stamp, index).modified;
    return CLAMP(date.tv_sec, 0, UINT32_MAX) * SECOND_US + date.tv_nsec / 1000;
}

static GByteArray *ages_of(const GArray *stamps) {
    int64_t newest_us = 0;
    for (guint i = 0; i < stamps->len; i++)
        newest_us = MAX(newest_us, date_at(stamps, i));
    GByteArray *ages = g_byte_array_new();
    for (guint i = 0; i < stamps->len; i++) {
        uint64_t age = GUINT64_TO_LE(newest_us - date_at(stamps, i));
        g_byte_array_append(ages, (const uint8_t *)&age, AGE_BYTES);
    }
    return ages;
}

/* It comes before the outputs, which matter less if the limit does not allow both. */
static bool take_checkpoint(struct gathering *gathering, const struct gather_request *request) {
    struct manifest *manifest = &gathering->manifest;
    struct gathered_files *files = &gathering->checkpoint;
    files->stamps = g_array_new(false, false, sizeof(struct file_stamp));
    take_files(gathering, files, request);
    struct id digest = files->encoded ? hash_of(bytes_of(files->encoded)) : (struct id){0};
    if (files->tree.entry_count == 0 || id_equal(&digest, &request->kept_checkpoint)) {
        tree_clear(&files->tree);
        batch_clear(files->batch);
        return !gathering->error;
    }
    gathering->ages = ages_of(files->stamps);
    return take_tree(gathering, files, MANIFEST_INLINE_BYTES_MAX, &manifest->checkpoint) &&
           data_ref_make(files->batch, (struct bytes){gathering->ages->data, gathering->ages->len},
                         AGES_INLINE_BYTES_MAX, &manifest->checkpoint_ages, &gathering->error) &&
           (request->is_paused || batch_commit(files->batch, &gathering->error));
}

static void take_earlier_checkpoint(struct gathering *gathering, const struct result *earlier) {
    struct manifest manifest;
    manifest_read(earlier, &manifest, NULL);
    uint64_t blob_bytes = earlier->file_bytes - manifest_stored_bytes(&manifest);
    if (blob_bytes > gathering->bytes_left)
        return;
    gathering->bytes_left -= blob_bytes;
    gathering->checkpoint.tree.blob_bytes = blob_bytes;
    gathering->manifest.checkpoint = manifest.checkpoint;
    gathering->manifest.checkpoint_ages = manifest.checkpoint_ages;
}

static size_t inline_room(const struct manifest *manifest) {
    size_t used = manifest->tree.bytes.size + manifest->checkpoint.bytes.size +
                  manifest->checkpoint_ages.bytes.size;
    return MIN(MANIFEST_TREES_BYTES_MAX - used, (size_t)MANIFEST_INLINE_BYTES_MAX);
}

/* Only a success keeps its temporaries. */
static bool take_trees(struct gathering *gathering, const struct gather_request *request) {
    struct manifest *manifest = &gathering->manifest;
    if (request->takes_checkpoint && !take_checkpoint(gathering, request))
        return false;
    if (request->earlier_checkpoint)
        take_earlier_checkpoint(gathering, request->earlier_checkpoint);
    if (request->skips_outputs)
        return true;
    if (request->takes_checkpoint) /* What is committed must not be committed again. */
        batch_clear(gathering->batch);
    take_files(gathering, &gathering->outputs, request);
    if (result_succeeded(gathering->result))
        take_files(gathering, &gathering->temporaries, request);
    if (gathering->error ||
        !take_tree(gathering, &gathering->outputs, inline_room(manifest), &manifest->tree))
        return false;
    return !result_succeeded(gathering->result) ||
           (take_tree(gathering, &gathering->temporaries, inline_room(manifest),
                      &manifest->temporaries) &&
            batch_commit(gathering->temporaries.batch, &gathering->error));
}

static void clear_files(struct gathered_files *files) {
    tree_clear(&files->tree);
    g_bytes_unref(files->encoded);
    g_clear_pointer(&files->stamps, g_array_unref);
}

static GBytes *write_result(struct gathering *gathering, const struct gathered_task *task) {
    struct result *result = gathering->result;
    if (gathering->error) {
        result->outcome = OUTCOME_SELLER_FAULT;
        result->code = 0;
        text_assign(result->detail, sizeof result->detail, gathering->error->message);
        gathering->manifest = (struct manifest){0};
        tree_clear(&gathering->outputs.tree);
        tree_clear(&gathering->checkpoint.tree);
    }
    uint8_t buffer[MANIFEST_BYTES_MAX];
    struct bytes written = manifest_write(&gathering->manifest, buffer);
    GBytes *manifest = g_bytes_new(written.data, written.size);
    bool has_made = task->in_workflow && result_succeeded(result);
    result->manifest = bytes_of(manifest);
    result->file_bytes = gathering->outputs.tree.blob_bytes +
                         gathering->checkpoint.tree.blob_bytes +
                         manifest_stored_bytes(&gathering->manifest);
    result->has_checkpoint = manifest_has_checkpoint(&gathering->manifest);
    result->held_bytes = has_made ? gathering->temporaries.tree.blob_bytes : 0;
    result->made = has_made ? manifest_made(&gathering->manifest, task->task->stream_names) : 0;
    return manifest;
}

GBytes *gather_result(struct blob_batch *batch, const struct gathered_task *task,
                      const struct gather_request *request, struct result *result) {
    struct blob_batch held = *batch;
    held.temporary = true;
    struct gathering gathering = {
        .batch = batch,
        .untouched = task->untouched,
        .outputs = {.patterns = task->task->outputs, .batch = batch},
        .temporaries = {.patterns = task->task->temporaries, .batch = &held},
        .checkpoint = {.patterns = task->task->checkpoints, .batch = batch},
        .is_paused = request->is_paused,
        .result = result,
        .bytes_left = request->bytes_max,
    };
    uint64_t err_size = measure_stream(&gathering, &request->err);
    uint64_t out_size = measure_stream(&gathering, &request->out);
    if (take_trees(&gathering, request) &&
        take_stream(&gathering, STREAM_OUT, &request->out, out_size) &&
        take_stream(&gathering, STREAM_ERR, &request->err, err_size) && !request->is_paused)
        batch_commit(batch, &gathering.error);
    GBytes *manifest = write_result(&gathering, task);
    batch_clear(&held);
    clear_files(&gathering.outputs);
    clear_files(&gathering.temporaries);
    clear_files(&gathering.checkpoint);
    g_clear_pointer(&gathering.ages, g_byte_array_unref);
    g_clear_error(&gathering.error);
    return manifest;
}
