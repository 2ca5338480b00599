#include "store/migrations.h"

#include "market/row.h"
#include "store/database.h"

/* What one row adds to its job's totals, or with the sign "-" takes back from them. */
#define COUNT_RUN(sign, run)                                                                       \
    "UPDATE totals SET runs = runs " sign " (" run ".fate < 8),"                                   \
    " paid_runs = paid_runs " sign " (" run ".fate = 2),"                                          \
    " queue_s = queue_s " sign " (" run ".fate = 2) *"                                             \
    "   max(0, " run ".started_us - submitted_us) / 1e6,"                                          \
    " execution_s = execution_s " sign " (" run ".fate = 2) * " run ".run_s,"                      \
    " wasted_s = wasted_s " sign " (" run ".fate BETWEEN 3 AND 7) * " run ".run_s,"                \
    " result_bytes = result_bytes " sign " " run ".file_bytes WHERE job = " run ".job;"
#define COUNT_TASK(sign, task)                                                                     \
    "UPDATE totals SET succeeded_tasks = succeeded_tasks " sign " 1,"                              \
    " permanence_s = permanence_s " sign " max(0, " task ".settled_us - submitted_us) / 1e6"       \
    " WHERE " task ".state = 1 AND job = " task ".job;"
/* From format 3 on, `succeeded_tasks` and `permanence_s` leave reused tasks out. */
#define COUNT_TASK_3(sign, task)                                                                   \
    "UPDATE totals SET reused_tasks = reused_tasks " sign " " task ".reused,"                      \
    " skipped_tasks = skipped_tasks " sign " (" task ".state = 4),"                                \
    " succeeded_tasks = succeeded_tasks " sign " (" task ".state = 1 AND NOT " task ".reused),"    \
    " permanence_s = permanence_s " sign " (" task ".state = 1 AND NOT " task ".reused) *"         \
    "   max(0, " task ".settled_us - submitted_us) / 1e6"                                          \
    " WHERE (" task ".state = 1 OR " task ".state = 4) AND job = " task ".job;"
#define COUNT_DELIVERY(sign, delivery)                                                             \
    "UPDATE totals SET pending_deliveries = pending_deliveries " sign " (" delivery                \
    ".due_us NOT NULL),"                                                                           \
    " refused_deliveries = refused_deliveries " sign " (" delivery ".due_us IS NULL)"              \
    " WHERE job = " delivery ".job;"
#define RUN_TRIGGERS                                                                               \
    "CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN " COUNT_RUN(                              \
        "+", "new") "END;"                                                                         \
                    "CREATE TRIGGER run_changed AFTER UPDATE ON runs BEGIN " COUNT_RUN("-", "old") \
                        COUNT_RUN("+", "new") "END;"
#define RECEIPT_TRIGGER                                                                            \
    "CREATE TRIGGER receipt_added AFTER INSERT ON ledger BEGIN"                                    \
    "  INSERT INTO balances (peer, earned, spent)"                                                 \
    "  VALUES (new.peer, new.credits * new.earned, new.credits * NOT new.earned)"                  \
    "  ON CONFLICT DO UPDATE SET earned = earned + excluded.earned,"                               \
    "  spent = spent + excluded.spent; END;"
G_STATIC_ASSERT(FATE_WON == 2 && FATE_REUSED == 8 && FATE_CHECKPOINT == 9 && TASK_SUCCEEDED == 1 &&
                TASK_SKIPPED == 4 && COMMAND_CANCEL == 1 && COMMAND_RETRY == 2);

/* Peers are named by id. Times that end in _us count microseconds since 1970, and are 0 until they
 * have come. States, fates and outcomes are the numbers of market/row.h and market/result.h. A
 * `row` column holds the core's whole row, and the columns beside it copy what queries need. */
// clang-format off
static const char format_1[] =
    /* Jobs bought (`mine`) or kept here, numbered in order of arrival. `fetched` is the last
     * sequence that the user has fetched whole. */
    "CREATE TABLE jobs ("
    "  number INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB NOT NULL UNIQUE, mine INTEGER NOT NULL,"
    "  buyer BLOB, keeper BLOB, name TEXT, executable TEXT, task_count INTEGER,"
    "  package BLOB, package_bytes INTEGER, submitted_us INTEGER, ended_us INTEGER,"
    "  state INTEGER, running INTEGER, succeeded INTEGER, failed INTEGER, paid INTEGER,"
    "  sequence INTEGER, collected INTEGER, handover INTEGER, wish INTEGER,"
    "  unfinished INTEGER, fetched INTEGER NOT NULL DEFAULT -1, row BLOB, description TEXT,"
    "  deliver TEXT);"
    "CREATE INDEX jobs_unfinished ON jobs (number) WHERE unfinished;"
    "CREATE INDEX jobs_of_others ON jobs (number) WHERE NOT mine;"

    /* Only tasks that have had a seat. `job` is jobs.number. */
    "CREATE TABLE tasks ("
    "  job INTEGER, task INTEGER, sequence INTEGER, state INTEGER, first_run INTEGER,"
    "  shown_run INTEGER, settled_us INTEGER, PRIMARY KEY (job, task)) WITHOUT ROWID;"
    "CREATE INDEX tasks_failed ON tasks (job, task) WHERE state >= 2;"
    "CREATE INDEX tasks_by_sequence ON tasks (job, sequence);"

    /* `outcome` is NULL without a result. `run_s` is the seller's measure if there is one, else
     * the keeper's, and 0 until the run ends. */
    "CREATE TABLE runs ("
    "  job INTEGER, run INTEGER, task INTEGER, sequence INTEGER, seller BLOB, fate INTEGER,"
    "  started_us INTEGER, ended_us INTEGER, outcome INTEGER, code INTEGER, run_s REAL,"
    "  cpu_s REAL, peak_memory_bytes INTEGER, file_bytes INTEGER, row BLOB,"
    "  PRIMARY KEY (job, run)) WITHOUT ROWID;"
    "CREATE INDEX runs_by_task ON runs (job, task);"
    "CREATE INDEX runs_with_files ON runs (job, run) WHERE file_bytes > 0;"
    "CREATE INDEX runs_by_sequence ON runs (job, sequence);"

    /* Running sums, one row a job. Mean queue and execution times are `queue_s` and `execution_s`
     * over `paid_runs`; mean permanence is `permanence_s` over `succeeded_tasks`. `wasted_s` is
     * the time of runs that ended unpaid. */
    "CREATE TABLE totals ("
    "  job INTEGER PRIMARY KEY, submitted_us INTEGER, runs INTEGER DEFAULT 0,"
    "  paid_runs INTEGER DEFAULT 0, queue_s REAL DEFAULT 0, execution_s REAL DEFAULT 0,"
    "  succeeded_tasks INTEGER DEFAULT 0, permanence_s REAL DEFAULT 0, wasted_s REAL DEFAULT 0,"
    "  result_bytes INTEGER DEFAULT 0);"
    "CREATE TRIGGER job_added AFTER INSERT ON jobs BEGIN"
    "  INSERT INTO totals (job, submitted_us) VALUES (new.number, new.submitted_us); END;"
    RUN_TRIGGERS
    "CREATE TRIGGER task_added AFTER INSERT ON tasks BEGIN " COUNT_TASK("+", "new") "END;"
    "CREATE TRIGGER task_changed AFTER UPDATE ON tasks BEGIN "
        COUNT_TASK("-", "old") COUNT_TASK("+", "new") "END;"
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM totals WHERE job = old.number; DELETE FROM tasks WHERE job = old.number;"
    "  DELETE FROM runs WHERE job = old.number; DELETE FROM deliveries WHERE job = old.number; END;"

    /* The heads of packages (files/files.h). */
    "CREATE TABLE heads (package BLOB PRIMARY KEY, put_us INTEGER, head BLOB);"
    /* Results still to be sent to jobs.deliver. `error` tells of the last try. `due_us` is NULL
     * once the server has refused for good. */
    "CREATE TABLE deliveries (job INTEGER, run INTEGER, due_us INTEGER DEFAULT 0, error TEXT,"
    "  PRIMARY KEY (job, run)) WITHOUT ROWID;"
    "CREATE INDEX deliveries_due ON deliveries (due_us);"

    /* A seller's results that no keeper has judged yet, and a keeper's experience of sellers. */
    "CREATE TABLE claims (job BLOB, keeper BLOB, run INTEGER, row BLOB,"
    "  PRIMARY KEY (job, keeper, run)) WITHOUT ROWID;"
    "CREATE TABLE standings (seller BLOB PRIMARY KEY, won INTEGER, lost INTEGER, wrong INTEGER,"
    "  abandoned INTEGER, row BLOB) WITHOUT ROWID;"

    /* Receipts that this peer `earned` from `peer`, or else paid to it. `job` is the job's id. */
    "CREATE TABLE ledger ("
    "  number INTEGER PRIMARY KEY, earned INTEGER, peer BLOB, job BLOB, epoch INTEGER,"
    "  task INTEGER, run INTEGER, credits INTEGER, issued_us INTEGER, receipt BLOB,"
    "  UNIQUE (job, epoch, run, task, earned));"
    /* Payments made outside: by `peer` if positive, to it if negative. */
    "CREATE TABLE settlements (number INTEGER PRIMARY KEY, peer BLOB, credits INTEGER,"
    "  recorded_us INTEGER);"
    /* `peer` owes this one earned - spent - settled. */
    "CREATE TABLE balances (peer BLOB PRIMARY KEY, earned INTEGER DEFAULT 0,"
    "  spent INTEGER DEFAULT 0, settled INTEGER DEFAULT 0) WITHOUT ROWID;"
    RECEIPT_TRIGGER
    "CREATE TRIGGER settlement_added AFTER INSERT ON settlements BEGIN"
    "  INSERT INTO balances (peer, settled) VALUES (new.peer, new.credits)"
    "  ON CONFLICT DO UPDATE SET settled = settled + excluded.settled; END;"

    /* Peers to rejoin through, and their names. */
    "CREATE TABLE peers (id BLOB PRIMARY KEY, name TEXT, seen_us INTEGER, record BLOB)"
    "  WITHOUT ROWID;";

static const char format_2[] =
    "CREATE INDEX jobs_of_ours ON jobs (number) WHERE mine;"

    /* Deleted jobs whose tasks and runs store/clearing.c has yet to remove. A million of them in
     * one commit would hold up every other for seconds. A job's number is never used again. */
    "CREATE TABLE forgotten (job INTEGER PRIMARY KEY);"
    "DROP TRIGGER job_deleted;"
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM totals WHERE job = old.number; DELETE FROM deliveries WHERE job = old.number;"
    "  INSERT INTO forgotten VALUES (old.number); END;"

    "CREATE INDEX deliveries_troubled ON deliveries (job) WHERE error NOT NULL;"
    "ALTER TABLE totals ADD COLUMN pending_deliveries INTEGER DEFAULT 0;"
    "ALTER TABLE totals ADD COLUMN refused_deliveries INTEGER DEFAULT 0;"
    "UPDATE totals SET (pending_deliveries, refused_deliveries) ="
    "  (SELECT count(due_us), count(*) - count(due_us) FROM deliveries WHERE job = totals.job)"
    "  WHERE job IN (SELECT job FROM deliveries);"
    "CREATE TRIGGER delivery_added AFTER INSERT ON deliveries BEGIN "
        COUNT_DELIVERY("+", "new") "END;"
    "CREATE TRIGGER delivery_changed AFTER UPDATE ON deliveries BEGIN "
        COUNT_DELIVERY("-", "old") COUNT_DELIVERY("+", "new") "END;"
    "CREATE TRIGGER delivery_deleted AFTER DELETE ON deliveries BEGIN "
        COUNT_DELIVERY("-", "old") "END;"

    /* What a former keeper has yet to settle, or has overspent. `job` is the job's id. */
    "CREATE TABLE reckonings (job BLOB PRIMARY KEY, overspent INTEGER, closed INTEGER, row BLOB)"
    "  WITHOUT ROWID;"
    /* Receipts issued for other buyers. They outlive their jobs, for sellers that are away. */
    "CREATE TABLE issued (job BLOB, run INTEGER, issued_us INTEGER, receipt BLOB,"
    "  UNIQUE (job, run));";

static const char format_3[] =
    /* A keeper that has lost changes can give one number to runs of two tasks, and to two receipts. */
    "CREATE TABLE new_runs ("
    "  job INTEGER, run INTEGER, task INTEGER, sequence INTEGER, seller BLOB, fate INTEGER,"
    "  started_us INTEGER, ended_us INTEGER, outcome INTEGER, code INTEGER, run_s REAL,"
    "  cpu_s REAL, peak_memory_bytes INTEGER, file_bytes INTEGER, row BLOB,"
    "  PRIMARY KEY (job, task, run)) WITHOUT ROWID;"
    "INSERT INTO new_runs SELECT * FROM runs;"
    /* A task that such a keeper ran again can have two deliveries, and now has one. */
    "DELETE FROM deliveries WHERE (job, run) IN (SELECT job, run FROM (SELECT job, run,"
    "  row_number() OVER (PARTITION BY job, task ORDER BY due_us IS NULL) AS place"
    "  FROM deliveries JOIN runs USING (job, run)) WHERE place > 1);"
    /* In two steps, so that no key is taken twice on the way. */
    "UPDATE deliveries SET run = -1 - ifnull("
    "  (SELECT task FROM runs WHERE job = deliveries.job AND run = deliveries.run), 1000000 + run);"
    "UPDATE deliveries SET run = -1 - run;"
    "ALTER TABLE deliveries RENAME COLUMN run TO task;"
    "DROP TABLE runs;"
    "ALTER TABLE new_runs RENAME TO runs;"
    "CREATE INDEX runs_with_files ON runs (job, task, run) WHERE file_bytes > 0;"
    "CREATE INDEX runs_by_sequence ON runs (job, sequence);"
    /* An outdated checkpoint has no `outcome`. */
    "CREATE INDEX checkpoints ON runs (job, task, run_s) WHERE fate = 9 AND outcome NOT NULL;"
    RUN_TRIGGERS

    "CREATE TABLE new_ledger ("
    "  number INTEGER PRIMARY KEY, earned INTEGER, peer BLOB, job BLOB, epoch INTEGER,"
    "  task INTEGER, run INTEGER, credits INTEGER, issued_us INTEGER, receipt BLOB,"
    "  UNIQUE (job, run, task, epoch, earned, issued_us));"
    "INSERT INTO new_ledger SELECT * FROM ledger;"
    "DROP TABLE ledger;"
    "ALTER TABLE new_ledger RENAME TO ledger;"
    RECEIPT_TRIGGER

    "CREATE TABLE new_issued (job BLOB, run INTEGER, issued_us INTEGER, receipt BLOB,"
    "  UNIQUE (job, run, issued_us));"
    "INSERT INTO new_issued SELECT * FROM issued ORDER BY rowid;"
    "DROP TABLE issued;"
    "ALTER TABLE new_issued RENAME TO issued;"

    "ALTER TABLE jobs RENAME COLUMN wish TO command;"
    "ALTER TABLE standings RENAME TO reputations;"
    /* A job can have several former keepers. `keeper` is empty in a row from before that. */
    "CREATE TABLE reconciliations (job BLOB, keeper BLOB, overspent INTEGER, closed INTEGER,"
    "  row BLOB, PRIMARY KEY (job, keeper)) WITHOUT ROWID;"
    "INSERT INTO reconciliations SELECT job, x'', overspent, closed, row FROM reckonings;"
    "DROP TABLE reckonings;"
    /* `job` is jobs.number, and `needs` is the id of one of its prerequisites. */
    "CREATE TABLE prerequisites (job INTEGER, needs BLOB, PRIMARY KEY (job, needs)) WITHOUT ROWID;"
    "CREATE INDEX prerequisites_by_need ON prerequisites (needs);"
    "CREATE TRIGGER dependant_deleted AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM prerequisites WHERE job = old.number; END;"
    /* A struct lineage, or NULL outside a workflow. */
    "ALTER TABLE tasks ADD COLUMN lineage BLOB;"
    /* It has succeeded, and its shown run is an earlier job's. */
    "ALTER TABLE tasks ADD COLUMN reused INTEGER DEFAULT 0;"
    "ALTER TABLE totals ADD COLUMN reused_tasks INTEGER DEFAULT 0;"
    "ALTER TABLE totals ADD COLUMN skipped_tasks INTEGER DEFAULT 0;"
    "DROP TRIGGER task_added;"
    "DROP TRIGGER task_changed;"
    "CREATE TRIGGER task_added AFTER INSERT ON tasks BEGIN " COUNT_TASK_3("+", "new") "END;"
    "CREATE TRIGGER task_changed AFTER UPDATE ON tasks BEGIN "
        COUNT_TASK_3("-", "old") COUNT_TASK_3("+", "new") "END;"
    /* One failure can skip a million tasks, and must still be found at once. */
    "DROP INDEX tasks_failed;"
    "CREATE INDEX tasks_failed ON tasks (job, task) WHERE state BETWEEN 2 AND 3;"
    /* Its results may yet be replaced, so its deliveries wait with a `due_us` of -1. */
    "ALTER TABLE jobs ADD COLUMN provisional INTEGER DEFAULT 0;"
    /* Every change to a job rewrites its row, so a long `$.job` of its description is kept here. */
    "CREATE TABLE long_descriptions (job INTEGER PRIMARY KEY, description TEXT);"
    "CREATE TRIGGER described_job_deleted AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM long_descriptions WHERE job = old.number; END;"
    /* A claim that has been paid, and stays only for its temporaries. */
    "ALTER TABLE claims ADD COLUMN holding INTEGER DEFAULT 0;"
    "CREATE INDEX claims_unjudged ON claims (job) WHERE NOT holding;"
    /* A job's --on-done command. `awaited` until it has run, and again once the job is reopened. */
    "CREATE TABLE on_done (job INTEGER PRIMARY KEY, awaited INTEGER, words TEXT);"
    "CREATE INDEX on_done_awaited ON on_done (job) WHERE awaited;"
    "CREATE TRIGGER job_reopened AFTER UPDATE OF state ON jobs"
    "  WHEN old.state != 0 AND (new.state = 0 AND new.command != 1 OR new.command = 2) BEGIN"
    "  UPDATE on_done SET awaited = 1 WHERE job = new.number; END;"
    "CREATE TRIGGER awaited_job_deleted AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM on_done WHERE job = old.number; END;"
    /* See store/usage.h. A period lasts 900 s. */
    "CREATE TABLE usage (period_us INTEGER, buyer BLOB, runs INTEGER, cpu_ms INTEGER,"
    "  gpu_ms INTEGER, used_cpu_ms INTEGER, credits INTEGER, PRIMARY KEY (period_us, buyer))"
    "  WITHOUT ROWID;"
    "INSERT INTO usage SELECT issued_us / 900000000 * 900000000, peer, 0, 0, 0, 0, sum(credits)"
    "  FROM ledger WHERE earned GROUP BY 1, 2;"
    "CREATE TRIGGER receipt_earned AFTER INSERT ON ledger WHEN new.earned BEGIN INSERT INTO usage"
    "  VALUES (new.issued_us / 900000000 * 900000000, new.peer, 0, 0, 0, 0, new.credits)"
    "  ON CONFLICT DO UPDATE SET credits = credits + excluded.credits; END;"
    /* See store/machine_past.h. Days are counted from 1970. */
    "CREATE TABLE presences (began_us INTEGER PRIMARY KEY, ended_us INTEGER, open INTEGER);"
    "CREATE TABLE link_rates (day INTEGER PRIMARY KEY, bytes_per_s INTEGER,"
    "  full_bytes_per_s INTEGER);"
    /* An open job's additions by their struct addition_key. In a table without rowids, each search
     * would read every addition that it passes. While one has standard inputs, they are `needed` by
     * the tasks from `first_task` on, and begin at `released_size`. */
    "CREATE TABLE additions (job INTEGER NOT NULL, tasks INTEGER, number INTEGER,"
    "  first_task INTEGER, needed INTEGER, released_size INTEGER, addition BLOB,"
    "  UNIQUE (job, tasks, number));"
    "CREATE INDEX additions_needed ON additions (needed) WHERE needed = 1;"
    /* What those of another buyer take. */
    "ALTER TABLE totals ADD COLUMN addition_bytes INTEGER DEFAULT 0;"
    "CREATE TRIGGER addition_put BEFORE INSERT ON additions"
    "  WHEN NOT (SELECT mine FROM jobs WHERE number = new.job) BEGIN"
    "  UPDATE totals SET addition_bytes = addition_bytes + length(new.addition) - ifnull("
    "   (SELECT length(addition) FROM additions"
    "    WHERE (job, tasks, number) = (new.job, new.tasks, new.number)), 0)"
    "  WHERE job = new.job; END;"
    /* Each addition's files, for the tasks from `first_task` to before `tasks`. Both are -1 for a
     * file that the user holds. */
    "CREATE TABLE added_files (job INTEGER NOT NULL, blob BLOB, size INTEGER, first_task INTEGER,"
    "  tasks INTEGER, needed INTEGER, UNIQUE (job, blob, first_task));"
    "CREATE INDEX added_files_needed ON added_files (needed) WHERE needed = 1;"
    /* The tasks of this buyer's open jobs, in the order in which they were settled here. Sequences
     * cannot give that order, since they start again when a keeper has lost changes. */
    "CREATE TABLE settlings (position INTEGER PRIMARY KEY, job INTEGER, task INTEGER);"
    "CREATE INDEX settlings_by_job ON settlings (job);"
    /* One row: times of the home's files, which tell a copy of it from the original. */
    "CREATE TABLE origin (one INTEGER PRIMARY KEY, state_born_us INTEGER, key_changed_us INTEGER);";
// clang-format on

const char *const migration_steps[] = {format_1, format_2, format_3, NULL};

static int read_format(sqlite3 *db, int *format) {
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_prepare_v2(db, "PRAGMA user_version", -1, &statement, NULL);
    if (status == SQLITE_OK && sqlite3_step(statement) == SQLITE_ROW)
        *format = sqlite3_column_int(statement, 0);
    return status == SQLITE_OK ? sqlite3_finalize(statement) : status;
}

bool migrations_apply(sqlite3 *db, const char *const *steps, GError **error) {
    int format = 0, latest = (int)g_strv_length((char **)steps);
    if (read_format(db, &format) != SQLITE_OK)
        return database_fail(db, error);
    if (format < 0 || format > latest)
        return fail_with(error, SOUK_ERROR_FAILED,
                         "%s has format %d, and this souk reads up to %d; install a newer souk",
                         sqlite3_db_filename(db, "main"), format, latest);
    if (format == latest)
        return true;

    g_autoptr(GString) script = g_string_new("BEGIN IMMEDIATE;");
    for (int step = format; step < latest; step++)
        g_string_append(script, steps[step]);
    g_string_append_printf(script, "; PRAGMA user_version = %d; COMMIT", latest);
    if (sqlite3_exec(db, script->str, NULL, NULL, NULL) == SQLITE_OK)
        return true;
    database_fail(db, error);
    sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return false;
}
