/* Inputs, from the buyer's folder to a task's. */
#include "files/input_size.h"
#include "files/package/package.h"
#include "files/store/hash.h"
#include "tests/files/rig.h"

#include <event2/event.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <unistd.h>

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

static void test_every_date_is_one_day_earlier(void **state) {
    struct rig *rig = *state;
    shell("mkdir -p in/d; touch in/d/now in/a in/z; head -c 1M /dev/zero >big; ln -s a in/link;"
          "at() { touch -hd \"$@\"; }; at 1960-01-01 in/z; at @1600000000.1 big;"
          "at @1600000000.2 in/d; at @1700000000 in/link; at @1710000000 in; at @4000000000 in/a");
    run_check(rig, rig_submit(rig, "{'input': ['in', 'big']}"), 0,
              "[ \"$(stat -c %.1Y in/z big in/d in/link in in/a | xargs)\" = '0.0 1599913600.1"
              " 1599913600.2 1699913600.0 1709913600.0 3999913600.0' ]");

    shell("touch big");
    run_check(rig, rig_submit(rig, "{'input': ['in', 'big']}"), 0, "[ big -nt in ]");
    assert_in_range(rig_counters(rig, SELLER).bytes_received, MIB, MIB + MIB / 8);
}

/* The body of a package of format 1 ends before the dates. */
static void test_a_package_of_format_1_still_opens(void **state) {
    struct rig *rig = *state;
    shell("echo old >in; touch -d @0 in"); /* This date takes one byte. */
    struct call *call = rig_copy_call(rig, rig_submit(rig, "{'input': ['in']}"));
    GTree *heads = rig->nodes[BUYER].heads;
    struct package package;
    assert_true(package_read_head(&package, g_bytes_ref(g_tree_lookup(heads, &call->terms.package)),
                                  &(struct blob_key){call->buyer, call->terms.package}, NULL));
    package.body_ref.bytes.size--;
    uint8_t head[1024];
    struct wire wire = wire_writer(head, sizeof head);
    wire_u8(&wire, &(uint8_t){1});
    wire_key(&wire, &call->buyer);
    data_ref_wire(&wire, &package.body_ref, sizeof head);
    package_clear(&package);
    call->terms.package = hash_of(wire_so_far(&wire));
    call->terms.package_bytes = wire.used;
    g_tree_insert(heads, g_memdup2(&call->terms.package, sizeof(struct id)),
                  g_bytes_new(head, wire.used));
    run_check(rig, call, 0, "grep old in");
}

struct counter {
    const char *paths[2];
    off_t offsets[2];
    atomic_bool started, stop;
};

/* Writes a rising number to one place and then to another, so they never differ by more than 1. */
static void *keep_counting(void *owner) {
    struct counter *counter = owner;
    int files[] = {open(counter->paths[0], O_WRONLY), open(counter->paths[1], O_WRONLY)};
    for (uint64_t count = 1; !counter->stop; count++, counter->started = true)
        for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
            g_assert_true(pwrite(files[i], &count, sizeof count, counter->offsets[i]) > 0);
    close(files[0]);
    close(files[1]);
    return NULL;
}

static void test_an_input_that_changes_is_never_captured_torn(void **state) {
    struct rig *rig = *state;
    struct counter cases[] = {{.paths = {"in/big", "in/big"}, .offsets = {0, 16 * MIB - 8}},
                              {.paths = {"in/a", "in/z"}}};
    shell("mkdir in; touch in/a in/z; head -c 16M /dev/zero >in/big");
    for (struct counter *counter = cases; counter < cases + G_N_ELEMENTS(cases); counter++) {
        GThread *writer = g_thread_new("writer", keep_counting, counter);
        while (!counter->started)
            g_thread_yield();
        struct outcome_note note;
        const struct call *call = rig_try_submit(rig, "{'input': ['in']}", &note);
        counter->stop = true;
        g_thread_join(writer);
        /* On a busy machine the writer may not have run during a try, which then rightly stands. */
        g_autofree char *check = g_strdup_printf(
            "at() { od -An -tu8 -N8 -j$2 $1; }; lead=$(($(at %s 0) - $(at %s %ld)));"
            "[ $lead = 0 -o $lead = 1 ]",
            counter->paths[0], counter->paths[1], (long)counter->offsets[1]);
        if (call)
            run_check(rig, call, 0, check);
        else
            assert_contains(note.message, "kept changing");
    }
    run_check(rig, rig_submit(rig, "{'input': ['in']}"), 0, "diff -r in ../in");
}

struct disturbance {
    const char *script, *check;
    int watch; /* Tells when the capture opens in/m, which takes a while to copy. */
};

static void *disturb_once(void *owner) {
    struct disturbance *disturbance = owner;
    struct inotify_event event;
    g_assert_true(read(disturbance->watch, &event, sizeof event) > 0);
    shell(disturbance->script);
    return NULL;
}

/* A change that comes after the capture is right too, so each check accepts both moments. */
static void test_a_capture_starts_over_after_one_change_of_any_kind(void **state) {
    struct rig *rig = *state;
    struct disturbance cases[] = {
        {.script = "rm in/n", .check = "[ -e in/z/x ]"},
        {.script = "truncate -s 1M in/m", .check = "stat -c %s in/m | grep -Ex '1048576|67108864'"},
        {.script = "mv in/z/x in/a", .check = "[ $(find in -name x | wc -l) = 1 ]"},
    };
    for (struct disturbance *one = cases; one < cases + G_N_ELEMENTS(cases); one++) {
        shell("rm -rf in; mkdir -p in/a in/z; touch in/n in/z/x; truncate -s 64M in/m");
        one->watch = inotify_init1(IN_CLOEXEC);
        assert_true(inotify_add_watch(one->watch, "in/m", IN_OPEN) >= 0);
        GThread *writer = g_thread_new("writer", disturb_once, one);
        const struct call *call = rig_submit(rig, "{'input': ['in']}");
        g_thread_join(writer);
        close(one->watch);
        run_check(rig, call, 0, one->check);
    }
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

static void test_a_refusal_does_not_overtake_the_end_of_its_seat(void **state) {
    struct rig *rig = *state;
    const struct call *call = rig_submit(rig, "{}");
    rig->nodes[BUYER].grants[SELLER] = FILES_ACCESS_NONE;
    rig->nodes[BUYER].commit_checks_left = 2;
    assert_non_null(strstr(rig_fetch(rig, SELLER, BUYER, call, 0).message, "refused"));
    assert_int_equal(rig->nodes[BUYER].commit_checks_left, 0);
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

static void test_the_size_of_the_inputs_counts_each_source_once(void **state) {
    struct rig *rig = *state;
    shell("mkdir -p in/deep; truncate -s 1 in/a; truncate -s 20 in/deep/b; truncate -s 300 part1;"
          "truncate -s 4000 real; ln -s real part2; ln -s ../real in/link; truncate -s 50000 text");
    g_autoptr(json_t) json =
        json_pack("{s[s] s[sss] ss ss ss}", "command", "true", "input", "in", "part{}",
                  "https://example.org/x", "stdin", "text", "array", "1-2", "folder", rig->folder);
    struct job *job = job_from_json(rig->vocabulary, json, 0, NULL);
    assert_non_null(job);
    struct input_size *size = input_size_new(rig->nodes[BUYER].files, job);
    job_free(job);
    while (input_size_bytes(size) == 0)
        event_base_loop(rig->base, EVLOOP_ONCE);
    assert_int_equal(input_size_bytes(size), 54321);
    input_size_free(size);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(test_a_folder_arrives_as_it_was),
        RIG_TEST(test_inputs_are_those_of_submission_for_every_task),
        RIG_TEST(test_a_change_that_keeps_size_and_date_is_seen),
        RIG_TEST(test_every_date_is_one_day_earlier),
        RIG_TEST(test_a_package_of_format_1_still_opens),
        RIG_TEST(test_an_input_that_changes_is_never_captured_torn),
        RIG_TEST(test_a_capture_starts_over_after_one_change_of_any_kind),
        RIG_TEST(test_a_task_gets_only_its_own_inputs),
        RIG_TEST(test_standard_input_of_any_size),
        RIG_TEST(test_a_refusal_does_not_overtake_the_end_of_its_seat),
        RIG_TEST(test_a_tiny_job_makes_no_file),
        RIG_TEST(test_many_small_files_share_few_blobs),
        RIG_TEST(test_the_size_of_the_inputs_counts_each_source_once),
        RIG_TEST(test_bad_inputs_are_named),
        RIG_TEST(test_overlapping_inputs_are_no_clash),
        RIG_TEST(test_the_home_stays_out_of_an_input_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
