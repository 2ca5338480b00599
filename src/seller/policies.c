/* The table of built-in policies, and the three simple ones. */
#include "seller/policy.h"

#include <glib.h>

/* Buyers get equal CPU time. Credits cost nothing to make, so paying more buys no more of it. */
static double fair_priority(const struct souk_seller *seller, const struct souk_call *call) {
    (void)seller;
    return -call->buyer_share_s;
}

static double reward_priority(const struct souk_seller *seller, const struct souk_call *call) {
    (void)seller;
    return call->reward / call->cpus;
}

static double age_priority(const struct souk_seller *seller, const struct souk_call *call) {
    (void)seller;
    return call->age_s;
}

const struct souk_policy fair_policy = {.name = "fair", .priority = fair_priority};
static const struct souk_policy best_paying_policy = {.name = "best-paying",
                                                      .priority = reward_priority};
static const struct souk_policy oldest_policy = {.name = "oldest", .priority = age_priority};

static const struct souk_policy *const policies[] = {
    &fair_policy,
    &best_paying_policy,
    &oldest_policy,
    &thrifty_policy,
};

const struct souk_policy *policy_named(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(policies); i++)
        if (g_ascii_strcasecmp(policies[i]->name, name) == 0)
            return policies[i];
    return NULL;
}

const char *policy_name_at(size_t index) {
    return index < G_N_ELEMENTS(policies) ? policies[index]->name : NULL;
}
