#include "files/named_streams.h"

#include "files/disk.h"
#include "files/manifest.h"
#include "files/placer.h"
#include "files/state.h"

/* One task's stream. */
struct part {
    const char *name;
    uint64_t size;
    uint64_t position; /* If `stored`, an index into `blobs`; otherwise an offset into `spool`. */
    int64_t ended_wall_us;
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
struct joined {
    const struct named_streams *streams;
    const struct part *first, *end;
};

struct named_streams *named_streams_new(struct files *files, const struct public_key *buyer) {
    struct named_streams *streams = g_new(struct named_streams, 1);
    *streams = (struct named_streams){
        .files = files,
        .buyer = *buyer,
        .names = g_string_chunk_new(4096),
        .parts = g_array_new(false, false, sizeof(struct part)),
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

bool named_streams_add(struct named_streams *streams, const struct result *result,
                       int64_t ended_wall_us, char *const names[static STREAM_COUNT],
                       GError **error) {
    struct manifest manifest;
    if (!manifest_read(result, &manifest, error))
        return false;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const struct piece *piece = &manifest.streams[stream];
        if (!names[stream])
            continue;
        struct part part = {
            .name = g_string_chunk_insert(streams->names, names[stream]),
            .size = piece_size(piece),
            .position = piece->stored ? streams->blobs->len : streams->spool_size,
            .ended_wall_us = ended_wall_us,
            .stored = piece->stored,
        };
        g_array_append_val(streams->parts, part);
        if (piece->stored)
            g_array_append_val(streams->blobs, piece->blob.id);
        else if (!spool(streams, piece->bytes, error))
            return false;
    }
    return true;
}

static bool append_part(const struct named_streams *streams, const struct part *part, int file,
                        GError **error) {
    const struct blobs *blobs = &streams->files->blobs;
    CLOSING int blob = -1;
    if (!blobs_carry_on(blobs, NULL, error))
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

static bool write_joined(void *writer, int file, GError **error) {
    const struct joined *joined = writer;
    for (const struct part *part = joined->first; part < joined->end; part++)
        if (!append_part(joined->streams, part, file, error))
            return false;
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const struct part *)a)->name, ((const struct part *)b)->name);
}

bool named_streams_write(struct named_streams *streams, int folder, GHashTable *taken,
                         struct export_counts *counts, GError **error) {
    g_array_sort(streams->parts, compare_names); /* It is stable. */
    const struct part *parts = (const struct part *)streams->parts->data;
    struct placer placer = placer_for_export(streams->files, &streams->buyer, folder);
    bool placed = true;
    for (unsigned first = 0, end = 0; placed && first < streams->parts->len; first = end) {
        struct entry entry = {.kind = ENTRY_FILE, .mode = DEFFILEMODE};
        const char *name = parts[first].name;
        placer.date_wall_us = 0;
        for (; end < streams->parts->len && strcmp(parts[end].name, name) == 0; end++) {
            entry.size += parts[end].size;
            placer.date_wall_us = MAX(placer.date_wall_us, parts[end].ended_wall_us);
        }
        struct joined joined = {streams, parts + first, parts + end};
        placed = g_hash_table_contains(taken, name) ||
                 placer_put_written(&placer, name, &entry, write_joined, &joined, error);
    }
    placer_finish(&placer, counts);
    return placed;
}
