#include "files/export.h"

#include "files/package/manifest.h"
#include "files/package/tree_writer.h"
#include "files/parts.h"
#include "files/store/disk.h"

#include <event2/buffer.h>
#include <fcntl.h>

#include <unistd.h>

uint64_t export_stream_size(const struct result *result, enum stream stream) {
    struct manifest manifest;
    manifest_read(result, &manifest, NULL);
    return data_ref_size(&manifest.streams[stream]);
}

static bool add_content(struct files *files, const struct public_key *buyer,
                        const struct tree_entry *entry, const struct blob *blob, uint64_t offset,
                        struct evbuffer *out, GError **error) {
    if (offset >= entry->size)
        return true;
    if (!blob)
        return evbuffer_add(out, entry->data + offset, entry->size - offset) == 0;
    int file = blobs_open(&files->blobs, &(struct blob_key){*buyer, blob->id}, error);
    if (file < 0)
        return false;
    struct evbuffer_file_segment *segment =
        evbuffer_file_segment_new(file, (ev_off_t)(entry->offset + offset),
                                  (ev_off_t)(entry->size - offset), EVBUF_FS_CLOSE_ON_FREE);
    if (!segment)
        disk_close(&file);
    if (!segment || evbuffer_add_file_segment(out, segment, 0, -1) != 0) /* That frees it. */
        return files_fail_on_disk(error, "cannot read the file store");
    evbuffer_file_segment_free(segment);
    return true;
}

bool export_stream(struct files *files, const struct public_key *buyer, const struct result *result,
                   enum stream stream, uint64_t offset, struct evbuffer *out, GError **error) {
    struct manifest manifest;
    if (!manifest_read(result, &manifest, error))
        return false;
    const struct blob *blob;
    struct tree_entry entry = manifest_stream_entry(&manifest, stream, &blob);
    return add_content(files, buyer, &entry, blob, offset, out, error);
}

bool export_list(struct files *files, const struct public_key *buyer, const struct result *result,
                 void (*visit)(void *owner, const struct output *output), void *owner,
                 GError **error) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, &files->blobs, buyer, result, error))
        return false;
    for (uint32_t i = 0; i < contents.tree.entry_count; i++) {
        const struct tree_entry *entry = &contents.tree.entries[i];
        const char *target = entry->kind == ENTRY_LINK ? entry->data : NULL;
        visit(owner, &(struct output){entry->path, entry->kind, entry->mode, entry->size, target});
    }
    return true;
}

bool export_file(struct files *files, const struct public_key *buyer, const struct result *result,
                 const char *path, struct evbuffer *out, GError **error) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, &files->blobs, buyer, result, error))
        return false;
    const struct tree_entry *entry = outputs_find(&contents.tree, path);
    if (!entry || entry->kind != ENTRY_FILE)
        return files_fail(error, FILES_ERROR_INVALID, "the task has no output file '%s'", path);
    return add_content(files, buyer, entry, tree_blob_of(&contents.tree, entry), 0, out, error);
}

int export_scratch(struct files *files, GError **error) {
    char name[STAGED_NAME_SIZE];
    blobs_new_name(&files->blobs, name);
    int file = openat(files->blobs.staging, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        files_fail_on_disk(error, "cannot write to the file store");
    unlinkat(files->blobs.staging, name, 0);
    return file;
}

/* The daemon's umask is not the user's, but the folder's own mode shows whom they let in. */
struct tree_writer export_writer_of(struct files *files, const struct public_key *buyer, int root) {
    struct stat status = {0};
    fstat(root, &status);
    struct tree_writer writer = tree_writer_of(&files->blobs, buyer, root);
    writer.atomic = true;
    writer.gauge = &files->export_gauge;
    writer.modes_allowed = S_IRWXU | (status.st_mode & (S_IRWXG | S_IROTH | S_IXOTH));
    if (status.st_mode & S_ISVTX)
        writer.modes_allowed &= ~S_IWGRP;
    return writer;
}

void export_writer_finish(struct tree_writer *writer, struct export_counts *counts) {
    counts->files += writer->files_written;
    counts->bytes += writer->bytes_written;
    counts->unchanged += writer->files_unchanged;
    tree_writer_clear(writer);
}

bool export_task(struct files *files, const struct public_key *buyer, const struct result *result,
                 int64_t ended_wall_us, int folder, const char *name, struct export_counts *counts,
                 GError **error) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, &files->blobs, buyer, result, error))
        return false;
    g_autofree char *outputs = path_join(name, "files");
    struct tree_writer writer = export_writer_of(files, buyer, folder);
    writer.date_wall_us = ended_wall_us;
    writer.done_bytes = &counts->done_bytes;
    bool written = tree_writer_put_streams(&writer, name, &contents.manifest, error) &&
                   tree_writer_put_tree(&writer, outputs, &contents.tree, error);
    export_writer_finish(&writer, counts);
    return written;
}

void files_peek(struct files *files, const struct id *job, uint32_t run, enum stream stream,
                uint64_t offset, peek_done *done, void *owner) {
    struct frame request = {.kind = FRAME_PEEK, .job = *job, .run = run, .stream = stream};
    request.offset = MIN(offset, BLOB_BYTES_MAX);
    peek_start(&files->env, files->client, &request, done, owner);
}
