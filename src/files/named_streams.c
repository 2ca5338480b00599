#include "files/named_streams.h"

#include "files/package/manifest.h"
#include "files/package/tree_writer.h"
#include "files/parts.h"
#include "files/store/disk.h"

/* One task's stream. */
struct stream_part {
    const char *name;
    uint64_t size;
    uint64_t position; /* If `stored`, an index into `blobs`; otherwise an offset into `spool`. */
    int64_t ended_wall_us;
    uint32_t task;
    bool stored;
};

struct named_streams {
    struct files *files;
    struct public_key buyer;
    GStringChunk *names;
    GArray *parts, *blobs;
    /* Short streams are in no blob, and a million of them would not fit in memory. */
    int spool;
    uint64_t spool_size;
};

/* The parts of one file. */
struct stream_parts {
    const struct named_streams *streams;
    const struct stream_part *first, *end;
};

struct named_streams *named_streams_new(struct files *files, const struct public_key *buyer) {
    struct named_streams *streams = g_new(struct named_streams, 1);
    *streams = (struct named_streams){
        .files = files,
        .buyer = *buyer,
        .names = g_string_chunk_new(4096),
        .parts = g_array_new(false, false, sizeof(struct stream_part)),
        .blobs = g_array_new(false, false, sizeof(struct id)),
        .spool = -1,
    };
    return streams;
}

void named_streams_free(struct named_streams *streams) {
    if (!streams)
        return;
    g_string_chunk_free(streams->names);
    g_array_unref(streams->parts);
    g_array_unref(streams->blobs);
    disk_close(&streams->spool);
    g_free(streams);
}

static bool spool(struct named_streams *streams, struct bytes bytes, GError **error) {
    if (streams->spool < 0 && (streams->spool = export_scratch(streams->files, error)) < 0)
        return false;
    streams->spool_size += bytes.size;
    return disk_write(streams->spool, bytes) ||
           files_fail_on_disk(error, "cannot write to the file store");
}

bool named_streams_add(struct named_streams *streams, const struct run_row *run,
                       char *const names[static STREAM_COUNT], GError **error) {
    struct manifest manifest;
    if (!manifest_read(&run->result, &manifest, error))
        return false;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const struct data_ref *ref = &manifest.streams[stream];
        if (!names[stream])
            continue;
        struct stream_part part = {
            .name = g_string_chunk_insert(streams->names, names[stream]),
            .size = data_ref_size(ref),
            .position = ref->stored ? streams->blobs->len : streams->spool_size,
            .ended_wall_us = run->ended_wall_us,
            .task = run->task,
            .stored = ref->stored,
        };
        g_array_append_val(streams->parts, part);
        if (ref->stored)
            g_array_append_val(streams->blobs, ref->blob.id);
        else if (!spool(streams, ref->bytes, error))
            return false;
    }
    return true;
}

static bool append_part(const struct named_streams *streams, const struct stream_part *part,
                        int file, GError **error) {
    const struct blobs *blobs = &streams->files->blobs;
    CLOSING int blob = -1;
    if (!blobs_may_continue(blobs, NULL, error))
        return false;
    if (part->stored) {
        struct blob_key key = {streams->buyer,
                               g_array_index(streams->blobs, struct id, part->position)};
        if ((blob = blobs_open(blobs, &key, error)) < 0)
            return false;
    }
    return (part->stored ? disk_copy(blob, 0, part->size, file)
                         : disk_copy(streams->spool, part->position, part->size, file)) ||
           files_fail_on_disk(error, "cannot write '%s'", part->name);
}

static bool write_joined(void *write_owner, int file, GError **error) {
    const struct stream_parts *joined = write_owner;
    for (const struct stream_part *part = joined->first; part < joined->end; part++)
        if (!append_part(joined->streams, part, file, error))
            return false;
    return true;
}

static int compare_parts(const void *a, const void *b) {
    const struct stream_part *left = a, *right = b;
    int order = strcmp(left->name, right->name);
    return order ? order : (left->task > right->task) - (left->task < right->task);
}

bool named_streams_write(struct named_streams *streams, int folder, GHashTable *taken,
                         struct export_counts *counts, GError **error) {
    g_array_sort(streams->parts, compare_parts); /* It is stable. */
    const struct stream_part *parts = (const struct stream_part *)streams->parts->data;
    struct tree_writer writer = export_writer_of(streams->files, &streams->buyer, folder);
    bool written = true;
    for (unsigned first = 0, end = 0; written && first < streams->parts->len; first = end) {
        struct tree_entry entry = {.kind = ENTRY_FILE, .mode = DEFFILEMODE};
        const char *name = parts[first].name;
        writer.date_wall_us = 0;
        for (; end < streams->parts->len && strcmp(parts[end].name, name) == 0; end++) {
            entry.size += parts[end].size;
            writer.date_wall_us = MAX(writer.date_wall_us, parts[end].ended_wall_us);
        }
        struct stream_parts joined = {streams, parts + first, parts + end};
        written = g_hash_table_contains(taken, name) ||
                  tree_writer_put_written(&writer, name, &entry, write_joined, &joined, error);
    }
    export_writer_finish(&writer, counts);
    return written;
}
