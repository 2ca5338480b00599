/* Jobs that wait for other jobs. The simulation checks random graphs of them under faults. */
#include "tests/simulation/story.h"

static struct id submit_from(struct testbed *bed, uint32_t buyer, struct id first, uint32_t tasks) {
    struct prerequisite prerequisite = {first, true};
    return testbed_submit_after(bed, buyer, KEEPER,
                                (struct terms){.task_count = tasks, .estimate_us = MINUTE_US},
                                (struct bytes){(uint8_t *)&prerequisite, sizeof prerequisite});
}

static enum wait_cause cause_at(const struct testbed *bed, uint32_t node, const struct id *job) {
    return testbed_progress(bed, node, job).waiting.cause;
}

/* Or `souk retry FIRST; souk wait LAST` would report the old failure. */
static void test_a_retry_revives_a_whole_chain_in_one_commit(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->members[FIRST_SELLER].script.code = 1;
    struct id first = testbed_submit(bed, BUYER, KEEPER, (struct terms){0}), last = first;
    for (int i = 0; i < 4; i++)
        last = submit_from(bed, BUYER, last, 1);
    assert_within(bed, MINUTE_US, cause_at(bed, BUYER, &last) == WAIT_PREREQUISITE_FAILED);
    assert_int_equal(testbed_progress(bed, BUYER, &first).state, JOB_FAILED);

    bed->members[FIRST_SELLER].script.code = 0;
    testbed_command(bed, BUYER, &first, COMMAND_RETRY);
    const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], &first);
    assert_within(bed, MINUTE_US, book->job.last_command == COMMAND_RETRY);
    assert_int_equal(cause_at(bed, BUYER, &last), WAIT_PREREQUISITE);
    assert_within(bed, MINUTE_US, testbed_progress(bed, KEEPER, &first).state == JOB_OPEN);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    assert_ends(bed, HOUR_US, KEEPER, last, JOB_SUCCEEDED);
}

static void test_another_buyers_job_looks_like_none(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id first = testbed_submit(bed, BUYER, KEEPER, (struct terms){0});
    assert_ends(bed, MINUTE_US, BUYER, first, JOB_SUCCEEDED);
    struct id jobs[] = {submit_from(bed, OTHER_BUYER, first, 1),
                        submit_from(bed, OTHER_BUYER, (struct id){{1}}, 1)};
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
        assert_within(bed, MINUTE_US, cause_at(bed, KEEPER, &jobs[i]) == WAIT_PREREQUISITE_MISSING);
    assert_int_equal(testbed_started(bed), 1);
}

static bool rejects_copies_of_one_job(struct testbed *bed, struct node *node,
                                      const struct collected_files *files) {
    (void)node;
    return files->kind != COLLECT_COPY || !id_equal(&files->job, bed->owner);
}

static void test_no_job_goes_on_with_other_inputs_than_it_began_with(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id first = testbed_submit(bed, BUYER, KEEPER, (struct terms){0});
    struct id second = submit_from(bed, BUYER, first, 2);
    bed->owner = &first;
    bed->accepts_files = rejects_copies_of_one_job;
    assert_within(bed, HOUR_US, testbed_progress(bed, BUYER, &second).succeeded == 1);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    bed->members[FIRST_SELLER].script.lie = 1;
    testbed_take_back(bed, BUYER, &first);
    testbed_take_back(bed, BUYER, &second);
    assert_within(bed, HOUR_US, cause_at(bed, BUYER, &second) == WAIT_INPUTS_CHANGED);
}

static void test_a_buyer_takes_no_results_that_were_made_from_other_inputs(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id first = testbed_submit(bed, BUYER, KEEPER, (struct terms){.estimate_us = MINUTE_US});
    struct id second = submit_from(bed, BUYER, first, 2);
    assert_within(bed, MINUTE_US, cause_at(bed, KEEPER, &second) == WAIT_PREREQUISITE);
    testbed_back_up(bed, KEEPER);
    assert_within(bed, HOUR_US, testbed_progress(bed, BUYER, &second).succeeded == 1);
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    bed->members[FIRST_SELLER].script.lie = 1;
    testbed_restore(bed, KEEPER, false);
    assert_ends(bed, HOUR_US, KEEPER, second, JOB_SUCCEEDED);
    node_start(&bed->nodes[BUYER]);
    assert_within(bed, HOUR_US, cause_at(bed, BUYER, &second) == WAIT_RECORD_INVALID);
    assert_int_equal(testbed_progress(bed, BUYER, &second).succeeded, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_retry_revives_a_whole_chain_in_one_commit),
        STORY(test_another_buyers_job_looks_like_none),
        STORY(test_no_job_goes_on_with_other_inputs_than_it_began_with),
        STORY(test_a_buyer_takes_no_results_that_were_made_from_other_inputs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
