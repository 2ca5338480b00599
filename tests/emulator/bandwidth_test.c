#include "emulator/model/bandwidth.h"
#include "tests/emulator/fixture.h"

struct rig {
    struct events events;
    struct pipe pipes[3];
    double rates[3];
};

struct timed_flow {
    struct flow flow;
    double ended_s;
};

static void note_end(void *owner) {
    struct timed_flow *timed = owner;
    timed->ended_s = seconds_of(timed->flow.events->now_us);
}

/* From the first pipe into another. */
static bool start(struct rig *rig, struct timed_flow *timed, size_t to, double bytes, bool spare) {
    *timed = (struct timed_flow){{.events = &rig->events, .ended = note_end, .owner = timed}, NAN};
    timed->flow.legs[0] =
        (struct flow_leg){.pipe = &rig->pipes[0], .bytes_per_s = rig->rates[0], .spare = spare};
    timed->flow.legs[1] = (struct flow_leg){.pipe = &rig->pipes[to], .bytes_per_s = rig->rates[to]};
    return flow_start(&timed->flow, bytes);
}

static void run_out(struct rig *rig) {
    events_run(&rig->events, NEVER_US);
    for (size_t i = 0; i < G_N_ELEMENTS(rig->pipes); i++)
        pipe_clear(&rig->pipes[i]);
    events_clear(&rig->events);
}

static void test_two_flows_from_one_sender(void **state) {
    (void)state;
    static const struct {
        double rates[3], bytes[2];
        size_t second_to;
        bool first_is_spare;
        double ends_s[2], margin_s;
    } cases[] = {
        /* They share the sender, and then the receiver. */
        {{1e6, INFINITY, INFINITY}, {1e6, 3e6}, 2, false, {2, 4}, 1e-5},
        {{INFINITY, 1e6, INFINITY}, {1e6, 3e6}, 1, false, {2, 4}, 1e-5},
        /* A spare one waits. */
        {{1e6, INFINITY, INFINITY}, {1e6, 3e6}, 2, true, {4, 3}, 1e-5},
        /* A slow receiver takes a tenth of the sender, and the other gets the rest. */
        {{1e7, 1e6, 1e7}, {1e8, 9e8}, 2, false, {100, 100}, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct rig rig = {0};
        memcpy(rig.rates, cases[i].rates, sizeof rig.rates);
        struct timed_flow flows[2];
        assert_true(start(&rig, &flows[0], 1, cases[i].bytes[0], cases[i].first_is_spare));
        assert_true(start(&rig, &flows[1], cases[i].second_to, cases[i].bytes[1], false));
        run_out(&rig);
        assert_near(flows[0].ended_s, cases[i].ends_s[0], cases[i].margin_s);
        assert_near(flows[1].ended_s, cases[i].ends_s[1], cases[i].margin_s);
    }
}

static void test_a_stopped_flow_says_what_is_left_and_frees_its_share(void **state) {
    (void)state;
    struct rig rig = {.rates = {1e6, 1e7, 1e7}};
    struct timed_flow stopped, other;
    start(&rig, &stopped, 1, 8e6, false);
    start(&rig, &other, 2, 8e6, false);
    events_run(&rig.events, 6 * SECOND_US);
    assert_near(flow_stop(&stopped.flow), 5e6, 10);
    run_out(&rig);
    assert_true(isnan(stopped.ended_s));
    assert_near(other.ended_s, 11, 1e-4);
}

static void test_nothing_waits_without_a_limit_or_without_bytes(void **state) {
    (void)state;
    struct rig rig = {.rates = {INFINITY, INFINITY, 1}};
    struct timed_flow timed;
    assert_false(start(&rig, &timed, 1, 1e9, false));
    assert_false(start(&rig, &timed, 2, 0, false));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_two_flows_from_one_sender),
        cmocka_unit_test(test_a_stopped_flow_says_what_is_left_and_frees_its_share),
        cmocka_unit_test(test_nothing_waits_without_a_limit_or_without_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
