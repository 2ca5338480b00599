/* Statistics of samples: a mean with its confidence interval, and a test for a growing queue. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* NAN stands for "no value". */
struct estimate {
    double mean;
    double ci95; /* Half the width of Student's 95% interval. */
};

/* From independent values. The interval needs two. */
struct estimate estimate_of(const double *values, size_t count);
/* The method of batch means, for a time series whose neighbouring values are correlated: the means
 * of 20 consecutive batches are treated as independent. */
struct estimate estimate_in_batches(const double *values, size_t count);

/* Whether a backlog, sampled at even steps while `arrived` tasks came, grows without bound. */
bool backlog_is_growing(const double *backlogs, size_t count, double arrived);

/* In JSON, null stands for "no value", and a whole number has no decimal point. */
json_t *json_figure(double value);
double figure_of(const json_t *json);
/* {"mean", "ci95"}, or null if there is no mean. */
json_t *json_estimate(struct estimate estimate);
