#include "tests/emulator/fixture.h"

#include <gsl/gsl_statistics_double.h>

enum { DRAWS = 200000 };

static void test_draws_have_the_mean_and_deviation_of_their_law(void **state) {
    (void)state;
    static const struct {
        const char *text;
        double mean, sd;
    } cases[] = {
        {"'1m30s'", 90, 0},
        {"{'distribution': 'constant', 'value': 7}", 7, 0},
        {"{'distribution': 'uniform', 'min': 2, 'max': 14}", 8, 3.4641},
        {"{'distribution': 'integer', 'min': 1, 'max': 6}", 3.5, 1.7078},
        {"{'distribution': 'Normal', 'mean': '5m', 'sd': 40}", 300, 40},
        {"{'distribution': 'normal', 'mean': 0, 'sd': 1}", 0.7979, 0.6028},
        {"{'distribution': 'exponential', 'mean': 3}", 3, 3},
        {"{'distribution': 'exponential', 'mean': 1, 'max': 1}", 0.4180, 0.2816},
        {"{'distribution': 'log-normal', 'mean': 10, 'sd': 4}", 10, 4},
        {"{'distribution': 'lognormal', 'mu': -1, 'sigma': 0.5}", 0.4169, 0.2222},
        {"{'distribution': 'weibull', 'shape': 2, 'scale': 10}", 8.8623, 4.6325},
        {"{'distribution': 'weibull', 'shape': 2, 'mean': 1}", 1, 0.5227},
        {"{'distribution': 'gamma', 'shape': 4, 'scale': 3}", 12, 6},
        {"{'distribution': 'pareto', 'shape': 10, 'scale': 9}", 10, 1.1180},
        {"{'distribution': 'hyper-exponential', 'means': [1, 5], 'weights': [3, 1]}", 2, 3.1623},
        {"{'distribution': 'choice', 'values': [1, 100, 3], 'weights': [1, 0, 1]}", 2, 1},
    };
    g_autofree double *draws = g_new(double, DRAWS);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf("{'x': %s}", cases[i].text);
        g_autoptr(json_t) json = json_of(text);
        struct section *root = section_new_root(json);
        struct distribution distribution = distribution_read(root, "x", UNIT_SECONDS, REQUIRED);
        assert_true(section_check(root, NULL));
        struct random random = random_stream(i, "test");
        for (size_t j = 0; j < DRAWS; j++)
            draws[j] = distribution_draw(&distribution, &random);
        double mean = gsl_stats_mean(draws, 1, DRAWS), sd = gsl_stats_sd(draws, 1, DRAWS);
        if (fabs(mean - cases[i].mean) > 0.01 * cases[i].sd + 1e-9 ||
            fabs(sd - cases[i].sd) > 0.02 * cases[i].sd + 1e-9)
            fail_msg("%s: mean %g and deviation %g", cases[i].text, mean, sd);
        section_free_root(root);
    }
}

static void test_neighbouring_streams_are_unrelated(void **state) {
    (void)state;
    g_autofree double *by_index = g_new(double, DRAWS);
    g_autofree double *by_seed = g_new(double, DRAWS);
    for (size_t i = 0; i < DRAWS; i++) {
        struct random branch = random_branch(random_stream(1, "a"), i),
                      seeded = random_stream(i, "a");
        by_index[i] = random_uniform(&branch);
        by_seed[i] = random_uniform(&seeded);
    }
    assert_near(gsl_stats_lag1_autocorrelation(by_index, 1, DRAWS), 0, 0.01);
    assert_near(gsl_stats_lag1_autocorrelation(by_seed, 1, DRAWS), 0, 0.01);
    assert_near(gsl_stats_mean(by_index, 1, DRAWS), 0.5, 0.003);
}

static void test_interval_is_students(void **state) {
    (void)state;
    struct estimate estimate = estimate_of((double[]){1, 2, 3, 4, 5}, 5);
    assert_near(estimate.mean, 3, 1e-12);
    assert_near(estimate.ci95, 2.776445 * sqrt(2.5 / 5), 1e-5);
    assert_true(isnan(estimate_of((double[]){1}, 1).ci95));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_draws_have_the_mean_and_deviation_of_their_law),
        cmocka_unit_test(test_neighbouring_streams_are_unrelated),
        cmocka_unit_test(test_interval_is_students),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
