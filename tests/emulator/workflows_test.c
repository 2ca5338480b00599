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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_workflow_takes_as_long_as_its_critical_path),
        cmocka_unit_test(test_what_follows_a_failed_stage_fails_unrun),
        cmocka_unit_test(test_a_workflow_is_measured_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
