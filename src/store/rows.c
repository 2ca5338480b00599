#include "store/rows.h"

#include "home/identity.h"
#include "store/additions.h"
#include "store/sql.h"

static void save_receipt(struct store *store, const struct public_key *self, struct bytes encoded,
                         bool earned) {
    struct receipt receipt;
    if (encoded.size == 0 || !receipt_read(encoded, &receipt) ||
        !public_key_equal(self, earned ? &receipt.seller : &receipt.buyer))
        return;
    struct id peer = identity_id_of(earned ? &receipt.buyer : &receipt.seller);
    store_write(store,
                "INSERT INTO ledger (earned, peer, job, epoch, task, run, credits, issued_us,"
                " receipt) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                VALUES(value_integer(earned), value_id(&peer), value_id(&receipt.job),
                       value_integer(receipt.epoch), value_integer(receipt.task),
                       value_integer(receipt.run), value_integer(receipt.credits),
                       value_integer(receipt.issued_wall_us), value_blob(encoded)));
}

static void save_issued(struct store *store, const struct public_key *self, struct bytes encoded) {
    struct receipt receipt;
    if (encoded.size > 0 && receipt_read(encoded, &receipt) &&
        !public_key_equal(self, &receipt.buyer))
        store_write(store, "INSERT INTO issued VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                    VALUES(value_id(&receipt.job), value_integer(receipt.run),
                           value_integer(receipt.issued_wall_us), value_blob(encoded)));
}

static void save_job(struct store *store, const struct public_key *self, const struct job_row *job,
                     struct bytes encoded) {
    const struct job_progress *progress = &job->progress;
    struct id buyer = identity_id_of(&job->buyer), keeper = identity_id_of(&job->keeper);
    struct public_key signer;
    struct terms terms = {0};
    call_read(job->call, &signer, &terms);
    bool blocked = job_is_blocked(job) && job->command == COMMAND_NONE;
    /* Without its number, each update would draw a new one, and write the counter's page too. */
    store_write(
        store,
        "INSERT INTO jobs (number, id, mine, buyer, name, executable, task_count, package,"
        " package_bytes, keeper, submitted_us, ended_us, state, running, succeeded, failed, paid,"
        " sequence, collected, handover, command, unfinished, row, provisional)"
        " VALUES (" JOB_NUMBER ","
        " ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18,"
        " ?19, ?20, ?21, ?22, ?24) ON CONFLICT DO UPDATE SET task_count = ?6, keeper = ?9,"
        " submitted_us = ?10,"
        " ended_us = iif(?23 AND " JOB_IS_BLOCKED ", ended_us, ?11), state = ?12, running = ?13,"
        " succeeded = ?14, failed = ?15, paid = ?16, sequence = ?17, collected = ?18,"
        " handover = ?19, command = ?20, unfinished = ?21, row = ?22, provisional = ?24",
        VALUES(value_id(&job->id), value_integer(public_key_equal(self, &job->buyer)),
               value_id(&buyer), value_text(terms.name), value_text(terms.executable),
               value_integer(job_task_count(&terms, progress)), value_id(&terms.package),
               value_integer((int64_t)terms.package_bytes), value_id(&keeper),
               value_integer(progress->submitted_wall_us),
               value_integer(blocked ? g_get_real_time() : progress->ended_wall_us),
               value_integer(blocked ? JOB_FAILED : progress->state),
               value_integer(progress->running), value_integer(progress->succeeded),
               value_integer(progress->failed), value_integer((int64_t)progress->paid),
               value_integer((int64_t)progress->sequence), value_integer((int64_t)job->collected),
               value_integer(job->handover), value_integer(job->command),
               value_integer(job_is_unfinished(job)), value_blob(encoded), value_integer(blocked),
               value_integer(terms.has_temporaries && job_is_unfinished(job))));
    if (terms.has_temporaries && !job_is_unfinished(job))
        store_write(store,
                    "UPDATE deliveries SET due_us = 0 WHERE due_us < 0 AND job = " JOB_NUMBER,
                    VALUES(value_id(&job->id)));
    /* Every job with prerequisites is first saved in this state. */
    for (size_t i = 0;
         progress->readiness == UNREADY_CHECKING && i < prerequisites_count(job->prerequisites);
         i++)
        store_write(
            store, "INSERT OR IGNORE INTO prerequisites VALUES (" JOB_NUMBER ", ?2)",
            VALUES(value_id(&job->id), value_id(&prerequisite_at(job->prerequisites, i)->job)));
}

/* A task that is opened again owes no delivery until its next success, which is then sent anew. */
static void update_delivery(struct store *store, const struct task_row *task) {
    const struct sql_value *key = VALUES(value_id(&task->job), value_integer(task->task));
    if (task->state == TASK_SUCCEEDED)
        store_write(store,
                    "INSERT OR IGNORE INTO deliveries (job, task, due_us)"
                    " SELECT number, ?2, -provisional FROM jobs WHERE id = ?1 AND deliver NOT NULL",
                    key);
    else if (task->lineage.first_valid_run > 0)
        store_write(store, "DELETE FROM deliveries WHERE job = " JOB_NUMBER " AND task = ?2", key);
}

G_STATIC_ASSERT(TASK_SUCCEEDED == 1 && FATE_REUSED == 8);

static void save_task(struct store *store, const struct task_row *task) {
    uint8_t buffer[LINEAGE_BYTES_MAX];
    struct wire wire = wire_writer(buffer, sizeof buffer);
    struct lineage lineage = task->lineage;
    lineage_wire(&wire, &lineage);
    store_write(store,
                "INSERT OR IGNORE INTO tasks VALUES (" JOB_NUMBER ", ?2, ?3, ?4, ?5,"
                " ?6, ?7, ?8, CASE WHEN ?4 = 1 AND ?8 NOT NULL THEN EXISTS (SELECT 1 FROM runs"
                " WHERE job = " JOB_NUMBER " AND task = ?2 AND run = ?6 AND fate = 8) ELSE 0 END)"
                " ON CONFLICT DO UPDATE SET sequence = ?3, state = ?4, first_run = ?5,"
                " shown_run = ?6, settled_us = ?7, lineage = ?8, reused = excluded.reused",
                VALUES(value_id(&task->job), value_integer(task->task),
                       value_integer((int64_t)task->sequence), value_integer(task->state),
                       value_integer(task->first_run), value_integer(task->shown_run),
                       value_integer(task->settled_wall_us),
                       wire.used > 1 ? value_blob(wire_so_far(&wire)) : value_null()));
    update_delivery(store, task);
    if (task->state != TASK_OPEN)
        store_write(
            store,
            "INSERT INTO settlings (job, task) SELECT number, ?2 FROM jobs"
            " WHERE id = ?1 AND mine AND EXISTS (SELECT 1 FROM additions WHERE job = jobs.number)",
            VALUES(value_id(&task->job), value_integer(task->task)));
}

static int64_t run_length_us(const struct run_row *run) {
    if (run->has_result)
        return run->result.run_us;
    return run->started_wall_us ? MAX(0, run->ended_wall_us - run->started_wall_us) : 0;
}

static void save_run(struct store *store, const struct run_row *run, struct bytes encoded) {
    const struct result *result = run->has_result ? &run->result : &(struct result){0};
    struct id seller = identity_id_of(&run->seller);
    bool has_outcome = run_is_checkpoint(run) ? result->has_checkpoint : run->has_result;
    store_write(
        store,
        "INSERT OR IGNORE INTO runs VALUES (" JOB_NUMBER ", ?2, ?3, ?4, ?5, ?6, ?7,"
        " ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15) ON CONFLICT DO UPDATE SET sequence = ?4,"
        " seller = ?5, fate = ?6, started_us = ?7, ended_us = ?8, outcome = ?9, code = ?10,"
        " run_s = ?11, cpu_s = ?12, peak_memory_bytes = ?13, file_bytes = ?14, row = ?15",
        VALUES(value_id(&run->job), value_integer(run->run), value_integer(run->task),
               value_integer((int64_t)run->sequence), value_id(&seller), value_integer(run->fate),
               value_integer(run->started_wall_us), value_integer(run->ended_wall_us),
               has_outcome ? value_integer(result->outcome) : value_null(),
               value_integer(result->code), value_real((double)run_length_us(run) / SECOND_US),
               value_real((double)result->cpu_us / SECOND_US),
               value_integer((int64_t)result->peak_memory_bytes),
               value_integer((int64_t)result->file_bytes), value_blob(encoded)));
}

static void save_claim(struct store *store, const struct row *row, struct bytes encoded) {
    const struct claim_row *claim = &row->claim;
    struct id keeper = identity_id_of(&claim->keeper);
    if (row_is_deletion(row))
        store_write(store, "DELETE FROM claims WHERE job = ? AND keeper = ? AND run = ?",
                    VALUES(value_id(&claim->job), value_id(&keeper), value_integer(claim->run)));
    else
        store_write(store, "REPLACE INTO claims VALUES (?, ?, ?, ?, ?)",
                    VALUES(value_id(&claim->job), value_id(&keeper), value_integer(claim->run),
                           value_blob(encoded), value_integer(claim->holding)));
}

static void save_reputation(struct store *store, const struct reputation_row *reputation,
                            struct bytes encoded) {
    struct id seller = identity_id_of(&reputation->seller);
    store_write(store, "REPLACE INTO reputations VALUES (?, ?, ?, ?, ?, ?)",
                VALUES(value_id(&seller), value_integer(reputation->won),
                       value_integer(reputation->lost), value_integer(reputation->wrong),
                       value_integer(reputation->abandoned), value_blob(encoded)));
}

static void save_reconciliation(struct store *store, const struct row *row, struct bytes encoded) {
    const struct reconciliation_row *reconciliation = &row->reconciliation;
    struct id keeper = identity_id_of(&reconciliation->keeper);
    store_write(store, "DELETE FROM reconciliations WHERE job = ? AND keeper IN (?, x'')",
                VALUES(value_id(&reconciliation->job), value_id(&keeper)));
    if (!row_is_deletion(row))
        store_write(store, "INSERT INTO reconciliations VALUES (?, ?, ?, ?, ?)",
                    VALUES(value_id(&reconciliation->job), value_id(&keeper),
                           value_integer((int64_t)reconciliation->overspent),
                           value_integer(reconciliation->closed), value_blob(encoded)));
}

static void reset_job(struct store *store, const struct id *job) {
    static const char *const statements[] = {
        "DELETE FROM runs WHERE job = " JOB_NUMBER,
        "DELETE FROM tasks WHERE job = " JOB_NUMBER,
        "DELETE FROM deliveries WHERE job = " JOB_NUMBER,
        "DELETE FROM additions WHERE job = " JOB_NUMBER,
        "DELETE FROM added_files WHERE job = " JOB_NUMBER,
        "REPLACE INTO totals (job, submitted_us) SELECT number, submitted_us FROM jobs WHERE id = "
        "?1",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        store_write(store, statements[i], VALUES(value_id(job)));
}

static void save_addition(struct store *store, struct bytes encoded) {
    const struct addition *addition = addition_restore(encoded);
    store_put_addition(store, addition);
    addition_unref(addition);
}

void rows_save(struct store *store, const struct public_key *self, const struct row *row) {
    uint8_t buffer[ROW_BYTES_MAX];
    struct bytes encoded = row_encode(row, buffer);
    switch (row->kind) {
    case ROW_JOB:
        save_job(store, self, &row->job, encoded);
        break;
    case ROW_TASK:
        save_task(store, &row->task);
        break;
    case ROW_RUN:
        save_run(store, &row->run, encoded);
        save_receipt(store, self, row->run.receipt, false);
        save_issued(store, self, row->run.receipt);
        break;
    case ROW_RECONCILIATION:
        save_reconciliation(store, row, encoded);
        break;
    case ROW_RECEIPT:
        save_receipt(store, self, row->receipt, false);
        break;
    case ROW_RESET:
        reset_job(store, &row->reset);
        break;
    case ROW_ADDITION:
        save_addition(store, row->addition);
        break;
    case ROW_CLAIM:
        save_claim(store, row, encoded);
        save_receipt(store, self, row->claim.receipt, true);
        break;
    default:
        save_reputation(store, &row->reputation, encoded);
    }
}

/* Every query that reads rows gives either a `row` alone, or NULL and then these. */
#define TASK_COLUMNS "NULL, task, sequence, state, first_run, shown_run, settled_us, lineage"

struct row_reading {
    struct store *store;
    const struct id *job;
    row_visitor *visit;
    void *owner;
    GError **error;
};

static bool row_at(const struct row_reading *reading, store_cursor *cursor, struct row *row) {
    if (sqlite3_column_count(cursor) == 1 || sqlite3_column_type(cursor, 0) != SQLITE_NULL)
        return store_column_row(cursor, 0, row) ||
               database_damaged(sqlite3_db_filename(sqlite3_db_handle(cursor), "main"),
                                "a row is unreadable", reading->error);
    row->kind = ROW_TASK;
    row->task = (struct task_row){
        .job = *reading->job,
        .task = (uint32_t)sqlite3_column_int64(cursor, 1),
        .sequence = (uint64_t)sqlite3_column_int64(cursor, 2),
        .state = (enum task_state)sqlite3_column_int(cursor, 3),
        .first_run = (uint32_t)sqlite3_column_int64(cursor, 4),
        .shown_run = (uint32_t)sqlite3_column_int64(cursor, 5),
        .settled_wall_us = sqlite3_column_int64(cursor, 6),
        .lineage = store_column_lineage(cursor, 7),
    };
    return true;
}

static bool visit_rows(const struct row_reading *reading, const char *sql,
                       const struct sql_value *values) {
    g_autoptr(store_cursor) cursor = store_select(reading->store, sql, values);
    int status;
    while ((status = sqlite3_step(cursor)) == SQLITE_ROW) {
        struct row row;
        if (!row_at(reading, cursor, &row))
            return false;
        reading->visit(reading->owner, &row);
    }
    return status == SQLITE_DONE || store_fail(reading->store, reading->error);
}

/* The receipts of a run whose job has been forgotten or reset. */
static bool visit_orphaned_receipts(const struct row_reading *reading, uint32_t task,
                                    const struct sql_value *values) {
    g_autoptr(store_cursor) cursor = store_select(
        reading->store,
        "SELECT receipt FROM (SELECT receipt FROM issued WHERE job = ?1 AND run = ?2 UNION ALL"
        " SELECT receipt FROM ledger WHERE job = ?1 AND run = ?2 AND NOT earned)"
        " WHERE NOT EXISTS (SELECT 1 FROM runs WHERE job = " JOB_NUMBER
        " AND task = ?4 AND run = ?2 AND fate = 2)",
        values);
    int status;
    while ((status = sqlite3_step(cursor)) == SQLITE_ROW) {
        struct row row = {.kind = ROW_RUN, .run.receipt = store_column_bytes(cursor, 0)};
        struct receipt receipt;
        if (receipt_read(row.run.receipt, &receipt) && receipt.task == task)
            reading->visit(reading->owner, &row);
    }
    return status == SQLITE_DONE || store_fail(reading->store, reading->error);
}

#define OF_JOB "job = " JOB_NUMBER
/* Without this bound, each page would search all later runs for one of an unfinished task. */
#define TASK_AFTER_PAGE                                                                            \
    "ifnull((SELECT task FROM tasks WHERE " OF_JOB                                                 \
    " AND task >= ?4 ORDER BY task LIMIT 1 OFFSET ?3), 1 << 32)"
G_STATIC_ASSERT(TASK_SUCCEEDED == 1 && FATE_WON == 2);

bool rows_read(struct store *store, const struct read_request *request, row_visitor *visit,
               void *owner, GError **error) {
    /* SQLite merges the two halves of each union along their indexes, without sorting. */
    static const char *const queries[] = {
        [READ_JOB] = "SELECT " TASK_COLUMNS ", 0 FROM tasks"
                     " WHERE " OF_JOB " AND task >= ?4 + (?2 > 0) UNION ALL"
                     " SELECT row, task, 0, 0, 0, 0, 0, 0, run FROM runs"
                     " LEFT JOIN tasks USING (job, task) WHERE " OF_JOB
                     " AND (task, run) >= (?4, ?2) AND task <= " TASK_AFTER_PAGE
                     " AND state IS NOT 1 ORDER BY 2, 9 LIMIT ?3",
        [READ_RUN] = "SELECT row FROM runs WHERE " OF_JOB " AND task = ?4 AND run = ?2",
        [READ_CHANGES] = "SELECT " TASK_COLUMNS " FROM tasks WHERE " OF_JOB " AND sequence > ?2"
                         " UNION ALL SELECT row, 0, sequence, 0, 0, 0, 0, 0 FROM runs"
                         " WHERE " OF_JOB " AND sequence > ?2 ORDER BY 3 LIMIT ?3",
    };
    const struct row_reading reading = {store, &request->job, visit, owner, error};
    const struct sql_value *values =
        VALUES(value_id(&request->job), value_integer((int64_t)MIN(request->number, INT64_MAX)),
               value_integer(request->limit), value_integer(request->task));
    return visit_rows(&reading, "SELECT row FROM jobs WHERE id = ?1", values) &&
           visit_rows(&reading, queries[request->kind], values) &&
           (request->kind != READ_RUN || visit_orphaned_receipts(&reading, request->task, values));
}

bool rows_restore(struct store *store, row_visitor *visit, void *owner, GError **error) {
    const struct row_reading reading = {store, &(struct id){{0}}, visit, owner, error};
    return visit_rows(&reading, "SELECT row FROM reputations", NULL) &&
           visit_rows(&reading, "SELECT row FROM claims", NULL) &&
           visit_rows(&reading, "SELECT row FROM reconciliations WHERE NOT closed", NULL) &&
           visit_rows(&reading, "SELECT row FROM jobs WHERE unfinished ORDER BY number", NULL);
}

struct loaded_job *rows_decode_job(struct bytes encoded) {
    if (encoded.size == 0)
        return NULL;
    g_autofree struct loaded_job *loaded = g_malloc(sizeof *loaded + encoded.size);
    memcpy(loaded->bytes, encoded.data, encoded.size);
    struct row row;
    if (!row_decode((struct bytes){loaded->bytes, encoded.size}, &row) || row.kind != ROW_JOB)
        return NULL;
    loaded->row = row.job;
    if (!call_read(row.job.call, &loaded->row.buyer, &loaded->terms))
        return NULL;
    loaded->terms.task_count = job_task_count(&loaded->terms, &row.job.progress);
    return g_steal_pointer(&loaded);
}

int64_t rows_count_claims(struct store *store) {
    return store_number(store, "SELECT count(*) FROM claims WHERE NOT holding", NULL);
}
