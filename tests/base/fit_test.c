#include "base/fit.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* N processors that take T for a task have r_infinity = N / T, and n_half near N / 2. */
static void test_an_even_cluster_gives_hockneys_figures(void **state) {
    (void)state;
    enum { PROCESSORS = 16, ROUNDS = 5000, TASK_S = 40 };
    struct fit fit = {0};
    for (int round = 1; round <= ROUNDS; round++)
        for (int i = 0; i < PROCESSORS; i++)
            fit_add(&fit, round * TASK_S);
    double r_infinity, n_half;
    assert_true(fit_solve(&fit, &r_infinity, &n_half));
    assert_float_equal(r_infinity, (double)PROCESSORS / TASK_S, 1e-6);
    assert_float_equal(n_half, (PROCESSORS - 1) / 2.0, 1e-3);
}

static void test_a_long_wait_costs_no_accuracy(void **state) {
    (void)state;
    struct fit fit = {0};
    for (int i = 0; i < 1000; i++)
        fit_add(&fit, 1e7 + i * 1e-3);
    double r_infinity, n_half;
    assert_true(fit_solve(&fit, &r_infinity, &n_half));
    assert_float_equal(r_infinity, 1000, 0.01);
}

static void test_too_little_gives_no_fit(void **state) {
    (void)state;
    struct fit two = {0}, together = {0};
    double r_infinity, n_half;
    fit_add(&two, 1);
    fit_add(&two, 2);
    assert_false(fit_solve(&two, &r_infinity, &n_half));
    for (int i = 0; i < 8; i++)
        fit_add(&together, 5);
    assert_false(fit_solve(&together, &r_infinity, &n_half));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_even_cluster_gives_hockneys_figures),
        cmocka_unit_test(test_a_long_wait_costs_no_accuracy),
        cmocka_unit_test(test_too_little_gives_no_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
