#include "tests/simulation/checkpoint_audit.h"

#include "emulator/virtual/manifest.h"
#include "tests/simulation/scripted_workflow.h"

struct audited_checkpoint {
    struct ancestry ancestry;
    uint64_t holders; /* A bit for each node that has fetched its files. */
};

struct checkpoint_audit {
    struct testnet *testnet;
    struct audit *audit;
    GArray *taken; /* Of struct audited_checkpoint, by its note less 1. */
};

struct checkpoint_audit *checkpoint_audit_new(struct testnet *testnet, struct audit *audit) {
    struct checkpoint_audit *checkpoints = g_new(struct checkpoint_audit, 1);
    *checkpoints = (struct checkpoint_audit){
        testnet, audit, g_array_new(false, false, sizeof(struct audited_checkpoint))};
    return checkpoints;
}

void checkpoint_audit_free(struct checkpoint_audit *checkpoints) {
    g_array_unref(checkpoints->taken);
    g_free(checkpoints);
}

static uint64_t bit_of(const struct node *node) {
    return UINT64_C(1) << node->index % 64;
}

/* NULL unless it was taken of that task. */
static struct audited_checkpoint *find(const struct checkpoint_audit *checkpoints, uint64_t note,
                                       const struct id *job, uint32_t task) {
    if (note == 0 || note > checkpoints->taken->len)
        return NULL;
    struct audited_checkpoint *found =
        &g_array_index(checkpoints->taken, struct audited_checkpoint, note - 1);
    return id_equal(&found->ancestry.job, job) && found->ancestry.task == task ? found : NULL;
}

/* A peer that tampers with its messages can name any checkpoint as its own. */
static bool may_be_forged(const struct checkpoint_audit *checkpoints) {
    const struct testnet *testnet = checkpoints->testnet;
    for (uint32_t i = 0; i < testnet->settings.node_count; i++)
        if (audit_distrusts_key(checkpoints->audit, &node_contact(&testnet->nodes[i])->key))
            return true;
    return false;
}

static uint64_t digest_of(const GArray *read) {
    uint64_t digest = 0;
    for (guint i = 0; read && i < read->len; i++)
        digest = read_digest_extend(digest, g_array_index(read, struct made_files, i).answer);
    return digest;
}

static const char *fault_in_resuming(const struct ancestry *own, const struct ancestry *earlier,
                                     const struct terms *terms) {
    if (!earlier)
        return "a checkpoint of another task";
    if (terms_winners_max(terms) > 1 && earlier->sellers != own->sellers)
        return "another seller's checkpoint, though its task needs independent results";
    return earlier->read != own->read ? "a checkpoint that was made from other inputs" : NULL;
}

struct ancestry checkpoint_audit_run_starting(struct checkpoint_audit *checkpoints,
                                              const struct node *node,
                                              const struct run_request *request,
                                              struct run_plan *plan, uint64_t lie) {
    struct ancestry own = {.job = request->call->id,
                           .task = request->task,
                           .sellers = bit_of(node),
                           .read = digest_of(plan->read),
                           .lie = lie};
    if (plan->resumed.note == 0)
        return own;
    const struct audited_checkpoint *resumed =
        find(checkpoints, plan->resumed.note, &own.job, own.task);
    const char *fault =
        fault_in_resuming(&own, resumed ? &resumed->ancestry : NULL, &request->call->terms);
    if (fault && !may_be_forged(checkpoints))
        audit_fail(checkpoints->audit, "node %u goes on with task %u from %s", node->index,
                   own.task, fault);
    own.spoilt = !resumed || resumed->ancestry.spoilt;
    if (own.spoilt) {
        plan->length_us = MILLISECOND_US;
        plan->code = FAILING_CODE;
        return own;
    }
    own.sellers |= resumed->ancestry.sellers;
    own.lie = lie != 0 ? lie : resumed->ancestry.lie;
    plan->answer += own.lie - lie;
    return own;
}

uint64_t checkpoint_audit_taken(struct checkpoint_audit *checkpoints, struct ancestry ancestry) {
    g_array_append_vals(checkpoints->taken, &(struct audited_checkpoint){.ancestry = ancestry}, 1);
    return checkpoints->taken->len;
}

void checkpoint_audit_collected(struct checkpoint_audit *checkpoints, const struct node *node,
                                const struct collected_files *files) {
    struct audited_checkpoint *checkpoint =
        find(checkpoints, files->checkpoint.note, &files->job, files->task);
    if (checkpoint)
        checkpoint->holders |= bit_of(node);
}

struct checkpoint_rows checkpoint_rows_of(const struct book *book, uint32_t task) {
    struct checkpoint_rows rows = {0};
    GHashTableIter at;
    g_hash_table_iter_init(&at, book->runs);
    for (const struct audited_run *run; g_hash_table_iter_next(&at, NULL, (void **)&run);) {
        if (run->row.task != task || !run_is_checkpoint(&run->row))
            continue;
        rows.all++;
        rows.with_files += run->row.result.has_checkpoint;
        rows.rejected += run->row.fate == FATE_REJECTED_CHECKPOINT;
    }
    return rows;
}

static void check_files(struct checkpoint_audit *checkpoints, const struct node *node,
                        const struct run_row *run) {
    const struct audited_checkpoint *checkpoint =
        find(checkpoints, manifest_checkpoint(&run->result).note, &run->job, run->task);
    if (!checkpoint || !(checkpoint->holders & bit_of(node)))
        audit_fail(checkpoints->audit, "node %u lacks the files of checkpoint %u", node->index,
                   run->run);
}

/* A copy that has left its keeper's history may have rows that no keeper knows of. */
static void check_discarded(struct checkpoint_audit *checkpoints, const struct node *node,
                            const struct task_row *task) {
    const struct book *book = audit_book(checkpoints->audit, node, &task->job);
    if (book && book->terms.checkpoints && !book->job.forked && book->job.epoch == 0 &&
        task->shown_run != 0 && checkpoint_rows_of(book, task->task).with_files > 0)
        audit_fail(checkpoints->audit, "node %u keeps a checkpoint of task %u, which has succeeded",
                   node->index, task->task);
}

void checkpoint_audit_row_committed(struct checkpoint_audit *checkpoints, const struct node *node,
                                    const struct row *row) {
    if (checkpoints->taken->len == 0 || may_be_forged(checkpoints))
        return;
    if (row->kind == ROW_RUN && run_is_checkpoint(&row->run) && row->run.result.has_checkpoint)
        check_files(checkpoints, node, &row->run);
    else if (row->kind == ROW_TASK && row->task.state == TASK_SUCCEEDED)
        check_discarded(checkpoints, node, &row->task);
}
