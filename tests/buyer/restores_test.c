/* A keeper that comes back from a backup, or has lost a job altogether. */
#include "tests/simulation/story.h"

enum { TASKS = 3000 }; /* More than one FOLLOW can name. */

static uint32_t succeeded(const struct testbed *bed, uint32_t node, const struct id *job) {
    return testbed_progress(bed, node, job).succeeded;
}

static void pause_seller(struct testbed *bed, bool paused) {
    testbed_set_presence(bed, FIRST_SELLER, (struct presence){.paused = paused});
    testbed_wait(bed, 5 * SECOND_US);
}

/* The backup is made after 100 tasks, and the buyer then collects 2,000 and is switched off. */
static struct id outrun_the_backup(struct testbed *bed) {
    struct id job = testbed_submit(
        bed, BUYER, KEEPER, (struct terms){.task_count = TASKS, .estimate_us = SECOND_US / 10});
    assert_within(bed, MINUTE_US, succeeded(bed, BUYER, &job) >= 100);
    testbed_back_up(bed, KEEPER);
    assert_within(bed, HOUR_US, succeeded(bed, BUYER, &job) >= 2000);
    pause_seller(bed, true);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    return job;
}

static void test_a_restored_keeper_waits_for_the_buyer_and_pays_nothing_twice(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = outrun_the_backup(bed);
    uint32_t started = testbed_started(bed);
    testbed_restore(bed, KEEPER, true);
    pause_seller(bed, false);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    testbed_wait(bed, HOUR_US);
    assert_int_equal(testbed_started(bed), started);
    assert_int_equal(testbed_progress(bed, KEEPER, &job).waiting.cause, WAIT_UNCONFIRMED);

    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), TASKS);
    assert_int_equal(testbed_progress(bed, BUYER, &job).overspent, 0);
}

static void test_what_an_unnoticed_restore_pays_twice_is_overspend(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = outrun_the_backup(bed);
    testbed_restore(bed, KEEPER, false);
    uint32_t lost = succeeded(bed, BUYER, &job) - succeeded(bed, KEEPER, &job);
    pause_seller(bed, false);
    assert_ends(bed, HOUR_US, KEEPER, job, JOB_SUCCEEDED);
    uint32_t started = testbed_started(bed);

    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_started(bed), started);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, TASKS);
    assert_int_equal(testbed_progress(bed, BUYER, &job).overspent, lost);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), TASKS + lost);
}

static void test_taking_a_job_back_from_a_restored_keeper_books_all_that_it_paid(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = outrun_the_backup(bed);
    testbed_restore(bed, KEEPER, false);
    pause_seller(bed, false);
    assert_ends(bed, HOUR_US, KEEPER, job, JOB_SUCCEEDED);

    node_start(&bed->nodes[BUYER]);
    assert_within(bed, MINUTE_US, audit_book(bed->audit, &bed->nodes[BUYER], &job)->job.forked);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
}

static void test_a_job_that_is_newer_than_the_backup_is_handed_over_again(void **state) {
    struct testbed *bed = story_started(state, 1);
    testbed_back_up(bed, KEEPER);
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = 20});
    assert_within(bed, MINUTE_US, succeeded(bed, BUYER, &job) >= 10);
    pause_seller(bed, true);
    testbed_restore(bed, KEEPER, true);
    pause_seller(bed, false);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), 20);
}

static void test_a_job_that_has_ended_since_the_backup_is_not_run_again(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = 20});
    assert_within(bed, MINUTE_US, succeeded(bed, BUYER, &job) >= 5);
    testbed_back_up(bed, KEEPER);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    testbed_wait(bed, HOUR_US);
    uint32_t started = testbed_started(bed);
    testbed_restore(bed, KEEPER, true);

    struct id next = testbed_submit(bed, BUYER, KEEPER, (struct terms){0});
    assert_ends(bed, 5 * MINUTE_US, BUYER, next, JOB_SUCCEEDED);
    assert_ends(bed, SECOND_US, KEEPER, job, JOB_CANCELLED);
    const struct job_row *kept = &audit_book(bed->audit, &bed->nodes[KEEPER], &job)->job;
    assert_int_equal(kept->collected, kept->progress.sequence);
    assert_int_equal(testbed_started(bed), started + 1);
}

static void test_a_cancellation_that_the_keeper_has_lost_is_repeated(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = 1000});
    testbed_wait(bed, 5 * SECOND_US);
    testbed_back_up(bed, KEEPER);
    assert_within(bed, MINUTE_US, succeeded(bed, BUYER, &job) >= 20);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], &job);
    assert_within(bed, SECOND_US, book->job.last_command == COMMAND_CANCEL && !book->job.command);
    testbed_restore(bed, KEEPER, true);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_CANCELLED);
    assert_ends(bed, MINUTE_US, KEEPER, job, JOB_CANCELLED);
}

static void test_a_job_that_its_keeper_no_longer_has_can_be_retried(void **state) {
    struct testbed *bed = story_started(state, 1);
    testbed_back_up(bed, KEEPER);
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = 10});
    assert_within(bed, MINUTE_US, succeeded(bed, BUYER, &job) >= 5);
    bed->members[FIRST_SELLER].script.code = 1;
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_FAILED);
    assert_comes_to_rest(bed);
    testbed_restore(bed, KEEPER, false);
    bed->members[FIRST_SELLER].script.code = 0;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    assert_ends(bed, 5 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), 10);
}

static bool keeper_may_clear(const struct testbed *bed, const struct id *job) {
    const struct job_row *kept = &audit_book(bed->audit, &bed->nodes[KEEPER], job)->job;
    return kept->collected == kept->progress.sequence;
}

/* The keeper reads the job in two pages, and clears it away before the first, or between them. */
static void test_a_retry_that_crosses_the_clearing_of_its_job_pays_nothing_twice(void **state) {
    enum { ROUNDS = 2, ROUND_TASKS = 100 };
    struct testbed *bed = story_started(state, 1);
    struct node *keeper = &bed->nodes[KEEPER];
    for (uint64_t pages = 0; pages < ROUNDS; pages++) {
        struct id job =
            testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = ROUND_TASKS});
        assert_within(bed, HOUR_US, succeeded(bed, BUYER, &job) >= 90);
        bed->members[FIRST_SELLER].script.code = 1;
        assert_ends(bed, MINUTE_US, BUYER, job, JOB_FAILED);
        assert_within(bed, MINUTE_US, keeper_may_clear(bed, &job));
        assert_comes_to_rest(bed);
        bed->members[FIRST_SELLER].script.code = 0;
        testbed_command(bed, BUYER, &job, COMMAND_RETRY);
        assert_within(bed, SECOND_US, peer_is_loading(keeper->peer, &job));
        uint64_t turns = bed->turns;
        assert_within(bed, SECOND_US, bed->turns >= turns + pages);
        assert_true(peer_is_loading(keeper->peer, &job));
        disk_forget(keeper->disk, &job, true);
        audit_job_cleared(bed->audit, keeper, &job);
        assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
        assert_comes_to_rest(bed);
    }
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), ROUNDS * ROUND_TASKS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_restored_keeper_waits_for_the_buyer_and_pays_nothing_twice),
        STORY(test_what_an_unnoticed_restore_pays_twice_is_overspend),
        STORY(test_taking_a_job_back_from_a_restored_keeper_books_all_that_it_paid),
        STORY(test_a_job_that_is_newer_than_the_backup_is_handed_over_again),
        STORY(test_a_job_that_has_ended_since_the_backup_is_not_run_again),
        STORY(test_a_cancellation_that_the_keeper_has_lost_is_repeated),
        STORY(test_a_job_that_its_keeper_no_longer_has_can_be_retried),
        STORY(test_a_retry_that_crosses_the_clearing_of_its_job_pays_nothing_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
