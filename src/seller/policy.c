#include "seller/policy.h"

#include <glib.h>

double candidate_reward_per_cpu(const struct candidate *candidate) {
    return (double)candidate->terms->reward / MAX(candidate->terms->resources.cpus, 1);
}

int64_t candidate_run_us(const struct candidate *candidate) {
    int64_t mean_us = candidate->advert->mean_run_us;
    return mean_us > 0 ? mean_us : candidate->terms->time_limit_us;
}
