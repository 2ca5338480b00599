/* What could keep a job waiting for nothing, and what its status says when it must wait. */
#include "tests/simulation/story.h"

static struct id submit_only_for(struct testbed *bed, uint32_t seller, struct terms terms) {
    struct peer *peer = node_enter(&bed->nodes[BUYER]);
    const struct call *call = call_sign(peer_env(peer), &terms);
    struct id job = call->id;
    peer_submit(peer, &(struct submission){
                          .call = call,
                          .only_listed = true,
                          .sellers = {node_contact(&bed->nodes[seller])->id.bytes, ID_BYTES},
                      });
    call_unref(call);
    node_leave(&bed->nodes[BUYER]);
    return job;
}

static void test_jobs_for_an_absent_seller_hold_up_no_others(void **state) {
    struct testbed *bed = story_started(state, 2);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    struct terms terms = {
        .task_count = 1, .mac = 1, .award_count = 1, .reward = 1, .estimate_us = SECOND_US};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2500; i++)
            submit_only_for(bed, FIRST_SELLER, terms);
        struct id job = testbed_submit(bed, BUYER, BUYER, terms);
        assert_ends(bed, 10 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    }
}

static void test_an_array_that_lacks_a_quorum_does_not_use_up_its_seller(void **state) {
    struct testbed *bed = story_started(state, 2);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    struct id array = testbed_submit(
        bed, BUYER, BUYER,
        (struct terms){
            .task_count = 4200, .award = AWARD_QUORUM, .award_count = 2, .estimate_us = 1000});
    testbed_wait(bed, 5 * MINUTE_US);
    assert_true(story_says(bed, &array, "another seller"));
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_ends(bed, 10 * MINUTE_US, BUYER, array, JOB_SUCCEEDED);
}

static void test_a_peers_own_long_run_never_lapses(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 0);
    testbed_set_slots(bed, BUYER, 2);
    testbed_start(bed);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = HOUR_US});
    assert_ends(bed, 2 * HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(bed->members[BUYER].started, 1);
}

static void test_a_seller_that_dozed_past_its_lease_hears_of_a_cancellation(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = DAY_US});
    testbed_wait(bed, MINUTE_US);
    node_sleep(&bed->nodes[FIRST_SELLER]);
    testbed_wait(bed, MINUTE_US);
    node_start(&bed->nodes[FIRST_SELLER]);
    testbed_wait(bed, MINUTE_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).running, 1);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    assert_within(bed, SECOND_US, testbed_running(bed) == 0);
}

static void stop_slowly(struct testbed *bed, struct node *node, const struct run_request *request,
                        struct run_plan *plan) {
    (void)bed, (void)node;
    plan->stop_us = request->task == 0 ? 10 * SECOND_US : HOUR_US;
}

static void test_a_cancellation_waits_a_while_for_output_that_is_slow_to_store(void **state) {
    struct testbed *bed = story_started(state, 2);
    bed->adjust_run = stop_slowly;
    struct id job =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.task_count = 2, .estimate_us = DAY_US});
    assert_within(bed, MINUTE_US, testbed_running(bed) == 2);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    assert_ends(bed, 35 * SECOND_US, BUYER, job, JOB_CANCELLED);
    GHashTableIter each;
    g_hash_table_iter_init(&each, audit_book(bed->audit, &bed->nodes[BUYER], &job)->runs);
    uint32_t results[2] = {0};
    for (struct audited_run *run; g_hash_table_iter_next(&each, NULL, (void **)&run);)
        results[run->row.task] += run->row.has_result;
    assert_int_equal(results[0], 1);
    assert_int_equal(results[1], 0);
}

/* Starts the next run as if its job had no time limit, and never ends it. */
static void hang_once(struct testbed *bed, struct node *node, const struct run_request *request,
                      struct run_plan *plan) {
    (void)node;
    ((struct call *)request->call)->terms.time_limit_us = 0;
    plan->length_us = NEVER_US;
    bed->adjust_run = NULL;
}

static void test_a_seller_of_good_name_cannot_hang_past_the_time_limit(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.task_count = 4});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    bed->adjust_run = hang_once;
    job = testbed_submit(bed, BUYER, BUYER, (struct terms){.time_limit_us = MINUTE_US});
    assert_ends(bed, 5 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

/* The first of three sellers has been outvoted, and the third has left. */
static struct testbed *market_with_a_suspect(void **state) {
    struct testbed *bed = story_started(state, 3);
    bed->members[FIRST_SELLER].script = (struct machine_script){.slowdown = 0.5, .lie = 100};
    struct id job = testbed_submit(
        bed, BUYER, BUYER, (struct terms){.award = AWARD_QUORUM, .award_count = 2, .mac = 3});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_WRONG), 1);
    bed->members[FIRST_SELLER].script.lie = 0;
    node_stop(&bed->nodes[FIRST_SELLER + 2], NODE_OFF);
    return bed;
}

static void test_a_suspect_waits_only_while_a_better_seller_is_about(void **state) {
    struct testbed *bed = market_with_a_suspect(state);
    testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, bed->members[FIRST_SELLER + 1].running == 1);
    bed->members[FIRST_SELLER].script.code = 1;
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_within(bed, 3 * SECOND_US, story_says(bed, &job, "bad record"));
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);

    node_stop(&bed->nodes[FIRST_SELLER + 1], NODE_OFF);
    testbed_wait(bed, HOUR_US);
    job = testbed_submit(bed, BUYER, BUYER, (struct terms){.retries = 1});
    assert_ends(bed, 6 * SECOND_US, BUYER, job, JOB_FAILED);
}

static void test_a_suspects_failure_waits_for_the_one_busy_seller(void **state) {
    struct testbed *bed = market_with_a_suspect(state);
    testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = 20 * MINUTE_US});
    assert_within(bed, SECOND_US, bed->members[FIRST_SELLER + 1].running == 1);
    bed->members[FIRST_SELLER].script.code = 1;
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_ends(bed, 21 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

/* The honest seller is busy for an hour with a job of `keeper`'s. */
static void assert_stranger_fails_no_job(struct testbed *bed, uint32_t keeper,
                                         struct machine_script script) {
    node_stop(&bed->nodes[FIRST_SELLER], NODE_CRASHED);
    testbed_submit(bed, keeper, keeper, (struct terms){.estimate_us = HOUR_US});
    assert_within(bed, MINUTE_US, testbed_running(bed) == 1);
    bed->members[FIRST_SELLER].script = script;
    node_start(&bed->nodes[FIRST_SELLER]);
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.task_count = 3});
    assert_within(bed, MINUTE_US, story_says(bed, &job, "a busy one"));
    assert_ends(bed, HOUR_US + MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_strangers_failure_waits_for_a_seller_that_is_busy_elsewhere(void **state) {
    struct testbed *bed = story_started(state, 2);
    assert_stranger_fails_no_job(bed, OTHER_BUYER, (struct machine_script){.code = 1});
    assert_stranger_fails_no_job(bed, OTHER_BUYER,
                                 (struct machine_script){.outcome = OUTCOME_NOT_FOUND});
}

static void test_or_busy_here_and_behind_nat(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    bed->nodes[FIRST_SELLER + 1].behind_nat = true;
    testbed_start(bed);
    assert_stranger_fails_no_job(bed, BUYER, (struct machine_script){.code = 1});
}

static void test_or_the_keepers_own(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, BUYER, 1);
    testbed_start(bed);
    assert_stranger_fails_no_job(bed, OTHER_BUYER, (struct machine_script){.code = 1});
}

static void test_a_failure_waits_for_no_seller_in_vain(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    testbed_set_slots(bed, FIRST_SELLER, 2);
    testbed_start(bed);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_CRASHED);
    testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){.estimate_us = DAY_US});
    assert_within(bed, MINUTE_US, testbed_running(bed) == 1);
    node_start(&bed->nodes[FIRST_SELLER]);
    bed->members[FIRST_SELLER].script = (struct machine_script){.code = 1};

    /* The busy seller could not run it. */
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.resources.cpus = 2});
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_FAILED);

    /* It leaves. */
    job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_within(bed, 5 * SECOND_US, story_says(bed, &job, "a busy one"));
    testbed_set_presence(bed, FIRST_SELLER + 1, (struct presence){.draining = true});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_FAILED);
    testbed_set_presence(bed, FIRST_SELLER + 1, (struct presence){0});

    /* The one that fails has won here before. */
    for (uint32_t code = 0; code < 2; code++) {
        bed->members[FIRST_SELLER].script.code = code;
        job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
        assert_ends(bed, 2 * SECOND_US, BUYER, job, code ? JOB_FAILED : JOB_SUCCEEDED);
    }
}

static void test_a_failure_on_the_keepers_own_machine_needs_no_busy_witness(void **state) {
    static const struct machine_script scripts[] = {{.outcome = OUTCOME_NOT_FOUND}, {.code = 1}};
    struct testbed *bed = story_started(state, 1);
    testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){.estimate_us = DAY_US});
    assert_within(bed, MINUTE_US, testbed_running(bed) == 1);
    testbed_set_slots(bed, BUYER, 1);
    peer_on_settings_changed(node_enter(&bed->nodes[BUYER]));
    node_leave(&bed->nodes[BUYER]);
    for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++) {
        bed->members[BUYER].script = scripts[i];
        struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
        assert_ends(bed, 3 * SECOND_US, BUYER, job, JOB_FAILED);
    }
}

/* Of three sellers, one is busy for days, one lacks the command and one is too small. */
static void test_a_mistyped_command_says_why_it_waits_and_fails_within_a_day(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 3);
    testbed_set_slots(bed, FIRST_SELLER, 2);
    testbed_set_slots(bed, FIRST_SELLER + 1, 2);
    testbed_start(bed);
    struct terms terms = {.resources.cpus = 2, .estimate_us = 3 * DAY_US};
    testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, terms);
    assert_within(bed, MINUTE_US, testbed_running(bed) == 1);
    bed->members[FIRST_SELLER + (testbed_busy_seller(bed) == FIRST_SELLER)].script.outcome =
        OUTCOME_NOT_FOUND;
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){.resources.cpus = 2});
    assert_within(bed, 5 * SECOND_US, story_says(bed, &job, "a busy one"));
    assert_false(testbed_until(bed, !story_says(bed, &job, "command not found"), 23 * HOUR_US));
    assert_ends(bed, HOUR_US + MINUTE_US, BUYER, job, JOB_FAILED);
}

static void test_one_failure_does_not_end_a_quorum_while_a_third_seller_is_busy(void **state) {
    struct testbed *bed = story_started(state, 3);
    testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){.estimate_us = 5 * MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    bed->members[FIRST_SELLER + (testbed_busy_seller(bed) == FIRST_SELLER)].script.code = 1;
    struct id job =
        testbed_submit(bed, BUYER, BUYER, (struct terms){.award = AWARD_QUORUM, .award_count = 2});
    assert_within(bed, 5 * SECOND_US, story_says(bed, &job, "another seller"));
    assert_ends(bed, 6 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_task_that_no_seller_of_a_small_market_can_run_ends_promptly(void **state) {
    static const struct machine_script scripts[] = {{.outcome = OUTCOME_NOT_FOUND}, {.code = 1}};
    struct testbed *bed = story_started(state, 2);
    for (uint32_t sellers = 2; sellers > 0; sellers--) {
        for (uint32_t variant = 0; variant < 16; variant++) {
            bed->members[FIRST_SELLER].script = scripts[variant & 1];
            bed->members[FIRST_SELLER + 1].script = scripts[variant >> 1 & 1];
            struct terms terms = {.task_count = variant & 4 ? 50 : 1, .retries = variant >> 3};
            struct id job = testbed_submit(bed, BUYER, BUYER, terms);
            assert_ends(bed, 10 * SECOND_US, BUYER, job, JOB_FAILED);
        }
        node_stop(&bed->nodes[FIRST_SELLER + 1], NODE_CRASHED);
    }
}

static void test_status_names_the_fault_of_the_only_seller(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->members[FIRST_SELLER].script = (struct machine_script){.outcome = OUTCOME_SELLER_FAULT};
    struct id job = testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_within(bed, 2 * SECOND_US, story_says(bed, &job, "could not run it"));
}

static void test_a_seller_that_declines_a_backlog_does_not_have_it_rewritten(void **state) {
    enum { JOBS = 200 };
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    testbed_set_slots(bed, FIRST_SELLER, 2);
    testbed_start(bed);
    struct id last = {0};
    for (int i = 0; i < JOBS; i++)
        last = testbed_submit(bed, BUYER, BUYER,
                              (struct terms){.resources.cpus = 2, .estimate_us = 5 * SECOND_US});
    testbed_wait(bed, 4 * SECOND_US);
    assert_false(story_says(bed, &last, "none has"));
    assert_ends(bed, HOUR_US, BUYER, last, JOB_SUCCEEDED);
    assert_in_range(bed->nodes[BUYER].saves, JOBS, 15 * JOBS);
}

static void test_a_backlog_that_moves_slowly_is_not_announced_again_and_again(void **state) {
    enum { JOBS = 200 };
    struct testbed *bed = story_started(state, 1);
    struct id last = {0};
    for (int i = 0; i < JOBS; i++)
        last = testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = 3 * SECOND_US});
    assert_ends(bed, HOUR_US, BUYER, last, JOB_SUCCEEDED);
    assert_in_range(bed->messages, JOBS, 100 * JOBS);
}

static void test_a_thousand_kinds_of_job_keep_the_sellers_busy(void **state) {
    enum { JOBS = 1000, SELLERS = 4 };
    struct testbed *bed = story_started(state, SELLERS);
    for (int i = 0; i < JOBS; i++)
        testbed_submit(bed, BUYER, BUYER, (struct terms){.time_limit_us = HOUR_US + i});
    int64_t began_us = bed->events.now_us;
    assert_within(bed, HOUR_US, testbed_started(bed) == JOBS);
    assert_in_range(bed->events.now_us - began_us, 0, 1.2 * JOBS / SELLERS * SECOND_US);
}

static void test_kinds_that_nobody_can_run_hide_no_other(void **state) {
    struct testbed *bed = story_started(state, 1);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    for (uint32_t i = 1; i <= 600; i++)
        testbed_submit(bed, BUYER, BUYER,
                       (struct terms){.reward = i, .resources.cpus = i % 100 == 0 ? 1 : 2});
    testbed_wait(bed, 10 * SECOND_US);
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_within(bed, 15 * SECOND_US, testbed_started(bed) == 6);
}

static void test_a_keeper_with_more_kinds_than_listings_lists_each_in_turn(void **state) {
    enum { KINDS = 600, RUNNABLE = 400 };
    struct testbed *bed = story_started(state, 1);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    for (uint32_t i = 1; i <= KINDS; i++)
        testbed_submit(bed, BUYER, BUYER,
                       (struct terms){.reward = i, .resources.cpus = i == RUNNABLE ? 1 : 2});
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_within(bed, 2 * MINUTE_US, testbed_started(bed) == 1);

    testbed_wait(bed, 10 * MINUTE_US); /* The seller's link is closed. */
    testbed_submit(bed, BUYER, BUYER, (struct terms){0});
    assert_within(bed, SECOND_US, testbed_started(bed) == 2);
}

static void test_every_job_of_a_large_backlog_says_why_it_waits(void **state) {
    enum { JOBS = 2500 };
    struct testbed *bed = story_started(state, 1);
    struct id jobs[JOBS];
    for (int i = 0; i < JOBS; i++)
        jobs[i] = testbed_submit(bed, BUYER, BUYER,
                                 (struct terms){.resources.cpus = 2, .estimate_us = DAY_US});
    testbed_wait(bed, 10 * SECOND_US);
    for (int i = 0; i < JOBS; i++)
        assert_true(story_says(bed, &jobs[i], "none has 2 cpus"));

    testbed_set_slots(bed, FIRST_SELLER, 2);
    peer_on_settings_changed(node_enter(&bed->nodes[FIRST_SELLER]));
    node_leave(&bed->nodes[FIRST_SELLER]);
    testbed_wait(bed, 10 * SECOND_US);
    for (int i = 0; i < JOBS; i++)
        assert_false(story_says(bed, &jobs[i], "none has"));
}

static void test_a_restarted_peer_reruns_its_own_task_at_once(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 0);
    testbed_set_slots(bed, BUYER, 1);
    testbed_start(bed);
    testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, 10 * MINUTE_US);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[BUYER]);
    assert_within(bed, 5 * SECOND_US, bed->members[BUYER].running == 1);
}

static void test_a_job_is_saved_before_its_first_seat(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 0);
    testbed_set_slots(bed, BUYER, 1);
    testbed_start(bed);
    struct terms terms = {
        .task_count = 5, .mac = 1, .award_count = 1, .reward = 1, .estimate_us = SECOND_US};
    testbed_submit(bed, BUYER, BUYER, terms);
    assert_within(bed, SECOND_US, bed->members[BUYER].running == 1);
    /* Slots come free in the turn that submits the job. */
    testbed_set_slots(bed, BUYER, 3);
    peer_on_settings_changed(node_enter(&bed->nodes[BUYER]));
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

/* Two slots on each of two sellers, and the first breaks after four seconds. */
static struct id break_a_seller(struct testbed *bed, struct terms terms) {
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++) {
        testbed_set_slots(bed, i, 2);
        bed->members[i].settings.seller.allow_network = true;
    }
    testbed_start(bed);
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    testbed_wait(bed, 4 * SECOND_US);
    assert_true(bed->members[FIRST_SELLER].finished > 0);
    bed->members[FIRST_SELLER].script = (struct machine_script){.slowdown = 0.01, .code = 1};
    return job;
}

static void test_a_seller_that_breaks_in_mid_job_fails_no_task_and_spoils_few_runs(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    struct id job = break_a_seller(bed, (struct terms){.task_count = 200, .retries = 3});
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_in_range(testbed_runs_with_fate(bed, BUYER, &job, FATE_FAILED), 3, 20);
}

static void test_nor_while_the_sound_seller_restarts(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    struct id job = break_a_seller(bed, (struct terms){.task_count = 200});
    node_stop(&bed->nodes[FIRST_SELLER + 1], NODE_CRASHED);
    testbed_wait(bed, 5 * MINUTE_US);
    node_start(&bed->nodes[FIRST_SELLER + 1]);
    assert_ends(bed, 3 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_with_the_network_it_fails_only_a_few(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    struct id job = break_a_seller(bed, (struct terms){.task_count = 200, .network = true});
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_FAILED);
    assert_in_range(testbed_progress(bed, BUYER, &job).failed, 3, 20);
}

static void test_the_jobs_own_time_limit_gets_no_second_opinion(void **state) {
    struct testbed *bed = story_started(state, 3);
    struct terms terms = {.estimate_us = HOUR_US, .time_limit_us = MINUTE_US};
    struct id job = testbed_submit(bed, BUYER, BUYER, terms);
    assert_ends(bed, MINUTE_US + SECOND_US, BUYER, job, JOB_FAILED);
    assert_int_equal(testbed_started(bed), 1);

    /* A seller that stops runs sooner has only reached a limit of its own. */
    for (uint32_t i = FIRST_SELLER; i < bed->count; i++)
        bed->members[i].script.outcome = OUTCOME_TIME_LIMIT;
    job = testbed_submit(bed, BUYER, BUYER, (struct terms){.time_limit_us = MINUTE_US});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_FAILED);
    assert_int_equal(testbed_started(bed), 3);
}

static void test_a_keeper_with_no_room_does_not_use_up_its_seller(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->members[FIRST_SELLER].script.output_bytes = 5000;
    bed->nodes[KEEPER].disk_full = true;
    struct id array =
        testbed_submit(bed, BUYER, KEEPER, (struct terms){.task_count = 6000, .estimate_us = 1000});
    assert_within(bed, 5 * SECOND_US, story_says(bed, &array, "no room"));
    testbed_wait(bed, MINUTE_US);
    assert_in_range(testbed_started(bed), 1, 10);
    struct id other = testbed_submit(bed, OTHER_BUYER, OTHER_BUYER, (struct terms){0});
    assert_ends(bed, 5 * SECOND_US, OTHER_BUYER, other, JOB_SUCCEEDED);
    bed->nodes[KEEPER].disk_full = false;
    assert_ends(bed, 10 * MINUTE_US, BUYER, array, JOB_SUCCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_jobs_for_an_absent_seller_hold_up_no_others),
        STORY(test_an_array_that_lacks_a_quorum_does_not_use_up_its_seller),
        STORY(test_a_peers_own_long_run_never_lapses),
        STORY(test_a_seller_that_dozed_past_its_lease_hears_of_a_cancellation),
        STORY(test_a_cancellation_waits_a_while_for_output_that_is_slow_to_store),
        STORY(test_a_seller_of_good_name_cannot_hang_past_the_time_limit),
        STORY(test_a_suspect_waits_only_while_a_better_seller_is_about),
        STORY(test_a_suspects_failure_waits_for_the_one_busy_seller),
        STORY(test_a_strangers_failure_waits_for_a_seller_that_is_busy_elsewhere),
        STORY(test_or_busy_here_and_behind_nat),
        STORY(test_or_the_keepers_own),
        STORY(test_a_failure_waits_for_no_seller_in_vain),
        STORY(test_a_failure_on_the_keepers_own_machine_needs_no_busy_witness),
        STORY(test_a_mistyped_command_says_why_it_waits_and_fails_within_a_day),
        STORY(test_one_failure_does_not_end_a_quorum_while_a_third_seller_is_busy),
        STORY(test_a_task_that_no_seller_of_a_small_market_can_run_ends_promptly),
        STORY(test_status_names_the_fault_of_the_only_seller),
        STORY(test_a_seller_that_declines_a_backlog_does_not_have_it_rewritten),
        STORY(test_a_backlog_that_moves_slowly_is_not_announced_again_and_again),
        STORY(test_a_thousand_kinds_of_job_keep_the_sellers_busy),
        STORY(test_kinds_that_nobody_can_run_hide_no_other),
        STORY(test_a_keeper_with_more_kinds_than_listings_lists_each_in_turn),
        STORY(test_every_job_of_a_large_backlog_says_why_it_waits),
        STORY(test_a_restarted_peer_reruns_its_own_task_at_once),
        STORY(test_a_job_is_saved_before_its_first_seat),
        STORY(test_a_seller_that_breaks_in_mid_job_fails_no_task_and_spoils_few_runs),
        STORY(test_nor_while_the_sound_seller_restarts),
        STORY(test_with_the_network_it_fails_only_a_few),
        STORY(test_the_jobs_own_time_limit_gets_no_second_opinion),
        STORY(test_a_keeper_with_no_room_does_not_use_up_its_seller),

    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
