#include "store/rows.h"

#include "home/identity.h"
#include "store/jobs.h"
#include "store/migrations.h"
#include "store/sql.h"

#include "tests/home/scratch.h"

#include <event2/event.h>
#include <sodium.h>

struct fixture {
    struct identity identity; /* First, for identity_crypto. */
    struct clock clock;
    struct env env;
    void *folder;
    char *path;
    struct event_base *base;
    struct store *store;
    unsigned attempts;
    const struct call *call;
    GString *seen;
};

static void on_attempted(void *owner) {
    ((struct fixture *)owner)->attempts++;
}

static void commit(struct fixture *fixture) {
    unsigned before = fixture->attempts;
    store_flush(fixture->store);
    while (fixture->attempts == before)
        event_base_loop(fixture->base, EVLOOP_ONCE);
}

static void save(struct fixture *fixture, const struct row *row) {
    rows_save(fixture->store, &fixture->identity.key, row);
}

static void save_job(struct fixture *fixture, enum job_state state) {
    save(fixture,
         &(struct row){.kind = ROW_JOB,
                       .job = {.id = fixture->call->id,
                               .call = fixture->call->encoded,
                               .buyer = fixture->identity.key,
                               .keeper = fixture->identity.key,
                               .progress = {.state = state, .submitted_wall_us = SECOND_US}}});
}

static void save_task(struct fixture *fixture, uint32_t task, enum task_state state,
                      uint64_t sequence) {
    save(fixture, &(struct row){.kind = ROW_TASK,
                                .task = {.job = fixture->call->id,
                                         .task = task,
                                         .sequence = sequence,
                                         .state = state,
                                         .settled_wall_us = 10 * SECOND_US}});
}

/* It starts at 3 s and takes as many seconds as its number. */
static void save_run(struct fixture *fixture, uint32_t run, uint32_t task, enum fate fate,
                     uint64_t sequence) {
    const struct public_key *self = &fixture->identity.key;
    struct receipt receipt = {fixture->call->id, 0, task, run, *self, {{7}}, *self, 5, 1};
    uint8_t buffer[RECEIPT_BYTES_MAX];
    struct row row = {.kind = ROW_RUN,
                      .run = {.job = fixture->call->id,
                              .run = run,
                              .task = task,
                              .sequence = sequence,
                              .fate = fate,
                              .started_wall_us = 3 * SECOND_US,
                              .has_result = fate != FATE_RUNNING,
                              .result.run_us = run * SECOND_US}};
    if (fate == FATE_WON)
        row.run.receipt = receipt_sign(&fixture->env, &receipt, (struct bytes){0}, buffer);
    save(fixture, &row);
}

static int set_up(void **state) {
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    struct terms terms = {.task_count = 1000, .mac = 1, .award_count = 1, .resources.cpus = 1};
    scratch_make(&fixture->folder);
    crypto_sign_keypair(fixture->identity.key.bytes, fixture->identity.secret);
    env_init(&fixture->env, &fixture->clock, &identity_crypto, fixture, &fixture->identity.key);
    fixture->path = g_build_filename(fixture->folder, HOME_STATE, NULL);
    fixture->base = event_base_new();
    fixture->store = store_open(fixture->base, fixture->path, on_attempted, fixture, NULL);
    fixture->call = call_sign(&fixture->env, &terms);
    fixture->seen = g_string_new(NULL);
    return fixture->store && fixture->call ? 0 : -1;
}

static int tear_down(void **state) {
    g_autofree struct fixture *fixture = *state;
    store_close(fixture->store);
    event_base_free(fixture->base);
    call_unref(fixture->call);
    env_clear(&fixture->env);
    g_string_free(fixture->seen, true);
    g_free(fixture->path);
    return scratch_remove(&fixture->folder);
}

static void note_row(void *owner, const struct row *row) {
    GString *seen = owner;
    if (row->kind == ROW_JOB)
        g_string_append(seen, "job");
    else
        g_string_append_printf(seen, row->kind == ROW_TASK ? " t%u" : " r%u",
                               row->kind == ROW_TASK ? row->task.task : row->run.run);
}

static const char *read_rows(struct fixture *fixture, enum read_kind kind, uint64_t number) {
    struct read_request request = {kind, fixture->call->id, kind == READ_RUN, CHANGES_PAGE_ROWS,
                                   number};
    g_string_truncate(fixture->seen, 0);
    assert_true(rows_read(fixture->store, &request, note_row, fixture->seen, NULL));
    return fixture->seen->str;
}

static void assert_selects(struct fixture *fixture, const char *sql, const char *expected) {
    g_autoptr(store_cursor) cursor = store_select(fixture->store, sql, NULL);
    assert_int_equal(sqlite3_step(cursor), SQLITE_ROW);
    assert_string_equal(sqlite3_column_text(cursor, 0), expected);
}

static void test_reads_give_rows_in_the_promised_order(void **state) {
    struct fixture *fixture = *state;
    assert_string_equal(read_rows(fixture, READ_JOB, 0), "");
    save_job(fixture, JOB_OPEN);
    save_run(fixture, 3, 2, FATE_RUNNING, 1);
    save_task(fixture, 2, TASK_OPEN, 2);
    save_run(fixture, 1, 1, FATE_WON, 3);
    save_task(fixture, 1, TASK_SUCCEEDED, 4);
    save_task(fixture, 0, TASK_FAILED, 5);
    save_run(fixture, 4, 0, FATE_FAILED, 6);
    save_run(fixture, 2, 0, FATE_FAILED, 7);
    commit(fixture);
    assert_string_equal(read_rows(fixture, READ_JOB, 0), "job t0 r2 r4 t1 t2 r3");
    assert_string_equal(read_rows(fixture, READ_RUN, 1), "job r1");
    assert_string_equal(read_rows(fixture, READ_CHANGES, 1), "job t2 r1 t1 t0 r4 r2");
    assert_string_equal(read_rows(fixture, READ_CHANGES, UINT64_MAX), "job");
    save_run(fixture, 8, 3, FATE_WON, 8);
    save_task(fixture, 4, TASK_OPEN, 9);
    commit(fixture);
    assert_string_equal(read_rows(fixture, READ_JOB, 0), "job t0 r2 r4 t1 t2 r3 r8 t4");

    for (uint32_t task = 0; task < 2 * CHANGES_PAGE_ROWS; task++)
        save_task(fixture, task, TASK_OPEN, 10 + task);
    commit(fixture);
    g_auto(GStrv) rows = g_strsplit(read_rows(fixture, READ_CHANGES, 9), " ", 0);
    assert_int_equal(g_strv_length(rows), 1 + CHANGES_PAGE_ROWS);
}

static int64_t steps_taken(struct fixture *fixture) {
    g_autoptr(store_cursor) any = store_select(fixture->store, "SELECT 1", NULL);
    int64_t steps = 0;
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(sqlite3_db_handle(any), each));)
        steps += sqlite3_stmt_status(each, SQLITE_STMTSTATUS_VM_STEP, false);
    return steps;
}

static void test_a_page_of_a_job_costs_no_more_for_the_successes_after_it(void **state) {
    struct fixture *fixture = *state;
    int64_t steps[2];
    save_job(fixture, JOB_OPEN);
    for (uint32_t half = 0, task = 0; half < 2; half++) {
        for (; task < 500 * (half + 1); task++) {
            save_run(fixture, task + 1, task, FATE_LOST, task + 1);
            save_task(fixture, task, TASK_SUCCEEDED, task + 1);
        }
        commit(fixture);
        int64_t before = steps_taken(fixture);
        read_rows(fixture, READ_JOB, 0);
        steps[half] = steps_taken(fixture) - before;
    }
    assert_in_range(steps[1], 1, steps[0]);
}

static void test_totals_and_the_ledger_count_a_row_once(void **state) {
    struct fixture *fixture = *state;
    save_job(fixture, JOB_OPEN);
    save_run(fixture, 4, 0, FATE_RUNNING, 1);
    for (int repeat = 0; repeat < 2; repeat++) {
        save_run(fixture, 4, 0, FATE_WON, 2);
        save_run(fixture, 6, 0, FATE_LOST, 3);
        save_task(fixture, 0, TASK_SUCCEEDED, 4);
        commit(fixture);
    }
    assert_selects(fixture,
                   "SELECT printf('%d %d %g %g %g %g', runs, paid_runs, queue_s, execution_s,"
                   " permanence_s, wasted_s) FROM totals",
                   "2 1 2 4 9 6");
    store_write(fixture->store, "DELETE FROM jobs", NULL);
    commit(fixture);
    assert_selects(fixture, "SELECT count(*) FROM totals", "0");
    assert_selects(fixture, "SELECT earned || ' ' || spent FROM balances", "0 5");
}

static void note_receipt(void *owner, const struct row *row) {
    struct receipt receipt;
    if (row->kind == ROW_RUN && receipt_read(row->run.receipt, &receipt))
        g_string_append_printf(owner, "%u ", receipt.run);
}

static void test_receipts_outlive_their_job(void **state) {
    struct fixture *fixture = *state;
    struct receipt receipt = {fixture->call->id,     0, 0, 5, {{9}}, {{7}},
                              fixture->identity.key, 5, 1};
    uint8_t buffer[RECEIPT_BYTES_MAX];
    struct row for_another = {.kind = ROW_RUN,
                              .run = {.job = fixture->call->id, .run = 5, .fate = FATE_WON}};
    for_another.run.receipt = receipt_sign(&fixture->env, &receipt, (struct bytes){0}, buffer);
    save_job(fixture, JOB_SUCCEEDED);
    save_run(fixture, 4, 0, FATE_WON, 1);
    save(fixture, &for_another);
    for (int round = 0; round < 2; round++) {
        commit(fixture);
        for (uint32_t run = 3; run <= 6; run++)
            assert_true(rows_read(
                fixture->store, &(struct read_request){READ_RUN, fixture->call->id, .number = run},
                note_receipt, fixture->seen, NULL));
        store_write(fixture->store, "DELETE FROM jobs", NULL);
    }
    assert_string_equal(fixture->seen->str, "4 5 4 5 ");
}

static void test_the_rows_of_a_forgotten_job_are_dropped(void **state) {
    struct fixture *fixture = *state;
    save_run(fixture, 1, 0, FATE_LOST, 1);
    save_task(fixture, 0, TASK_SUCCEEDED, 2);
    commit(fixture);
    assert_null(store_failure(fixture->store));
    assert_selects(fixture, "SELECT (SELECT count(*) FROM runs) + count(*) FROM tasks", "0");
}

static void test_a_job_draws_one_number(void **state) {
    struct fixture *fixture = *state;
    save_job(fixture, JOB_OPEN);
    save_job(fixture, JOB_SUCCEEDED);
    commit(fixture);
    assert_selects(fixture, "SELECT seq FROM sqlite_sequence", "1");
}

/* Replaces the store by one that is migrated from format 1, with one job and what `sql` adds. */
static void open_first_format(struct fixture *fixture, const char *sql) {
    g_autofree char *path = g_build_filename(fixture->folder, "old.db", NULL);
    g_autofree char *script = g_strconcat("INSERT INTO jobs (id, mine) VALUES (1, 1);", sql, NULL);
    struct database old;
    assert_true(database_open(&old, path, true, NULL) &&
                migrations_apply(old.db, (const char *[]){migration_steps[0], NULL}, NULL));
    assert_int_equal(sqlite3_exec(old.db, script, NULL, NULL, NULL), SQLITE_OK);
    database_close(&old);
    store_close(fixture->store);
    fixture->store = store_open(fixture->base, path, on_attempted, fixture, NULL);
    assert_non_null(fixture->store);
}

static void test_deliveries_are_counted_from_the_first_format_on(void **state) {
    struct fixture *fixture = *state;
    static const char counts[] =
        "SELECT pending_deliveries || ' ' || refused_deliveries FROM totals";
    open_first_format(fixture, "INSERT INTO deliveries (job, run, due_us)"
                               " VALUES (1, 1, 0), (1, 2, 5), (1, 3, NULL)");
    assert_selects(fixture, counts, "2 1");

    static const char *const changes[][2] = {
        {"INSERT INTO deliveries (job, task) VALUES (1, 4)", "3 1"},
        {"UPDATE deliveries SET due_us = NULL WHERE task = 1000001", "2 2"},
        {"DELETE FROM deliveries WHERE task IN (1000002, 1000003)", "1 1"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        store_write(fixture->store, changes[i][0], NULL);
        commit(fixture);
        assert_selects(fixture, counts, changes[i][1]);
    }
}

static void test_two_deliveries_of_one_task_become_one(void **state) {
    struct fixture *fixture = *state;
    open_first_format(fixture,
                      "INSERT INTO runs (job, run, task) VALUES (1, 1, 7), (1, 2, 7), (1, 3, 8);"
                      "INSERT INTO deliveries (job, run, due_us)"
                      " VALUES (1, 1, NULL), (1, 2, 5), (1, 3, NULL)");
    assert_selects(fixture, "SELECT pending_deliveries || ' ' || refused_deliveries FROM totals",
                   "1 1");
    assert_selects(fixture, "SELECT task FROM deliveries WHERE due_us = 5", "7");
}

static void test_a_job_that_is_being_read_does_not_expire(void **state) {
    struct fixture *fixture = *state;
    const struct id reading[] = {{{1}}, fixture->call->id};
    struct job_expiry expiry = {.last_number = INT64_MAX,
                                .ended_before_wall_us = INT64_MAX,
                                .spared = {(const uint8_t *)reading, sizeof reading}};
    save_job(fixture, JOB_FAILED);
    store_mark_fetched(fixture->store, &fixture->call->id, 0);
    store_expire_jobs(fixture->store, &expiry);
    commit(fixture);
    assert_int_not_equal(store_job_number(fixture->store, &fixture->call->id), 0);

    expiry.spared = (struct bytes){0};
    store_expire_jobs(fixture->store, &expiry);
    commit(fixture);
    assert_int_equal(store_job_number(fixture->store, &fixture->call->id), 0);
}

static void test_a_job_stays_until_its_dependants_have_succeeded(void **state) {
    struct fixture *fixture = *state;
    struct job_expiry expiry = {.last_number = 1, .ended_before_wall_us = INT64_MAX};
    struct prerequisite first = {.job = fixture->call->id};
    struct row dependant = {.kind = ROW_JOB,
                            .job = {.id = {{1}},
                                    .call = fixture->call->encoded,
                                    .buyer = fixture->identity.key,
                                    .prerequisites = {(uint8_t *)&first, sizeof first},
                                    .progress.readiness = UNREADY_CHECKING}};
    struct row stranger = dependant;
    stranger.job.id.bytes[0]++;
    stranger.job.buyer.bytes[0]++;
    save_job(fixture, JOB_SUCCEEDED);
    store_mark_fetched(fixture->store, &first.job, 0);
    save(fixture, &stranger);
    static const enum job_state states[] = {JOB_OPEN, JOB_FAILED, JOB_SUCCEEDED};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        dependant.job.progress.state = states[i];
        save(fixture, &dependant);
        store_expire_jobs(fixture->store, &expiry);
        commit(fixture);
        assert_int_equal(store_job_number(fixture->store, &first.job), states[i] != JOB_SUCCEEDED);
        dependant.job.progress.readiness = READY;
    }
}

static void test_a_standbys_copy_goes_once_it_is_collected(void **state) {
    struct fixture *fixture = *state;
    static const struct {
        uint64_t collected;
        int64_t ended_wall_us;
        enum job_state state;
        bool stays;
    } cases[] = {
        {9, 0, JOB_OPEN, true},
        {8, 200, JOB_SUCCEEDED, true},
        {9, 200, JOB_SUCCEEDED, false},
    };
    struct job_expiry expiry = {.last_number = INT64_MAX, .self = fixture->identity.id};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct row copy = {.kind = ROW_JOB,
                           .job = {.id = {{1}},
                                   .call = fixture->call->encoded,
                                   .buyer = {{2}},
                                   .keeper = {{3}},
                                   .collected = cases[i].collected,
                                   .progress = {.state = cases[i].state,
                                                .sequence = 9,
                                                .ended_wall_us = cases[i].ended_wall_us}}};
        save(fixture, &copy);
        store_expire_jobs(fixture->store, &expiry);
        commit(fixture);
        assert_int_equal(store_job_number(fixture->store, &copy.job.id) != 0, cases[i].stays);
    }
}

static void test_only_unfinished_jobs_are_restored(void **state) {
    struct fixture *fixture = *state;
    for (enum job_state job = JOB_OPEN; job <= JOB_SUCCEEDED; job++) {
        save_job(fixture, job);
        commit(fixture);
        g_string_truncate(fixture->seen, 0);
        assert_true(rows_restore(fixture->store, note_row, fixture->seen, NULL));
        assert_string_equal(fixture->seen->str, job == JOB_OPEN ? "job" : "");
    }
}

static void test_jobs_are_found_by_prefix(void **state) {
    struct fixture *fixture = *state;
    static const char add[] = "INSERT INTO jobs (id, mine) VALUES (?, ?)";
    store_write(fixture->store, add,
                VALUES(value_id(&(struct id){{0xab, 0xc0}}), value_integer(1)));
    store_write(fixture->store, add,
                VALUES(value_id(&(struct id){{0xab, 0xdf}}), value_integer(0)));
    commit(fixture);
    static const char *const cases[][2] = {
        {"abc", "1"},     {"ABD", "2"},   {"last", "1"},        {"ab", "several"},
        {"ac", "no job"}, {"", "no job"}, {"' OR 1", "no job"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        int64_t number = 0;
        if (store_find_job(fixture->store, cases[i][0], &(struct id){0}, &number, &error))
            assert_int_equal(number, cases[i][1][0] - '0');
        else
            assert_error_says(&error, cases[i][1]);
    }
}

static void set_flag(void *flag) {
    *(bool *)flag = true;
}

static void test_a_batch_that_does_not_fit_is_not_acknowledged(void **state) {
    struct fixture *fixture = *state;
    bool acknowledged = false;
    store_write(fixture->store, "PRAGMA max_page_count = 1", NULL);
    save_job(fixture, JOB_OPEN);
    store_write(fixture->store, "INSERT INTO heads VALUES (1, 1, zeroblob(100000))", NULL);
    store_then(fixture->store, set_flag, &acknowledged, NULL);
    commit(fixture);
    assert_true(g_error_matches(store_failure(fixture->store), SOUK_ERROR, SOUK_ERROR_NO_ROOM));
    assert_false(acknowledged);
    assert_selects(fixture, "SELECT count(*) FROM jobs", "0");
}

static void test_an_unreadable_row_fails_the_read(void **state) {
    struct fixture *fixture = *state;
    GError *error = NULL;
    save_job(fixture, JOB_OPEN);
    store_write(fixture->store, "UPDATE jobs SET row = substr(row, 1, 50)", NULL);
    commit(fixture);
    assert_false(rows_restore(fixture->store, note_row, fixture->seen, &error));
    assert_error_says(&error, "is damaged");
}

static void test_migration_applies_the_missing_steps_or_none(void **state) {
    struct fixture *fixture = *state;
    save_job(fixture, JOB_OPEN);
    commit(fixture);
    guint count = g_strv_length((char **)migration_steps);
    g_autofree const char **steps = g_new0(const char *, count + 3);
    memcpy(steps, migration_steps, count * sizeof *steps);
    steps[count] = "ALTER TABLE jobs ADD COLUMN later DEFAULT 'new';";
    steps[count + 1] = "UPDATE missing SET x = 1;";

    struct database database;
    GError *error = NULL;
    assert_true(database_open(&database, fixture->path, true, NULL));
    assert_false(migrations_apply(database.db, steps, &error));
    assert_error_says(&error, "missing");
    steps[count + 1] = NULL;
    assert_true(migrations_apply(database.db, steps, NULL) &&
                migrations_apply(database.db, steps, NULL));
    database_close(&database);
    assert_selects(fixture, "SELECT later FROM jobs", "new");
    assert_string_equal(read_rows(fixture, READ_JOB, 0), "job");

    assert_null(store_open(fixture->base, fixture->path, on_attempted, fixture, &error));
    assert_error_says(&error, "install a newer souk");
}

int main(void) {
#define store_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        store_test(test_reads_give_rows_in_the_promised_order),
        store_test(test_a_page_of_a_job_costs_no_more_for_the_successes_after_it),
        store_test(test_totals_and_the_ledger_count_a_row_once),
        store_test(test_the_rows_of_a_forgotten_job_are_dropped),
        store_test(test_receipts_outlive_their_job),
        store_test(test_a_job_that_is_being_read_does_not_expire),
        store_test(test_a_job_draws_one_number),
        store_test(test_deliveries_are_counted_from_the_first_format_on),
        store_test(test_two_deliveries_of_one_task_become_one),
        store_test(test_a_job_stays_until_its_dependants_have_succeeded),
        store_test(test_a_standbys_copy_goes_once_it_is_collected),
        store_test(test_only_unfinished_jobs_are_restored),
        store_test(test_jobs_are_found_by_prefix),
        store_test(test_a_batch_that_does_not_fit_is_not_acknowledged),
        store_test(test_an_unreadable_row_fails_the_read),
        store_test(test_migration_applies_the_missing_steps_or_none),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
