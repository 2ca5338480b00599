/* Asks the seller's policy (souk/policy.h), and makes whatever it answers safe to use. The daemon
 * and the emulator run the same policies. Their drivers load those that are not built in. */
#pragma once

#include "market/offer.h"
#include "seller/settings.h"

#include <souk/policy.h>

/* A call that the seller could ask for. */
struct candidate {
    const struct terms *terms;
    const struct advert *advert;
    double buyer_share_s; /* How much more CPU time the call's buyer has had here than others. */
};

bool policy_accepts(const struct seller_settings *settings, const struct candidate *candidate);
/* It is finite, and so is the difference of two. */
double policy_priority(const struct seller_settings *settings, const struct candidate *candidate);
/* The seller joins only tasks with fewer runners than this. */
uint32_t policy_runners_below(const struct seller_settings *settings,
                              const struct candidate *candidate);
int64_t policy_cooldown_us(const struct seller_settings *settings, uint32_t empty_crawls);

/* Credits for one result, for each core that it takes. */
double candidate_reward_per_cpu(const struct candidate *candidate);
/* How long a run is expected to take; 0 if nothing says. */
int64_t candidate_run_us(const struct candidate *candidate);

extern const struct souk_policy fair_policy, thrifty_policy;
