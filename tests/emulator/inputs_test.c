/* What scenarios with inputs and outputs cost, in time and in bytes. */
#include "tests/emulator/fixture.h"

#define MIB (1024.0 * 1024)

#define ONCE(keys) "'classes': {'arrivals': {'process': 'once', 'start': 200}, " keys "}}"
#define LINKS "'buyers': {'bandwidth': '1M'}, 'network': {'latency_ms': 0.1},"

/* Each of two hosts gets the shared input once, though both of its cores ask at the same time. */
static void test_every_scheduler_counts_the_same_files(void **state) {
    (void)state;
    static const struct {
        const char *scheduler;
        double shared_copies;
    } cases[] = {
        {"market", 2}, {"central", 2}, {"desktop-round-robin", 2}, {"avocloudy-random", 8}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) outcome = outcome_with(
            "{'scheduler': '%s', 'market': {'mac': 1}, 'hosts': {'count': 2, 'cores': 2}," LINKS
                ONCE("'tasks': 8, 'shared_input': '16M', 'input': '2M', 'output': '1M'"),
            cases[i].scheduler);
        double inputs =
            figure_at(outcome, "metrics/keeper_bytes") + figure_at(outcome, "metrics/seller_bytes");
        double wasted = figure_at(outcome, "metrics/wasted_bytes");
        assert_near(inputs - wasted, (cases[i].shared_copies * 16 + 8 * 2) * MIB, 1);
        assert_near(figure_at(outcome, "metrics/moved_bytes") - inputs, 8 * MIB, 1);
        assert_near(wasted, 0, MIB);
    }
}

static void test_the_input_of_a_losing_run_is_waste(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_from("{'hosts': [{}, {'speed': 2}]," LINKS ONCE("'input': '8M'"), 1);
    assert_near(figure_at(outcome, "metrics/moved_bytes"), 16 * MIB, MIB);
    assert_near(figure_at(outcome, "metrics/wasted_bytes"), 8 * MIB, MIB);
}

/* The input crosses the buyer's link to the keeper, which passes it on as it comes. */
static void test_a_hand_over_takes_its_time(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_from(
        "{'hosts': {'count': 1}, 'network': {'latency_ms': 0.1}, 'market': {'keeper': 'servers'},"
        "'buyers': [{'name': 'laptops', 'bandwidth': '1M'}, {'name': 'servers', 'bandwidth': "
        "'4M'}]," ONCE("'buyers': 'laptops', 'input': '8M'"),
        1);
    assert_near(figure_at(outcome, "times/queue_s/mean"), 8, 0.3);
    assert_near(figure_at(outcome, "metrics/keeper_bytes"), 8 * MIB, 0);
    assert_near(figure_at(outcome, "metrics/moved_bytes"), 16 * MIB, 1000);
    assert_near(figure_at(outcome, "metrics/wasted_bytes"), 0, 0);
}

/* One copy takes 8 s. */
static json_t *fan_out(int sellers, const char *market) {
    return outcome_with("{'hosts': {'count': %d, 'bandwidth': '1M'}, 'market': {%s}," LINKS ONCE(
                            "'tasks': %d, 'shared_input': '8M'"),
                        sellers, market, sellers);
}

static void test_a_hundred_sellers_get_an_input_in_the_time_of_a_few_copies(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = fan_out(100, "");
    assert_true(figure_at(outcome, "metrics/job_queue_s") < 2.5 * 8);
}

static void test_sellers_give_no_more_than_their_upload_limit(void **state) {
    (void)state;
    g_autoptr(json_t) capped = fan_out(4, "'upload_limit': '100K'");
    double given =
        figure_at(capped, "metrics/seller_bytes") - figure_at(capped, "metrics/wasted_bytes");
    assert_true(given > 0 && given <= 4 * 100 * 1024 * figure_at(capped, "metrics/job_queue_s"));
    g_autoptr(json_t) off = fan_out(4, "'upload_limit': 0");
    assert_near(figure_at(off, "metrics/seller_bytes"), 0, 0);
    assert_near(figure_at(off, "metrics/job_queue_s"), 4 * 8, 0.3);
}

static double permanence_with_big_inputs(const char *scheduler, const char *market) {
    g_autoptr(json_t) outcome = outcome_with(
        "{'scheduler': '%s', 'duration': '40m', 'hosts': {'count': 40, 'bandwidth': '2M'},"
        "'buyers': {'bandwidth': '200K'}, 'market': {%s},"
        "'classes': {'arrivals': {'rate': 2}, 'runtime': {'distribution': 'exponential', 'mean': "
        "300},"
        "'redraw': false, 'input': '4M'}}",
        scheduler, market);
    return figure_at(outcome, "times/permanence_s/mean");
}

/* First seats load the buyer's link to 68%, so it could not carry extra seats' inputs as well. */
static void test_extra_seats_do_not_slow_big_inputs(void **state) {
    (void)state;
    double central_s = permanence_with_big_inputs("central", "");
    assert_true(permanence_with_big_inputs("market", "") < 1.15 * central_s);
    assert_true(permanence_with_big_inputs("market", "'upload_limit': 0") < 1.15 * central_s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_scheduler_counts_the_same_files),
        cmocka_unit_test(test_the_input_of_a_losing_run_is_waste),
        cmocka_unit_test(test_a_hand_over_takes_its_time),
        cmocka_unit_test(test_a_hundred_sellers_get_an_input_in_the_time_of_a_few_copies),
        cmocka_unit_test(test_sellers_give_no_more_than_their_upload_limit),
        cmocka_unit_test(test_extra_seats_do_not_slow_big_inputs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
