/* The host, workload and statistics models, through the two reference schedulers. */
#include "emulator/model/statistics.h"
#include "tests/emulator/fixture.h"

/* Erlang's C formula for 4 servers at a load of 3: 27/53 of tasks wait, for 60 s on average. */
static void test_central_queue_agrees_with_m_m_c(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_from(
        "{'scheduler': 'central', 'duration': '100d', 'hosts': {'count': 2, 'cores': 2},"
        "'classes': {'arrivals': {'rate': 3},"
        "'runtime': {'distribution': 'exponential', 'mean': 60}}}",
        1);
    double waiting = 27.0 / 53;
    assert_true(json_is_true(json_object_get(outcome, "stable")));
    assert_near(figure_at(outcome, "times/queue_s/mean"), 60 * waiting, 1.5);
    assert_near(figure_at(outcome, "times/queue_s/p95"), 60 * log(waiting / 0.05), 7);
    assert_near(figure_at(outcome, "times/execution_s/p50"), 60 * log(2), 0.5);
    assert_near(figure_at(outcome, "times/permanence_s/mean"), 60 + 60 * waiting, 1.5);
    assert_near(figure_at(outcome, "figures/utilisation"), 0.75, 0.005);
    assert_near(figure_at(outcome, "figures/jobs_done"), 3 * 60 * 24 * 90, 2000);
}

/* The first two inputs share the buyer's link. The slow host runs one task from 4 s to 24 s. The
 * fast one runs three, each with 1 s of output after it: from 4 to 9, 12 to 17 and 20 to 25 s. */
static void test_a_schedule_worked_by_hand(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_from("{'scheduler': 'central', 'buyers': {'bandwidth': '1M'},"
                     "'hosts': [{'name': 'slow'}, {'name': 'fast', 'speed': 4, 'price': 3600}],"
                     "'classes': {'arrivals': {'process': 'once'}, 'tasks': 4, 'runtime': 20,"
                     "'input': '2M', 'output': '1M', 'reward': 5}}",
                     1);
    assert_near(figure_at(outcome, "times/queue_s/mean"), (4 + 4 + 12 + 20) / 4.0, 1e-9);
    assert_near(figure_at(outcome, "times/execution_s/mean"), 35 / 4.0, 1e-9);
    assert_near(figure_at(outcome, "times/permanence_s/mean"), (25 + 10 + 18 + 26) / 4.0, 1e-9);
    assert_near(figure_at(outcome, "times/permanence_s/p50"), 18, 0);
    assert_near(figure_at(outcome, "metrics/job_permanence_s"), 26, 0);
    assert_near(figure_at(outcome, "metrics/job_queue_s"), 20, 0);
    assert_near(figure_at(outcome, "figures/utilisation"), 35 / 52.0, 1e-9);
    assert_near(figure_at(outcome, "figures/cost"), 15, 1e-9);
    assert_near(figure_at(outcome, "figures/income_gini"), 0.25, 1e-9);
    assert_near(figure_at(outcome, "metrics/fast.income"), 15, 0);
    assert_near(figure_at(outcome, "figures/reference_s"), 20, 0);
}

/* Up for 30 s and down for 10: the second 20 s task loses 10 s of work and starts again at 40 s. */
static void test_a_host_that_goes_down_wastes_its_run(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_from(
        "{'scheduler': 'central',"
        "'hosts': {'count': 1, 'availability': {'up': 30, 'down': 10, 'starts_up': true}},"
        "'classes': {'arrivals': {'process': 'once', 'jobs': 2}, 'runtime': 20}}",
        1);
    assert_near(figure_at(outcome, "times/queue_s/mean"), 20, 1e-9);
    assert_near(figure_at(outcome, "figures/wasted_share"), 0.2, 1e-9);
    assert_near(figure_at(outcome, "figures/runs_per_task"), 1.5, 0);
    assert_near(figure_at(outcome, "figures/utilisation"), 1, 1e-9);
}

/* SETI@home's hosts: a mean of 10.3 hours up, and of 31.8 down, most of it in rare long spells. */
static void test_long_tails_do_not_bias_the_start(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_from("{'scheduler': 'dedicated', 'hosts': {'count': 20000, 'availability': {"
                     "'up': {'distribution': 'weibull', 'shape': 0.393, 'scale': '2.964h'},"
                     "'down': {'distribution': 'lognormal', 'mu': 7.6027, 'sigma': 2.844}}}}",
                     1);
    assert_near(figure_at(outcome, "metrics/availability"), 10.3 / (10.3 + 31.8), 0.01);
}

static void test_hosts_are_up_in_proportion_from_the_start(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_from(
        "{'scheduler': 'dedicated', 'duration': '2h', 'hosts': {'count': 10000, 'availability':"
        "{'up': {'distribution': 'gamma', 'shape': 3, 'mean': '3h'}, 'down': '1h'}}}",
        1);
    json_t *series = json_object_get(json_object_get(outcome, "series"), "up_cores"), *value;
    size_t i;
    assert_int_equal(json_array_size(json_object_get(series, "y")), 201);
    json_array_foreach(json_object_get(series, "y"), i, value)
        assert_near(figure_of(value), 7500, 200);
}

static void test_arrival_processes_give_their_counts(void **state) {
    (void)state;
    static const struct {
        const char *arrivals;
        double jobs;
    } cases[] = {
        {"'process': 'periodic', 'every': '10m'", 55}, /* From 1 h to 10 h, both included. */
        {"'process': 'periodic', 'rate': 1, 'start': '9h'", 61},
        {"'process': 'bursts', 'every': '2h', 'size': 7", 35},
        {"'process': 'once', 'jobs': 12", 12},
        {"'process': 'poisson', 'rate': 10, 'jobs': 100", 100},
        {"'process': 'none'", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf(
            "{'scheduler': 'dedicated', 'duration': '10h', 'classes': {'arrivals': {%s}}}",
            cases[i].arrivals);
        g_autoptr(json_t) outcome = outcome_from(text, 1);
        if (figure_at(outcome, "figures/jobs_done") != cases[i].jobs)
            fail_msg("%s: %g jobs", cases[i].arrivals, figure_at(outcome, "figures/jobs_done"));
    }
}

#define VARIED_WORK "'classes': {'runtime': {'distribution': 'exponential', 'mean': 300}}"

static void test_all_schedulers_meet_the_same_work(void **state) {
    (void)state;
    g_autoptr(json_t) alone = outcome_from("{'scheduler': 'dedicated'," VARIED_WORK "}", 7);
    const char *crowded = "{'scheduler': 'central', 'hosts': {'count': 30}," VARIED_WORK "}";
    g_autoptr(json_t) queued = outcome_from(crowded, 7);
    g_autoptr(json_t) again = outcome_from(crowded, 7);
    g_autoptr(json_t) other = outcome_from(crowded, 8);
    assert_true(json_equal(queued, again));
    assert_false(json_equal(queued, other));
    assert_true(figure_at(queued, "times/queue_s/mean") > 1);
    assert_near(figure_at(queued, "times/execution_s/mean"),
                figure_at(alone, "times/permanence_s/mean"), 0);
    assert_near(figure_at(queued, "figures/reference_s"),
                figure_at(alone, "times/permanence_s/mean"), 1e-6);
}

static void test_overload_is_unstable_and_heavy_load_is_not(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 10; seed++) {
        g_autoptr(json_t) over =
            outcome_from("{'scheduler': 'central', 'hosts': {'count': 21}}", seed);
        g_autoptr(json_t) heavy =
            outcome_from("{'scheduler': 'central', 'hosts': {'count': 28}}", seed);
        assert_true(json_is_false(json_object_get(over, "stable")));
        assert_true(isnan(figure_at(over, "times/permanence_s/mean")));
        assert_true(json_is_true(json_object_get(heavy, "stable")));
    }
}

#define LONG_AND_SHORT                                                                             \
    "'scheduler': 'dedicated', 'duration': 100, 'warmup': 0, 'classes': ["                         \
    "{'name': 'long', 'arrivals': {'process': 'once'}, 'runtime': 1000},"                          \
    "{'name': 'short', 'arrivals': {'process': 'once'}, 'runtime': 10}]"

static void test_unfinished_tasks_never_flatter_a_mean(void **state) {
    (void)state;
    g_autoptr(json_t) followed = outcome_from("{" LONG_AND_SHORT "}", 1);
    assert_near(figure_at(followed, "times/permanence_s/mean"), 505, 0);
    g_autoptr(json_t) cut = outcome_from("{'drain': 0," LONG_AND_SHORT "}", 1);
    assert_near(figure_at(cut, "figures/tasks_unfinished"), 1, 0);
    assert_true(isnan(figure_at(cut, "times/permanence_s/mean")));
    assert_true(isnan(figure_at(cut, "times/execution_s/mean")));
    assert_near(figure_at(cut, "metrics/short.permanence_s"), 10, 0);
}

static void test_a_task_longer_than_any_up_time_is_given_up(void **state) {
    (void)state;
    g_autoptr(json_t) outcome = outcome_from(
        "{'scheduler': 'central', 'hosts': {'count': 1, 'availability': {'up': 50, 'down': 10}},"
        "'classes': {'arrivals': {'process': 'once'}, 'runtime': 60}}",
        1);
    assert_near(figure_at(outcome, "figures/tasks_unfinished"), 1, 0);
    assert_near(figure_at(outcome, "figures/runs_per_task"), 12 * 60 + 100, 20);
    assert_near(figure_at(outcome, "figures/wasted_share"), 1, 0);
}

static void test_tasks_that_cannot_be_done_are_counted_by_cause(void **state) {
    (void)state;
    g_autoptr(json_t) outcome =
        outcome_from("{'scheduler': 'central', 'hosts': {'count': 1, 'memory': '1G'}, 'classes': ["
                     "{'arrivals': {'process': 'once', 'jobs': 5}, 'runtime': 10, 'deadline': 25},"
                     "{'arrivals': {'process': 'once'}, 'memory': '2G'}]}",
                     1);
    assert_near(figure_at(outcome, "figures/tasks_done"), 2, 0);
    assert_near(figure_at(outcome, "figures/tasks_expired"), 3, 0);
    assert_near(figure_at(outcome, "figures/tasks_refused"), 1, 0);
}

static void test_the_network_and_its_messages(void **state) {
    (void)state;
    struct scenario *scenario =
        scenario_of("{'scheduler': 'dedicated', 'duration': 100, 'warmup': 50, 'hosts': {'count': "
                    "4, 'sites': 2},"
                    "'network': {'latency_ms': {'distribution': 'uniform', 'min': 20, 'max': 80},"
                    "'site_latency_ms': 1, 'loss': '10%'}}");
    struct replication *replication = replication_new(scenario, 1);
    struct world *world = replication_world(replication);
    assert_int_equal(hosts_latency_us(world, 0, 2), 1000);
    assert_in_range(hosts_latency_us(world, 0, 1), 20000, 80000);
    assert_int_equal(hosts_latency_us(world, 0, 1), hosts_latency_us(world, 1, 0));
    assert_int_not_equal(hosts_latency_us(world, 0, 1), hosts_latency_us(world, 0, 3));
    int lost = 0;
    for (int i = 0; i < 10000; i++)
        lost += hosts_lose_datagram(world);
    assert_in_range(lost, 900, 1100);
    statistics_message(world, 0, 1);
    events_run(&world->events, 60 * SECOND_US);
    statistics_message(world, 0, 4);
    statistics_message(world, 4, 1);
    statistics_lookups(world, 2, 7);
    g_autoptr(json_t) outcome = replication_run(replication, NULL);
    assert_near(figure_at(outcome, "figures/messages"), 3, 0);
    assert_near(figure_at(outcome, "figures/busiest_peer_messages_per_s"), 2 / 50.0, 0);
    assert_near(figure_at(outcome, "figures/busiest_seller_messages_per_s"), 1 / 50.0, 0);
    assert_near(figure_at(outcome, "figures/lookup_hops"), 3.5, 0);
    replication_free(replication);
    scenario_free(scenario);
}

static void test_a_bad_scenario_is_told_its_key_and_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"'durration': 5", "durration: unknown key; did you mean \"duration\"?"},
        {"'hosts': [{}, {'cores': -1}]", "hosts.1.cores: expected a number of 0 or more, not -1"},
        {"'hosts': {'count': 2.5}", "hosts.count: expected a whole number from 0"},
        {"'hosts': {'count': 0}", "hosts: there must be at least one"},
        {"'hosts': 300", "hosts: expected an object"},
        {"'hosts': [{'name': 'a'}, {'name': 'a'}]", "hosts.1.name: \"a\" is used twice"},
        {"'hosts': {'availability': {'up': 5}}", "hosts.availability.down: missing"},
        {"'classes': {'runtime': {'distribution': 'gauss'}}",
         "classes.runtime.distribution: expected one of"},
        {"'classes': {'runtime': {'distribution': 'normal', 'maen': 1}}",
         "classes.runtime.mean: missing"},
        {"'classes': {'arrivals': {'rate': 0}}", "classes.arrivals.rate: must be above 0"},
        {"'classes': {'arrivals': {'rate': 1e9}}", "classes.arrivals: one run can have at most"},
        {"'classes': {'buyers': 'nobody'}", "classes.buyers: no group"},
        {"'network': {'loss': 5}", "network.loss: expected a share from 0 to 1"},
        {"'warmup': '13h'", "warmup: must be shorter than the duration"},
        {"'duration': 'soon'", "duration: expected seconds, or a duration"},
        {"'central': {'resubmit': 'yes'}", "central.resubmit: expected true or false"},
        {"'hosts': {'central': {}}", "hosts.central: unknown key"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf("{'scheduler': 'central', %s}", cases[i][0]);
        g_autoptr(json_t) json = json_of(text);
        g_autoptr(GError) error = NULL;
        assert_null(scenario_read(json, schedulers, &error));
        if (!g_str_has_prefix(error->message, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error->message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_central_queue_agrees_with_m_m_c),
        cmocka_unit_test(test_a_schedule_worked_by_hand),
        cmocka_unit_test(test_a_host_that_goes_down_wastes_its_run),
        cmocka_unit_test(test_long_tails_do_not_bias_the_start),
        cmocka_unit_test(test_hosts_are_up_in_proportion_from_the_start),
        cmocka_unit_test(test_arrival_processes_give_their_counts),
        cmocka_unit_test(test_all_schedulers_meet_the_same_work),
        cmocka_unit_test(test_overload_is_unstable_and_heavy_load_is_not),
        cmocka_unit_test(test_unfinished_tasks_never_flatter_a_mean),
        cmocka_unit_test(test_a_task_longer_than_any_up_time_is_given_up),
        cmocka_unit_test(test_tasks_that_cannot_be_done_are_counted_by_cause),
        cmocka_unit_test(test_the_network_and_its_messages),
        cmocka_unit_test(test_a_bad_scenario_is_told_its_key_and_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
