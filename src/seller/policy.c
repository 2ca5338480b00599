#include "seller/policy.h"

#include <glib.h>

#define COOLDOWN_MIN_S 0.01
#define COOLDOWN_MAX_S (30.0 * DAY_US / SECOND_US)
#define PRIORITY_BOUND 1e300

double candidate_reward_per_cpu(const struct candidate *candidate) {
    return (double)candidate->terms->reward / MAX(candidate->terms->resources.cpus, 1);
}

int64_t candidate_run_us(const struct candidate *candidate) {
    int64_t mean_us = candidate->advert->mean_run_us;
    return mean_us > 0 ? mean_us : candidate->terms->time_limit_us;
}

static struct souk_seller seller_of(const struct seller_settings *settings) {
    return (struct souk_seller){
        .speed = seller_speed(settings),
        .price = settings->price_per_cpu_hour,
        .min_reward = settings->reward_per_cpu_hour_min,
        .cooldown_s = (double)settings->cooldown_us / SECOND_US,
        .slots = settings->slots,
        .cpus = settings->capacity.cpus,
    };
}

static struct souk_call call_of(const struct candidate *candidate) {
    const struct terms *terms = candidate->terms;
    const struct advert *advert = candidate->advert;
    return (struct souk_call){
        .reward = terms->reward,
        .run_s = (double)candidate_run_us(candidate) / SECOND_US,
        .age_s = (double)advert->age_us / SECOND_US,
        .time_left_s = (double)advert->time_left_us / SECOND_US,
        .buyer_share_s = candidate->buyer_share_s,
        .ram_bytes = terms->resources.ram_bytes,
        .cpus = MAX(terms->resources.cpus, 1),
        .gpus = terms->resources.gpus,
        .free_seats = advert->free_seats,
        .mac = terms->mac,
        .paid_results = terms_winners_max(terms),
    };
}

bool policy_accepts(const struct seller_settings *settings, const struct candidate *candidate) {
    if (settings->policy->accepts == NULL)
        return true;
    struct souk_seller seller = seller_of(settings);
    struct souk_call call = call_of(candidate);
    return settings->policy->accepts(&seller, &call);
}

double policy_priority(const struct seller_settings *settings, const struct candidate *candidate) {
    if (settings->policy->priority == NULL)
        return 0;
    struct souk_seller seller = seller_of(settings);
    struct souk_call call = call_of(candidate);
    double priority = settings->policy->priority(&seller, &call);
    return priority > -PRIORITY_BOUND ? MIN(priority, PRIORITY_BOUND) : -PRIORITY_BOUND;
}

uint32_t policy_runners_below(const struct seller_settings *settings,
                              const struct candidate *candidate) {
    if (settings->policy->competes == NULL)
        return candidate->terms->mac;
    struct souk_seller seller = seller_of(settings);
    struct souk_call call = call_of(candidate);
    uint32_t runners = 1;
    while (runners < call.mac && settings->policy->competes(&seller, &call, runners))
        runners++;
    return runners;
}

int64_t policy_cooldown_us(const struct seller_settings *settings, uint32_t empty_crawls) {
    if (settings->policy->cooldown_s == NULL)
        return settings->cooldown_us;
    struct souk_seller seller = seller_of(settings);
    double wait_s = settings->policy->cooldown_s(&seller, empty_crawls);
    return llround(fmin(fmax(wait_s, COOLDOWN_MIN_S), COOLDOWN_MAX_S) * SECOND_US);
}
