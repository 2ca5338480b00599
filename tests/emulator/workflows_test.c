#include "tests/emulator/fixture.h"

#define DIAMOND                                                                                    \
    "'classes': [{'name': 'split', 'arrivals': {'process': 'once', 'jobs': 2}, 'runtime': 10},"    \
    "{'name': 'left', 'after': 'split', 'runtime': 20, 'tasks': 3},"                               \
    "{'name': 'right', 'after': 'split', 'runtime': 50, 'memory': '2G'},"                          \
    "{'name': 'join', 'after': ['left', 'right'], 'runtime': 5}]"

static void test_a_workflow_takes_as_long_as_its_critical_path(void **state) {
    (void)state;
    static const struct {
        const char *scheduler;
        double margin_s;
    } cases[] = {{"dedicated", 0},
                 {"central", 0},
                 {"desktop-round-robin", 0},
                 {"avocloudy-random", 0},
                 {"market", 5}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) outcome =
            outcome_with("{'scheduler': '%s', 'hosts': {'count': 20}, 'avocloudy': {'queue': 1},"
                         "'network': {'latency_ms': 0}," DIAMOND "}",
                         cases[i].scheduler);
        assert_near(figure_at(outcome, "figures/tasks_done"), 12, 0);
        assert_near(figure_at(outcome, "metrics/left.makespan_s"), 30, cases[i].margin_s);
        assert_near(figure_at(outcome, "metrics/join.makespan_s"), 65, cases[i].margin_s);
    }
}

static void test_what_follows_a_failed_stage_fails_unrun(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_with("{'scheduler': 'central', 'hosts': {'memory': '1G'}," DIAMOND "}");
    assert_near(figure_at(outcome, "figures/tasks_refused"), 2, 0);
    assert_near(figure_at(outcome, "figures/tasks_failed"), 2, 0);
    assert_near(figure_at(outcome, "figures/runs_per_task"), 8 / 12.0, 1e-9);
}

/* Each hour a workflow of 100 minutes begins. Those of hours 3 to 10 are measured, and whole. */
static void test_a_workflow_is_measured_whole_or_not_at_all(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_with(
        "{'scheduler': 'central', 'duration': '10h', 'warmup': '150m', 'classes': ["
        "{'name': 'a', 'arrivals': {'process': 'periodic', 'every': '1h'}, 'runtime': '90m'},"
        "{'name': 'b', 'after': 'a', 'runtime': '10m'}]}");
    assert_near(figure_at(outcome, "figures/tasks_done"), 16, 0);
    assert_near(figure_at(outcome, "metrics/b.makespan_s"), 6000, 0);
}

#define MIB 1048576.0
#define PAIR                                                                                       \
    "'market': {'mac': 1}, 'classes': ["                                                           \
    "{'name': 'a', 'arrivals': {'process': 'once'}, 'tasks': 2, 'runtime': 60, 'temporary': "      \
    "'1M'},"                                                                                       \
    "{'name': 'b', 'after': 'a', 'runtime': 60, %s}]"

static void test_only_a_market_that_has_the_whole_workflow_spares_its_buyer(void **state) {
    (void)state;
    static const struct {
        const char *scheduler, *second_stage;
        double moved_mib, seller_mib;
    } cases[] = {
        {"central", "'tasks': 2", 4, 0},
        {"central", "'tasks': 1", 4, 0},
        {"market", "'tasks': 2", 0, 0},
        {"market", "'tasks': 1", 1, 1},
        {"market", "'tasks': 1, 'reward': 2", 4, 0},
        {"market", "'tasks': 1, 'deadline': '1h'", 4, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) outcome =
            outcome_with("{'scheduler': '%s', 'hosts': {'count': 2}," PAIR "}", cases[i].scheduler,
                         cases[i].second_stage);
        assert_near(figure_at(outcome, "figures/done_share"), 1, 0);
        assert_near(figure_at(outcome, "metrics/b.permanence_s"), 60, 5);
        assert_near(figure_at(outcome, "metrics/moved_bytes") / MIB, cases[i].moved_mib, 0.01);
        assert_near(figure_at(outcome, "metrics/seller_bytes") / MIB, cases[i].seller_mib, 0.01);
        assert_near(figure_at(outcome, "metrics/wasted_bytes"), 0, 0);
    }
    assert_refused("{'classes': {'temporary': '1M'}}", "no class comes \"after\"");
}

static void test_the_market_makes_lost_temporaries_again(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_with("{'hosts': [{'name': 'brief', 'count': 2, 'availability': {'lifetime': 90}},"
                     "{'name': 'late', 'count': 2, 'availability': {'joins': 100}}]," PAIR "}",
                     "'tasks': 2");
    assert_near(figure_at(outcome, "figures/tasks_done"), 4, 0);
    assert_near(figure_at(outcome, "metrics/remakes"), 2, 0);
}

static void test_the_market_skips_what_follows_a_failed_stage(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_with("{'hosts': {'count': 5}, 'market': {'conduct': 'fails'}," DIAMOND "}");
    assert_near(figure_at(outcome, "figures/tasks_failed"), 12, 0);
}

static void test_a_stage_may_follow_two_that_arrive_apart(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_with("{'hosts': {'count': 5}, 'classes': ["
                     "{'name': 'a', 'arrivals': {'process': 'once'}, 'runtime': 10},"
                     "{'name': 'b', 'arrivals': {'process': 'once', 'start': 100}, 'runtime': 10},"
                     "{'name': 'c', 'after': 'a', 'runtime': 10},"
                     "{'name': 'd', 'after': ['c', 'b'], 'runtime': 10}]}");
    assert_near(figure_at(outcome, "figures/tasks_done"), 4, 0);
    assert_near(figure_at(outcome, "metrics/d.makespan_s"), 120, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_workflow_takes_as_long_as_its_critical_path),
        cmocka_unit_test(test_what_follows_a_failed_stage_fails_unrun),
        cmocka_unit_test(test_a_workflow_is_measured_whole_or_not_at_all),
        cmocka_unit_test(test_only_a_market_that_has_the_whole_workflow_spares_its_buyer),
        cmocka_unit_test(test_the_market_makes_lost_temporaries_again),
        cmocka_unit_test(test_the_market_skips_what_follows_a_failed_stage),
        cmocka_unit_test(test_a_stage_may_follow_two_that_arrive_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
