#include "market/job_record.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static struct row task(uint32_t index, enum task_state state, uint32_t shown_run) {
    return (struct row){ROW_TASK, .task = {.task = index, .state = state, .shown_run = shown_run}};
}

static struct row run(uint32_t index, uint32_t number, enum fate fate) {
    return (struct row){ROW_RUN, .run = {.task = index,
                                         .run = number,
                                         .sequence = number,
                                         .fate = fate,
                                         .has_result = fate != FATE_RUNNING,
                                         .receipt = {(const uint8_t *)"", fate == FATE_WON}}};
}

static void test_a_change_is_taken_only_if_the_call_allows_it(void **state) {
    (void)state;
    struct row unpaid_win = run(0, 1, FATE_WON), failed_win = run(0, 1, FATE_WON);
    unpaid_win.run.receipt.size = 0;
    failed_win.run.result.code = 1;
    const struct {
        const char *name;
        struct row change;
        bool forked;
        enum change_status status;
    } steps[] = {
        {"a task beyond the job", task(2, TASK_OPEN, 0), false, CHANGE_REFUSED},
        {"a success with no winner", task(0, TASK_SUCCEEDED, 1), false, CHANGE_REFUSED},
        {"a win with no receipt", unpaid_win, false, CHANGE_REFUSED},
        {"a win that failed", failed_win, false, CHANGE_REFUSED},
        {"a win", run(0, 1, FATE_WON), false, CHANGE_APPLIED},
        {"its undoing", run(0, 1, FATE_LOST), false, CHANGE_REFUSED},
        {"a second winner", run(0, 2, FATE_WON), false, CHANGE_REFUSED},
        {"one from another history", run(0, 2, FATE_WON), true, CHANGE_OVERSPENT},
        {"a success", task(0, TASK_SUCCEEDED, 1), false, CHANGE_APPLIED},
        {"its undoing", task(0, TASK_FAILED, 0), false, CHANGE_REFUSED},
        {"a winner after it, from another history", run(0, 3, FATE_WON), true, CHANGE_SUPERSEDED},
        {"overspend beyond the budget", run(0, 4, FATE_WON), true, CHANGE_REFUSED},
        {"a failure", task(1, TASK_FAILED, 0), false, CHANGE_APPLIED},
    };
    struct call call = {.terms = {.task_count = 2, .mac = 1, .award_count = 1, .reward = 5}};
    struct job_progress progress = {0};
    struct job_record *record = job_record_new(&call, &progress);
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        assert_int_equal(job_record_outcome(record), JOB_OPEN);
        if (job_record_apply(record, &steps[i].change, steps[i].forked) != steps[i].status)
            fail_msg("step %zu: %s", i, steps[i].name);
    }
    job_record_totals(record, &progress);
    assert_int_equal(job_record_outcome(record), JOB_FAILED);
    assert_true(progress.succeeded == 1 && progress.failed == 1);
    assert_true(progress.paid == 5 && progress.overspent == 10);
    job_record_free(record);
}

/* A keeper asserts that its own changes apply, and it may have lost the rows behind its sum. */
static void test_a_win_within_the_award_applies_whatever_was_paid_before(void **state) {
    (void)state;
    struct call call = {.terms = {.task_count = 1, .mac = 1, .award_count = 1, .reward = 5}};
    struct job_record *record = job_record_new(&call, &(struct job_progress){.paid = 5});
    struct row win = run(0, 1, FATE_WON);
    assert_int_equal(job_record_apply(record, &win, false), CHANGE_APPLIED);
    job_record_free(record);
}

static void test_two_histories_share_what_came_before_they_parted(void **state) {
    (void)state;
    struct bytes lost = {0};
    history_extend(&lost, 1, 0, 0);
    struct bytes restored = bytes_copy(lost);
    history_extend(&lost, 2, 50, 0);
    history_extend(&restored, 3, 40, 0);
    assert_int_equal(history_shared(lost, 90, restored, 200), 40);
    assert_int_equal(history_shared(lost, 30, restored, 200), 30);
    assert_int_equal(history_shared(lost, 90, lost, 70), 70);
    assert_int_equal(history_segment_of(restored, 40), 1);
    assert_int_equal(history_segment_of(restored, 41), 3);
    bytes_clear(&lost);
    bytes_clear(&restored);
}

static void test_a_full_history_still_knows_where_its_buyer_is(void **state) {
    (void)state;
    for (int buyer_follows = 0; buyer_follows < 2; buyer_follows++) {
        struct bytes keeper = {0}, buyer = {0};
        uint64_t collected = 5;
        for (uint64_t restart = 1; restart < 1000; restart++) {
            history_extend(&keeper, restart, 10 * restart, collected);
            assert_in_range(keeper.size, 1, HISTORY_BYTES_MAX);
            assert_int_equal(history_shared(buyer, collected, keeper, 10 * restart + 5), collected);
            if (buyer_follows) {
                bytes_clear(&buyer);
                buyer = bytes_copy(keeper);
                collected = 10 * restart + 5;
            }
        }
        bytes_clear(&keeper);
        bytes_clear(&buyer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_change_is_taken_only_if_the_call_allows_it),
        cmocka_unit_test(test_a_win_within_the_award_applies_whatever_was_paid_before),
        cmocka_unit_test(test_two_histories_share_what_came_before_they_parted),
        cmocka_unit_test(test_a_full_history_still_knows_where_its_buyer_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
