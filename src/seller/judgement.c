/* Whether the seller would take a call at all, by its machine and its owner's settings. */
#include "seller/stall.h"

bool seller_is_open(const struct seller *seller) {
    const struct seller_settings *settings = seller->settings;
    bool in_hours = seller_in_hours(settings, seller->presence.minute_of_day);
    return settings->slots > 0 && in_hours && !seller->presence.paused &&
           !(settings->only_when_idle && seller->presence.owner_active);
}

static bool lacks(struct lack *lack, enum lack_kind kind, uint64_t amount) {
    *lack = (struct lack){kind, amount};
    return false;
}

static bool machine_suffices(const struct seller_settings *settings, const struct terms *terms,
                             struct lack *lack) {
    const struct resources *needs = &terms->resources;
    const struct resources *has = settings->brokers ? &settings->largest_run : &settings->capacity;
    if (needs->cpus > has->cpus)
        return lacks(lack, LACK_CPUS, 0);
    if (needs->gpus > has->gpus)
        return lacks(lack, LACK_GPUS, 0);
    if (needs->ram_bytes > has->ram_bytes)
        return lacks(lack, LACK_RAM, 0);
    if (needs->storage_bytes > has->storage_bytes)
        return lacks(lack, LACK_STORAGE, 0);
    if (terms->network && !settings->allow_network)
        return lacks(lack, LACK_NETWORK, 0);
    size_t unmet;
    return requirements_met(settings->vocabulary, settings->machine, terms->requirements, &unmet) ||
           lacks(lack, LACK_REQUIREMENT, unmet);
}

/* A call of unknown length is tried: its first result then tells every seller. */
static bool pays_enough(const struct seller_settings *settings, const struct prospect *prospect) {
    double hours = (double)prospect_run_us(prospect) / HOUR_US;
    return settings->reward_per_cpu_hour_min == 0 ||
           (prospect->terms->reward > 0 &&
            prospect_reward_per_cpu(prospect) >= settings->reward_per_cpu_hour_min * hours);
}

static bool serves(const struct seller *seller, const struct public_key *buyer) {
    const struct seller_settings *settings = seller->settings;
    struct id id = {0};
    if (settings->buyer_count > 0)
        id = env_peer_id(seller->env, buyer);
    return settings->only_listed == id_listed(&id, settings->buyers, settings->buyer_count);
}

bool seller_accepts(const struct seller *seller, const struct public_key *keeper,
                    const struct call *call, const struct advert *advert, struct lack *lack) {
    const struct seller_settings *settings = seller->settings;
    if (!serves(seller, &call->buyer))
        return lacks(lack, LACK_PERMISSION, 0);
    if (account_in_default(seller, keeper))
        return lacks(lack, LACK_TRUST, 0);
    if (!machine_suffices(settings, &call->terms, lack))
        return false;
    if (!pays_enough(settings, &(struct prospect){.terms = &call->terms, .advert = advert}))
        return lacks(lack, LACK_PRICE,
                     (uint64_t)MIN(settings->reward_per_cpu_hour_min * 1e6, 1e19));
    if (advert->time_left_us > 0 && advert->mean_run_us > advert->time_left_us)
        return lacks(lack, LACK_TIME, 0);
    if (account_credit_left(seller, call, false) == 0)
        return lacks(lack, LACK_CREDIT, settings->debt_max);
    return true;
}

struct prospect seller_prospect(const struct seller *seller, const struct lead *lead) {
    return (struct prospect){&lead->call->terms, &lead->advert,
                             account_share_s(seller, &lead->call->buyer)};
}

uint32_t seller_runners_below(const struct seller *seller, const struct lead *lead) {
    const struct policy *policy = seller->settings->policy;
    if (!seller->settings->extra_seats)
        return 1;
    if (policy->competes == NULL)
        return lead->call->terms.mac;
    struct prospect prospect = seller_prospect(seller, lead);
    uint32_t runners = 1;
    while (runners < lead->call->terms.mac && policy->competes(&prospect, runners))
        runners++;
    return runners;
}
