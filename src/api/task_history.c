#include "api/task_history.h"

#include "api/task_json.h"
#include "api/values.h"
#include "store/tasks.h"

/* A run that moved more often names only the last of its sellers. */
enum { RESUMED_STEPS_MAX = 200 };

struct history {
    struct daemon *daemon;
    json_t *runs;
    GHashTable *checkpoints; /* Their rows, without manifests, by number. */
};

/* The checkpoint that a run, or the run that made a checkpoint, went on from; or NULL. */
static const struct run_row *resumed_from(const struct history *history,
                                          const struct run_row *row) {
    const struct run_row *from =
        g_hash_table_lookup(history->checkpoints, GUINT_TO_POINTER(row->resumed));
    return from && from->run < row->run ? from : NULL;
}

/* The work behind the run, the latest first. One seller's runs in a row count as one stretch. */
static json_t *resumed_json(const struct history *history, const struct run_row *run) {
    json_t *stretches = json_array();
    const struct run_row *last = resumed_from(history, run);
    for (int steps = 0; last && steps < RESUMED_STEPS_MAX; steps++) {
        const struct run_row *first = last, *before;
        while ((before = resumed_from(history, first)) && steps++ < RESUMED_STEPS_MAX &&
               public_key_equal(&before->seller, &last->seller))
            first = before;
        json_array_append_new(
            stretches,
            json_pack("{so sf sb}", "seller", peer_json_of_key(history->daemon, &last->seller),
                      "run_s", (double)MAX(run->resumed_us - first->resumed_us, 0) / SECOND_US,
                      "rejected", last->fate == FATE_REJECTED_CHECKPOINT));
        run = first;
        last = before;
    }
    return stretches;
}

/* A checkpoint comes before the runs that go on from it. */
static void add_row(void *owner, const struct run_row *row, struct bytes encoded) {
    (void)encoded;
    const struct history *history = owner;
    if (run_is_checkpoint(row)) {
        g_hash_table_insert(history->checkpoints, GUINT_TO_POINTER(row->run),
                            g_memdup2(row, sizeof *row));
        return;
    }
    json_t *json = run_json(history->daemon, row);
    if (row->resumed != 0)
        json_object_set_new(json, "resumed", resumed_json(history, row));
    json_array_append_new(history->runs, json);
}

json_t *task_history_json(const struct job_view *job, uint32_t index) {
    g_autoptr(GHashTable) checkpoints = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct history history = {job->daemon, json_array(), checkpoints};
    store_visit_runs(daemon_store(job->daemon), job->number, index, add_row, &history);
    return history.runs;
}
