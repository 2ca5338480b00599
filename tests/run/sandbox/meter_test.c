/* Each limit ends a run with its own outcome, and ordinary use notices none. */
#include "tests/run/sandbox/rig.h"

#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

/* `tail` holds a line that never ends in memory. */
#define HOLD_MIB(amount) "{ head -c " #amount "M /dev/zero; sleep 600; } | tail"

static void assert_all_end_as(struct rig *rig, const char *const *scripts, enum outcome outcome,
                              const char *detail) {
    for (; *scripts; scripts++) {
        rig_run(rig, "%s", *scripts);
        const struct result *result = &rig->report.result;
        if (result->outcome != outcome || strcmp(result->detail, detail) != 0)
            fail_msg("%s: got outcome %d (%s): %s", *scripts, result->outcome, result->detail,
                     rig->err->str);
    }
}

static void test_time_limit(void **state) {
    struct rig *rig = *state;
    rig->spec.limits.time_us = 50000;
    assert_all_end_as(rig, (const char *[]){"sleep 600", "kill -STOP $$", NULL}, OUTCOME_TIME_LIMIT,
                      "0.05 s");
    assert_true(rig->report.result.run_us >= 50000);
}

/* Pins this process, and so the sandboxes that it starts, to one core that a child keeps busy. */
static pid_t occupy_the_core(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    while (getppid() == parent)
        continue;
    _exit(0);
}

static void test_only_a_runs_own_slowness_reaches_the_time_limit(void **state) {
    struct rig *rig = *state;
    cpu_set_t all;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    pid_t owners_work = occupy_the_core();
    rig->spec.normal_priority = false;
    rig->spec.limits.time_us = G_USEC_PER_SEC;
    rig_run(rig, "sleep 600");
    assert_ended(rig, OUTCOME_TIME_LIMIT, 0);
    rig_run(rig, "while :; do :; done");
    assert_ended(rig, OUTCOME_SELLER_FAULT, 0);
    assert_non_null(strstr(rig->report.result.detail, "too little processor time"));
    kill(owners_work, SIGKILL);
    waitpid(owners_work, NULL, 0);

    /* Its processes wait for one another, which earns it no more time. */
    rig->spec.limits.time_us = 250000;
    rig_run(rig, "for i in {1..8}; do while :; do :; done & done; wait");
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    const struct result *result = &rig->report.result;
    bool machine_is_busy = result->cpu_us < 2 * rig->spec.limits.time_us;
    assert_true(result->outcome == OUTCOME_TIME_LIMIT || machine_is_busy);
    assert_true(result->cpu_us < 3 * rig->spec.limits.time_us);
}

static void test_memory_limit_counts_every_kind_of_memory(void **state) {
    struct rig *rig = *state;
    rig->spec.limits.memory_bytes = 32 * MIB;
    const char *scripts[] = {
        HOLD_MIB(48),
        "for i in 1 2 3 4; do " HOLD_MIB(12) " & done; wait",
        "head -c 48M /dev/zero >/dev/shm/a; sleep 600",
        "exec 3>/dev/shm/a; rm /dev/shm/a; head -c 48M /dev/zero >&3; sleep 600",
        "/souk/bin/hoard memfd",
        "/souk/bin/hoard segment",
        "/souk/bin/hoard thread",
        NULL,
    };
    g_autofree char *hoard = g_file_read_link("/proc/self/exe", NULL);
    assert_true(
        rig_shell(rig, "mkdir -m 755 bin && install %s/run/sandbox/hoard bin", dirname(hoard)));
    g_autofree char *bin = g_build_filename(rig->scratch, "bin", NULL);
    rig->view.shares = &(struct sandbox_share){"bin", bin};
    rig->view.share_count = 1;
    assert_all_end_as(rig, scripts, OUTCOME_MEMORY_LIMIT, "32 MiB");
    assert_true(rig->report.result.peak_memory_bytes > 32 * MIB);

    rig_run(rig, "/souk/bin/hoard nothing");
    assert_ended(rig, OUTCOME_EXITED, 0);
    assert_in_range(rig->report.result.peak_memory_bytes, 16 * MIB, 32 * MIB);
    assert_true(rig->report.result.cpu_us > 0);
}

static void test_memory_limit_holds_without_a_sandbox(void **state) {
    struct rig *rig = *state;
    rig->view.unconfined = true;
    rig->spec.limits.memory_bytes = 32 * MIB;
    assert_all_end_as(rig, (const char *[]){"(" HOLD_MIB(48) " &); sleep 600", NULL},
                      OUTCOME_MEMORY_LIMIT, "32 MiB");
}

static void test_disk_limit_counts_every_kind_of_file(void **state) {
    struct rig *rig = *state;
    rig->spec.limits.disk_bytes = MIB;
    const char *scripts[] = {
        "exec cat /dev/zero >a",
        "head -c 600K /dev/zero | tee a >/tmp/b",
        "mkdir d; head -c 600K /dev/zero | tee d/a >d/b; chmod 0 d; sleep 600",
        "exec 3>a 4>b; rm a b; head -c 600K /dev/zero | tee /dev/fd/3 >&4; sleep 600",
        "touch {1..300}",
        "exec truncate -s 1T a",
        NULL,
    };
    assert_all_end_as(rig, scripts, OUTCOME_DISK_LIMIT, "1 MiB");
    rig_run(rig, "head -c 900K /dev/zero >a; ln a b");
    assert_ended(rig, OUTCOME_EXITED, 0);
}

static void test_endless_nesting_is_refused_and_cleared(void **state) {
    assert_all_end_as(*state, (const char *[]){"mkdir -p $(printf 'deep/%.0s' {1..1000})", NULL},
                      OUTCOME_DISK_LIMIT, "folders nested 256 deep");
}

static void test_output_limit(void **state) {
    struct rig *rig = *state;
    rig->spec.limits.output_bytes = MIB;
    assert_all_end_as(rig, (const char *[]){"yes", "yes >&2", "head -c 1048577 /dev/zero", NULL},
                      OUTCOME_OUTPUT_LIMIT, "1 MiB");
    rig_run(rig, "head -c 1M /dev/zero");
    assert_ended(rig, OUTCOME_EXITED, 0);
}

static void test_process_limit(void **state) {
    struct rig *rig = *state;
    rig->spec.limits.processes = 10;
    const char *scripts[] = {
        "for i in {1..11}; do sleep 600 & done; wait",
        "exec sh -c 'for i in $(seq 100); do sleep 600 & done; wait'",
        NULL,
    };
    assert_all_end_as(rig, scripts, OUTCOME_PROCESS_LIMIT, "10 processes and threads");
    rig_run(rig, "for i in {1..30}; do sleep 0; done");
    assert_ended(rig, OUTCOME_EXITED, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_time_limit),
        RIG_TEST(test_only_a_runs_own_slowness_reaches_the_time_limit),
        RIG_TEST(test_memory_limit_counts_every_kind_of_memory),
        RIG_TEST(test_memory_limit_holds_without_a_sandbox),
        RIG_TEST(test_disk_limit_counts_every_kind_of_file),
        RIG_TEST(test_endless_nesting_is_refused_and_cleared),
        RIG_TEST(test_output_limit),
        RIG_TEST(test_process_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
