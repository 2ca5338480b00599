#include "emulator/virtual/disk.h"

#include <glib.h>

/* Ordered so that the rows of one kind and job are neighbours, by number. */
struct row_key {
    enum row_kind kind;
    struct id id;
    struct public_key keeper;
    uint32_t task, run;
};

/* The kind of key of a winning run whose job has been forgotten or reset. */
#define ORPHANED_RUN ROW_KIND_COUNT

/* A row as encoded. Reference-counted, since the trees, the journal and reads all hold it. */
struct record {
    struct row_key key;
    uint64_t sequence; /* Of a task or run. */

    bool deletes, unsuccessful, won;
    size_t size;
    uint8_t bytes[];
};

struct journal_entry {
    struct record *saved, *replaced;
    GPtrArray *reset; /* What a ROW_RESET has taken out, or NULL. */
};

struct disk {
    GTree *rows;         /* Of struct record, by key. */
    GTree *changes;      /* The tasks and runs among them, by job and sequence. NULL until read. */
    GQueue journal;      /* Uncommitted saves, oldest first. */
    bool has_dependants; /* Some job with prerequisites has been saved. */
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int key_order(const void *left, const void *right, void *unused) {
    const struct row_key *a = left, *b = right;
    int order = ORDER(a->kind, b->kind);
    order = order ? order : id_order(&a->id, &b->id, unused);
    order = order ? order : ORDER(a->task, b->task);
    order = order ? order : ORDER(a->run, b->run);
    return order ? order : id_order(&a->keeper, &b->keeper, unused);
}

static int change_order(const void *left, const void *right, void *unused) {
    const struct record *a = left, *b = right;
    int order = id_order(&a->key.id, &b->key.id, unused);
    order = order ? order : ORDER(a->sequence, b->sequence);
    return order ? order : key_order(&a->key, &b->key, unused);
}

static bool is_change(const struct record *record) {
    return record->key.kind == ROW_TASK || record->key.kind == ROW_RUN;
}

struct disk *disk_new(void) {
    struct disk *disk = g_new0(struct disk, 1);
    disk->rows = g_tree_new_full(key_order, NULL, NULL, g_rc_box_release);
    return disk;
}

void disk_free(struct disk *disk) {
    if (!disk)
        return;
    disk_roll_back(disk);
    g_clear_pointer(&disk->changes, g_tree_unref);
    g_tree_unref(disk->rows);
    g_free(disk);
}

static struct row_key addition_place(const struct id *job, struct addition_key key) {
    return (struct row_key){ROW_ADDITION, *job, .task = key.tasks, .run = key.number};
}

/* All of a record but its bytes. */
static struct record heading_of(const struct row *row) {
    struct record record = {.key.kind = row->kind, .deletes = row_is_deletion(row)};
    switch (row->kind) {
    case ROW_JOB:
        record.key.id = row->job.id;
        break;
    case ROW_TASK:
        record.key.id = row->task.job;
        record.key.task = row->task.task;
        record.sequence = row->task.sequence;
        record.unsuccessful = row->task.state != TASK_SUCCEEDED;
        break;
    case ROW_RUN:
        record.key.id = row->run.job;
        record.key.task = row->run.task;
        record.key.run = row->run.run;
        record.sequence = row->run.sequence;

        record.won = row->run.fate == FATE_WON;
        break;
    case ROW_CLAIM:
        record.key =
            (struct row_key){ROW_CLAIM, row->claim.job, row->claim.keeper, 0, row->claim.run};
        break;
    case ROW_RECONCILIATION:
        record.key.id = row->reconciliation.job;
        record.key.keeper = row->reconciliation.keeper;
        break;
    case ROW_ADDITION: {
        const struct addition *addition = addition_restore(row->addition);
        record.key = addition_place(&addition->job, addition_key_of(addition));
        addition_unref(addition);
        break;
    }
    case ROW_RECEIPT:
    case ROW_RESET:
        record.deletes = true;
        break;
    default:
        record.key.keeper = row->reputation.seller;
    }
    return record;
}

static struct record *encode(const struct row *row) {
    uint8_t buffer[ROW_BYTES_MAX];
    struct bytes encoded = row_encode(row, buffer);
    struct record *record = g_rc_box_alloc(sizeof *record + encoded.size);
    *record = heading_of(row);
    record->size = encoded.size;
    memcpy(record->bytes, buffer, encoded.size);
    return record;
}

static void show(const struct record *record, row_visitor *visit, void *owner) {
    struct row row;
    bool whole = row_decode((struct bytes){record->bytes, record->size}, &row);
    g_assert(whole);
    visit(owner, &row);
}

/* Takes the row of `key` out, and returns it or NULL. */
static struct record *take(struct disk *disk, const struct row_key *key) {
    struct record *record = g_tree_lookup(disk->rows, key);
    if (!record)
        return NULL;
    if (disk->changes && is_change(record))
        g_tree_remove(disk->changes, record);
    g_tree_steal(disk->rows, key);
    return record;
}

static void put(struct disk *disk, struct record *record) {
    g_tree_replace(disk->rows, &record->key, g_rc_box_acquire(record));
    if (disk->changes && is_change(record))
        g_tree_insert(disk->changes, record, record);
}

/* As take and then put, without rebalancing the tree twice. */
static struct record *replace(struct disk *disk, struct record *record) {
    struct record *replaced = g_tree_lookup(disk->rows, &record->key);
    if (replaced && disk->changes && is_change(replaced))
        g_tree_remove(disk->changes, replaced);
    if (replaced)
        g_rc_box_acquire(replaced);
    put(disk, record);
    return replaced;
}

static gboolean index_change(void *key, void *record, void *changes) {
    (void)key;
    if (is_change(record))
        g_tree_insert(changes, record, record);
    return false;
}

static GTree *changes_of(struct disk *disk) {
    if (!disk->changes) {
        disk->changes = g_tree_new_with_data(change_order, NULL);
        g_tree_foreach(disk->rows, index_change, disk->changes);
    }
    return disk->changes;
}

static void release(struct record *record) {
    if (record)
        g_rc_box_release(record);
}

static void entry_free(struct journal_entry *entry) {
    release(entry->saved);
    release(entry->replaced);
    g_clear_pointer(&entry->reset, g_ptr_array_unref);
    g_free(entry);
}

/* The record at or after `at`, if that is of the same kind and job as `key`. */
static struct record *record_at(GTreeNode *at, const struct row_key *key) {
    struct record *record = at ? g_tree_node_value(at) : NULL;
    return record && record->key.kind == key->kind && id_equal(&record->key.id, &key->id) ? record
                                                                                          : NULL;
}

static GPtrArray *take_changes(struct disk *disk, const struct id *job) {
    GPtrArray *taken = g_ptr_array_new_with_free_func(g_rc_box_release);
    for (GTreeNode *at;
         (at = g_tree_lower_bound(changes_of(disk), &(struct record){.key.id = *job}));) {
        struct record *record = g_tree_node_value(at);
        if (!id_equal(&record->key.id, job))
            break;
        if (record->won) {
            struct record *orphan = g_rc_box_dup(g_rc_box_get_size(record), record);
            orphan->key.kind = ORPHANED_RUN;
            release(take(disk, &orphan->key));
            put(disk, orphan);
            release(orphan);
        }
        g_ptr_array_add(taken, take(disk, &record->key));
    }
    struct row_key first = {.kind = ROW_ADDITION, .id = *job};
    for (const struct record *addition;
         (addition = record_at(g_tree_lower_bound(disk->rows, &first), &first));)
        g_ptr_array_add(taken, take(disk, &addition->key));
    return taken;
}

void disk_save(struct disk *disk, const struct row *row) {
    struct journal_entry *entry = g_new(struct journal_entry, 1);
    entry->saved = encode(row);
    entry->reset = row->kind == ROW_RESET ? take_changes(disk, &row->reset) : NULL;
    disk->has_dependants |= row->kind == ROW_JOB && row->job.prerequisites.size > 0;
    entry->replaced =
        entry->saved->deletes ? take(disk, &entry->saved->key) : replace(disk, entry->saved);
    g_queue_push_tail(&disk->journal, entry);
}

void disk_commit(struct disk *disk, size_t count, row_visitor *visit, void *owner) {
    for (size_t i = 0; i < count; i++) {
        struct journal_entry *entry = g_queue_pop_head(&disk->journal);
        show(entry->saved, visit, owner);
        entry_free(entry);
    }
}

void disk_roll_back(struct disk *disk) {
    for (struct journal_entry *entry; (entry = g_queue_pop_tail(&disk->journal));) {
        release(take(disk, &entry->saved->key));
        if (entry->replaced)
            put(disk, entry->replaced);
        for (unsigned i = 0; entry->reset && i < entry->reset->len; i++)
            put(disk, entry->reset->pdata[i]);
        entry_free(entry);
    }
}

static gboolean copy_record(void *key, void *record, void *copy) {
    (void)key;
    struct record *twin = g_rc_box_dup(g_rc_box_get_size(record), record);
    put(copy, twin);
    release(twin);
    return false;
}

struct disk *disk_duplicate(const struct disk *disk) {
    g_assert(disk->journal.length == 0);
    struct disk *copy = disk_new();
    copy->has_dependants = disk->has_dependants;
    g_tree_foreach(disk->rows, copy_record, copy);
    return copy;
}

/* A selection holds its records, so that the visitor may replace them. */
static GPtrArray *selection_new(void) {
    return g_ptr_array_new_with_free_func(g_rc_box_release);
}

static void show_selection(GPtrArray *selection, row_visitor *visit, void *owner) {
    for (unsigned i = 0; i < selection->len; i++)
        show(selection->pdata[i], visit, owner);
    g_ptr_array_unref(selection);
}

static bool select_one(struct disk *disk, struct row_key key, GPtrArray *selection) {
    struct record *record = g_tree_lookup(disk->rows, &key);
    if (record)
        g_ptr_array_add(selection, g_rc_box_acquire(record));
    return record != NULL;
}

/* The rows of one kind: those of `job`, or all if it is NULL. */
static void select_kind(struct disk *disk, enum row_kind kind, const struct id *job,
                        GPtrArray *selection) {
    struct row_key first = {.kind = kind};
    if (job)
        first.id = *job;
    for (GTreeNode *at = g_tree_lower_bound(disk->rows, &first); at; at = g_tree_node_next(at)) {
        struct record *record = g_tree_node_value(at);
        if (record->key.kind != kind || (job && !id_equal(&record->key.id, job)))
            break;
        g_ptr_array_add(selection, g_rc_box_acquire(record));
    }
}

static void select_tasks_with_runs(struct disk *disk, const struct read_request *request,
                                   GPtrArray *selection) {
    struct row_key tasks = {ROW_TASK, request->job, .task = request->task + (request->number > 0)};
    struct row_key runs = {ROW_RUN, request->job, .task = request->task, .run = request->number};
    GTreeNode *next_task = g_tree_lower_bound(disk->rows, &tasks);
    GTreeNode *next_run = g_tree_lower_bound(disk->rows, &runs);
    for (uint32_t end = selection->len + request->limit; selection->len < end;) {
        struct record *task = record_at(next_task, &tasks), *run = record_at(next_run, &runs);
        if (task && (!run || task->key.task <= run->key.task)) {
            g_ptr_array_add(selection, g_rc_box_acquire(task));
            next_task = g_tree_node_next(next_task);
        } else if (run) {
            tasks.task = run->key.task;
            const struct record *own_task = g_tree_lookup(disk->rows, &tasks);
            if (!own_task || own_task->unsuccessful)
                g_ptr_array_add(selection, g_rc_box_acquire(run));
            next_run = g_tree_node_next(next_run);
        } else {
            break;
        }
    }
}

static void select_changes(struct disk *disk, const struct read_request *request,
                           GPtrArray *selection) {
    struct record first = {.key.id = request->job, .sequence = MIN(request->number, INT64_MAX) + 1};
    GTreeNode *at = g_tree_lower_bound(changes_of(disk), &first);
    for (unsigned count = 0; at && count < request->limit; at = g_tree_node_next(at), count++) {
        struct record *record = g_tree_node_value(at);
        if (!id_equal(&record->key.id, &request->job))
            break;
        g_ptr_array_add(selection, g_rc_box_acquire(record));
    }
}

void disk_answer(struct disk *disk, const struct read_request *request, row_visitor *visit,
                 void *owner) {
    GPtrArray *selection = selection_new();
    struct row_key run = {ROW_RUN, request->job, .task = request->task, .run = request->number};
    if (select_one(disk, (struct row_key){.kind = ROW_JOB, .id = request->job}, selection)) {
        if (request->kind == READ_JOB)
            select_tasks_with_runs(disk, request, selection);
        else if (request->kind == READ_RUN)
            select_one(disk, run, selection);
        else
            select_changes(disk, request, selection);
    }
    const struct record *present =
        request->kind == READ_RUN ? g_tree_lookup(disk->rows, &run) : NULL;
    if (request->kind == READ_RUN && (!present || !present->won)) {
        run.kind = ORPHANED_RUN;
        select_one(disk, run, selection);
    }
    show_selection(selection, visit, owner);
}

static void restore_addition(void *found, const struct row *row) {
    *(const struct addition **)found = addition_restore(row->addition);
}

const struct addition *disk_find_addition(struct disk *disk, const struct id *job,
                                          struct addition_key from) {
    struct row_key key = addition_place(job, from);
    const struct record *record = record_at(g_tree_lower_bound(disk->rows, &key), &key);
    const struct addition *found = NULL;
    if (record)
        show(record, restore_addition, (void *)&found);
    return found;
}

struct restore_filter {
    row_visitor *visit;
    void *owner;
};

static void visit_if_restored(void *owner, const struct row *row) {
    const struct restore_filter *filter = owner;
    if (row_is_restored(row))
        filter->visit(filter->owner, row);
}

void disk_restore(struct disk *disk, row_visitor *visit, void *owner) {
    GPtrArray *selection = selection_new();
    select_kind(disk, ROW_REPUTATION, NULL, selection);
    select_kind(disk, ROW_CLAIM, NULL, selection);
    select_kind(disk, ROW_RECONCILIATION, NULL, selection);
    select_kind(disk, ROW_JOB, NULL, selection);
    show_selection(selection, visit_if_restored, &(struct restore_filter){visit, owner});
}

void disk_find(struct disk *disk, const struct row *key, row_visitor *visit, void *owner) {
    GPtrArray *selection = selection_new();
    select_one(disk, heading_of(key).key, selection);
    show_selection(selection, visit, owner);
}

struct dependant_search {
    const struct job_row *needed;
    bool found;
};

static void match_dependant(void *owner, const struct row *row) {
    struct dependant_search *search = owner;
    const struct job_row *job = &row->job;
    for (size_t i = 0; i < prerequisites_count(job->prerequisites); i++)
        search->found |=
            job->progress.state != JOB_SUCCEEDED &&
            public_key_equal(&job->buyer, &search->needed->buyer) &&
            id_equal(&prerequisite_at(job->prerequisites, i)->job, &search->needed->id);
}

bool disk_has_dependant(struct disk *disk, const struct job_row *job) {
    if (!disk->has_dependants)
        return false;
    struct dependant_search search = {job, false};
    GPtrArray *selection = selection_new();
    select_kind(disk, ROW_JOB, NULL, selection);
    show_selection(selection, match_dependant, &search);
    return search.found;
}

void disk_forget(struct disk *disk, const struct id *job, bool keep_receipts) {
    g_autoptr(GPtrArray) selection = selection_new();
    for (enum row_kind kind = ROW_JOB; kind <= ROW_RUN; kind++)
        select_kind(disk, kind, job, selection);
    select_kind(disk, ROW_ADDITION, job, selection);
    for (unsigned i = 0; i < selection->len; i++) {
        struct record *record = selection->pdata[i];
        release(take(disk, &record->key));
        if (keep_receipts && record->won) {
            record->key.kind = ORPHANED_RUN;
            release(take(disk, &record->key));
            put(disk, record);
        }
    }
}
