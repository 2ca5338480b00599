/* Who gets a seller's cores when there is more work than it can do. */
#include "tests/simulation/story.h"

static struct testbed *market_of(void **state, uint32_t sellers, uint32_t slots) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, sellers);
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        testbed_set_slots(bed, i, slots);
    testbed_start(bed);
    return bed;
}

static struct id submit_array(struct testbed *bed, uint32_t buyer, struct terms terms) {
    terms.task_count = terms.task_count ? terms.task_count : JOB_TASKS_MAX;
    terms = testbed_terms(terms);
    terms_set_auto_mac(&terms);
    return testbed_submit(bed, buyer, buyer, terms);
}

static double succeeded(const struct testbed *bed, uint32_t buyer, const struct id *job) {
    return testbed_progress(bed, buyer, job).succeeded;
}

/* Both buyers have endless work. OTHER_BUYER's share of the CPU time is returned. */
static double share_beside(struct testbed *bed, struct terms first, struct terms other,
                           int64_t duration_us) {
    struct id a = submit_array(bed, BUYER, first), b = submit_array(bed, OTHER_BUYER, other);
    testbed_wait(bed, duration_us);
    double a_us = succeeded(bed, BUYER, &a) * (double)first.estimate_us;
    double b_us =
        succeeded(bed, OTHER_BUYER, &b) * (double)other.estimate_us * MAX(other.resources.cpus, 1);
    print_message("its share is %.3f\n", b_us / (a_us + b_us));
    return b_us / (a_us + b_us);
}

static void test_paying_more_buys_no_larger_share(void **state) {
    double share =
        share_beside(market_of(state, 2, 2), (struct terms){.estimate_us = SECOND_US},
                     (struct terms){.estimate_us = SECOND_US, .reward = 1000}, 5 * MINUTE_US);
    assert_float_equal(share, 0.5, 0.05);
}

static void test_longer_tasks_buy_no_larger_share(void **state) {
    double share =
        share_beside(market_of(state, 1, 1), (struct terms){.estimate_us = MINUTE_US},
                     (struct terms){.estimate_us = HOUR_US}, 12 * HOUR_US + 10 * MINUTE_US);
    assert_float_equal(share, 0.5, 0.06);
}

static void test_wider_tasks_get_neither_more_nor_less(void **state) {
    double share =
        share_beside(market_of(state, 2, 4), (struct terms){.estimate_us = MINUTE_US},
                     (struct terms){.estimate_us = MINUTE_US, .resources.cpus = 4}, 2 * HOUR_US);
    assert_float_equal(share, 0.5, 0.1);
}

static void assert_urgent_array_passes(struct testbed *bed, struct terms urgent) {
    struct id slow = submit_array(bed, BUYER, (struct terms){.estimate_us = MINUTE_US});
    testbed_wait(bed, 90 * SECOND_US);
    bed->controls.priority = 1;
    struct id job = submit_array(bed, BUYER, urgent);
    assert_ends(bed, 11 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(succeeded(bed, BUYER, &slow), 8);
}

static void test_an_urgent_array_passes_one_of_its_kind(void **state) {
    assert_urgent_array_passes(market_of(state, 2, 2),
                               (struct terms){.task_count = 40, .estimate_us = MINUTE_US});
}

static void test_an_urgent_array_passes_one_of_another_kind(void **state) {
    assert_urgent_array_passes(
        market_of(state, 2, 2),
        (struct terms){.task_count = 40, .estimate_us = MINUTE_US, .reward = 2});
}

/* So that no two runs end together. */
static void stagger(struct testbed *bed, struct node *node, const struct run_request *request,
                    struct run_plan *plan) {
    (void)bed, (void)node;
    plan->length_us += plan->length_us * (request->task * 37 % 100) / 100;
}

static void test_queued_short_tasks_keep_no_other_job_out(void **state) {
    struct testbed *bed = market_of(state, 1, 4);
    submit_array(bed, BUYER, (struct terms){.estimate_us = 100 * MILLISECOND_US});
    testbed_wait(bed, 5 * SECOND_US);
    struct id alike = submit_array(
        bed, BUYER, (struct terms){.task_count = 3, .estimate_us = 100 * MILLISECOND_US});
    assert_ends(bed, 3 * SECOND_US, BUYER, alike, JOB_SUCCEEDED);
    bed->adjust_run = stagger;
    testbed_wait(bed, 5 * SECOND_US);
    struct id wide = submit_array(bed, BUYER, (struct terms){.task_count = 1, .resources.cpus = 4});
    assert_ends(bed, 4 * SECOND_US, BUYER, wide, JOB_SUCCEEDED);
}

static void test_priority_takes_nothing_from_another_buyer(void **state) {
    struct testbed *bed = market_of(state, 2, 2);
    struct id plain = submit_array(bed, OTHER_BUYER, (struct terms){0});
    bed->controls.priority = 1000;
    struct id urgent = submit_array(bed, BUYER, (struct terms){0});
    testbed_wait(bed, 5 * MINUTE_US);
    assert_float_equal(succeeded(bed, OTHER_BUYER, &plain) / succeeded(bed, BUYER, &urgent), 1,
                       0.1);
}

static void test_one_seller_makes_room_for_a_wide_task(void **state) {
    struct testbed *bed = market_of(state, 3, 4);
    bed->adjust_run = stagger;
    submit_array(bed, BUYER, (struct terms){.estimate_us = 10 * MINUTE_US});
    testbed_wait(bed, HOUR_US);
    struct id wide = submit_array(bed, BUYER, (struct terms){.task_count = 1, .resources.cpus = 4});
    uint32_t least = UINT32_MAX;
    for (int i = 0; i < 21 * 6 && testbed_progress(bed, BUYER, &wide).state == JOB_OPEN; i++) {
        testbed_wait(bed, 10 * SECOND_US);
        least = MIN(least, testbed_running(bed));
    }
    assert_int_equal(testbed_progress(bed, BUYER, &wide).state, JOB_SUCCEEDED);
    assert_in_range(least, 7, 9);
}

static void test_short_tasks_fill_the_room_meanwhile(void **state) {
    struct testbed *bed = market_of(state, 1, 4);
    submit_array(bed, BUYER, (struct terms){.task_count = 1, .estimate_us = HOUR_US});
    testbed_wait(bed, MINUTE_US);
    struct id wide = submit_array(bed, BUYER, (struct terms){.task_count = 1, .resources.cpus = 4});
    testbed_wait(bed, MINUTE_US);
    struct id brief = submit_array(
        bed, BUYER, (struct terms){.estimate_us = 4 * MINUTE_US, .time_limit_us = 5 * MINUTE_US});
    struct id unknown = submit_array(bed, BUYER, (struct terms){.estimate_us = MINUTE_US});
    assert_ends(bed, 58 * MINUTE_US + 5 * SECOND_US, BUYER, wide, JOB_SUCCEEDED);
    assert_in_range(succeeded(bed, BUYER, &brief), 39, 42);
    assert_int_equal(succeeded(bed, BUYER, &unknown), 0);
}

static void test_cores_that_a_wide_task_will_not_need_stay_in_use(void **state) {
    struct testbed *bed = market_of(state, 1, 8);
    submit_array(bed, BUYER,
                 (struct terms){.task_count = 1, .estimate_us = HOUR_US, .resources.cpus = 4});
    testbed_wait(bed, MINUTE_US);
    struct id wide = submit_array(bed, BUYER, (struct terms){.task_count = 1, .resources.cpus = 6});
    testbed_wait(bed, MINUTE_US);
    submit_array(bed, BUYER, (struct terms){.estimate_us = DAY_US});
    testbed_wait(bed, MINUTE_US);
    assert_int_equal(testbed_running(bed), 3);
    assert_ends(bed, 58 * MINUTE_US, BUYER, wide, JOB_SUCCEEDED);
}

static void test_room_for_wide_tasks_is_not_split_at_once(void **state) {
    struct testbed *bed = market_of(state, 1, 4);
    struct id wide = submit_array(
        bed, BUYER,
        (struct terms){.task_count = 3, .estimate_us = 20 * MINUTE_US, .resources.cpus = 4});
    testbed_wait(bed, MINUTE_US);
    submit_array(bed, OTHER_BUYER, (struct terms){.estimate_us = HOUR_US});
    assert_ends(bed, HOUR_US, BUYER, wide, JOB_SUCCEEDED);
}

static void run_by_program(struct testbed *bed, struct node *node,
                           const struct run_request *request, struct run_plan *plan) {
    (void)bed, (void)node;
    plan->length_us =
        g_str_equal(request->call->terms.executable, "long") ? 10 * MINUTE_US : MINUTE_US;
}

/* Without an estimate, the jobs are of one kind, and only their programs' past runs differ. */
static struct id submit_program(struct testbed *bed, const char *executable) {
    struct terms terms = {.task_count = 1, .estimate_us = -1};
    text_assign(terms.executable, sizeof terms.executable, executable);
    return submit_array(bed, BUYER, terms);
}

static void test_a_short_program_passes_a_long_one(void **state) {
    struct testbed *bed = market_of(state, 1, 1);
    bed->adjust_run = run_by_program;
    submit_program(bed, "long");
    submit_program(bed, "short");
    testbed_wait(bed, 12 * MINUTE_US);
    submit_program(bed, "short");
    testbed_wait(bed, 10 * SECOND_US);
    struct id longer = submit_program(bed, "long");
    testbed_wait(bed, 10 * SECOND_US);
    struct id shorter = submit_program(bed, "short");
    assert_ends(bed, 2 * MINUTE_US, BUYER, shorter, JOB_SUCCEEDED);
    assert_ends(bed, 11 * MINUTE_US, BUYER, longer, JOB_SUCCEEDED);
}

static void test_another_buyers_short_tasks_pass_a_job_for_one_of_its_runs(void **state) {
    struct testbed *bed = market_of(state, 1, 1);
    submit_array(bed, BUYER, (struct terms){.estimate_us = MINUTE_US});
    testbed_wait(bed, 30 * SECOND_US);
    struct id longer = submit_array(bed, OTHER_BUYER,
                                    (struct terms){.task_count = 1, .estimate_us = 10 * MINUTE_US});
    assert_ends(bed, 21 * MINUTE_US, OTHER_BUYER, longer, JOB_SUCCEEDED);
    assert_in_range(testbed_started(bed), 10, 13);
}

/* This seller states no speed, as one for Slurm need not. */
static void test_a_buyer_that_was_passed_saves_nothing_up_for_later(void **state) {
    struct testbed *bed = market_of(state, 1, 1);
    submit_array(bed, BUYER, (struct terms){.estimate_us = MINUTE_US});
    testbed_wait(bed, 30 * SECOND_US);
    submit_array(bed, OTHER_BUYER, (struct terms){.task_count = 1, .estimate_us = 10 * MINUTE_US});
    testbed_wait(bed, 3 * HOUR_US);
    struct id later = submit_array(bed, OTHER_BUYER, (struct terms){.estimate_us = MINUTE_US});
    testbed_wait(bed, HOUR_US);
    assert_in_range(succeeded(bed, OTHER_BUYER, &later), 27, 33);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_paying_more_buys_no_larger_share),
        STORY(test_longer_tasks_buy_no_larger_share),
        STORY(test_wider_tasks_get_neither_more_nor_less),
        STORY(test_an_urgent_array_passes_one_of_its_kind),
        STORY(test_an_urgent_array_passes_one_of_another_kind),
        STORY(test_queued_short_tasks_keep_no_other_job_out),
        STORY(test_priority_takes_nothing_from_another_buyer),
        STORY(test_one_seller_makes_room_for_a_wide_task),
        STORY(test_short_tasks_fill_the_room_meanwhile),
        STORY(test_cores_that_a_wide_task_will_not_need_stay_in_use),
        STORY(test_room_for_wide_tasks_is_not_split_at_once),
        STORY(test_a_short_program_passes_a_long_one),
        STORY(test_a_buyer_that_was_passed_saves_nothing_up_for_later),
        STORY(test_another_buyers_short_tasks_pass_a_job_for_one_of_its_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
