#include "store/clearing.h"

#include "home/identity.h"
#include "store/additions.h"
#include "store/jobs.h"
#include "store/reserve.h"
#include "store/sql.h"
#include "util/alarm.h"

enum { PAGE_ROWS = 256, PURGE_ROWS = 1024 };
#define FIRST_ROUND_US (5 * SECOND_US)
#define ROUND_US (10 * MINUTE_US)
/* While room is short, the pause between rounds starts at this, and doubles while they free
 * nothing. It is also several times as long as a round takes, which bounds their share of the
 * peer's time. */
#define SHORTEST_PAUSE_US (50 * MILLISECOND_US)
enum { PAUSE_PER_ROUND = 4 };
/* A round comes early, and deletes sooner, once the user has added this much to open jobs. */
#define ADDED_BYTES_PER_ROUND (UINT64_C(1) << 30)
/* How long a seller has to come back for a receipt that was issued here for another buyer. */
#define ISSUED_LIFE_US (90 * DAY_US)

/* A round first deletes old rows, one page in each commit. It then tells a sweep which files the
 * remaining rows need, one page in each turn of the loop, in these stages. Working in pages keeps
 * other commits and the loop from waiting for long. */
enum clearing_stage { STAGE_PACKAGES, STAGE_ADDED_FILES, STAGE_RESULTS, STAGE_CLAIMS, STAGE_DONE };

struct clearing {
    struct journal *journal;
    struct store *store;
    struct files *files;
    const char *home;
    const struct config *config;
    job_canceller *cancel;
    const void *owner;
    bool stopped;
    struct alarm alarm;
    bool in_round, deleting, requested;
    bool short_of_room; /* When this round began. */
    int64_t began_us, pause_us, least_pause_us;
    int64_t due_us; /* Of the next round. */
    struct sweep *sweep;
    enum clearing_stage stage;
    uint64_t added_bytes; /* Since the last sweep began. */
    struct release_position release;
    int64_t job, task, run; /* The last that has been looked at. */
};

static struct sql_value time_ago(int64_t span_us) {
    return value_integer(g_get_real_time() - span_us);
}

/* False once every job has been looked at. */
static bool expire_page(struct clearing *clearing) {
    int64_t last = store_number(
        clearing->store,
        "SELECT max(number) FROM (SELECT number FROM jobs WHERE number > ? ORDER BY 1 LIMIT ?)",
        VALUES(value_integer(clearing->job), value_integer(PAGE_ROWS)));
    if (last == 0)
        return false;
    /* A job that is being read is about to be retried, and would be saved again without its tasks.
     */
    struct job_expiry expiry = {.after_number = clearing->job,
                                .last_number = last,
                                .ended_before_wall_us =
                                    g_get_real_time() - clearing->config->history_us,
                                .self = identity_id_of(journal_self(clearing->journal)),
                                .short_of_room = clearing->short_of_room,
                                .spared = journal_jobs_being_read(clearing->journal)};
    store_expire_jobs(clearing->store, &expiry);
    /* Stop after a page that is not full, or a stream of new jobs would keep the round going. */
    clearing->job = last - clearing->job < PAGE_ROWS ? INT64_MAX : last;
    return true;
}

/* Or else an abandoned chain of jobs would hold its keeper's room for ever. */
static void cancel_long_blocked(const struct clearing *clearing) {
    g_autoptr(GArray) jobs =
        store_list_long_blocked(clearing->store, g_get_real_time() - clearing->config->history_us);
    for (guint i = 0; i < jobs->len; i++)
        clearing->cancel(clearing->owner, &g_array_index(jobs, struct id, i));
}

/* False once deleted jobs have left no row behind. */
static bool purge_page(struct store *store) {
    static const char *const statements[] = {
        "DELETE FROM runs WHERE (job, task, run) IN"
        " (SELECT job, task, run FROM forgotten CROSS JOIN runs USING (job) LIMIT ?)",
        "DELETE FROM tasks WHERE (job, task) IN"
        " (SELECT job, task FROM forgotten CROSS JOIN tasks USING (job) LIMIT ?)",
        "DELETE FROM additions WHERE (job, tasks, number) IN"
        " (SELECT job, tasks, number FROM forgotten CROSS JOIN additions USING (job) LIMIT ?)",
        "DELETE FROM added_files WHERE rowid IN"
        " (SELECT added_files.rowid FROM forgotten CROSS JOIN added_files USING (job) LIMIT ?)",
        "DELETE FROM settlings WHERE position IN"
        " (SELECT position FROM forgotten CROSS JOIN settlings USING (job) LIMIT ?)",
        "DELETE FROM forgotten WHERE job IN (SELECT job FROM forgotten LIMIT ?)"
        " AND NOT EXISTS (SELECT 1 FROM runs WHERE job = forgotten.job)"
        " AND NOT EXISTS (SELECT 1 FROM tasks WHERE job = forgotten.job)"
        " AND NOT EXISTS (SELECT 1 FROM additions WHERE job = forgotten.job)"
        " AND NOT EXISTS (SELECT 1 FROM added_files WHERE job = forgotten.job)"
        " AND NOT EXISTS (SELECT 1 FROM settlings WHERE job = forgotten.job)",
    };
    if (!store_number(store, "SELECT 1 FROM forgotten", NULL))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(statements); i++)
        store_write(store, statements[i], VALUES(value_integer(PURGE_ROWS)));
    return true;
}

/* False if even the oldest receipt is too young to delete. */
static bool expire_issued_page(struct clearing *clearing) {
    struct sql_value since = time_ago(ISSUED_LIFE_US);
    if (!store_number(clearing->store, "SELECT issued_us < ? FROM issued ORDER BY rowid LIMIT 1",
                      VALUES(since)))
        return false;
    store_write(clearing->store,
                "DELETE FROM issued WHERE issued_us < ? AND rowid IN"
                " (SELECT rowid FROM issued ORDER BY rowid LIMIT ?)",
                VALUES(since, value_integer(PURGE_ROWS)));
    return true;
}

static bool name_package(struct sweep *sweep, store_cursor *cursor) {
    struct row job;
    if (!store_column_row(cursor, 2, &job))
        return false;
    struct id package = store_column_id(cursor, 3);
    sweep_keep_package(sweep, &job.job.buyer, &package);
    sweep_keep_bound(sweep, &job.job.buyer, &job.job.progress.bound);
    return true;
}

static bool name_added_file(struct sweep *sweep, store_cursor *cursor) {
    struct row job;
    if (!store_column_row(cursor, 2, &job))
        return false;
    sweep_keep_blob(sweep, &job.job.buyer, &(struct blob){.id = store_column_id(cursor, 3)});
    return true;
}

static bool name_result(struct sweep *sweep, store_cursor *cursor) {
    struct row job, run;
    if (!store_column_row(cursor, 2, &job) || !store_column_row(cursor, 3, &run))
        return false;
    sweep_keep_result(sweep, &job.job.buyer, &run.run.result);
    return true;
}

static bool name_claim(struct sweep *sweep, store_cursor *cursor) {
    struct row claim;
    struct public_key buyer;
    struct terms terms;
    if (!store_column_row(cursor, 2, &claim) || !call_read(claim.claim.call, &buyer, &terms))
        return false;
    sweep_keep_result(sweep, &buyer, &claim.claim.result);
    return true;
}

static const struct {
    /* Gives the position to go on from in columns 0, 1 and 4, what `name` reads in 2 and 3, and in
     * 5 whether another buyer has collected it. */
    const char *sql;
    bool (*name)(struct sweep *sweep, store_cursor *cursor);
    bool paged;
} stages[STAGE_DONE] = {
    {"SELECT number, 0, row, package, 0, 0 FROM jobs WHERE number > ?1 ORDER BY number LIMIT ?3",
     name_package, true},
    {"SELECT added_files.rowid, 0, row, blob, 0, 0 FROM added_files CROSS JOIN jobs ON number = job"
     " WHERE needed = 1 AND added_files.rowid > ?1 ORDER BY 1 LIMIT ?3",
     name_added_file, true},
    {"SELECT job, run, jobs.row, runs.row, task, NOT mine AND runs.sequence <= collected"
     " AND fate < 9" /* Later runs go on from a checkpoint. */
     " AND NOT EXISTS (SELECT 1 FROM " DEPENDANTS_OF_JOB ")"
     " FROM runs INDEXED BY runs_with_files"
     " JOIN jobs ON number = job WHERE file_bytes > 0 AND (job, task, run) > (?1, ?4, ?2)"
     " ORDER BY job, task, run LIMIT ?3",
     name_result, true},
    {"SELECT 0, 0, row, 0, 0, 0 FROM claims WHERE NOT holding", name_claim, false},
};

/* A workflow's later tasks read its results, also after a retry. */
static bool may_still_be_read(store_cursor *cursor) {
    struct row job;
    struct public_key buyer;
    struct terms terms;
    return store_column_row(cursor, 2, &job) && job.job.progress.state != JOB_SUCCEEDED &&
           call_read(job.job.call, &buyer, &terms) && terms.step_count > 0;
}

/* False if a row is unreadable: then nothing may be deleted. */
static bool name_page(struct clearing *clearing) {
    g_autoptr(store_cursor) cursor =
        store_select(clearing->store, stages[clearing->stage].sql,
                     VALUES(value_integer(clearing->job), value_integer(clearing->run),
                            value_integer(PAGE_ROWS), value_integer(clearing->task)));
    int status, count = 0;
    for (; (status = sqlite3_step(cursor)) == SQLITE_ROW; count++) {
        bool gives_way =
            clearing->short_of_room && sqlite3_column_int(cursor, 5) && !may_still_be_read(cursor);
        if (!gives_way && !stages[clearing->stage].name(clearing->sweep, cursor))
            return false;
        clearing->job = sqlite3_column_int64(cursor, 0);
        clearing->run = sqlite3_column_int64(cursor, 1);
        clearing->task = sqlite3_column_int64(cursor, 4);
    }
    if (count < PAGE_ROWS || !stages[clearing->stage].paged) {
        clearing->stage++;
        clearing->job = clearing->task = clearing->run = 0;
    }
    return status == SQLITE_DONE;
}

static void start_round_in(struct clearing *clearing, int64_t pause_us) {
    clearing->due_us = g_get_monotonic_time() + pause_us;
    alarm_set(&clearing->alarm, pause_us);
}

static void end_round(void *owner, bool deleted_any) {
    struct clearing *clearing = owner;
    g_clear_pointer(&clearing->sweep, sweep_abandon);
    clearing->in_round = clearing->deleting = false;
    int64_t pause_us = deleted_any ? SHORTEST_PAUSE_US : 2 * clearing->pause_us;
    clearing->pause_us = MIN(pause_us, clearing->requested ? SECOND_US : ROUND_US);
    clearing->least_pause_us = PAUSE_PER_ROUND * (g_get_monotonic_time() - clearing->began_us);
    bool hurry = clearing->requested || files_room_is_short(clearing->files);
    start_round_in(clearing, hurry ? MAX(clearing->pause_us, clearing->least_pause_us) : ROUND_US);
}

static void count_job_additions(void *files, const struct public_key *buyer, uint64_t bytes) {
    files_count_additions(files, buyer, bytes);
}

static void recount_additions(const struct clearing *clearing) {
    files_uncount_additions(clearing->files);
    store_visit_addition_bytes(clearing->store, count_job_additions, clearing->files);
}

static void begin_naming(void *owner, const GError *error) {
    struct clearing *clearing = owner;
    if (error) {
        end_round(clearing, false);
        return;
    }
    recount_additions(clearing);
    clearing->deleting = false;
    clearing->stage = STAGE_PACKAGES;
    clearing->job = clearing->task = clearing->run = 0;
    alarm_set(&clearing->alarm, 0);
}

static void on_page_deleted(void *owner, const GError *error) {
    struct clearing *clearing = owner;
    if (error)
        end_round(clearing, false);
    else
        alarm_set(&clearing->alarm, 0);
}

static void delete_page(struct clearing *clearing) {
    if (store_failure(clearing->store) || clearing->stopped) {
        end_round(clearing, false);
    } else if (purge_page(clearing->store) || expire_issued_page(clearing) ||
               store_release_inputs(clearing->store, &clearing->release) || expire_page(clearing)) {
        journal_await(clearing->journal, on_page_deleted, clearing);
    } else {
        cancel_long_blocked(clearing);
        store_write(
            clearing->store,
            "DELETE FROM heads WHERE put_us < ? AND package NOT IN (SELECT package FROM jobs)",
            VALUES(time_ago(DAY_US)));
        bool is_filling = clearing->added_bytes >= ADDED_BYTES_PER_ROUND;
        clearing->added_bytes = 0;
        clearing->sweep =
            sweep_begin(clearing->files, is_filling ? FILES_SHORT_GRACE_US : FILES_GRACE_US);
        journal_await(clearing->journal, begin_naming, clearing);
    }
}

static void on_alarm(void *owner) {
    struct clearing *clearing = owner;
    if (clearing->deleting) {
        delete_page(clearing);
    } else if (!clearing->sweep) {
        clearing->requested = false;
        clearing->in_round = clearing->deleting = true;
        clearing->short_of_room = files_room_is_short(clearing->files);
        clearing->began_us = g_get_monotonic_time();
        clearing->job = 0;
        clearing->release = store_begin_release(clearing->store);
        reserve_hold(clearing->home);
        delete_page(clearing);
    } else if (!name_page(clearing)) {
        g_warning("no files were cleared, because the state is unreadable; see `souk doctor`");
        end_round(clearing, false);
    } else if (clearing->stage == STAGE_DONE) {
        sweep_finish(g_steal_pointer(&clearing->sweep), end_round, clearing);
    } else {
        alarm_set(&clearing->alarm, 0);
    }
}

void clearing_request(struct clearing *clearing) {
    if (clearing->pause_us > SECOND_US)
        clearing->pause_us = SHORTEST_PAUSE_US;
    int64_t pause_us = MAX(clearing->pause_us, clearing->least_pause_us);
    if (!clearing->in_round && g_get_monotonic_time() + pause_us < clearing->due_us)
        start_round_in(clearing, pause_us);
    clearing->requested = true;
}

void clearing_note_added(struct clearing *clearing, uint64_t bytes) {
    clearing->added_bytes += bytes;
    if (clearing->added_bytes >= ADDED_BYTES_PER_ROUND)
        clearing_request(clearing);
}

static void on_short_of_room(void *clearing) {
    clearing_request(clearing);
}

void clearing_configure(struct clearing *clearing, const struct config *config) {
    clearing->config = config;
    clearing_request(clearing);
}

void clearing_stop(struct clearing *clearing) {
    clearing->stopped = true;
}

struct clearing *clearing_new(struct event_base *base, struct journal *journal, struct files *files,
                              const char *home, const struct config *config, job_canceller *cancel,
                              const void *owner) {
    struct clearing *clearing = g_new(struct clearing, 1);
    *clearing = (struct clearing){.journal = journal,
                                  .store = journal_store(journal),
                                  .files = files,
                                  .home = home,
                                  .config = config,
                                  .cancel = cancel,
                                  .owner = owner};
    clearing->pause_us = SHORTEST_PAUSE_US;
    alarm_init(&clearing->alarm, base, on_alarm, clearing);
    start_round_in(clearing, FIRST_ROUND_US);
    recount_additions(clearing);
    files_watch_room(clearing->files, on_short_of_room, clearing);
    return clearing;
}

void clearing_free(struct clearing *clearing) {
    if (!clearing)
        return;
    files_watch_room(clearing->files, NULL, NULL);
    g_clear_pointer(&clearing->sweep, sweep_abandon);
    alarm_clear(&clearing->alarm);
    g_free(clearing);
}
