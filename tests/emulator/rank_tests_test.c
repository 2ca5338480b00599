#include "emulator/study/rank_tests.h"
#include "tests/emulator/fixture.h"

/* Hollander and Wolfe's 22 players, who each round first base in three ways. */
static void test_friedman_agrees_with_a_published_example(void **state) {
    (void)state;
    static const double times[] = {
        5.40, 5.50, 5.55, 5.85, 5.70, 5.75, 5.20, 5.60, 5.50, 5.55, 5.50, 5.40, 5.90, 5.85,
        5.70, 5.45, 5.55, 5.60, 5.40, 5.40, 5.35, 5.45, 5.50, 5.35, 5.25, 5.15, 5.00, 5.85,
        5.80, 5.70, 5.25, 5.20, 5.10, 5.65, 5.55, 5.45, 5.60, 5.35, 5.45, 5.05, 5.00, 4.95,
        5.50, 5.50, 5.40, 5.45, 5.55, 5.50, 5.55, 5.55, 5.35, 5.45, 5.50, 5.55, 5.50, 5.45,
        5.25, 5.65, 5.60, 5.40, 5.70, 5.65, 5.55, 6.30, 6.30, 6.25};
    double ranks[3];
    struct friedman test = friedman_test(times, 22, 3, ranks);
    assert_near(test.chi_squared, 11.143, 5e-4);
    assert_near(test.p, 0.003805, 5e-7);
    assert_near(ranks[0] * 22, 53, 1e-9);
    assert_near(ranks[2] * 22, 32, 1e-9);
}

static void test_wilcoxon_agrees_with_published_examples(void **state) {
    (void)state;
    /* Darwin's maize, as Fisher analysed it. */
    static const double heights[] = {6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75};
    struct wilcoxon test = wilcoxon_test(heights, G_N_ELEMENTS(heights));
    assert_near(test.negative, 24, 0);
    assert_near(test.p, 0.041259765625, 1e-12);

    /* Hollander and Wolfe's depression scores, whose one-sided p is 0.01953. */
    static const double scores[] = {1.83 - 0.878, 0.50 - 0.647, 1.62 - 0.598,
                                    2.48 - 2.05,  1.68 - 1.06,  1.88 - 1.29,
                                    1.55 - 1.06,  3.06 - 3.14,  1.30 - 1.29};
    test = wilcoxon_test(scores, G_N_ELEMENTS(scores));
    assert_near(test.positive, 40, 0);
    assert_near(test.p / 2, 0.01953, 5e-6);
    assert_near(bonferroni(test.p, 3), 60.0 / 512, 1e-12);
    assert_near(bonferroni(test.p, 30), 1, 0);
}

/* When all differences have one size it is the sign test, whose answer is binomial. */
static void test_ties_and_zeros(void **state) {
    (void)state;
    static const double few[] = {0.3 - 0.2, 0.1, 0, 0.8 - 0.7, -0.1, 0.1, 0.1};
    assert_near(wilcoxon_test(few, G_N_ELEMENTS(few)).p, 2 * 7.0 / 64, 1e-12);
    double many[60], ranks[3];
    for (size_t i = 0; i < G_N_ELEMENTS(many); i++)
        many[i] = i < 40 ? 1 : -1;
    assert_near(wilcoxon_test(many, G_N_ELEMENTS(many)).p, erfc((305 - 0.5) / (30.5 * sqrt(30))),
                1e-9);
    static const double same[6] = {0};
    assert_near(wilcoxon_test(same, 6).p, 1, 0);
    assert_near(friedman_test(same, 2, 3, ranks).p, 1, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_friedman_agrees_with_a_published_example),
        cmocka_unit_test(test_wilcoxon_agrees_with_published_examples),
        cmocka_unit_test(test_ties_and_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
