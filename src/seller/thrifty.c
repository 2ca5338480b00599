/* An example policy, for a seller that pays for its own electricity: it prefers the most credits
 * for each second that it runs, competes only where it has a fair chance to win, and crawls less
 * often while the market is quiet. */
#include "seller/policy.h"

enum { RIVALS_MAX = 1, COOLDOWN_DOUBLINGS_MAX = 3 };

static double credits_per_second(const struct candidate *candidate) {
    int64_t run_us = candidate_run_us(candidate);
    return candidate_reward_per_cpu(candidate) * SECOND_US /
           (double)(run_us > 0 ? run_us : HOUR_US);
}

static bool has_fair_chance(const struct candidate *candidate, uint32_t runners) {
    return candidate->terms->award == AWARD_ALL || runners <= RIVALS_MAX;
}

static int64_t backed_off_cooldown_us(int64_t setting_us, uint32_t empty_crawls) {
    return setting_us << (empty_crawls < COOLDOWN_DOUBLINGS_MAX ? empty_crawls
                                                                : COOLDOWN_DOUBLINGS_MAX);
}

const struct policy thrifty_policy = {
    .name = "thrifty",
    .priority = credits_per_second,
    .competes = has_fair_chance,
    .cooldown_us = backed_off_cooldown_us,
};
