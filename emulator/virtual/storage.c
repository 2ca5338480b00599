#include "emulator/virtual/storage.h"

#include "emulator/virtual/holdings.h"
#include "emulator/virtual/operation.h"

struct commit_operation {
    struct operation operation;
    bool begun;
    uint64_t saves;
};

struct read_operation {
    struct operation operation;
    struct read_request request;
};

struct expiry_operation {
    struct operation operation;
    struct id job;
};

static bool job_can_be_deleted(const struct node *node, const struct job_row *job) {
    return !job_is_unfinished(job) && (public_key_equal(&job->buyer, &node_contact(node)->key) ||
                                       job->collected >= job->progress.sequence);
}

static void delete_job_if_done(void *owner, const struct row *row) {
    struct node *node = owner;
    struct testnet *testnet = node->testnet;
    if (!job_can_be_deleted(node, &row->job) || disk_has_dependant(node->disk, &row->job))
        return;
    disk_forget(node->disk, &row->job.id, testnet->settings.keep_receipts);
    if (testnet->hooks->job_cleared)
        testnet->hooks->job_cleared(testnet->owner, node, &row->job.id);
}

static void expire(struct operation *operation) {
    if (operation->node->committing) {
        operation_schedule(operation,
                           node_now(operation->node) + MAX(operation->node->commit_us, SECOND_US));
        return;
    }
    struct row key = {.kind = ROW_JOB, .job.id = ((struct expiry_operation *)operation)->job};
    disk_find(operation->node->disk, &key, delete_job_if_done, operation->node);
    operation_free(operation);
}

static const struct operation_kind expiry_kind = {sizeof(struct expiry_operation), expire, NULL};

static void on_row_committed(void *owner, const struct row *row) {
    struct node *node = owner;
    struct testnet *testnet = node->testnet;
    holdings_on_row_committed(node, row);
    if (testnet->hooks->row_committed)
        testnet->hooks->row_committed(testnet->owner, node, row);
    if (testnet->settings.retention_us > 0 && row->kind == ROW_JOB &&
        job_can_be_deleted(node, &row->job)) {
        int64_t due_us = node_now(node) + testnet->settings.retention_us;
        struct expiry_operation *expiry = operation_new(node, &expiry_kind, 0, due_us);
        expiry->job = row->job.id;
    }
}

/* A commit takes in what was saved before it began; what is saved meanwhile waits for the next. */
static void advance_commit(struct operation *operation) {
    struct commit_operation *commit = (struct commit_operation *)operation;
    struct node *node = operation->node;
    if (!commit->begun && peer_next_deadline(node->peer) <= node_peer_time(node, node_now(node))) {
        operation_schedule(operation, node_now(node)); /* The peer has yet to end its batch. */
        return;
    }
    if (!commit->begun) {
        *commit = (struct commit_operation){*operation, .begun = true, .saves = node->saves};
        operation_schedule(operation, node_now(node) + node->commit_us);
        return;
    }
    g_assert(node->saves_committed < commit->saves && commit->saves <= node->saves);
    disk_commit(node->disk, commit->saves - node->saves_committed, on_row_committed, node);
    node->saves_committed = commit->saves;
    node->disk_is_copy = false;
    node->committing = node->saves > node->saves_committed;
    commit->begun = false;
    if (node->committing)
        operation_schedule(operation, node_now(node));
    else
        operation_free(operation);
    peer_on_committed(node_enter(node), node->saves_committed);
    node_leave(node);
}

static const struct operation_kind commit_kind = {sizeof(struct commit_operation), advance_commit,
                                                  NULL};

void storage_save(void *context, const struct row *row) {
    struct node *node = context;
    if (!node->disk)
        node->disk = disk_new();
    disk_save(node->disk, row);
    node->saves++;
    if (node->testnet->hooks->row_saved)
        node->testnet->hooks->row_saved(node->testnet->owner, node, row);
    if (!node->committing)
        operation_new(node, &commit_kind, 0, node_now(node));
    node->committing = true;
}

static void hand_over_row(void *owner, const struct row *row) {
    struct operation *operation = owner;
    peer_on_row(operation->node->peer, operation->ticket, row);
}

static void answer_read(struct operation *operation) {
    struct node *node = operation->node;
    struct peer *peer = node_enter(node);
    if (node->disk)
        disk_answer(node->disk, &((struct read_operation *)operation)->request, hand_over_row,
                    operation);
    peer_on_read(peer, operation->ticket);
    operation_free(operation);
    node_leave(node);
}

static const struct operation_kind reading_kind = {sizeof(struct read_operation), answer_read,
                                                   NULL};

void storage_read(void *context, ticket effect, const struct read_request *request) {
    struct node *node = context;
    int64_t due_us = node_now(node) + node->commit_us / 2;
    struct read_operation *reading = operation_new(node, &reading_kind, effect, due_us);
    reading->request = *request;
}

static void note_done(void *done, const struct row *row) {
    *(bool *)done = row->task.state == TASK_SUCCEEDED || row->task.state == TASK_SKIPPED;
}

static bool are_done(struct disk *disk, const struct addition *addition) {
    for (uint32_t task = addition->before.tasks; task < addition->after.tasks; task++) {
        bool done = false;
        disk_find(disk,
                  &(struct row){.kind = ROW_TASK, .task = {.job = addition->job, .task = task}},
                  note_done, &done);
        if (!done)
            return false;
    }
    return true;
}

/* The daemon releases an addition's inputs some time after its tasks have succeeded or been
 * cancelled. Here they are gone at once, which is the hardest case for the market. */
const struct addition *storage_read_addition(void *context, const struct id *job,
                                             struct addition_key from) {
    struct disk *disk = ((struct node *)context)->disk;
    const struct addition *whole = disk_find_addition(disk, job, from);
    if (!whole || !are_done(disk, whole))
        return whole;
    const struct addition *released =
        addition_restore((struct bytes){whole->encoded.data, whole->released_size});
    addition_unref(whole);
    return released;
}

static void restore_row(void *owner, const struct row *row) {
    struct node *node = owner;
    peer_restore(node->peer, row, node->disk_is_copy);
}

void storage_restore(struct node *node) {
    if (node->disk)
        disk_restore(node->disk, restore_row, node);
}

void storage_roll_back(struct node *node) {
    if (node->disk)
        disk_roll_back(node->disk);
    node->saves = node->saves_committed = 0;
    node->committing = false;
}
