/* Inputs, from the buyer's folder to a task's. */
#include "tests/files/rig.h"

enum { MIB = 1 << 20 };

static void run_check(struct rig *rig, const struct call *call, uint32_t task, const char *script) {
    struct result result = rig_run(rig, SELLER, call, task, script);
    if (!result_succeeded(&result))
        fail_msg("failed in the task's folder: %s", script);
}

static void test_a_folder_arrives_as_it_was(void **state) {
    struct rig *rig = *state;
    shell("mkdir -p 'in/a b/empty' in/private; cd in; : >nothing; seq 9000 >'a b/c d';"
          "printf x >$'new\\nline \\xff*'; echo '#!/bin/sh' >run; chmod 751 run; echo r >ro;"
          "chmod 444 ro; chmod 700 private; ln -s nowhere dangling; ln -s /etc/passwd absolute;"
          "ln -s 'a b' folder; echo long >$(printf %0255d 0)");
    rig_write_noise(rig, "in/big", MIB + 1);
    const struct call *call = rig_submit(rig, "{'input': ['in/']}");
    run_check(
        rig, call, 0,
        "diff -r --no-dereference in ../in; list() { find in -printf '%p %y %m %l\\0' | sort -z; };"
        "cmp <(list) <(cd ..; list)");
}

static void test_inputs_are_those_of_submission_for_every_task(void **state) {
    struct rig *rig = *state;
    rig_write_noise(rig, "big", MIB);
    shell("echo one >small; cp big original");
    const struct call *call = rig_submit(rig, "{'input': ['big', 'small'], 'array': '1-2'}");
    shell("echo two | tee small >big");
    for (uint32_t task = 0; task < 2; task++)
        run_check(rig, call, task, "cmp big ../original; grep one small; echo x | tee small >big");
}

static void test_a_change_that_keeps_size_and_date_is_seen(void **state) {
    struct rig *rig = *state;
    shell("head -c 1M /dev/zero >big; touch -d 2020-01-01 big");
    rig_submit(rig, "{'input': ['big']}");
    shell("printf x 1<>big; touch -d 2020-01-01 big");
    run_check(rig, rig_submit(rig, "{'input': ['big']}"), 0, "cmp big ../big");
}

static void test_a_task_gets_only_its_own_inputs(void **state) {
    struct rig *rig = *state;
    shell("mkdir 1 2 3; for i in 1 2 3; do seq $i 5000 >$i/in; done");
    rig_write_noise(rig, "1/data", MIB);
    rig_write_noise(rig, "2/data", MIB);
    rig_write_noise(rig, "3/data", MIB);
    g_autofree char *json =
        g_strdup_printf("{'input': ['%s/{}/data'], 'stdin': '{}/in', 'array': '1-3'}", rig->folder);
    run_check(rig, rig_submit(rig, json), 1, "cmp data ../2/data; cmp - ../2/in; [ $(ls) = data ]");
    assert_in_range(rig_counters(rig, SELLER).bytes_received, MIB, MIB + MIB / 8);
}

static void test_standard_input_of_any_size(void **state) {
    struct rig *rig = *state;
    const size_t sizes[] = {0, 1, 4096, 4097, 131071, 131072, MIB};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        rig_write_noise(rig, "in", sizes[i]);
        run_check(rig, rig_submit(rig, "{'stdin': 'in'}"), 0, "cmp - ../in");
    }
    run_check(rig, rig_submit(rig, "{'stdin': '/dev/null'}"), 0, "cmp - /dev/null");
}

static void test_a_tiny_job_makes_no_file(void **state) {
    struct rig *rig = *state;
    shell("echo in >in");
    const struct call *call = rig_submit(rig, "{'input': ['in'], 'output': ['out']}");
    struct result result = rig_run(rig, SELLER, call, 0, "cp in out; echo a; echo b >&2");
    assert_true(result_succeeded(&result));
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &result, NULL), COLLECTED);
    shell("[ -z \"$(find buyer seller -type f)\" ]");
}

static void test_many_small_files_share_few_blobs(void **state) {
    struct rig *rig = *state;
    shell("mkdir in; cd in; seq 300000 | split -l 100 -a 3");
    run_check(rig, rig_submit(rig, "{'input': ['in']}"), 0, "diff -r in ../in");
    shell("[ $(find seller -type f | wc -l) -lt 20 ]");
}

static void test_bad_inputs_are_named(void **state) {
    static const struct {
        const char *json, *message;
    } cases[] = {
        {"{'input': ['absent']}", "'absent': No such file"},
        {"{'input': ['in{}'], 'array': '1-3'}", "'in3': No such file"},
        {"{'input': ['fifo']}", "'fifo': it is not a regular file"},
        {"{'stdin': 'a'}", "standard input must be a file"},
        {"{'stdin': '/proc/self/fd/1'}", "save it to a file first"},
        {"{'input': ['/dev/fd/63']}", "save it to a file first"},
        {"{'input': ['buyer']}", "souk's home"},
        {"{'input': ['a/', 'b/x'], 'flat': true}", "both"},
    };
    struct rig *rig = *state;
    shell("mkdir a b; mkfifo fifo; touch in1 in2 a/x b/x");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct outcome_note note;
        assert_null(rig_try_submit(rig, cases[i].json, &note));
        assert_contains(note.message, cases[i].message);
    }
    shell("[ -z \"$(find buyer -type f)\" ]");
}

static void test_overlapping_inputs_are_no_clash(void **state) {
    struct rig *rig = *state;
    shell("mkdir in; echo x >in/x");
    run_check(rig, rig_submit(rig, "{'input': ['in', 'in/x', './in']}"), 0, "grep x in/x");
}

static void test_the_home_stays_out_of_an_input_folder(void **state) {
    struct rig *rig = *state;
    shell("echo secret >buyer/key; echo data >data; mkfifo fifo");
    run_check(rig, rig_submit(rig, "{'input': ['.']}"), 0,
              "[ -f data -a ! -e buyer -a ! -e fifo ]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_folder_arrives_as_it_was),
        RIG_TEST(test_inputs_are_those_of_submission_for_every_task),
        RIG_TEST(test_a_change_that_keeps_size_and_date_is_seen),
        RIG_TEST(test_a_task_gets_only_its_own_inputs),
        RIG_TEST(test_standard_input_of_any_size),
        RIG_TEST(test_a_tiny_job_makes_no_file),
        RIG_TEST(test_many_small_files_share_few_blobs),
        RIG_TEST(test_bad_inputs_are_named),
        RIG_TEST(test_overlapping_inputs_are_no_clash),
        RIG_TEST(test_the_home_stays_out_of_an_input_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
