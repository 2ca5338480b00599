#include "tests/simulation/addition_audit.h"

#include "emulator/virtual/disk.h"

/* A fact about a task, compared as bytes. It has no padding. */
struct task_fact {
    struct id job;
    uint32_t task;
    enum { BUYER_CANCELLED, NODE_HAS_FILES } kind;
    uint32_t node;
};

struct addition_audit {
    struct audit *audit;
    GHashTable *promised; /* The additions that buyers have committed. */
    GHashTable *facts;
};

struct addition_audit *addition_audit_new(struct audit *audit) {
    struct addition_audit *additions = g_new(struct addition_audit, 1);
    *additions = (struct addition_audit){audit, byte_set_new(), byte_set_new()};
    return additions;
}

void addition_audit_free(struct addition_audit *additions) {
    g_hash_table_unref(additions->promised);
    g_hash_table_unref(additions->facts);
    g_free(additions);
}

static bool contains(GHashTable *set, const void *data, size_t size) {
    g_autoptr(GBytes) key = g_bytes_new_static(data, size);
    return g_hash_table_contains(set, key);
}

static void note(struct addition_audit *additions, struct task_fact fact) {
    g_hash_table_add(additions->facts, g_bytes_new(&fact, sizeof fact));
}

static bool holds(const struct addition_audit *additions, struct task_fact fact) {
    return contains(additions->facts, &fact, sizeof fact);
}

static bool is_promised(const struct addition_audit *additions, const struct addition *addition) {
    return contains(additions->promised, addition->statement.data, addition->statement.size);
}

static void on_addition(struct addition_audit *additions, const struct node *node,
                        const struct addition *addition) {
    const struct book *book = audit_book(additions->audit, node, &addition->job);
    const struct addition_request *content = &addition->content;
    if (!book) {
        audit_fail(additions->audit, "node %u saved an addition before its job", node->index);
    } else if (public_key_equal(&book->job.buyer, &node_contact(node)->key)) {
        g_hash_table_add(additions->promised,
                         g_bytes_new(addition->statement.data, addition->statement.size));
        for (uint32_t i = 0; i < content->cancelled_count; i++)
            note(additions,
                 (struct task_fact){addition->job, content->cancelled[i], BUYER_CANCELLED, 0});
    } else if (!is_promised(additions, addition)) {
        audit_fail(additions->audit, "node %u has an addition that its buyer has not committed",
                   node->index);
    } else if (addition->file_count > 0 &&
               !holds(additions, (struct task_fact){addition->job, addition->before.tasks,
                                                    NODE_HAS_FILES, node->index})) {
        audit_fail(additions->audit, "node %u lacks the files of an addition", node->index);
    }
}

static void check_has_task(struct addition_audit *additions, struct node *node,
                           const struct task_row *row) {
    const struct addition *addition =
        disk_find_addition(node->disk, &row->job, addition_key_for_task(row->task));
    /* A standby that starts again has dropped them by now. */
    if (!addition_task(addition, row->task) &&
        !job_is_stood_by(&audit_book(additions->audit, node, &row->job)->job,
                         &node_contact(node)->key))
        audit_fail(additions->audit, "node %u has a row of task %u, and no addition with it",
                   node->index, row->task);
    addition_unref(addition);
}

void addition_audit_row_committed(struct addition_audit *additions, struct node *node,
                                  const struct row *row) {
    if (audit_distrusts_key(additions->audit, &node_contact(node)->key))
        return;
    if (row->kind == ROW_ADDITION) {
        const struct addition *addition = addition_restore(row->addition);
        on_addition(additions, node, addition);
        addition_unref(addition);
    }
    const struct task_row *task = &row->task;
    const struct book *book =
        row->kind == ROW_TASK ? audit_book(additions->audit, node, &task->job) : NULL;
    if (!book || !book->terms.open || audit_doubts_job(additions->audit, &task->job))
        return;
    check_has_task(additions, node, task);
    if (task->state == TASK_SKIPPED &&
        !holds(additions, (struct task_fact){task->job, task->task, BUYER_CANCELLED, 0}))
        audit_fail(additions->audit, "node %u cancelled task %u unasked", node->index, task->task);
}

/* A buyer's own run may start before the commit, since a crash then undoes both. */
void addition_audit_run_starting(struct addition_audit *additions, const struct node *node,
                                 const struct run_request *request) {
    const struct call *call = request->call;
    if (!call->terms.open)
        return;
    if (!addition_task(request->addition, request->task) ||
        !id_equal(&request->addition->job, &call->id) ||
        !(is_promised(additions, request->addition) ||
          public_key_equal(&call->buyer, &node_contact(node)->key)))
        audit_fail(additions->audit, "node %u runs a task %u that its buyer has not committed",
                   node->index, request->task);
    else if (request->addition->is_released)
        audit_fail(additions->audit, "node %u runs task %u, whose inputs have been released",
                   node->index, request->task);
}

void addition_audit_collected(struct addition_audit *additions, const struct node *node,
                              const struct collected_files *files) {
    note(additions, (struct task_fact){files->job, files->task, NODE_HAS_FILES, node->index});
}
