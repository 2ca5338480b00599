#include "files/export.h"

#include "files/package/manifest.h"
#include "files/package/tree_writer.h"
#include "files/state.h"
#include "files/store/disk.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <inttypes.h>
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
    char name[24];
    g_snprintf(name, sizeof name, "%" PRIu64, ++files->blobs.serial);
    int file = openat(files->blobs.staging, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        files_fail_on_disk(error, "cannot write to the file store");
    unlinkat(files->blobs.staging, name, 0);
    return file;
}

bool export_outputs(struct files *files, const struct public_key *buyer,
                    const struct result *result, int folder, struct export_counts *counts,
                    GError **error) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, &files->blobs, buyer, result, error))
        return false;
    struct tree_writer writer = tree_writer_for_export(files, buyer, folder);
    bool placed = tree_writer_put_tree(&writer, "", &contents.tree, error);
    tree_writer_finish(&writer, counts);
    return placed;
}

static bool place_stream(struct tree_writer *writer, const char *folder,
                         const struct manifest *manifest, enum stream stream, GError **error) {
    const struct blob *blob;
    struct tree_entry entry = manifest_stream_entry(manifest, stream, &blob);
    g_autofree char *path = path_join(folder, entry.path);
    return tree_writer_put(writer, path, &entry, blob, error);
}

bool export_task(struct files *files, const struct public_key *buyer, const struct result *result,
                 int64_t ended_wall_us, int folder, const char *name, struct export_counts *counts,
                 GError **error) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, &files->blobs, buyer, result, error))
        return false;
    g_autofree char *outputs = path_join(name, "files");
    struct tree_writer writer = tree_writer_for_export(files, buyer, folder);
    writer.date_wall_us = ended_wall_us;
    bool placed = place_stream(&writer, name, &contents.manifest, STREAM_OUT, error) &&
                  place_stream(&writer, name, &contents.manifest, STREAM_ERR, error) &&
                  tree_writer_put_tree(&writer, outputs, &contents.tree, error);
    tree_writer_finish(&writer, counts);
    return placed;
}

void export_withdraw(struct files *files, const struct public_key *buyer,
                     const struct result *result, int64_t ended_wall_us, int folder,
                     const char *name) {
    CLEARING_CONTENTS struct result_contents contents;
    if (!contents_load(&contents, &files->blobs, buyer, result, NULL))
        return; /* The result was not taken, so it was never written. */
    g_autofree char *outputs = path_join(name, "files");
    struct tree_writer writer = tree_writer_for_export(files, buyer, folder);
    writer.date_wall_us = ended_wall_us;
    for (uint32_t i = 0; i < contents.tree.entry_count; i++) {
        g_autofree char *path = path_join(outputs, contents.tree.entries[i].path);
        bool gone = tree_writer_remove(&writer, path, &contents.tree.entries[i]);
        /* The folders above go with the last thing in them. */
        while (gone && strlen(path) > strlen(outputs)) {
            *strrchr(path, '/') = '\0';
            gone = tree_writer_remove(&writer, path, &(struct tree_entry){.kind = ENTRY_FOLDER});
        }
    }
    tree_writer_clear(&writer);
}
