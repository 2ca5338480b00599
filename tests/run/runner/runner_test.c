/* What the core is told of a run that does not end by itself. */
#include "files/package/manifest.h"
#include "run/runner/runner.h"
#include "tests/files/rig.h"

#include <event2/event.h>
#include <glob.h>

struct seller {
    struct rig *rig;
    struct runner *runner;
    bool ended;
    struct result result; /* Without its manifest. */
    uint64_t printed_bytes[STREAM_COUNT];
};

static void ignore_transfer(void *context, ticket number, const struct transfer_report *report) {
    (void)context, (void)number, (void)report;
}

static void ignore_progress(void *context, ticket number) {
    (void)context, (void)number;
}

static void on_ended(void *context, ticket number, const struct result *result) {
    (void)number;
    struct seller *seller = context;
    struct manifest manifest;
    assert_true(manifest_read(result, &manifest, NULL));
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        seller->printed_bytes[stream] = data_ref_size(&manifest.streams[stream]);
    seller->result = *result;
    seller->ended = true;
}

static void start_call(struct seller *seller, int64_t run_time_us, const struct call *call) {
    static const struct runner_events events = {ignore_progress, ignore_progress, NULL,
                                                on_ended,        ignore_transfer, NULL};
    struct rig *rig = seller->rig;
    struct sandbox_settings settings = {.normal_priority = true, .limits.time_us = run_time_us};
    g_autofree char *home = g_build_filename(rig->folder, "seller", NULL);
    seller->runner = runner_new(rig->base, rig->nodes[SELLER].files, home, NULL, &settings, &events,
                                seller, NULL);
    assert_non_null(seller->runner);
    runner_start(seller->runner, 1, &(struct run_request){.call = call, .keeper = LINK_TO(BUYER)});
}

static void start(struct seller *seller, int64_t run_time_us, const char *job) {
    start_call(seller, run_time_us, rig_submit(seller->rig, job));
}

static void finish(struct seller *seller) {
    rig_wait(seller->rig, &seller->ended);
    files_shut_down(seller->rig->nodes[SELLER].files);
    runner_free(seller->runner);
    rig_restart(seller->rig, SELLER);
}

static bool stderr_is_saved(void) {
    glob_t found = {0};
    struct stat status = {0};
    if (glob("seller/runs/*/stderr", 0, NULL, &found) == 0)
        stat(found.gl_pathv[0], &status);
    globfree(&found);
    return status.st_size > 0;
}

static void test_a_stopped_run_returns_what_it_printed(void **state) {
    /* Slurm, too, kills a helper before it can report. */
    static const char *const interferences[] = {
        "true",
        "kill -KILL -$(pgrep -P $PPID bwrap)",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(interferences); i++) {
        struct seller seller = {.rig = *state};
        start(&seller, 0,
              "{'command': ['sh', '-c', 'head -c 10000 /dev/zero; echo a >&2; sleep 600'],"
              " 'output': ['never']}");
        while (!seller.ended && !stderr_is_saved()) {
            event_base_loop(seller.rig->base, EVLOOP_NONBLOCK);
            g_usleep(1000);
        }
        shell(interferences[i]);
        runner_stop(seller.runner, 1, false);
        finish(&seller);
        assert_int_equal(seller.result.outcome, OUTCOME_STOPPED);
        assert_int_equal(seller.printed_bytes[STREAM_OUT], 10000);
        assert_int_equal(seller.printed_bytes[STREAM_ERR], 2);
    }
}

static void test_the_run_time_reaches_the_jobs_limit_only_if_that_ended_it(void **state) {
    enum { JOBS_US = 50000 };
    static const int64_t sellers_us[] = {0, JOBS_US - 1, JOBS_US, JOBS_US + 1};
    for (size_t i = 0; i < G_N_ELEMENTS(sellers_us); i++) {
        struct seller seller = {.rig = *state};
        start(&seller, sellers_us[i], "{'command': ['sleep', '600'], 'time-limit': '50ms'}");
        finish(&seller);
        assert_int_equal(seller.result.outcome, OUTCOME_TIME_LIMIT);
        assert_int_equal(seller.result.run_us >= JOBS_US, sellers_us[i] != JOBS_US - 1);
    }
}

/* The core would let another job's run follow it, and a worker has no slot to pass on. */
static void test_a_worker_that_its_call_hides_is_refused(void **state) {
    struct seller seller = {.rig = *state};
    struct call call = *rig_submit(seller.rig, "{'worker': true}");
    call.terms.worker = false;
    start_call(&seller, 0, rig_copy_call(seller.rig, &call));
    finish(&seller);
    assert_int_equal(seller.result.outcome, OUTCOME_BAD_INPUT);
    assert_string_equal(seller.result.detail, "the call does not say that the job has a worker");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_stopped_run_returns_what_it_printed),
        RIG_TEST(test_the_run_time_reaches_the_jobs_limit_only_if_that_ended_it),
        RIG_TEST(test_a_worker_that_its_call_hides_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
