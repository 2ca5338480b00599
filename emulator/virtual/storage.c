/* When a node's saves commit and its reads are answered. */
#include "emulator/virtual/parts.h"

struct commit {
    struct chore chore;
    bool begun;
    uint64_t saves;
};

struct reading {
    struct chore chore;
    struct read_request request;
};

struct expiry {
    struct chore chore;
    struct id job;
};

static bool job_is_spent(const struct node *node, const struct job_row *job) {
    return !job_is_unfinished(job) && (public_key_equal(&job->buyer, &node_contact(node)->key) ||
                                       job->collected >= job->progress.sequence);
}

static void forget_if_spent(void *owner, const struct row *row) {
    struct node *node = owner;
    struct swarm *swarm = node->swarm;
    if (!job_is_spent(node, &row->job))
        return;
    disk_forget(node->disk, &row->job.id, swarm->settings.keep_receipts);
    if (swarm->hooks->job_cleared)
        swarm->hooks->job_cleared(swarm->owner, node, &row->job.id);
}

static void expire(struct chore *chore) {
    if (chore->node->committing) {
        chore_schedule(chore, node_now(chore->node) + MAX(chore->node->commit_us, SECOND_US));
        return;
    }
    struct row key = {.kind = ROW_JOB, .job.id = ((struct expiry *)chore)->job};
    disk_find(chore->node->disk, &key, forget_if_spent, chore->node);
    chore_free(chore);
}

static const struct chore_kind expiry_kind = {sizeof(struct expiry), expire, NULL};

static void on_row_committed(void *owner, const struct row *row) {
    struct node *node = owner;
    struct swarm *swarm = node->swarm;
    if (swarm->hooks->row_committed)
        swarm->hooks->row_committed(swarm->owner, node, row);
    if (swarm->settings.retention_us > 0 && row->kind == ROW_JOB && job_is_spent(node, &row->job)) {
        int64_t due_us = node_now(node) + swarm->settings.retention_us;
        struct expiry *expiry = chore_new(node, &expiry_kind, 0, due_us);
        expiry->job = row->job.id;
    }
}

/* A commit takes in what was saved before it began; what is saved meanwhile waits for the next. */
static void advance_commit(struct chore *chore) {
    struct commit *commit = (struct commit *)chore;
    struct node *node = chore->node;
    if (!commit->begun && peer_next_deadline(node->peer) <= node_now(node)) {
        chore_schedule(chore, node_now(node)); /* The peer has yet to end its batch. */
        return;
    }
    if (!commit->begun) {
        *commit = (struct commit){*chore, .begun = true, .saves = node->saves};
        chore_schedule(chore, node_now(node) + node->commit_us);
        return;
    }
    disk_commit(node->disk, commit->saves - node->saves_committed, on_row_committed, node);
    node->saves_committed = commit->saves;
    node->disk_is_copy = false;
    node->committing = node->saves > node->saves_committed;
    commit->begun = false;
    if (node->committing)
        chore_schedule(chore, node_now(node));
    else
        chore_free(chore);
    peer_on_committed(node_enter(node), node->saves_committed);
    node_leave(node);
}

static const struct chore_kind commit_kind = {sizeof(struct commit), advance_commit, NULL};

void storage_save(void *context, const struct row *row) {
    struct node *node = context;
    if (!node->disk)
        node->disk = disk_new();
    disk_save(node->disk, row);
    node->saves++;
    if (!node->committing)
        chore_new(node, &commit_kind, 0, node_now(node));
    node->committing = true;
}

static void hand_over_row(void *owner, const struct row *row) {
    struct chore *chore = owner;
    peer_on_row(chore->node->peer, chore->ticket, row);
}

static void answer(struct chore *chore) {
    struct node *node = chore->node;
    struct peer *peer = node_enter(node);
    if (node->disk)
        disk_answer(node->disk, &((struct reading *)chore)->request, hand_over_row, chore);
    peer_on_read(peer, chore->ticket);
    chore_free(chore);
    node_leave(node);
}

static const struct chore_kind reading_kind = {sizeof(struct reading), answer, NULL};

void storage_read(void *context, ticket effect, const struct read_request *request) {
    struct node *node = context;
    int64_t due_us = node_now(node) + node->commit_us / 2;
    struct reading *reading = chore_new(node, &reading_kind, effect, due_us);
    reading->request = *request;
}

static void restore_row(void *owner, const struct row *row) {
    struct node *node = owner;
    if (row->kind != ROW_JOB || job_is_unfinished(&row->job))
        peer_restore(node->peer, row, node->disk_is_copy);
}

void storage_restore(struct node *node) {
    if (node->disk)
        disk_scan(node->disk, restore_row, node);
}
