/* What a seller's owner decides. */
#pragma once

#include "base/env.h"
#include "market/requirements.h"

struct souk_policy;

struct seller_settings {
    uint32_t slots;            /* The most runs at once; 0 sells nothing. */
    struct resources capacity; /* Shared by all runs. */
    /* A broker passes its runs to a cluster's queue. They outlive the peer, which after a restart
     * asks its driver to start them again. `largest_run` is what one node of the cluster has. */
    bool brokers;
    struct resources largest_run;
    const struct vocabulary *vocabulary;
    const struct machine *machine;
    bool allow_network;
    double speed; /* Of one core, as in market/speed.h. */
    int64_t cooldown_us;

    const struct souk_policy *policy; /* From policy_named, or loaded by the driver. */
    double price_per_cpu_hour; /* What the machine costs its owner. Only a policy reads it. */
    double reward_per_cpu_hour_min;
    uint64_t debt_max; /* What one buyer may owe; 0 for no cap. */
    bool extra_seats;  /* Whether to compete on a task that has a runner. */
    bool only_listed;  /* Whether `buyers` are the only ones served, or are banned. */
    const struct id *buyers;
    size_t buyer_count;
    uint32_t from_minute, until_minute; /* Selling hours, in minutes of the day; equal for all. */
    bool only_when_idle;
    bool suspends; /* When the hours or the owner take the machine back, runs freeze and do not
                      stop. */

    /* Both are off in the paper's market. */
    bool next_seat;      /* Keeps links and offers, instead of taking one task a crawl. */
    bool fewest_runners; /* Prefers, and yields to, emptier tasks, whatever the policy says. */
};

/* A seller that states none counts as 1. */
static inline double seller_speed(const struct seller_settings *settings) {
    return settings->speed > 0 ? settings->speed : 1;
}

static inline bool seller_in_hours(const struct seller_settings *settings, uint32_t minute) {
    uint32_t from = settings->from_minute, until = settings->until_minute;
    return from < until ? minute >= from && minute < until : minute >= from || minute < until;
}

/* What the driver observes of the machine and its owner. */
struct presence {
    bool paused;   /* Every seat is released. */
    bool draining; /* No new seats, but runs go on. */
    bool owner_active;
    uint32_t minute_of_day;
};

/* The built-in policies. NULL for an unknown name, or past the last. */
const struct souk_policy *policy_named(const char *name);
const char *policy_name_at(size_t index);

static inline const struct resources *seller_largest_run(const struct seller_settings *settings) {
    return settings->brokers ? &settings->largest_run : &settings->capacity;
}
