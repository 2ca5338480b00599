/* What a keeper has seen of how long tasks take, and what it expects from that. Work is a run's
 * time multiplied by its seller's speed. It is taken to be lognormal, and old runs are forgotten.
 */
#pragma once

#include <stdint.h>

/* Zeroed, it is empty. */
struct work_model {
    uint32_t count;                /* Of the runs that it still reflects. */
    double log_mean, log_variance; /* Of their work in microseconds. */
    double mean_work_us, most_work_us;
};

void work_model_add(struct work_model *model, double work_us);
/* What a buyer's estimate says, as if it were one run. */
struct work_model work_model_guess(int64_t work_us);

/* For all of these, it is not empty. */

/* Of the logarithm of one more run's work. It is wide while there are few runs. */
double work_model_variance(const struct work_model *model);
/* The work that hardly any task exceeds. */
double work_model_late_us(const struct work_model *model);
/* The mean work that is left of a task that has had `done_us` and has not ended. */
double work_model_left_us(const struct work_model *model, double done_us);
