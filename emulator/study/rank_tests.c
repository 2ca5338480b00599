#include "emulator/study/rank_tests.h"

#include <glib.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>

static gboolean are_tied(double low, double high) {
    return high - low <= 1e-9 * fabs(high);
}

/* Replaces each value by its rank. */
static void rank(double *values, size_t count) {
    size_t *order = g_new(size_t, count);
    gsl_sort_index(order, values, 1, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && are_tied(values[order[first]], values[order[end]]))
            end++;
        for (size_t i = first; i < end; i++)
            values[order[i]] = (double)(first + 1 + end) / 2;
    }
    g_free(order);
}

struct friedman friedman_test(const double *values, size_t blocks, size_t treatments,
                              double *mean_ranks) {
    double *ranks = g_memdup2(values, blocks * treatments * sizeof *values);
    for (size_t block = 0; block < blocks; block++)
        rank(ranks + block * treatments, treatments);
    double middle = (double)(treatments + 1) / 2, between = 0, within = 0;
    for (size_t i = 0; i < treatments; i++) {
        double excess = 0;
        for (size_t block = 0; block < blocks; block++) {
            double deviation = ranks[block * treatments + i] - middle;
            excess += deviation;
            within += deviation * deviation;
        }
        between += excess * excess;
        mean_ranks[i] = middle + excess / (double)blocks;
    }
    g_free(ranks);
    double freedom = (double)treatments - 1;
    double chi_squared = within > 0 ? freedom * between / within : 0;
    return (struct friedman){chi_squared, gsl_cdf_chisq_Q(chi_squared, freedom)};
}

/* The chance that the ranks, each included with probability 1/2, add up to `sum` or less. It counts
 * in halves, because tied ranks can end in .5. */
static double exact_tail(const double *ranks, size_t count, double sum) {
    double chances[WILCOXON_EXACT_MAX * (WILCOXON_EXACT_MAX + 1) / 2 + 1] = {1}, tail = 0;
    size_t limit = (size_t)(2 * sum);
    for (size_t i = 0; i < count; i++) {
        size_t step = (size_t)(2 * ranks[i]);
        for (size_t total = limit + 1; total-- > 0;)
            chances[total] = (chances[total] + (total >= step ? chances[total - step] : 0)) / 2;
    }
    for (size_t total = 0; total <= limit; total++)
        tail += chances[total];
    return tail;
}

static double normal_tail(const double *ranks, size_t count, double sum) {
    double mean = 0, variance = 0;
    for (size_t i = 0; i < count; i++) {
        mean += ranks[i] / 2;
        variance += ranks[i] * ranks[i] / 4;
    }
    return gsl_cdf_gaussian_P(sum + 0.5 - mean, sqrt(variance));
}

struct wilcoxon wilcoxon_test(const double *differences, size_t count) {
    double *ranks = g_new0(double, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (differences[i] != 0)
            ranks[kept++] = fabs(differences[i]);
    rank(ranks, kept);
    struct wilcoxon test = {0};
    for (size_t i = 0, next = 0; i < count; i++)
        if (differences[i] != 0)
            *(differences[i] > 0 ? &test.positive : &test.negative) += ranks[next++];
    double lesser = fmin(test.positive, test.negative);
    test.p =
        fmin(1, 2 * (kept <= WILCOXON_EXACT_MAX ? exact_tail : normal_tail)(ranks, kept, lesser));
    g_free(ranks);
    return test;
}

double bonferroni(double p, size_t tests) {
    return fmin(1, p * (double)tests);
}
