#include "tests/emulator/fixture.h"

#define MINUTE_TASKS "'runtime': {'distribution': 'exponential', 'mean': 60}"
#define NO_LATENCY "'network': {'latency_ms': 0}"

static const char *const policies[] = {"random", "cooperative", "reputation", "ants"};

/* Erlang's B formula for 4 servers at a load of 3. */
static void test_every_policy_agrees_with_m_m_c_c(void **state) {
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(policies); i++) {
        g_autoptr(json_t) outcome = outcome_with(
            "{'scheduler': 'avocloudy-%s', 'duration': '20d', 'hosts': {'count': 4}," NO_LATENCY ","
            "'avocloudy': {'queue': 1}, 'classes': {'arrivals': {'rate': 3}," MINUTE_TASKS "}}",
            policies[i]);
        assert_near(1 - figure_at(outcome, "figures/done_share"), 27.0 / 131, 0.007);
    }
}

/* With room for 3 at a load of 1/2, 1 task in 15 is refused and the others stay 11/7 minutes. */
static void test_a_node_agrees_with_m_m_1_k(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_with(
        "{'scheduler': 'avocloudy-random', 'duration': '100d', 'hosts': {'count': 1}," NO_LATENCY
        ","
        "'avocloudy': {'queue': 3}, 'classes': {'arrivals': {'rate': 0.5}," MINUTE_TASKS "}}");
    assert_near(figure_at(outcome, "metrics/refused_request_share"), 1.0 / 15, 0.004);
    assert_near(figure_at(outcome, "times/permanence_s/mean"), 60 * 11.0 / 7, 1.5);
}

/* Each takes (20 + 80 / 2) / 2 = 30 s, so three of the five can end within 100 s. At 45 s one is
 * done, one runs and one waits. */
static void test_a_node_accepts_what_amdahls_law_lets_it_finish(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_with(
        "{'scheduler': 'avocloudy-random', 'duration': 45, 'drain': 0," NO_LATENCY ","
        "'hosts': {'count': 1, 'cores': 2, 'speed': 2},"
        "'classes': {'arrivals': {'process': 'once'}, 'tasks': 5, 'runtime': 100, 'cores': 4,"
        "            'parallel_fraction': 0.8, 'deadline_factor': 1}}");
    assert_near(figure_at(outcome, "metrics/sojourn_s"), 30, 0);
    assert_near(figure_at(outcome, "metrics/hit_rate"), 0.6, 1e-9);
    assert_near(figure_at(outcome, "metrics/queued_rate"), 0.2, 1e-9);
    assert_near(figure_at(outcome, "metrics/refusal_rate"), 0.4, 1e-9);
}

/* No task can be in time, but an estimate that is over 6.5% short says so: one in four is. */
static void test_a_wrong_estimate_leads_to_a_miss(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_with(
        "{'scheduler': 'avocloudy-random', 'duration': '10d', 'hosts': {'count': 1}," NO_LATENCY ","
        "'classes': {'arrivals': {'process': 'periodic', 'every': 60}, 'runtime': 10,"
        "            'deadline_factor': 0.935}}");
    assert_near(figure_at(outcome, "metrics/miss_rate"), 0.25, 0.015);
    assert_near(figure_at(outcome, "metrics/hit_rate"), 0, 0);
}

/* 5,000 km take 25 ms. 75 MB take 8 s over a LAN's 75 Mbit/s, but 9.375 s over the Internet's 64.
 */
static void test_delay_comes_from_distance_and_size(void **state) {
    (void)state;
    for (int apart = 0; apart <= 1; apart++) {
        g_autoptr(json_t) outcome = outcome_with(
            "{'scheduler': 'avocloudy-random', 'buyers': {'link': 'lan', 'site': '%s'}," NO_LATENCY
            ","
            "'hosts': {'count': 1, 'link': 'gigabit', 'position': {'x_km': 3000, 'y_km': 4000}},"
            "'classes': {'arrivals': {'process': 'once'}, 'input': 75000000}}",
            apart ? "elsewhere" : "site");
        assert_near(figure_at(outcome, "times/queue_s/mean"), apart ? 9.4 : 8.025, 1e-6);
    }
}

/* The host's own task fits nowhere, which makes its miss rate 100%. */
static void test_a_cooperative_node_stops_helping_once_it_misses_too_much(void **state) {
    (void)state;
    for (int cooperative = 0; cooperative <= 1; cooperative++) {
        g_autoptr(json_t) outcome = outcome_with(
            "{'scheduler': 'avocloudy-%s', 'hosts': {'count': 1, 'memory': '1G'}, 'classes': ["
            "{'name': 'before', 'arrivals': {'process': 'once'}},"
            "{'name': 'own', 'buyers': 'hosts', 'arrivals': {'process': 'once', 'start': 1}, "
            "'memory': '2G'},"
            "{'name': 'after', 'arrivals': {'process': 'once', 'start': 2}}]}",
            policies[cooperative]);
        assert_near(figure_at(outcome, "metrics/before.done_share"), 1, 0);
        assert_near(figure_at(outcome, "metrics/after.done_share"), !cooperative, 0);
    }
}

static double requests_to_find_one_in_ten(const char *policy, const char *keys,
                                          double *done_share) {
    g_autoptr(json_t) outcome =
        outcome_with("{'scheduler': 'avocloudy-%s', 'duration': '5d', 'avocloudy': {%s},"
                     "'hosts': [{'count': 9, 'memory': '1G'}, {'memory': '2G'}],"
                     "'classes': {'arrivals': {'process': 'periodic', 'every': 60}, 'runtime': 1, "
                     "'memory': '2G'}}",
                     policy, keys);
    *done_share = figure_at(outcome, "figures/done_share");
    return figure_at(outcome, "metrics/requests_per_task");
}

/* At random, each of 8 others comes first half of the time, and the supernode, which is in the list
 * twice, two times in three. */
static void test_reputation_and_ants_learn_whom_to_ask(void **state) {
    (void)state;
    double done;
    assert_near(requests_to_find_one_in_ten("random", "", &done), 1 + 4 + 2.0 / 3, 0.12);
    assert_near(requests_to_find_one_in_ten("reputation", "", &done), 1, 0);
    assert_true(requests_to_find_one_in_ten("ants", "", &done) < 2);
    assert_near(done, 1, 0);
}

static void test_a_search_is_limited_and_supernodes_widen_it(void **state) {
    (void)state;
    double done;
    assert_near(requests_to_find_one_in_ten("random", "'attempts': 1", &done), 1, 0);
    assert_near(done, 1.0 / 11, 0.012);
    assert_near(requests_to_find_one_in_ten("random", "'neighbours': 0", &done), 1, 0);
    assert_near(done, 0, 0);
    requests_to_find_one_in_ten("random", "'neighbours': 0, 'referrals': 10", &done);
    assert_near(done, 1, 0);
}

/* The first host, the supernode, takes both tasks and goes at 5 s. The second has just joined. */
static void test_leaving_hands_tasks_back_and_dying_loses_them(void **state) {
    (void)state;
    static const struct {
        const char *going, *keys;
        double done;
    } cases[] = {
        {"'up': 5, 'down': 1000, 'starts_up': true", "", 2},
        {"'up': 5, 'down': 1000, 'starts_up': true", "'notice': false", 0},
        {"'lifetime': 5", "", 0},
        {"'lifetime': 5", "'resubmit': true, 'neighbours': 0", 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) outcome =
            outcome_with("{'scheduler': 'avocloudy-random', 'avocloudy': {%s}," NO_LATENCY ","
                         "'hosts': [{'availability': {%s}}, {'availability': {'joins': 4}}],"
                         "'classes': {'arrivals': {'process': 'once'}, 'tasks': 2, 'runtime': 10}}",
                         cases[i].keys, cases[i].going);
        assert_near(figure_at(outcome, "figures/tasks_done"), cases[i].done, 0);
        assert_near(figure_at(outcome, "figures/tasks_failed"), 2 - cases[i].done, 0);
        if (cases[i].done > 0)
            assert_near(figure_at(outcome, "metrics/job_permanence_s"), 25, 0);
    }
}

/* Ten cores hold two machines of four, and two steps of one. All is undone once the work ends. */
static void test_a_data_centre_follows_its_load(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_with("{'scheduler': 'avocloudy-random', 'duration': '2h'," NO_LATENCY ","
                     "'hosts': {'count': 1, 'cores': 10, 'avocloudy': {'queue': 1, 'data_centre': "
                     "{'vm_share': 0.4}}},"
                     "'classes': {'arrivals': {'process': 'periodic', 'every': 1, 'jobs': 3600}, "
                     "'runtime': 99.5}}");
    assert_near(figure_at(outcome, "metrics/vms_started"), 1, 0);
    assert_near(figure_at(outcome, "metrics/vms_resized"), 4, 0);
    assert_near(figure_at(outcome, "metrics/vms_stopped"), 1, 0);
    assert_near(figure_at(outcome, "figures/tasks_done"), 36 + 36, 0);
}

static void test_every_task_settles_amid_churn(void **state) {
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(policies); i++) {
        g_autoptr(json_t) outcome = outcome_with(
            "{'scheduler': 'avocloudy-%s', 'duration': '12h', 'avocloudy': {'neighbours': 4, "
            "'referrals': 2},"
            "'hosts': [{'name': 'desktops', 'count': 40, 'sites': 3, 'availability': {"
            "             'up': {'distribution': 'exponential', 'mean': 900}, 'down': 300}},"
            "          {'count': 2, 'sites': 3, 'cores': 8, 'avocloudy': {'data_centre': {}},"
            "           'availability': {'up': 3000, 'down': 500}}],"
            "'buyers': {'count': 5, 'sites': 3, 'availability': {'up': 600, 'down': 600}},"
            "'classes': [{'buyers': 'desktops', 'deadline': 600," MINUTE_TASKS "},"
            "            {'tasks': 3, 'deadline': 900," MINUTE_TASKS "}]}",
            policies[i]);
        assert_near(figure_at(outcome, "figures/tasks_unfinished"), 0, 0);
        assert_true(figure_at(outcome, "figures/runs_per_task") >
                    figure_at(outcome, "figures/done_share"));
        assert_true(figure_at(outcome, "metrics/hit_rate") > 0.5);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_policy_agrees_with_m_m_c_c),
        cmocka_unit_test(test_a_node_agrees_with_m_m_1_k),
        cmocka_unit_test(test_a_node_accepts_what_amdahls_law_lets_it_finish),
        cmocka_unit_test(test_a_wrong_estimate_leads_to_a_miss),
        cmocka_unit_test(test_delay_comes_from_distance_and_size),
        cmocka_unit_test(test_a_cooperative_node_stops_helping_once_it_misses_too_much),
        cmocka_unit_test(test_reputation_and_ants_learn_whom_to_ask),
        cmocka_unit_test(test_a_search_is_limited_and_supernodes_widen_it),
        cmocka_unit_test(test_leaving_hands_tasks_back_and_dying_loses_them),
        cmocka_unit_test(test_a_data_centre_follows_its_load),
        cmocka_unit_test(test_every_task_settles_amid_churn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
