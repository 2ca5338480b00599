#include "files/snapshot.h"

#include "files/package/manifest.h"
#include "files/parts.h"

struct snapshot {
    bool is_kept_here; /* A keeper does not fetch from itself, so it needs durable files. */
    struct pins pins;
    struct blob_batch batch;
    GBytes *manifest;
    struct result result;
};

struct snapshot *snapshot_new(struct files *files, const struct call *call) {
    struct snapshot *snapshot = g_new(struct snapshot, 1);
    *snapshot = (struct snapshot){
        .is_kept_here = files->env.host.keeps_open(files->env.host_context, &call->id),
        .pins.table = files->blobs.pins,
        .batch = {.blobs = &files->blobs, .buyer = call->buyer, .pins = &snapshot->pins},
    };
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot) {
    if (!snapshot)
        return;
    batch_clear(&snapshot->batch);
    pins_clear(&snapshot->pins);
    g_bytes_unref(snapshot->manifest);
    g_free(snapshot);
}

void snapshot_copy(struct snapshot *snapshot, const struct gathered_task *task,
                   const struct gather_request *request, int64_t run_us) {
    struct gather_request paused = *request;
    paused.is_paused = paused.takes_checkpoint = paused.skips_outputs = true;
    snapshot->result = (struct result){.outcome = OUTCOME_STOPPED, .run_us = run_us};
    snapshot->manifest = gather_result(&snapshot->batch, task, &paused, &snapshot->result);
}

void snapshot_publish(struct snapshot *snapshot) {
    g_autoptr(GError) error = NULL;
    if (!snapshot->result.has_checkpoint || !snapshot->batch.work)
        return;
    if (!snapshot->is_kept_here) {
        batch_expose(&snapshot->batch);
    } else if (!batch_commit(&snapshot->batch, &error)) {
        snapshot->result.has_checkpoint = false;
        text_assign(snapshot->result.detail, REASON_SIZE, error->message);
    }
}

bool snapshot_commit(struct snapshot *snapshot, GError **error) {
    return batch_commit(&snapshot->batch, error);
}

const struct result *snapshot_result(const struct snapshot *snapshot) {
    return &snapshot->result;
}

struct id snapshot_digest(const struct snapshot *snapshot) {
    struct manifest manifest;
    manifest_read(&snapshot->result, &manifest, NULL);
    return manifest_checkpoint_digest(&manifest);
}
