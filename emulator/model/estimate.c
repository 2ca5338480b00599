#include "emulator/model/estimate.h"

#include <glib.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_fit.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

enum { BATCHES = 20, GROWTH_TASKS_MIN = 5, GROWTH_DEVIATIONS_MIN = 4 };
#define GROWTH_SHARE_MIN 0.01

struct estimate estimate_of(const double *values, size_t count) {
    struct estimate estimate = {count > 0 ? gsl_stats_mean(values, 1, count) : NAN, NAN};
    if (count > 1)
        estimate.ci95 = gsl_cdf_tdist_Pinv(0.975, (double)count - 1) *
                        gsl_stats_sd(values, 1, count) / sqrt((double)count);
    return estimate;
}

struct estimate estimate_in_batches(const double *values, size_t count) {
    if (count < BATCHES)
        return estimate_of(values, count);
    double means[BATCHES];
    for (size_t i = 0; i < BATCHES; i++) {
        size_t first = i * count / BATCHES, end = (i + 1) * count / BATCHES;
        means[i] = gsl_stats_mean(values + first, 1, end - first);
    }
    return (struct estimate){gsl_stats_mean(values, 1, count), estimate_of(means, BATCHES).ci95};
}

/* A stable queue, however long, keeps coming back down. A backlog counts as growing if it stays
 * above its early level throughout the last quarter, and its linear trend is large compared with
 * both the arrivals and the deviation about that trend. */
bool backlog_is_growing(const double *backlogs, size_t count, double arrived) {
    size_t quarter = count / 4;
    if (quarter == 0 || gsl_stats_min(backlogs + count - quarter, 1, quarter) <=
                            gsl_stats_mean(backlogs, 1, quarter))
        return false;
    double *steps = g_new(double, count);
    for (size_t i = 0; i < count; i++)
        steps[i] = (double)i;
    double intercept, slope, covariances[3], squares;
    gsl_fit_linear(steps, 1, backlogs, 1, count, &intercept, &slope, &covariances[0],
                   &covariances[1], &covariances[2], &squares);
    g_free(steps);
    double growth = slope * (double)(count - 1), deviation = sqrt(squares / (double)count);
    return growth >= GROWTH_TASKS_MIN && growth > GROWTH_SHARE_MIN * arrived &&
           growth > GROWTH_DEVIATIONS_MIN * deviation;
}

json_t *json_figure(double value) {
    if (fabs(value) < 0x1p53 && value == floor(value))
        return json_integer((json_int_t)value);
    return isfinite(value) ? json_real(value) : json_null();
}

double figure_of(const json_t *json) {
    return json_is_number(json) ? json_number_value(json) : NAN;
}

json_t *json_estimate(struct estimate estimate) {
    if (!isfinite(estimate.mean))
        return json_null();
    return json_pack("{soso}", "mean", json_figure(estimate.mean), "ci95",
                     json_figure(estimate.ci95));
}
