/* Whether the seller would take a call at all, by its machine and its owner's settings. */
#include "seller/stall.h"

#include <inttypes.h>

#define BYTES_PER_MIB (1024.0 * 1024)

bool seller_is_open(const struct seller *seller) {
    const struct seller_settings *settings = seller->settings;
    bool in_hours = seller_in_hours(settings, seller->presence.minute_of_day);
    return settings->slots > 0 && in_hours && !seller->presence.paused &&
           !(settings->only_when_idle && seller->presence.owner_active);
}

G_GNUC_PRINTF(2, 3) static bool lacks(char reason[static REASON_SIZE], const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(reason, REASON_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static bool lacks_bytes(char reason[static REASON_SIZE], uint64_t bytes, const char *of) {
    double mib = (double)bytes / BYTES_PER_MIB;
    return lacks(reason, "%.6g %s of %s", mib < 1024 ? mib : mib / 1024, mib < 1024 ? "MiB" : "GiB",
                 of);
}

static bool machine_suffices(const struct seller_settings *settings, const struct terms *terms,
                             char reason[static REASON_SIZE]) {
    const struct resources *needs = &terms->resources;
    const struct resources *has = settings->brokers ? &settings->largest_run : &settings->capacity;
    if (needs->cpus > has->cpus)
        return lacks(reason, "%u cpus", needs->cpus);
    if (needs->gpus > has->gpus)
        return lacks(reason, "%u GPU%s", needs->gpus, needs->gpus == 1 ? "" : "s");
    if (needs->ram_bytes > has->ram_bytes)
        return lacks_bytes(reason, needs->ram_bytes, "RAM");
    if (needs->storage_bytes > has->storage_bytes)
        return lacks_bytes(reason, needs->storage_bytes, "storage");
    if (terms->network && !settings->allow_network)
        return lacks(reason, "network access for jobs (--allow-network)");
    return requirements_met(settings->vocabulary, settings->machine, terms->requirements, reason);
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

bool seller_accepts(const struct seller *seller, const struct call *call,
                    const struct advert *advert, char reason[static REASON_SIZE]) {
    const struct seller_settings *settings = seller->settings;
    if (!serves(seller, &call->buyer))
        return lacks(reason, "this buyer among those it serves");
    if (account_in_default(seller, &call->buyer))
        return lacks(reason, "trust in this buyer, which paid with a false receipt");
    if (!machine_suffices(settings, &call->terms, reason))
        return false;
    if (!pays_enough(settings, &(struct prospect){.terms = &call->terms, .advert = advert}))
        return lacks(reason, "a price this low (it asks %g credits a CPU hour)",
                     settings->reward_per_cpu_hour_min);
    if (advert->time_left_us > 0 && advert->mean_run_us > advert->time_left_us)
        return lacks(reason, "time to finish before the deadline");
    if (account_credit_left(seller, call, false) == 0)
        return lacks(reason, "credit left for this buyer (its debt cap is %" PRIu64 ")",
                     settings->debt_max);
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
