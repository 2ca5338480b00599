/* Jobs that another peer keeps for their buyer. */
#include "market/message.h"
#include "tests/simulation/story.h"

static enum handover handover_of(const struct testbed *bed, const struct id *job) {
    const struct book *book = audit_book(bed->audit, &bed->nodes[BUYER], job);
    return book ? book->job.handover : HANDOVER_PENDING;
}

static bool keeper_may_clear(const struct testbed *bed, const struct id *job) {
    const struct job_row *kept = &audit_book(bed->audit, &bed->nodes[KEEPER], job)->job;
    return kept->progress.state != JOB_OPEN && kept->collected == kept->progress.sequence;
}

static struct id hand_over(struct testbed *bed, struct terms terms) {
    struct id job = testbed_submit(bed, BUYER, KEEPER, terms);
    assert_within(bed, SECOND_US, handover_of(bed, &job) == HANDOVER_KEPT);
    return job;
}

static void test_a_buyer_behind_nat_is_off_from_submission_to_the_end(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 3);
    for (uint32_t i = BUYER; i < bed->count; i++)
        bed->nodes[i].behind_nat = true;
    testbed_start(bed);
    struct id job = hand_over(bed, (struct terms){.task_count = 300, .mac = 2});
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    assert_ends(bed, 3 * MINUTE_US, KEEPER, job, JOB_SUCCEEDED);

    testbed_wait(bed, DAY_US);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_WON), 300);
}

static void test_a_peer_that_keeps_for_nobody_refuses(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = testbed_submit(bed, BUYER, OTHER_BUYER, (struct terms){0});
    assert_within(bed, SECOND_US, handover_of(bed, &job) == HANDOVER_REFUSED);
    assert_int_equal(testbed_started(bed), 0);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, 5 * SECOND_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_buyer_takes_back_what_its_lost_keeper_had_not_done(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.task_count = 20, .estimate_us = 10 * SECOND_US});
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).succeeded == 10);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 20);
    assert_in_range(testbed_started(bed), 20, 24);
}

static void test_a_cancellation_reaches_a_keeper_that_was_away(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.estimate_us = DAY_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    testbed_wait(bed, MINUTE_US);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[KEEPER]);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_CANCELLED);
    assert_within(bed, MINUTE_US, testbed_running(bed) == 0);
}

/* The buyer's first request is held up in the network, and lands just after its second. */
static void test_a_hand_over_from_a_dead_link_does_not_displace_the_live_one(void **state) {
    struct testbed *bed = story_started(state, 1);
    hand_over(bed, (struct terms){0});
    testbed_wait(bed, 5 * SECOND_US);
    bed->nodes[BUYER].bytes_per_s = 1e6;
    int64_t latency_us = bed->latency_us;
    bed->latency_us = 5 * SECOND_US;
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){.package_bytes = 1e7});
    testbed_wait(bed, 100 * MILLISECOND_US);
    bed->latency_us = latency_us;
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, 2 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_keeper_that_moves_is_found_again(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.task_count = 6, .estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 2);
    node_change_address(&bed->nodes[KEEPER]);
    assert_ends(bed, 30 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
}

static void test_a_thousand_tasks_survive_fifty_kills(void **state) {
    struct testbed *bed = story_started(state, 4);
    struct id job = hand_over(bed, (struct terms){.task_count = 1000, .mac = 2});
    struct random random = {1};
    for (int kills = 0; kills < 50; kills++) {
        struct node *victim = &bed->nodes[random_below(&random, bed->count)];
        testbed_wait(bed, random_below(&random, 4 * SECOND_US));
        node_stop(victim, NODE_CRASHED);
        testbed_wait(bed, random_below(&random, SECOND_US));
        node_start(victim);
    }
    assert_int_equal(testbed_progress(bed, KEEPER, &job).state, JOB_OPEN);
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_WON), 1000);
}

static void test_a_buyer_comes_back_for_ten_thousand_jobs(void **state) {
    struct testbed *bed = story_started(state, 0);
    struct id job = {0};
    for (int batch = 0; batch < 100; batch++) {
        for (int i = 0; i < 99; i++)
            testbed_submit(bed, BUYER, KEEPER,
                           (struct terms){.deadline_wall_us = TESTNET_EPOCH_US + HOUR_US});
        job = hand_over(bed, (struct terms){.deadline_wall_us = TESTNET_EPOCH_US + HOUR_US});
    }
    node_stop(&bed->nodes[BUYER], NODE_OFF);
    bed->nodes[KEEPER].skew_us = HOUR_US;
    assert_ends(bed, MINUTE_US, KEEPER, job, JOB_EXPIRED);
    node_start(&bed->nodes[BUYER]);
    assert_ends(bed, 10 * SECOND_US, BUYER, job, JOB_EXPIRED);
}

static void test_a_retry_overtakes_the_results_of_the_failure(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    bed->members[FIRST_SELLER].settings.seller.allow_network = true;
    testbed_start(bed);
    bed->members[FIRST_SELLER].script = (struct machine_script){.code = 1, .output_bytes = 1000000};
    bed->nodes[BUYER].bytes_per_s = bed->nodes[KEEPER].bytes_per_s = 1e6;
    /* With the network its first failure is final, so one page holds both the run and the end. */
    struct id job = hand_over(bed, (struct terms){.network = true});
    assert_within(bed, MINUTE_US, testbed_progress(bed, KEEPER, &job).state == JOB_FAILED);
    testbed_wait(bed, 100 * MILLISECOND_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_OPEN);
    bed->members[FIRST_SELLER].script.code = 0;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
}

static void test_a_retry_that_crosses_a_success_changes_nothing(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = hand_over(bed, (struct terms){0});
    assert_ends(bed, MINUTE_US, KEEPER, job, JOB_SUCCEEDED);
    uint64_t sequence = testbed_progress(bed, KEEPER, &job).sequence;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    assert_within(bed, MINUTE_US, keeper_may_clear(bed, &job));
    assert_int_equal(testbed_progress(bed, KEEPER, &job).sequence, sequence);
}

static void test_a_cancellation_overtakes_a_retry(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->members[FIRST_SELLER].script.code = 1;
    struct id job = hand_over(bed, (struct terms){0});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_FAILED);
    /* The first retry is never sent, and the second is carried out. */
    for (int sent = 0; sent < 2; sent++) {
        testbed_wait(bed, sent ? SECOND_US : HOUR_US);
        testbed_command(bed, BUYER, &job, COMMAND_RETRY);
        testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
        testbed_wait(bed, SECOND_US);
        assert_int_equal(testbed_progress(bed, BUYER, &job).state,
                         sent ? JOB_CANCELLED : JOB_FAILED);
    }
}

static void test_a_retry_from_a_dead_link_does_not_undo_a_cancellation(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = hand_over(bed, (struct terms){.estimate_us = HOUR_US});
    testbed_wait(bed, SECOND_US);
    int64_t latency_us = bed->latency_us;
    bed->latency_us = 5 * SECOND_US;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    testbed_wait(bed, 100 * MILLISECOND_US);
    bed->latency_us = latency_us;
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[BUYER]);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    assert_ends(bed, SECOND_US, BUYER, job, JOB_CANCELLED);
    testbed_wait(bed, MINUTE_US);
    assert_int_equal(testbed_progress(bed, KEEPER, &job).state, JOB_CANCELLED);
}

static void test_a_job_taken_back_during_its_hand_over_runs_once(void **state) {
    struct testbed *bed = story_started(state, 2);
    bed->nodes[BUYER].bytes_per_s = bed->nodes[KEEPER].bytes_per_s = 1e6;
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){.package_bytes = 5000000});
    testbed_wait(bed, SECOND_US);
    testbed_take_back(bed, BUYER, &job);
    testbed_wait(bed, 5 * MINUTE_US);
    assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_SUCCEEDED);
    assert_int_equal(testbed_started(bed), 1);
}

static void test_a_keeper_that_comes_back_drops_what_was_taken_from_it(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = hand_over(bed, (struct terms){.task_count = 100, .estimate_us = HOUR_US});
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    testbed_wait(bed, SECOND_US);
    testbed_take_back(bed, BUYER, &job);
    testbed_wait(bed, 10 * MINUTE_US);
    node_start(&bed->nodes[KEEPER]);
    assert_ends(bed, MINUTE_US, KEEPER, job, JOB_CANCELLED);
    assert_within(bed, SECOND_US, keeper_may_clear(bed, &job));
}

static const struct book *buyers_book(const struct testbed *bed, const struct id *job) {
    return audit_book(bed->audit, &bed->nodes[BUYER], job);
}

static void test_a_keeper_that_missed_the_last_word_is_told_again(void **state) {
    struct testbed *bed = story_started(state, 1);
    for (int buyer_crashes = 0; buyer_crashes < 2; buyer_crashes++) {
        struct id job = hand_over(bed, (struct terms){0});
        assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
        node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
        if (buyer_crashes)
            node_stop(&bed->nodes[BUYER], NODE_CRASHED);
        testbed_wait(bed, SECOND_US);
        assert_false(keeper_may_clear(bed, &job));
        node_start(&bed->nodes[KEEPER]);
        node_start(&bed->nodes[BUYER]);
        assert_within(bed, MINUTE_US, keeper_may_clear(bed, &job));
        assert_within(bed, SECOND_US, !buyers_book(bed, &job)->reconciliation);
        assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_SUCCEEDED);
    }
}

static struct {
    link_id (*dial)(void *context, const struct public_key *key, const struct address *address);
    uint32_t count;
} dials;

static link_id count_dial(void *context, const struct public_key *key,
                          const struct address *address) {
    dials.count++;
    return dials.dial(context, key, address);
}

static uint32_t dials_within(struct testbed *bed, int64_t duration_us) {
    dials.count = 0;
    dials.dial = bed->testnet->driver.market.dial;
    bed->testnet->driver.market.dial = count_dial;
    testbed_wait(bed, duration_us);
    bed->testnet->driver.market.dial = dials.dial;
    return dials.count;
}

static struct id take_back_from_dead_keeper(struct testbed *bed) {
    struct id job = hand_over(bed, (struct terms){0});
    node_stop(&bed->nodes[KEEPER], NODE_CRASHED);
    testbed_take_back(bed, BUYER, &job);
    testbed_wait(bed, 12 * HOUR_US);
    return job;
}

static void test_a_dead_former_keeper_is_dialled_rarely_and_then_no_more(void **state) {
    struct testbed *bed = story_started(state, 0);
    struct id job = take_back_from_dead_keeper(bed);
    assert_in_range(dials_within(bed, DAY_US), 24 * 5, 24 * 12);

    node_stop(&bed->nodes[BUYER], NODE_OFF);
    bed->nodes[BUYER].skew_us = 90 * DAY_US;
    node_start(&bed->nodes[BUYER]);
    testbed_wait(bed, 23 * HOUR_US);
    assert_true(buyers_book(bed, &job)->reconciliation);
    assert_within(bed, 2 * HOUR_US, !buyers_book(bed, &job)->reconciliation);
    assert_int_equal(dials_within(bed, HOUR_US), 0);
}

static void test_a_keeper_that_was_long_away_is_found_in_time(void **state) {
    struct testbed *bed = story_started(state, 0);
    struct id job = take_back_from_dead_keeper(bed);
    node_start(&bed->nodes[KEEPER]);
    assert_within(bed, 11 * MINUTE_US, keeper_may_clear(bed, &job));

    /* A new job for it does not wait for the slow dialling. */
    take_back_from_dead_keeper(bed);
    job = testbed_submit(bed, BUYER, KEEPER, (struct terms){0});
    testbed_wait(bed, HOUR_US);
    node_start(&bed->nodes[KEEPER]);
    assert_within(bed, 20 * SECOND_US, handover_of(bed, &job) == HANDOVER_KEPT);
}

static void test_what_a_former_keeper_paid_unseen_is_booked_as_overspend(void **state) {
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(bed, (struct terms){.task_count = 300, .reward = 3});
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).succeeded >= 10);
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    assert_within(bed, HOUR_US, testbed_progress(bed, KEEPER, &job).succeeded >= 200);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    uint64_t unseen = testbed_progress(bed, KEEPER, &job).paid - buyers_book(bed, &job)->paid;
    node_start(&bed->nodes[BUYER]);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);

    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    node_start(&bed->nodes[BUYER]);
    node_start(&bed->nodes[KEEPER]);
    assert_within(bed, MINUTE_US, !buyers_book(bed, &job)->reconciliation);
    assert_comes_to_rest(bed);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 900);
    assert_in_range(buyers_book(bed, &job)->overspent, unseen, unseen + 30);
}

/* A page can end anywhere: after a winning run and before its task. */
static void test_a_job_taken_back_between_pages_pays_no_task_twice(void **state) {
    struct testbed *bed = story_started(state, 2);
    for (uint32_t variant = 0; variant < 4; variant++) {
        struct terms terms = {.task_count = 100, .estimate_us = 10 * MILLISECOND_US};
        terms.award = variant & 1 ? AWARD_QUORUM : AWARD_FIRST;
        terms.award_count = variant == 0 ? 1 : 2;
        bed->members[FIRST_SELLER].script.slowdown = variant & 2 ? 20 : 1;
        struct id job = hand_over(bed, terms);
        node_stop(&bed->nodes[BUYER], NODE_CRASHED);
        assert_ends(bed, MINUTE_US, KEEPER, job, JOB_SUCCEEDED);
        node_start(&bed->nodes[BUYER]);
        assert_within(bed, MINUTE_US, buyers_book(bed, &job)->paid > 0);
        assert_int_equal(testbed_progress(bed, BUYER, &job).state, JOB_OPEN);
        testbed_take_back(bed, BUYER, &job);
        assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
        assert_comes_to_rest(bed);
    }
}

/* Each task has three rows, so the second page ends with one winner of a quorum of two. */
static void test_a_quorum_that_was_collected_in_part_is_not_completed_by_another(void **state) {
    enum { TASKS = 150, PAID_IN_TWO_PAGES = 2 * (2 * CHANGES_PAGE_ROWS / 3) + 1 };
    struct testbed *bed = story_started(state, 2);
    struct id job = hand_over(
        bed, (struct terms){.task_count = TASKS, .award = AWARD_QUORUM, .award_count = 2});
    node_stop(&bed->nodes[BUYER], NODE_CRASHED);
    assert_ends(bed, HOUR_US, KEEPER, job, JOB_SUCCEEDED);
    node_start(&bed->nodes[BUYER]);
    assert_within(bed, MINUTE_US, buyers_book(bed, &job)->paid == PAID_IN_TWO_PAGES);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 2 * TASKS - 1);
}

static void test_a_cancellation_that_never_got_through_holds_after_taking_back(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = hand_over(bed, (struct terms){.estimate_us = DAY_US});
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, SECOND_US, BUYER, job, JOB_CANCELLED);
}

static void test_so_does_one_that_the_keeper_confirmed_but_never_finished(void **state) {
    struct testbed *bed = story_started(state, 1);
    struct id job = hand_over(bed, (struct terms){.estimate_us = DAY_US});
    assert_within(bed, MINUTE_US, testbed_running(bed) == 1);
    node_sleep(&bed->nodes[FIRST_SELLER]); /* So that the keeper waits for its output. */
    testbed_command(bed, BUYER, &job, COMMAND_CANCEL);
    const struct job_row *row = &audit_book(bed->audit, &bed->nodes[BUYER], &job)->job;
    assert_within(bed, SECOND_US, row->last_command == COMMAND_CANCEL && !row->command);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, SECOND_US, BUYER, job, JOB_CANCELLED);
}

static void test_a_seller_that_was_away_is_paid_for_a_job_that_was_cleared(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->testnet->settings.retention_us = SECOND_US;
    struct id job = hand_over(bed, (struct terms){.reward = 7});
    assert_ends(bed, MINUTE_US, KEEPER, job, JOB_SUCCEEDED);
    node_stop(&bed->nodes[FIRST_SELLER], NODE_OFF);
    testbed_wait(bed, DAY_US);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), 0);
    node_start(&bed->nodes[FIRST_SELLER]);
    assert_comes_to_rest(bed);
    assert_int_equal(audit_earned(bed->audit, &bed->nodes[FIRST_SELLER]), 7);
}

static struct {
    void (*send)(void *context, link_id link, struct bytes message);
    uint8_t delegation[DELEGATION_BYTES_MAX];
    size_t delegation_size;
} cheat;

static void send_message(void *context, link_id link, const struct message *message) {
    uint8_t buffer[MESSAGE_BYTES_MAX];
    cheat.send(context, link, message_encode(message, buffer, sizeof buffer));
}

/* Follows each winning run with another, which has a well-signed receipt of its own. */
static void send_with_extra_receipt(void *context, link_id link, struct bytes encoded) {
    struct message message;
    uint8_t buffer[RECEIPT_BYTES_MAX];
    assert_true(message_decode(encoded, &message));
    if (message.type == MESSAGE_HAND_OVER) {
        cheat.delegation_size = message.hand_over.delegation.size;
        memcpy(cheat.delegation, message.hand_over.delegation.data, cheat.delegation_size);
    } else if (message.type == MESSAGE_CHANGE && message.change.kind == ROW_RUN &&
               message.change.run.fate == FATE_WON) {
        struct receipt receipt;
        struct run_row *run = &message.change.run;
        send_message(context, link, &message);
        assert_true(receipt_read(run->receipt, &receipt));
        receipt.run = ++run->run;
        run->sequence++;
        run->receipt =
            receipt_sign(peer_env(((struct node *)context)->peer), &receipt,
                         (struct bytes){cheat.delegation, cheat.delegation_size}, buffer);
    }
    send_message(context, link, &message);
}

static void test_a_buyer_books_no_receipt_beyond_its_budget(void **state) {
    struct testbed *bed = story_started(state, 1);
    cheat.send = bed->testnet->driver.market.send;
    bed->testnet->driver.market.send = send_with_extra_receipt;
    struct id job = hand_over(bed, (struct terms){.reward = 7});
    assert_ends(bed, MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(testbed_runs_with_fate(bed, BUYER, &job, FATE_WON), 1);
    assert_int_equal(testbed_progress(bed, BUYER, &job).paid, 7);
    assert_int_equal(peer_counters(bed->nodes[BUYER].peer)->messages_forged, 1);
}

/* Claims that a retry has wiped the failures of every run to come. */
static void send_with_late_first_run(void *context, link_id link, struct bytes encoded) {
    struct message message;
    assert_true(message_decode(encoded, &message));
    if (message.type == MESSAGE_CHANGE && message.change.kind == ROW_TASK)
        message.change.task.first_run = UINT32_MAX;
    send_message(context, link, &message);
}

static void test_a_former_keeper_cannot_make_a_failing_task_run_for_ever(void **state) {
    struct testbed *bed = story_started(state, 1);
    cheat.send = bed->testnet->driver.market.send;
    bed->testnet->driver.market.send = send_with_late_first_run;
    bed->members[FIRST_SELLER].script.code = 1;
    struct id job = hand_over(bed, (struct terms){.estimate_us = MINUTE_US});
    assert_within(bed, MINUTE_US, testbed_progress(bed, BUYER, &job).running == 1);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_FAILED);
}

static void send_under_another_id(void *context, link_id link, struct bytes encoded) {
    struct message message;
    assert_true(message_decode(encoded, &message));
    if (message.type == MESSAGE_HAND_OVER)
        message.job.bytes[0]++;
    send_message(context, link, &message);
}

/* Such a message would not be deferred while its job is read, which could then be kept twice. */
static void test_a_hand_over_under_another_jobs_id_is_ignored(void **state) {
    struct testbed *bed = story_started(state, 1);
    cheat.send = bed->testnet->driver.market.send;
    bed->testnet->driver.market.send = send_under_another_id;
    struct id job = testbed_submit(bed, BUYER, KEEPER, (struct terms){0});
    assert_within(bed, SECOND_US, peer_counters(bed->nodes[KEEPER].peer)->messages_forged == 1);
    assert_int_equal(handover_of(bed, &job), HANDOVER_PENDING);
}

static void send_with_late_epoch(void *context, link_id link, struct bytes encoded) {
    struct message message;
    assert_true(message_decode(encoded, &message));
    bool cheats = ((struct node *)context)->index == KEEPER;
    if (cheats && message.type == MESSAGE_ANSWER)
        message.answer.advert.epoch = 9;
    else if (cheats && message.type == MESSAGE_OFFER)
        message.offer.advert.epoch = 9;
    send_message(context, link, &message);
}

static void test_a_former_keeper_cannot_make_the_buyers_offers_look_stale(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 1);
    testbed_set_slots(bed, FIRST_SELLER, 2);
    testbed_start(bed);
    testbed_submit(bed, BUYER, BUYER, (struct terms){.estimate_us = HOUR_US}); /* For a link. */
    assert_within(bed, SECOND_US, testbed_running(bed) == 1);
    cheat.send = bed->testnet->driver.market.send;
    bed->testnet->driver.market.send = send_with_late_epoch;
    struct id job = hand_over(bed, (struct terms){.task_count = 2, .estimate_us = MINUTE_US});
    assert_within(bed, SECOND_US, testbed_running(bed) == 2);
    node_stop(&bed->nodes[KEEPER], NODE_OFF);
    testbed_take_back(bed, BUYER, &job);
    assert_ends(bed, 10 * MINUTE_US, BUYER, job, JOB_SUCCEEDED);
    assert_int_equal(peer_counters(bed->nodes[FIRST_SELLER].peer)->calls_stale, 0);
}

static struct {
    void (*read)(void *context, ticket number, const struct read_request *request);
    uint64_t rows_asked;
    struct id job;
} reads;

static void count_read(void *context, ticket number, const struct read_request *request) {
    reads.rows_asked += request->kind == READ_JOB ? request->limit : 0;
    reads.read(context, number, request);
}

static void send_with_foreign_retry(void *context, link_id link, struct bytes encoded) {
    struct message retry = {
        .type = MESSAGE_COMMAND, .job = reads.job, .request.command = COMMAND_RETRY};
    if (encoded.data[0] == MESSAGE_HAND_OVER)
        send_message(context, link, &retry);
    cheat.send(context, link, encoded);
}

static void test_a_retry_by_another_member_reads_next_to_nothing(void **state) {
    struct testbed *bed = story_started(state, 1);
    bed->members[FIRST_SELLER].script.code = 1;
    struct id job = hand_over(bed, (struct terms){.task_count = 3000, .estimate_us = 1000});
    assert_ends(bed, HOUR_US, BUYER, job, JOB_FAILED);
    reads.read = bed->testnet->driver.market.read;
    bed->testnet->driver.market.read = count_read;
    reads.job = job;
    cheat.send = bed->testnet->driver.market.send;
    bed->testnet->driver.market.send = send_with_foreign_retry;
    testbed_submit(bed, OTHER_BUYER, KEEPER, (struct terms){0});
    testbed_wait(bed, SECOND_US);
    assert_in_range(reads.rows_asked, 1, 100);
    assert_int_equal(testbed_progress(bed, KEEPER, &job).state, JOB_FAILED);

    bed->members[FIRST_SELLER].script.code = 0;
    testbed_command(bed, BUYER, &job, COMMAND_RETRY);
    assert_ends(bed, HOUR_US, BUYER, job, JOB_SUCCEEDED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_a_buyer_behind_nat_is_off_from_submission_to_the_end),
        STORY(test_a_peer_that_keeps_for_nobody_refuses),
        STORY(test_a_buyer_takes_back_what_its_lost_keeper_had_not_done),
        STORY(test_a_cancellation_reaches_a_keeper_that_was_away),
        STORY(test_a_hand_over_from_a_dead_link_does_not_displace_the_live_one),
        STORY(test_a_keeper_that_moves_is_found_again),
        STORY(test_a_thousand_tasks_survive_fifty_kills),
        STORY(test_a_buyer_comes_back_for_ten_thousand_jobs),
        STORY(test_a_retry_overtakes_the_results_of_the_failure),
        STORY(test_a_retry_that_crosses_a_success_changes_nothing),
        STORY(test_a_cancellation_overtakes_a_retry),
        STORY(test_a_retry_from_a_dead_link_does_not_undo_a_cancellation),
        STORY(test_a_job_taken_back_during_its_hand_over_runs_once),
        STORY(test_a_keeper_that_comes_back_drops_what_was_taken_from_it),
        STORY(test_a_keeper_that_missed_the_last_word_is_told_again),
        STORY(test_a_dead_former_keeper_is_dialled_rarely_and_then_no_more),
        STORY(test_a_keeper_that_was_long_away_is_found_in_time),
        STORY(test_what_a_former_keeper_paid_unseen_is_booked_as_overspend),
        STORY(test_a_job_taken_back_between_pages_pays_no_task_twice),
        STORY(test_a_quorum_that_was_collected_in_part_is_not_completed_by_another),
        STORY(test_a_cancellation_that_never_got_through_holds_after_taking_back),
        STORY(test_so_does_one_that_the_keeper_confirmed_but_never_finished),
        STORY(test_a_seller_that_was_away_is_paid_for_a_job_that_was_cleared),
        STORY(test_a_buyer_books_no_receipt_beyond_its_budget),
        STORY(test_a_retry_by_another_member_reads_next_to_nothing),
        STORY(test_a_former_keeper_cannot_make_a_failing_task_run_for_ever),
        STORY(test_a_hand_over_under_another_jobs_id_is_ignored),
        STORY(test_a_former_keeper_cannot_make_the_buyers_offers_look_stale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
