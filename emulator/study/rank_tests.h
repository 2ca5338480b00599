/* Tests of whether paired samples differ, which assume no distribution. Values that agree to nine
 * digits are tied, and share the mean of their ranks. */
#pragma once

#include <stddef.h>

enum { WILCOXON_EXACT_MAX = 50 };

struct friedman {
    double chi_squared; /* Corrected for ties; it has `treatments` - 1 degrees of freedom. */
    double p;
};

/* `values` has a row of `treatments` for each block. Fills `mean_ranks`, where the least value has
 * rank 1. */
struct friedman friedman_test(const double *values, size_t blocks, size_t treatments,
                              double *mean_ranks);

struct wilcoxon {
    double positive, negative; /* The sums of the ranks of the differences with each sign. */
    double p;                  /* Two-sided. */
};

/* The signed-rank test. Differences of 0 are left out. Up to WILCOXON_EXACT_MAX others, `p` is
 * exact; beyond, it is the normal approximation with a correction for continuity. */
struct wilcoxon wilcoxon_test(const double *differences, size_t count);

/* A p-value that holds for any of so many tests together. */
double bonferroni(double p, size_t tests);
