#include "host/schema.h"

/* Peers are named by id. Times that end in _us count microseconds since 1970, and are 0 until they
 * have come. States, fates and outcomes are the numbers of market/row.h and market/result.h. A
 * `row` column holds the core's whole row, and the columns beside it copy what queries need. */
static const char format_1[] =
    /* Jobs bought (`mine`) or kept here, numbered in order of arrival. `fetched` is the last
     * sequence that the user has fetched whole. */
    "CREATE TABLE jobs ("
    "  number INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB NOT NULL UNIQUE, mine INTEGER NOT NULL,"
    "  buyer BLOB, keeper BLOB, name TEXT, executable TEXT, task_count INTEGER,"
    "  package BLOB, package_bytes INTEGER, submitted_us INTEGER, ended_us INTEGER,"
    "  state INTEGER, running INTEGER, succeeded INTEGER, failed INTEGER, paid INTEGER,"
    "  sequence INTEGER, collected INTEGER, handover INTEGER, wish INTEGER,"
    "  unfinished INTEGER, fetched INTEGER NOT NULL DEFAULT -1, row BLOB, description TEXT);"
    "CREATE INDEX jobs_unfinished ON jobs (number) WHERE unfinished;"
    "CREATE INDEX jobs_of_others ON jobs (number) WHERE NOT mine;"

    /* Only tasks that have had a seat. `job` is jobs.number. */
    "CREATE TABLE tasks ("
    "  job INTEGER, task INTEGER, sequence INTEGER, state INTEGER, first_run INTEGER,"
    "  shown_run INTEGER, settled_us INTEGER, PRIMARY KEY (job, task)) WITHOUT ROWID;"
    "CREATE INDEX tasks_by_sequence ON tasks (job, sequence);"

    /* `outcome` is NULL without a result. `run_s` is the seller's measure if there is one, else
     * the keeper's, and 0 until the run ends. */
    "CREATE TABLE runs ("
    "  job INTEGER, run INTEGER, task INTEGER, sequence INTEGER, seller BLOB, fate INTEGER,"
    "  started_us INTEGER, ended_us INTEGER, outcome INTEGER, code INTEGER, run_s REAL,"
    "  cpu_s REAL, peak_memory_bytes INTEGER, file_bytes INTEGER, row BLOB,"
    "  PRIMARY KEY (job, run)) WITHOUT ROWID;"
    "CREATE INDEX runs_by_task ON runs (job, task);"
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
    "CREATE TRIGGER job_deleted AFTER DELETE ON jobs BEGIN"
    "  DELETE FROM totals WHERE job = old.number; DELETE FROM tasks WHERE job = old.number;"
    "  DELETE FROM runs WHERE job = old.number; END;"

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
    "CREATE TRIGGER receipt_added AFTER INSERT ON ledger BEGIN"
    "  INSERT INTO balances (peer, earned, spent)"
    "  VALUES (new.peer, new.credits * new.earned, new.credits * NOT new.earned)"
    "  ON CONFLICT DO UPDATE SET earned = earned + excluded.earned,"
    "  spent = spent + excluded.spent; END;"
    "CREATE TRIGGER settlement_added AFTER INSERT ON settlements BEGIN"
    "  INSERT INTO balances (peer, settled) VALUES (new.peer, new.credits)"
    "  ON CONFLICT DO UPDATE SET settled = settled + excluded.settled; END;"

    /* Peers to rejoin through, and their names. */
    "CREATE TABLE peers (id BLOB PRIMARY KEY, name TEXT, seen_us INTEGER, record BLOB)"
    "  WITHOUT ROWID;";

const char *const schema_steps[] = {format_1, NULL};
