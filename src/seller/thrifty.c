/* An example policy, for a seller that pays for its own electricity: it wants credits for each
 * second that it runs, enters only races that it has a fair chance in, and asks around less often
 * while the market is quiet. */
#include "seller/policy.h"

enum { RIVALS_MAX = 1, COOLDOWN_DOUBLINGS_MAX = 3 };

static double credits_per_second(const struct prospect *prospect) {
    int64_t run_us = prospect_run_us(prospect);
    return prospect_reward_per_cpu(prospect) * SECOND_US / (double)(run_us > 0 ? run_us : HOUR_US);
}

static bool has_fair_chance(const struct prospect *prospect, uint32_t runners) {
    return prospect->terms->award == AWARD_ALL || runners <= RIVALS_MAX;
}

static int64_t backed_off_cooldown_us(int64_t setting_us, uint32_t fruitless) {
    return setting_us << (fruitless < COOLDOWN_DOUBLINGS_MAX ? fruitless : COOLDOWN_DOUBLINGS_MAX);
}

const struct policy thrifty_policy = {
    .name = "thrifty",
    .appeal = credits_per_second,
    .competes = has_fair_chance,
    .cooldown_us = backed_off_cooldown_us,
};
