#include "keeper/work_model.h"

#include <glib.h>
#include <math.h>

/* Before anything is known, runs are taken to differ by a factor of about two. */
#define PRIOR_VARIANCE 0.5
#define LATE_DEVIATIONS 3

enum { REMEMBERED = 64 };

void work_model_add(struct work_model *model, double work_us) {
    work_us = MAX(work_us, 1);
    model->count = MIN(model->count + 1, REMEMBERED);
    double weight = 1.0 / model->count, gap = log(work_us) - model->log_mean;
    model->log_mean += weight * gap;
    model->log_variance = (1 - weight) * (model->log_variance + weight * gap * gap);
    model->mean_work_us += weight * (work_us - model->mean_work_us);
    model->most_work_us = MAX(work_us, model->most_work_us * (1 - 1.0 / REMEMBERED));
}

struct work_model work_model_guess(int64_t work_us) {
    struct work_model model = {0};
    work_model_add(&model, (double)work_us);
    return model;
}

double work_model_variance(const struct work_model *model) {
    return model->log_variance + PRIOR_VARIANCE / model->count;
}

double work_model_late_us(const struct work_model *model) {
    return exp(model->log_mean + LATE_DEVIATIONS * sqrt(work_model_variance(model)));
}

/* The fitted tail is often heavier than the real one, so no task is expected to outlast the longest
 * so far. One that already has is expected to need as much again. */
double work_model_left_us(const struct work_model *model, double done_us) {
    double variance = work_model_variance(model), scale = sqrt(2 * variance);
    double gap = log(MAX(done_us, 1)) - model->log_mean;
    if (done_us >= model->most_work_us || erfc(gap / scale) == 0)
        return done_us;
    double mean_us =
        exp(model->log_mean + variance / 2) * erfc((gap - variance) / scale) / erfc(gap / scale);
    return MIN(mean_us, model->most_work_us) - done_us;
}
