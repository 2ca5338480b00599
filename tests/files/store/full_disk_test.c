/* A store on a small file system of its own, in a private mount namespace. */
#include "tests/files/rig.h"

#include <event2/event.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

enum { MIB = 1 << 20, EXIT_SKIPPED = 77 };

static void shrink_disk(struct rig *rig, int node, const char *home) {
    assert_int_equal(mount("none", home, "tmpfs", 0, "size=4m"), 0);
    rig_restart(rig, node);
}

static const struct call *submit_noise(struct rig *rig, size_t size, struct outcome_note *note) {
    rig_write_noise(rig, "data", size);
    return rig_try_submit(rig, "{'input': ['data']}", note);
}

static int unmount_and_tear_down(void **state) {
    umount2("buyer", MNT_DETACH);
    umount2("seller", MNT_DETACH);
    return rig_tear_down(state);
}

static void test_a_submission_that_does_not_fit_fails_and_harms_no_other(void **state) {
    struct rig *rig = *state;
    struct outcome_note note;
    shrink_disk(rig, BUYER, "buyer");
    const struct call *first = submit_noise(rig, 3 * MIB, &note);
    assert_non_null(rig_submit(rig, "{'input': ['data'], 'array': '1-2'}"));
    assert_null(submit_noise(rig, MIB, &note));
    assert_int_equal(note.code, FILES_ERROR_NO_ROOM);
    assert_contains(note.message, "free some space");
    shell("[ $(find buyer -type f | wc -l) = 1 ]");

    struct result result = rig_run(rig, SELLER, first, 0, "tac data");
    assert_int_equal(rig_collect(rig, BUYER, SELLER, first, &result, NULL), COLLECT_NO_ROOM);
}

static void test_a_seller_gives_up_cached_files_before_it_refuses_a_task(void **state) {
    struct rig *rig = *state;
    struct outcome_note note;
    shrink_disk(rig, SELLER, "seller");
    for (int job = 0; job < 3; job++)
        assert_false(rig_fetch(rig, SELLER, BUYER, submit_noise(rig, 3 * MIB, &note), 0).failed);
    assert_int_equal(rig_fetch(rig, SELLER, BUYER, submit_noise(rig, 4 * MIB, &note), 0).code,
                     FILES_ERROR_NO_ROOM);
}

static void test_cached_files_give_way_to_a_url(void **state) {
    struct rig *rig = *state;
    struct outcome_note note;
    struct web_server server;
    shrink_disk(rig, SELLER, "seller");
    rig_start_web(rig, &server, false);
    assert_false(rig_fetch(rig, SELLER, BUYER, submit_noise(rig, 3 * MIB, &note), 0).failed);
    rig_write_noise(rig, "www/data", 3 * MIB);
    g_autofree char *json = g_strdup_printf("{'input': ['http://127.0.0.1:%s/data']}", server.port);
    const struct call *call = rig_submit(rig, json);
    assert_false(rig_fetch(rig, SELLER, BUYER, call, 0).failed);
    web_server_stop(&server);
}

static void test_cached_files_give_way_to_a_result(void **state) {
    struct rig *rig = *state;
    struct outcome_note note;
    shrink_disk(rig, SELLER, "seller");
    assert_false(rig_fetch(rig, SELLER, BUYER, submit_noise(rig, 3 * MIB, &note), 0).failed);
    assert_int_equal(files_disk_bytes(rig->nodes[SELLER].files), 4 * MIB);
    const struct call *call = rig_submit(rig, "{'output': ['a']}");
    struct result result = rig_run(rig, SELLER, call, 0, "seq 400000 >a");
    assert_true(result_succeeded(&result));
    assert_int_equal(rig_counters(rig, SELLER).cache_bytes, 0);
}

static void test_cached_files_give_way_to_a_writer_that_does_not_ask(void **state) {
    struct rig *rig = *state;
    struct outcome_note note;
    shrink_disk(rig, SELLER, "seller");
    assert_false(rig_fetch(rig, SELLER, BUYER, submit_noise(rig, 2 * MIB, &note), 0).failed);
    rig_write_noise(rig, "seller/owners", 3 * MIB / 2);
    while (rig_counters(rig, SELLER).cache_bytes > 0)
        event_base_loop(rig->base, EVLOOP_ONCE);
    shell("head -c 2M /dev/zero >>seller/owners");
}

static void test_outputs_that_do_not_fit_are_the_sellers_fault(void **state) {
    struct rig *rig = *state;
    shrink_disk(rig, SELLER, "seller");
    const struct call *call = rig_submit(rig, "{'output': ['a', 'b']}");
    struct result result = rig_run(rig, SELLER, call, 0, "seq 400000 >a; seq 2 400000 >b");
    assert_int_equal(result.outcome, OUTCOME_SELLER_FAULT);
    assert_int_equal(result.manifest.size, 0);
    shell("[ -z \"$(find seller -type f)\" ]");
}

static bool write_setting(const char *path, const char *format, unsigned value) {
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    fprintf(file, format, value);
    return fclose(file) == 0;
}

static bool enter_own_namespaces(void) {
    unsigned user = getuid(), group = getgid();
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_setting("/proc/self/setgroups", "deny", 0) &&
           write_setting("/proc/self/uid_map", "0 %u 1", user) &&
           write_setting("/proc/self/gid_map", "0 %u 1", group);
}

#define DISK_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, unmount_and_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        DISK_TEST(test_a_submission_that_does_not_fit_fails_and_harms_no_other),
        DISK_TEST(test_a_seller_gives_up_cached_files_before_it_refuses_a_task),
        DISK_TEST(test_cached_files_give_way_to_a_url),
        DISK_TEST(test_cached_files_give_way_to_a_result),
        DISK_TEST(test_cached_files_give_way_to_a_writer_that_does_not_ask),
        DISK_TEST(test_outputs_that_do_not_fit_are_the_sellers_fault),
    };
    return enter_own_namespaces() ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_SKIPPED;
}
