#include "files/package/gather.h"

#include "files/package/declared_outputs.h"
#include "files/package/manifest.h"
#include "files/package/packer.h"
#include "files/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

G_STATIC_ASSERT((int)GATHER_INLINE_BYTES == TREE_INLINE_BYTES_MAX);

struct gathering {
    struct blob_batch *batch;
    const struct untouched *untouched;
    struct result *result;
    struct manifest manifest;
    uint64_t bytes_left;
    uint8_t small_streams[STREAM_COUNT][GATHER_INLINE_BYTES];
    GBytes *tree;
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
        return batch_link_file(gathering->batch, stream->descriptor, size, &ref->blob) ||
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

static void check_complete(struct gathering *gathering, char *const *outputs,
                           const char *left_out) {
    struct result *result = gathering->result;
    struct tree tree;
    tree_read(bytes_of(gathering->tree), &tree);
    const char *missing = declared_missing(outputs, &tree);
    if (missing)
        mark_failed(result, OUTCOME_MISSING_OUTPUT, "%s", missing);
    if (left_out)
        mark_failed(result, OUTCOME_EXITED, "left out a special file or outward link: %s",
                    left_out);
    result->file_bytes += tree.blob_bytes;
    tree_clear(&tree);
}

static void take_outputs(struct gathering *gathering, char *const *outputs,
                         const struct gather_request *request) {
    int folder = request->folder;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) paths = declared_expand(outputs, folder);
    struct packer_rules rules = {.bytes_max = gathering->bytes_left,
                                 .links_stay_inside = true,
                                 .untouched = gathering->untouched,
                                 .disposable_folder = request->written_folder};
    struct packer *packer = packer_new(gathering->batch, &rules);
    const struct packer_tally *tally = packer_tally(packer);
    bool packed = true;
    for (unsigned i = 0; packed && i < paths->len; i++)
        packed = pack_output(gathering, packer, folder, paths->pdata[i], &error);
    gathering->tree = packed ? packer_finish(packer, &error) : NULL;
    if (gathering->tree) {
        check_complete(gathering, outputs, tally->left_out);
        data_ref_make(gathering->batch, bytes_of(gathering->tree), MANIFEST_INLINE_BYTES_MAX,
                      &gathering->manifest.tree, &gathering->error);
    } else if (error->code == FILES_ERROR_INVALID) {
        mark_failed(gathering->result,
                    tally->over_limit ? OUTCOME_OUTPUT_LIMIT : OUTCOME_MISSING_OUTPUT, "%s",
                    error->message);
        batch_clear(gathering->batch);
    } else {
        gathering->error = g_steal_pointer(&error);
    }
    packer_free(packer);
}

GBytes *gather_result(struct blob_batch *batch, char *const *outputs,
                      const struct untouched *untouched, const struct gather_request *request,
                      struct result *result) {
    struct gathering gathering = {
        .batch = batch, .result = result, .bytes_left = request->bytes_max};
    gathering.untouched = untouched;
    result->file_bytes = 0;
    uint64_t err_size = measure_stream(&gathering, &request->err);
    uint64_t out_size = measure_stream(&gathering, &request->out);
    if (*outputs && request->folder < 0)
        mark_failed(result, OUTCOME_MISSING_OUTPUT, "%s", *outputs);
    else if (*outputs && !gathering.error)
        take_outputs(&gathering, outputs, request);
    if (gathering.error || !take_stream(&gathering, STREAM_OUT, &request->out, out_size) ||
        !take_stream(&gathering, STREAM_ERR, &request->err, err_size) ||
        !batch_commit(batch, &gathering.error)) {
        result->outcome = OUTCOME_SELLER_FAULT;
        result->code = 0;
        result->file_bytes = 0;
        text_assign(result->detail, sizeof result->detail, gathering.error->message);
        gathering.manifest = (struct manifest){0};
    }
    uint8_t buffer[MANIFEST_BYTES_MAX];
    struct bytes written = manifest_write(&gathering.manifest, buffer);
    GBytes *manifest = g_bytes_new(written.data, written.size);
    result->manifest = bytes_of(manifest);
    result->file_bytes += manifest_stored_bytes(&gathering.manifest);
    g_clear_error(&gathering.error);
    g_bytes_unref(gathering.tree);
    return manifest;
}
