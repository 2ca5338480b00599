/* Large files, which go to the disk directly or through the page cache. */
#include "tests/files/rig.h"

#include "files/parts.h"

enum { MIB = 1 << 20 };

/* Returns how many of `count` steps went directly. */
static int take_steps(struct disk_gauge *gauge, int count, int64_t direct_us, int64_t cached_us) {
    int direct_steps = 0;
    for (int step = 0; step < count; step++) {
        bool direct = gauge_says_direct(gauge, SECOND_US);
        direct_steps += direct;
        gauge_note(gauge, MIB, direct ? direct_us : cached_us, SECOND_US);
    }
    return direct_steps;
}

static void test_the_quicker_way_carries_most_of_the_bytes(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int64_t direct_us, cached_us;
        int direct_min, direct_max;
    } cases[] = {
        {"a fast disk", 300, 500, 1000, 1000},
        {"a slow disk", 8000, 500, 1, 20},
        {"a slowish disk and a slower cache", 1300, 4000, 850, 950},
        {"a slowish cache and a slower disk", 4000, 1300, 50, 150},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int direct =
            take_steps(&(struct disk_gauge){0}, 1000, cases[i].direct_us, cases[i].cached_us);
        if (direct < cases[i].direct_min || direct > cases[i].direct_max)
            fail_msg("%s: %d steps went directly", cases[i].name, direct);
    }
}

static void test_one_stall_changes_nothing_and_a_slow_disk_is_tried_again(void **state) {
    (void)state;
    struct disk_gauge gauge = {0};
    take_steps(&gauge, 1, 5 * SECOND_US, 0);
    assert_true(gauge_says_direct(&gauge, SECOND_US));
    take_steps(&gauge, 100, 8000, 500);
    assert_false(gauge_says_direct(&gauge, 2 * SECOND_US));
    assert_true(gauge_says_direct(&gauge, 2 * MINUTE_US));
}

static void go_there_and_back(struct rig *rig, size_t size) {
    rig_write_noise(rig, "in", size);
    const struct call *call = rig_submit(rig, "{'input': ['in'], 'output': ['out']}");
    struct result result =
        rig_run(rig, SELLER, call, 0, "cmp in ../in; mv in out; printf x 1<>out");
    assert_true(result_succeeded(&result));
    assert_int_equal(rig_collect(rig, BUYER, SELLER, call, &result, NULL), COLLECTED);
    shell("rm -rf got");
    assert_true(rig_export(rig, &result, "got", &(struct export_counts){0}, NULL));
    shell("cmp work/out got/1/files/out");
}

static void test_any_size_arrives_whole_either_way(void **state) {
    struct rig *rig = *state;
    go_there_and_back(rig, BULK_BYTES_MIN);
    go_there_and_back(rig, BULK_BYTES_MIN + 4096);
    go_there_and_back(rig, BULK_BYTES_MIN + MIB + 513);
    rig->nodes[BUYER].files->export_gauge.cached_until_us = INT64_MAX;
    go_there_and_back(rig, BULK_BYTES_MIN + 1);
}

static void test_a_transfer_resumes_after_its_last_whole_chunk(void **state) {
    struct rig *rig = *state;
    rig_write_noise(rig, "in", BULK_BYTES_MIN);
    const struct call *call = rig_submit(rig, "{'input': ['in']}");
    assert_false(rig_fetch(rig, SELLER, BUYER, call, 0).failed);
    shell("truncate -s 66537 seller/files/cache/*");
    rig_restart(rig, SELLER);
    assert_int_equal(rig_run(rig, SELLER, call, 0, "cmp in ../in").code, 0);
    assert_int_equal(rig_counters(rig, SELLER).bytes_received, BULK_BYTES_MIN - CHUNK_BYTES_MIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_quicker_way_carries_most_of_the_bytes),
        cmocka_unit_test(test_one_stall_changes_nothing_and_a_slow_disk_is_tried_again),
        RIG_TEST(test_any_size_arrives_whole_either_way),
        RIG_TEST(test_a_transfer_resumes_after_its_last_whole_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
