#include "emulator/model/job.h"
#include "tests/emulator/fixture.h"

/* Machines of speed 2, 1, 2, 1, 2, 1 take a task each. Host a is too slow for the large ones, and
 * the hosts have room for speeds that add up to 2, 8 and 4. */
static void test_each_rule_places_machines_as_worked_by_hand(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"first-fit", "bababb"},
                                           {"least-used", "bacbba"},
                                           {"most-vms", "bbbbba"},
                                           {"fewest-vms", "bacabc"},
                                           {"round-robin", "bcbcbc"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf(
            "{'scheduler': 'desktop-%s', 'classes': {'arrivals': {'process': 'once'}, 'tasks': 6},"
            "'hosts': [{'cores': 2}, {'cores': 4, 'speed': 2}, {'cores': 2, 'speed': 2}],"
            "'desktop': {'vms': 6, 'sizes': [{'speed': 2}, {'speed': 1}]}}",
            cases[i][0]);
        struct scenario *scenario = scenario_of(text);
        struct replication *replication = replication_new(scenario, 1);
        struct world *world = replication_world(replication);
        json_decref(replication_run(replication, NULL));
        const struct work_job *job = world->jobs->pdata[0];
        char hosts[7] = "";
        for (size_t task = 0; task < 6; task++)
            hosts[task] = (char)('a' + job->tasks[task].winner);
        assert_string_equal(hosts, cases[i][1]);
        replication_free(replication);
        scenario_free(scenario);
    }
}

/* The machine runs one task from 2 to 12 s and loses the next at 15 s. It is back at 17 s. */
static void test_a_failure_loses_the_task_and_moves_the_machine(void **state) {
    (void)state;
    for (int resubmit = 0; resubmit <= 1; resubmit++) {
        g_autoptr(json_t) outcome = outcome_with(
            "{'scheduler': 'desktop-first-fit', 'desktop': {'vms': 1, 'boot': 2, 'resubmit': %s},"
            "'hosts': [{'availability': {'lifetime': 15}},"
            "          {'cores': 2, 'watts': {'idle': 100, 'busy': 200}}],"
            "'classes': {'arrivals': {'process': 'once'}, 'tasks': 3, 'runtime': 10}}",
            resubmit ? "true" : "false");
        double on_second_s = resubmit ? 20 : 10;
        assert_near(figure_at(outcome, "figures/tasks_done"), 2 + resubmit, 0);
        assert_near(figure_at(outcome, "times/permanence_s/p99"), 17 + on_second_s, 0);
        assert_near(figure_at(outcome, "figures/wasted_share"), 3 / (13 + on_second_s), 1e-9);
        assert_near(figure_at(outcome, "metrics/energy_kwh") * 3.6e6, 150 * on_second_s, 1e-6);
        assert_near(figure_at(outcome, "metrics/vm_restarts"), 1, 0);
    }
}

/* The host has memory for one machine, and joins at 100 s. The second task is too large for any. */
static void test_machines_wait_for_room(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_with(
        "{'scheduler': 'desktop-most-vms', 'desktop': {'vms': 3, 'sizes': {'memory': '3G'}},"
        "'hosts': {'count': 1, 'cores': 4, 'memory': '4G', 'availability': {'joins': 100}},"
        "'classes': [{'arrivals': {'process': 'once'}, 'tasks': 2, 'runtime': 10},"
        "            {'arrivals': {'process': 'once'}, 'memory': '4G'}]}");
    assert_near(figure_at(outcome, "times/queue_s/mean"), 105, 0);
    assert_near(figure_at(outcome, "figures/tasks_refused"), 1, 0);
    assert_near(figure_at(outcome, "metrics/vms_without_host"), 2, 0);
}

/* Hosts that fail at random have no memory, so a task survives with the same chance anywhere. */
static void test_throughput_is_the_chance_of_surviving_a_task(void **state) {
    (void)state;
    static const char *const rules[] = {"first-fit", "least-used", "most-vms", "fewest-vms",
                                        "round-robin"};
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        g_autoptr(json_t) outcome =
            outcome_with("{'scheduler': 'desktop-%s', 'duration': '200d', 'desktop': {'vms': 30},"
                         "'hosts': {'count': 25, 'cores': 2, 'availability': {'down': '1h',"
                         "          'up': {'distribution': 'exponential', 'mean': '10h'}}},"
                         "'classes': {'arrivals': {'every': '10m'}, 'runtime': '2h'}}",
                         rules[i]);
        assert_near(figure_at(outcome, "figures/done_share"), exp(-0.2), 0.012);
        assert_near(figure_at(outcome, "metrics/hourly_failure_share"), 0.1, 0.004);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_rule_places_machines_as_worked_by_hand),
        cmocka_unit_test(test_a_failure_loses_the_task_and_moves_the_machine),
        cmocka_unit_test(test_machines_wait_for_room),
        cmocka_unit_test(test_throughput_is_the_chance_of_surviving_a_task),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
