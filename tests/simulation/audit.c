#include "tests/simulation/audit.h"

/* Each of these is compared as bytes, and has no padding. */
struct book_key {
    struct id job;
    uint32_t node;
};

struct work_key {
    struct id job;
    uint32_t node, task;
    uint64_t answer;
};

struct seat_key {
    struct id job;
    struct public_key keeper;
    uint32_t node, run;
};

enum { ISSUED = 1, AT_SELLER = 2, AT_BUYER = 4 };

struct audit {
    struct swarm *swarm;
    char *failure;
    GHashTable *books;    /* struct book_key to struct book */
    GHashTable *finished; /* struct work_key */
    GHashTable *claims;   /* struct seat_key, while open. */
    GHashTable *receipts; /* Its bytes to who holds it. */
    GPtrArray *changed;   /* The books touched by the commit under way. */
    uint64_t *earned;
};

#define REQUIRE(audit, condition, ...) ((condition) ? (void)0 : audit_fail(audit, __VA_ARGS__))

static GHashTable *table_new(GDestroyNotify free_value) {
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 free_value);
}

static void *table_get(GHashTable *table, const void *key, size_t size) {
    g_autoptr(GBytes) bytes = g_bytes_new_static(key, size);
    return g_hash_table_lookup(table, bytes);
}

/* A `value` of NULL removes the key. */
static void table_set(GHashTable *table, const void *key, size_t size, void *value) {
    g_autoptr(GBytes) bytes = g_bytes_new(key, size);
    if (value)
        g_hash_table_insert(table, g_bytes_ref(bytes), value);
    else
        g_hash_table_remove(table, bytes);
}

static void book_free(void *object) {
    struct book *book = object;
    g_array_unref(book->tasks);
    g_hash_table_unref(book->runs);
    g_free(book);
}

struct audit *audit_new(struct swarm *swarm) {
    struct audit *audit = g_new(struct audit, 1);
    *audit = (struct audit){
        .swarm = swarm,
        .books = table_new(book_free),
        .finished = table_new(NULL),
        .claims = table_new(NULL),
        .receipts = table_new(NULL),
        .changed = g_ptr_array_new(),
        .earned = g_new0(uint64_t, swarm->settings.node_count),
    };
    return audit;
}

void audit_free(struct audit *audit) {
    g_hash_table_unref(audit->books);
    g_hash_table_unref(audit->finished);
    g_hash_table_unref(audit->claims);
    g_hash_table_unref(audit->receipts);
    g_ptr_array_unref(audit->changed);
    g_free(audit->earned);
    g_free(audit->failure);
    g_free(audit);
}

const char *audit_failure(const struct audit *audit) {
    return audit->failure;
}

void audit_fail(struct audit *audit, const char *format, ...) {
    if (audit->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    audit->failure =
        g_strdup_printf("at %.6f s, %s", seconds_of(audit->swarm->events->now_us), message);
}

const struct book *audit_book(const struct audit *audit, const struct node *node,
                              const struct id *job) {
    struct book_key key = {*job, node->index};
    const struct book *book = table_get(audit->books, &key, sizeof key);
    return book && book->has_job ? book : NULL;
}

uint64_t audit_earned(const struct audit *audit, const struct node *seller) {
    return audit->earned[seller->index];
}

static struct book *open_book(struct audit *audit, const struct node *node, const struct id *job) {
    struct book_key key = {*job, node->index};
    struct book *book = table_get(audit->books, &key, sizeof key);
    if (!book) {
        book = g_new0(struct book, 1);
        book->tasks = g_array_new(false, true, sizeof(struct audited_task));
        book->runs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        table_set(audit->books, &key, sizeof key, book);
    }
    if (!g_ptr_array_find(audit->changed, book, NULL))
        g_ptr_array_add(audit->changed, book);
    return book;
}

static struct audited_task *task_of(struct book *book, uint32_t task) {
    g_array_set_size(book->tasks, MAX(book->tasks->len, task + 1));
    return &g_array_index(book->tasks, struct audited_task, task);
}

static bool is_node(const struct public_key *key, const struct node *node) {
    return public_key_equal(key, &node_contact(node)->key);
}

/* Returns who held it before. */
static unsigned note_receipt(struct audit *audit, struct bytes receipt, unsigned holders) {
    unsigned before = GPOINTER_TO_UINT(table_get(audit->receipts, receipt.data, receipt.size));
    table_set(audit->receipts, receipt.data, receipt.size, GUINT_TO_POINTER(before | holders));
    return before;
}

static void on_job_row(struct audit *audit, struct node *node, const struct job_row *row) {
    struct book *book = open_book(audit, node, &row->id);
    struct public_key buyer;
    REQUIRE(audit, call_read(row->call, &buyer, &book->terms), "a job's call is unreadable");
    REQUIRE(audit,
            book->job.progress.state != JOB_SUCCEEDED || row->progress.state == JOB_SUCCEEDED,
            "node %u took back a job's success", node->index);
    book->has_job = true;
    book->just_taken_back = row->epoch > book->job.epoch;
    book->job = *row;
    book->job.call = book->job.delegation = book->job.sellers = (struct bytes){0};
    book->terms.requirements = (struct bytes){0};
}

static void on_task_row(struct audit *audit, struct node *node, const struct task_row *row) {
    struct book *book = open_book(audit, node, &row->job);
    struct audited_task *task = task_of(book, row->task);
    REQUIRE(audit, book->has_job, "node %u saved a task before its job", node->index);
    REQUIRE(audit,
            task->state != TASK_SUCCEEDED ||
                (row->state == TASK_SUCCEEDED && row->shown_run == task->shown_run),
            "node %u settled task %u twice", node->index, row->task);
    task->state = row->state;
    task->shown_run = row->shown_run;
}

static void on_win(struct audit *audit, struct node *node, struct book *book,
                   const struct run_row *row, uint64_t answer) {
    const struct node *seller = swarm_node_with_key(audit->swarm, &row->seller);
    struct work_key work = {row->job, seller->index, row->task, answer};
    REQUIRE(audit, row->has_result && table_get(audit->finished, &work, sizeof work),
            "run %u won with a result that node %u never produced", row->run, seller->index);
    struct receipt receipt = {0};
    bool valid = receipt_verify(&audit->swarm->driver.crypto, node, row->receipt, &receipt);
    REQUIRE(audit, valid || node->forges_receipts, "run %u has no valid receipt", row->run);
    receipt_read(row->receipt, &receipt);
    book->paid += receipt.credits;
    task_of(book, row->task)->winners++;
    if (!valid)
        return;
    REQUIRE(audit,
            id_equal(&receipt.job, &row->job) && receipt.run == row->run &&
                receipt.task == row->task && is_node(&receipt.seller, seller),
            "the receipt of run %u is for another", row->run);
    unsigned holders = (is_node(&receipt.keeper, node) ? ISSUED : 0) |
                       (is_node(&receipt.buyer, node) ? AT_BUYER : 0);
    REQUIRE(audit, (note_receipt(audit, row->receipt, holders) | holders) & ISSUED,
            "a buyer has the receipt of run %u before its keeper has committed it", row->run);
}

static void on_run_row(struct audit *audit, struct node *node, const struct run_row *row) {
    struct book *book = open_book(audit, node, &row->job);
    const struct audited_run *before = g_hash_table_lookup(book->runs, GUINT_TO_POINTER(row->run));
    struct audited_run run = {.row = *row};
    if (row->has_result && row->result.manifest.size == sizeof run.answer)
        memcpy(&run.answer, row->result.manifest.data, sizeof run.answer);
    run.row.result.manifest = run.row.receipt = (struct bytes){0};

    REQUIRE(audit,
            !before || (before->row.task == row->task &&
                        public_key_equal(&before->row.seller, &row->seller)),
            "node %u gave the number %u to two runs", node->index, row->run);
    if (before && before->row.fate == FATE_WON)
        REQUIRE(audit, row->fate == FATE_WON, "node %u unpaid run %u", node->index, row->run);
    else if (row->fate == FATE_WON)
        on_win(audit, node, book, row, run.answer);
    g_hash_table_insert(book->runs, GUINT_TO_POINTER(row->run), g_memdup2(&run, sizeof run));
}

static void on_claim_row(struct audit *audit, struct node *node, const struct claim_row *row) {
    struct seat_key key = {row->job, row->keeper, node->index, row->run};
    table_set(audit->claims, &key, sizeof key, row->closed ? NULL : audit);
    if (!row->closed || row->receipt.size == 0)
        return;
    struct receipt receipt = {0};
    REQUIRE(audit,
            receipt_verify(&audit->swarm->driver.crypto, node, row->receipt, &receipt) &&
                is_node(&receipt.seller, node),
            "node %u accepted a bad receipt", node->index);
    unsigned before = note_receipt(audit, row->receipt, AT_SELLER);
    REQUIRE(audit, before & ISSUED, "run %u was acknowledged before its keeper had committed it",
            row->run);
    if (!(before & AT_SELLER))
        audit->earned[node->index] += receipt.credits;
}

static void on_reconciliation_row(struct audit *audit, struct node *node,
                                  const struct reconciliation_row *row) {
    struct book *book = open_book(audit, node, &row->job);
    struct receipt receipt;
    book->reconciliation = !row->closed;
    if (receipt_read(row->receipt, &receipt)) {
        REQUIRE(audit, (note_receipt(audit, row->receipt, AT_BUYER) & ~AT_SELLER) == ISSUED,
                "node %u booked run %u twice, or before its keeper had", node->index, receipt.run);
        book->overspent += receipt.credits;
    }
    REQUIRE(audit, row->overspent == book->overspent,
            "the overspend of a job at node %u differs from its receipts", node->index);
}

void audit_row_committed(struct audit *audit, struct node *node, const struct row *row) {
    if (row->kind == ROW_JOB)
        on_job_row(audit, node, &row->job);
    else if (row->kind == ROW_TASK)
        on_task_row(audit, node, &row->task);
    else if (row->kind == ROW_RUN)
        on_run_row(audit, node, &row->run);
    else if (row->kind == ROW_CLAIM)
        on_claim_row(audit, node, &row->claim);
    else if (row->kind == ROW_RECONCILIATION)
        on_reconciliation_row(audit, node, &row->reconciliation);
}

void audit_run_finished(struct audit *audit, const struct node *node, const struct id *job,
                        uint32_t task, uint64_t answer) {
    struct work_key key = {*job, node->index, task, answer};
    table_set(audit->finished, &key, sizeof key, audit);
}

/* What must hold whenever a commit is complete, since a crash could come next. */
static void check_book(struct audit *audit, const struct node *node, const struct book *book) {
    REQUIRE(audit, book->has_job, "node %u committed rows of a job without the job", node->index);
    REQUIRE(audit, book->paid <= terms_budget(&book->terms), "node %u overspent", node->index);
    if (!is_node(&book->job.keeper, node) || book->just_taken_back)
        return;
    uint32_t succeeded = 0;
    for (uint32_t i = 0; i < book->tasks->len; i++) {
        const struct audited_task *task = &g_array_index(book->tasks, struct audited_task, i);
        REQUIRE(audit, task->winners <= terms_winners_max(&book->terms),
                "node %u paid %u results of task %u", node->index, task->winners, i);
        REQUIRE(audit, task->state != TASK_SUCCEEDED || task->winners > 0,
                "task %u succeeded at node %u with nobody paid", i, node->index);
        succeeded += task->state == TASK_SUCCEEDED;
    }
    const struct job_progress *progress = &book->job.progress;
    REQUIRE(audit, progress->paid == book->paid && progress->succeeded == succeeded,
            "the totals of a job at node %u differ from its rows", node->index);
    REQUIRE(audit, progress->state != JOB_SUCCEEDED || succeeded == book->terms.task_count,
            "a job succeeded at node %u without all its tasks", node->index);
}

static void gather_seat(void *owner, const struct seat_view *seat) {
    g_array_append_vals(owner, seat, 1);
}

static int seat_order(const void *left, const void *right) {
    const struct seat_view *a = left, *b = right;
    int order = id_order(&a->call->id, &b->call->id, NULL);
    order = order ? order : (a->task > b->task) - (a->task < b->task);
    return order ? order : id_order(&a->other, &b->other, NULL);
}

static void check_kept_seats(struct audit *audit, const struct node *node) {
    g_autoptr(GArray) seats = g_array_new(false, false, sizeof(struct seat_view));
    peer_visit_kept_seats(node->peer, NULL, gather_seat, seats);
    g_array_sort(seats, seat_order);
    for (uint32_t i = 1, on_task = 1; i < seats->len; i++) {
        const struct seat_view *seat = &g_array_index(seats, struct seat_view, i), *last = seat - 1;
        bool same = id_equal(&seat->call->id, &last->call->id) && seat->task == last->task;
        on_task = same ? on_task + 1 : 1;
        REQUIRE(audit, on_task <= seat->call->terms.mac,
                "node %u has %u seats on task %u, above its MAC", node->index, on_task, seat->task);
        REQUIRE(audit, seat_order(seat, last) != 0, "node %u gave one seller two seats of task %u",
                node->index, seat->task);
    }
}

void audit_turn_ended(struct audit *audit, struct node *node) {
    for (unsigned i = 0; i < audit->changed->len; i++)
        check_book(audit, node, audit->changed->pdata[i]);
    g_ptr_array_set_size(audit->changed, 0);
    if (node->disk)
        check_kept_seats(audit, node);
}

static void count_seat(void *owner, const struct seat_view *seat) {
    (void)seat;
    ++*(size_t *)owner;
}

const char *audit_unfinished_business(const struct audit *audit) {
    size_t kept = 0, held = 0;
    for (uint32_t i = 0; i < audit->swarm->settings.node_count; i++) {
        const struct peer *peer = audit->swarm->nodes[i].peer;
        if (peer) {
            peer_visit_kept_seats(peer, NULL, count_seat, &kept);
            peer_visit_held_seats(peer, count_seat, &held);
        }
    }
    if (kept > 0 || held > 0)
        return kept > 0 ? "a keeper still has a seat out" : "a seller still holds a seat";
    if (g_hash_table_size(audit->claims) > 0)
        return "a seller still holds a result";
    GHashTableIter at;
    g_hash_table_iter_init(&at, audit->receipts);
    for (void *holders; g_hash_table_iter_next(&at, NULL, &holders);) {
        if (!(GPOINTER_TO_UINT(holders) & AT_SELLER))
            return "the ledgers differ: a seller lacks a receipt";
        if (!(GPOINTER_TO_UINT(holders) & AT_BUYER))
            return "the ledgers differ: a buyer lacks a receipt";
    }
    return NULL;
}
