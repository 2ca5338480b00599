/* Stopping a run with grace, freezing it, and starting it again. */
#include "tests/run/sandbox/rig.h"

#include "base/env.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define AMPLE_US (10 * MINUTE_US) /* A test that waited for this would time out. */
#define WAITER "trap 'echo saved; exit 0' TERM USR1; sleep 600 & echo up; wait"

static void start(struct rig *rig, const char *script) {
    rig_start(rig, (char *[]){"bash", "-c", (char *)script, NULL});
    rig_await_output(rig);
}

static void test_a_stop_asks_first_and_is_never_a_success(void **state) {
    static const struct {
        const char *script, *out;
        int signal;
    } cases[] = {
        {WAITER, "up\nsaved\n", 0},
        {"trap 'echo usr1; exit' USR1; echo up; while :; do sleep 0.01; done", "up\nusr1\n",
         SIGUSR1},
        /* The outer shell dies at once, while the program still has work to do. */
        {"(trap 'sleep 0.05; echo saved; exit' TERM; echo up; while :; do sleep 0.01; done); echo "
         "no",
         "up\nsaved\n", 0},
    };
    struct rig *rig = *state;
    rig->spec.grace_us = AMPLE_US;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        rig->spec.stop_signal = cases[i].signal;
        start(rig, cases[i].script);
        sandbox_stop_run(rig->run, true);
        rig_finish(rig);
        assert_ended(rig, OUTCOME_STOPPED, 0);
        assert_string_equal(rig->out->str, cases[i].out);
        assert_true(rig->report.ended_in_grace);
    }
}

static void test_a_run_that_ignores_the_signal_is_killed(void **state) {
    struct rig *rig = *state;
    for (int cut_short = 0; cut_short < 2; cut_short++) {
        rig->spec.grace_us = cut_short ? AMPLE_US : 20 * MILLISECOND_US;
        start(rig, "trap '' TERM; echo up; sleep 600");
        sandbox_stop_run(rig->run, true);
        if (cut_short)
            sandbox_stop_run(rig->run, false);
        rig_finish(rig);
        assert_ended(rig, OUTCOME_STOPPED, 0);
        assert_false(rig->report.ended_in_grace);
    }
}

static void test_the_time_limit_asks_first(void **state) {
    struct rig *rig = *state;
    rig->spec.grace_us = AMPLE_US;
    /* A busy machine may not reach the trap within a short limit. */
    for (int64_t limit_us = 50 * MILLISECOND_US; !strstr(rig->out->str, "up"); limit_us *= 2) {
        rig->spec.limits.time_us = limit_us;
        rig_run(rig, "trap 'echo saved; exit 0' TERM; echo up; while :; do sleep 0.01; done");
        assert_ended(rig, OUTCOME_TIME_LIMIT, 0);
        assert_true(rig->report.result.run_us >= limit_us);
    }
    assert_string_equal(rig->out->str, "up\nsaved\n");
}

static off_t size_of_count(const struct rig *rig) {
    g_autofree char *path = folder_path(&rig->folder, &rig->area, FOLDER_WORK "/count");
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

static void test_a_freeze_holds_every_process_unseen(void **state) {
    static const char *const scripts[] = {
        /* With job control, a shell that saw its child stop would go on to the next command. */
        "set -m; trap 'echo cont' CONT; echo up; (while :; do echo >> count; done); echo moved on",
        ("echo up; for i in 1 2 3; do setsid sh -c 'while :; do /bin/echo >> count; done' & done; "
         "while :; do kill -CONT $(jobs -p); done"),
        /* Each process forks the next and exits. */
        "echo up; hop() { echo >> count; hop & }; hop; sleep 600",
    };
    struct rig *rig = *state;
    /* Only a pid namespace can catch the last. */
    for (size_t i = 0; i < G_N_ELEMENTS(scripts) - rig->view.unconfined; i++) {
        start(rig, scripts[i]);
        for (int round = 0; round < 3; round++) {
            sandbox_freeze(rig->run);
            sandbox_freeze(rig->run);
            rig_await_notice(rig);
            off_t size = size_of_count(rig);
            sandbox_thaw(rig->run);
            g_usleep(10000);
            assert_int_equal(size_of_count(rig), size);
            sandbox_thaw(rig->run);
            while (size_of_count(rig) == size)
                g_usleep(1000);
        }
        sandbox_freeze(rig->run);
        sandbox_stop_run(rig->run, false);
        rig_finish(rig);
        assert_ended(rig, OUTCOME_STOPPED, 0);
        assert_string_equal(rig->out->str, "up\n");
    }
}

static void test_frozen_time_is_neither_run_time_nor_grace(void **state) {
    struct rig *rig = *state;
    rig->spec.grace_us = AMPLE_US;
    int64_t began_us = g_get_monotonic_time();
    start(rig, WAITER);
    sandbox_freeze(rig->run);
    rig_await_notice(rig);
    sandbox_stop_run(rig->run, true);
    g_usleep(200 * MILLISECOND_US);
    sandbox_thaw(rig->run);
    rig_finish(rig);
    assert_string_equal(rig->out->str, "up\nsaved\n");
    assert_true(rig->report.result.run_us <
                g_get_monotonic_time() - began_us - 200 * MILLISECOND_US);
}

static void test_a_command_starts_again_in_its_folder(void **state) {
    struct rig *rig = *state;
    rig->spec.restarts = true;
    rig->spec.restart_code = 85;
    char *argv[] = {"sh", "-c", "sleep 600 & echo >> n; wc -l < n; [ $(wc -l < n) = 3 ] || exit 85",
                    NULL};
    rig_start(rig, argv);
    for (int i = 0; i < 2; i++) {
        rig_await_notice(rig);
        sandbox_restart(rig->run);
    }
    rig_finish(rig);
    assert_ended(rig, OUTCOME_EXITED, 0);
    assert_string_equal(rig->out->str, "1\n2\n3\n");

    rig_start(rig, argv);
    rig_await_notice(rig);
    sandbox_stop_run(rig->run, true);
    rig_finish(rig);
    assert_ended(rig, OUTCOME_STOPPED, 0);
    assert_true(rig->report.awaited_restart);
}

static void test_a_run_starts_only_once_it_has_the_slot(void **state) {
    struct rig *rig = *state;
    int slot[2];
    assert_int_equal(pipe2(slot, O_CLOEXEC), 0);
    rig->spec.descriptors[SPEC_SLOT_AWAITED] = slot[0];
    for (int is_stopped = 0; is_stopped < 2; is_stopped++) {
        rig->spec.slot_wait_us = is_stopped ? AMPLE_US : 20 * MILLISECOND_US;
        rig_start(rig, (char *[]){"echo", "ran", NULL});
        if (is_stopped)
            sandbox_stop_run(rig->run, true);
        rig_finish(rig);
        assert_ended(rig, OUTCOME_STOPPED, 0);
        assert_true(rig->report.lacked_slot);
        assert_string_equal(rig->out->str, "");
    }
    rig_start(rig, (char *[]){"echo", "ran", NULL});
    close(slot[1]);
    rig_finish(rig);
    assert_ended(rig, OUTCOME_EXITED, 0);
    assert_string_equal(rig->out->str, "ran\n");
    close(slot[0]);
}

static void test_a_run_holds_its_slot_until_it_ends(void **state) {
    struct rig *rig = *state;
    int slot[2];
    assert_int_equal(pipe2(slot, O_CLOEXEC), 0);
    struct pollfd released = {.fd = slot[0], .events = POLLIN};
    rig->spec.descriptors[SPEC_SLOT_HELD] = slot[1];
    start(rig, WAITER);
    close(slot[1]);
    assert_int_equal(poll(&released, 1, 0), 0);
    sandbox_stop_run(rig->run, false);
    rig_finish(rig);
    assert_int_equal(poll(&released, 1, 0), 1);
    close(slot[0]);
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(test_a_stop_asks_first_and_is_never_a_success),
        BOTH_WAYS(test_a_run_that_ignores_the_signal_is_killed),
        BOTH_WAYS(test_the_time_limit_asks_first),
        BOTH_WAYS(test_a_freeze_holds_every_process_unseen),
        BOTH_WAYS(test_frozen_time_is_neither_run_time_nor_grace),
        BOTH_WAYS(test_a_command_starts_again_in_its_folder),
        BOTH_WAYS(test_a_run_starts_only_once_it_has_the_slot),
        BOTH_WAYS(test_a_run_holds_its_slot_until_it_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
