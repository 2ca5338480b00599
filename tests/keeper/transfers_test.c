/* What a buyer is told of the inputs that sellers fetch. */
#include "job/wait_text.h"
#include "tests/simulation/story.h"

enum { MIB = 1 << 20, TICKETS_MAX = 64 };

/* Inputs that take minutes to reach a seller. */
static struct id submit_slow_job(struct testbed *bed, struct terms terms) {
    bed->nodes[FIRST_SELLER].bytes_per_s = bed->nodes[FIRST_SELLER + 1].bytes_per_s = 1e5;
    testbed_start(bed);
    terms.package_bytes = 3e7;
    terms.estimate_us = HOUR_US;
    struct id job = testbed_submit(bed, BUYER, KEEPER, terms);
    testbed_wait(bed, MINUTE_US);
    return job;
}

/* As the seller's driver would. Only its run takes any notice. */
static void report(struct testbed *bed, uint32_t seller, struct transfer_report figures) {
    for (ticket number = 1; number < TICKETS_MAX; number++) {
        peer_on_transfer(node_enter(&bed->nodes[seller]), number, &figures);
        node_leave(&bed->nodes[seller]);
    }
}

static struct transfer_report inputs(uint64_t done_mib) {
    return (struct transfer_report){TRANSFER_INPUTS_TO_SELLER, 0, done_mib * MIB, 30 * MIB, MIB};
}

static bool says(const struct testbed *bed, const struct id *job, const char *words) {
    struct transfer_report told = peer_transfer(bed->nodes[BUYER].peer, job);
    g_autofree char *text = told.stage == TRANSFER_NONE ? NULL : transfer_wait_text(&told);
    return g_strcmp0(text, words) == 0;
}

#define assert_says(bed, job, words) assert_within(bed, 2 * SECOND_US, says(bed, &(job), words))

static void test_of_several_tasks_the_slowest_is_shown(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    struct id job = submit_slow_job(bed, (struct terms){.task_count = 2});
    uint64_t sequence = testbed_progress(bed, KEEPER, &job).sequence;
    report(bed, FIRST_SELLER, inputs(20));
    report(bed, FIRST_SELLER + 1, inputs(10));
    assert_says(
        bed, job,
        "2 tasks wait for their input files; the slowest has 10 MiB of 30 MiB, 1 MiB/s, 20s left");
    report(bed, FIRST_SELLER + 1, (struct transfer_report){.stage = TRANSFER_INPUTS_TO_SELLER});
    assert_says(
        bed, job,
        "2 tasks wait for their input files; the slowest has 20 MiB of 30 MiB, 1 MiB/s, 10s left");
    report(bed, FIRST_SELLER + 1, (struct transfer_report){.stage = TRANSFER_NONE});
    assert_says(bed, job, "a task waits for its input files: 20 MiB of 30 MiB, 1 MiB/s, 10s left");
    assert_int_equal(testbed_progress(bed, KEEPER, &job).sequence,
                     sequence); /* Nothing is saved. */
    assert_within(bed, 10 * MINUTE_US, testbed_running(bed) == 2);
    assert_says(bed, job, NULL);
}

static void test_of_one_tasks_seats_the_nearest_is_shown(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    struct id job = submit_slow_job(bed, (struct terms){.mac = 2});
    report(bed, FIRST_SELLER, inputs(1));
    assert_says(bed, job, "a task waits for its input files: 1 MiB of 30 MiB, 1 MiB/s, 29s left");
    report(bed, FIRST_SELLER + 1, inputs(25));
    assert_says(bed, job, "a task waits for its input files: 25 MiB of 30 MiB, 1 MiB/s, 5s left");
    testbed_set_presence(bed, FIRST_SELLER + 1, (struct presence){.paused = true});
    assert_says(bed, job, "a task waits for its input files: 1 MiB of 30 MiB, 1 MiB/s, 29s left");
}

static void test_a_sellers_figures_are_kept_within_range(void **state) {
    struct testbed *bed = story_market(state, MODE_ADAPTIVE, 2);
    struct id job = submit_slow_job(bed, (struct terms){0});
    static const struct {
        struct transfer_report sent;
        const char *words;
    } cases[] = {
        {{TRANSFER_INPUTS_TO_SELLER, 9, UINT64_MAX, MIB, 1},
         "a task waits for its input files: 1 MiB of 1 MiB"},
        {{TRANSFER_INPUTS_TO_SELLER, 0, 0, UINT64_MAX, 1},
         "a task waits for its input files: 0 B of 1 PiB, 1 B/s"},
        {{TRANSFER_INPUTS_TO_SELLER, 0, UINT64_MAX, 0, UINT64_MAX},
         "a task waits for its input files: 1 PiB, 1 PiB/s"},
        {{TRANSFER_RESULTS_TO_KEEPER, 0, 1, 2, 3}, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        report(bed, FIRST_SELLER, cases[i].sent);
        report(bed, FIRST_SELLER + 1, cases[i].sent);
        if (!testbed_until(bed, says(bed, &job, cases[i].words), 2 * SECOND_US))
            fail_msg("case %zu", i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(test_of_several_tasks_the_slowest_is_shown),
        STORY(test_of_one_tasks_seats_the_nearest_is_shown),
        STORY(test_a_sellers_figures_are_kept_within_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
