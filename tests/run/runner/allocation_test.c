#include "run/runner/allocation.h"

#include <setjmp.h>

#include <cmocka.h>

static void test_a_job_lowers_the_owners_limit_but_never_raises_it(void **state) {
    (void)state;
    static const struct {
        uint64_t owners, jobs, chosen;
    } cases[] = {{100, 0, 100}, {100, 50, 50}, {100, 200, 100}, {0, 1ULL << 50, 1ULL << 50}};
    struct resource_pool resources = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t owners = cases[i].owners, jobs = cases[i].jobs;
        resource_pool_set(&resources,
                          &(struct sandbox_settings){.limits = {owners, owners, 0, 0, owners}});
        struct terms terms = {.time_limit_us = jobs, .resources = {1, 0, jobs, jobs}};
        struct limits limits = resource_pool_limits(&resources, 1 << 30, &terms);
        assert_int_equal(limits.memory_bytes, cases[i].chosen);
        assert_int_equal(limits.disk_bytes, cases[i].chosen);
        assert_int_equal(limits.time_us, cases[i].chosen);
    }
    struct limits defaults = resource_pool_limits(&resources, 1 << 30, &(struct terms){0});
    assert_int_equal(defaults.time_us, 0);
    assert_true(defaults.memory_bytes > 0 && defaults.disk_bytes > 0 && defaults.output_bytes > 0);
    resource_pool_clear(&resources);
}

static void test_a_gpu_serves_one_run_at_a_time(void **state) {
    (void)state;
    const struct sandbox_settings settings = {.gpus = (const char *[]){"/a", "/b"}, .gpu_count = 2};
    const struct terms one = {.resources.gpus = 1}, two = {.resources.gpus = 2};
    char *none[] = {NULL};
    struct resource_pool resources = {0};
    struct allocation first = {0}, second = {0};
    resource_pool_set(&resources, &settings);
    assert_true(allocation_take(&first, &resources, &one, none, NULL));
    resource_pool_set(&resources, &settings);
    assert_false(allocation_take(&second, &resources, &two, none, NULL));
    allocation_return(&second, &resources);
    assert_true(allocation_take(&second, &resources, &one, none, NULL));
    assert_string_equal(second.view.gpus[0], "/b");
    allocation_return(&first, &resources);
    allocation_return(&second, &resources);
    assert_true(allocation_take(&first, &resources, &two, none, NULL));
    allocation_return(&first, &resources);
    resource_pool_clear(&resources);
}

static void test_a_run_gets_only_what_is_both_offered_and_required(void **state) {
    (void)state;
    const struct sandbox_share shares[] = {{"private", "/a"}, {"Big-Data", "/b/"}};
    char *required[] = {"big_data", "licence", NULL};
    struct resource_pool resources = {0};
    struct allocation allocation = {0};
    resource_pool_set(&resources, &(struct sandbox_settings){.shares = shares, .share_count = 2});
    assert_true(allocation_take(&allocation, &resources, &(struct terms){0}, required, NULL));
    assert_int_equal(allocation.view.share_count, 1);
    assert_string_equal(allocation.view.shares[0].path, "/b");
    allocation_return(&allocation, &resources);
    assert_false(
        allocation_take(&allocation, &resources, &(struct terms){.network = true}, required, NULL));
    allocation_return(&allocation, &resources);
    resource_pool_clear(&resources);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_job_lowers_the_owners_limit_but_never_raises_it),
        cmocka_unit_test(test_a_gpu_serves_one_run_at_a_time),
        cmocka_unit_test(test_a_run_gets_only_what_is_both_offered_and_required),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
