/* The table of policies, and the three plain ones. */
#include "seller/policy.h"
#include "seller/settings.h"

#include <glib.h>

/* Until a buyer has had about this much, its reward counts for more than its share. */
#define SHARE_FLOOR_S 10.0

double prospect_reward_per_cpu(const struct prospect *prospect) {
    return (double)prospect->terms->reward / MAX(prospect->terms->resources.cpus, 1);
}

int64_t prospect_run_us(const struct prospect *prospect) {
    int64_t mean_us = prospect->advert->mean_run_us;
    return mean_us > 0 ? mean_us : prospect->terms->time_limit_us;
}

/* The best-paying call goes first, and over time buyers get shares in proportion to what they pay,
 * so nobody starves: not even one that pays nothing. */
static double fair_appeal(const struct prospect *prospect) {
    return (prospect_reward_per_cpu(prospect) + 0.1) / (prospect->buyer_share_s + SHARE_FLOOR_S);
}

static double age_appeal(const struct prospect *prospect) {
    return (double)prospect->advert->age_us;
}

static const struct policy fair_policy = {.name = "fair", .appeal = fair_appeal};
static const struct policy best_paying_policy = {.name = "best-paying",
                                                 .appeal = prospect_reward_per_cpu};
static const struct policy oldest_policy = {.name = "oldest", .appeal = age_appeal};

static const struct policy *const policies[] = {
    &fair_policy,
    &best_paying_policy,
    &oldest_policy,
    &thrifty_policy,
};

const struct policy *policy_named(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(policies); i++)
        if (g_ascii_strcasecmp(policies[i]->name, name) == 0)
            return policies[i];
    return NULL;
}

const char *policy_name_at(size_t index) {
    return index < G_N_ELEMENTS(policies) ? policies[index]->name : NULL;
}
