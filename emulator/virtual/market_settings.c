#include "emulator/virtual/market_settings.h"

#include "emulator/virtual/policy_files.h"
#include "job/award.h"

#include <souk/policy.h>

enum { REAL_JOINS_HOSTS_MAX = 200 };
#define DEFAULT_COMMIT_US MILLISECOND_US

static const char *const modes[] = {[MODE_ADAPTIVE] = "adaptive", [MODE_CLASSIC] = "classic", NULL};
static const char *const conducts[] = {"honest", "lies", "colludes", "stalls", "fails", NULL};
static const char *const absences[] = {"off", "crash", "sleep", "suspend", "stop", NULL};

static void read_flag(struct section *section, const char *key, bool *flag) {
    *flag = section_flag(section, key, *flag);
}

/* What all peers of a market must agree on. */
static struct peer_settings read_protocol(struct section *own, enum market_mode mode) {
    struct peer_settings peer = peer_default_settings(mode);
    peer.dht.k = section_integer(own, "k", 1, DHT_K_MAX, peer.dht.k);
    peer.dht.alpha = section_integer(own, "alpha", 1, DHT_K_MAX, peer.dht.alpha);
    read_flag(own, "watch", &peer.discovery.watch);
    read_flag(own, "shards", &peer.discovery.shards);
    read_flag(own, "stop_losers", &peer.keeper.stop_losers);
    read_flag(own, "refill", &peer.keeper.refill);
    read_flag(own, "next_seat", &peer.keeper.next_seat);
    read_flag(own, "fewest_runners", &peer.seller.fewest_runners);
    peer.seller.next_seat = peer.keeper.next_seat;
    return peer;
}

static const struct souk_policy *read_policy(struct section *section,
                                             const struct souk_policy *fallback) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (size_t i = 0; policy_files_at(i); i++)
        g_ptr_array_add(names, (void *)policy_files_at(i)->name);
    g_ptr_array_add(names, NULL);
    int choice = section_choice(section, "policy", (const char *const *)names->pdata, -1);
    return choice < 0 ? fallback : policy_files_at(choice);
}

static int64_t read_wait_us(struct section *section, const char *key, int64_t fallback_us) {
    return microseconds_of(section_positive(section, key, UNIT_SECONDS, seconds_of(fallback_us)));
}

static void read_min_reward(struct section *section, struct market_group *group) {
    const json_t *given = section_json(section, "min_reward");
    if (!given)
        return;
    group->asks_its_price = g_strcmp0(json_string_value(given), "price") == 0;
    if (!group->asks_its_price)
        group->peer.seller.reward_per_cpu_hour_min =
            section_number(section, "min_reward", UNIT_NUMBER, 0);
}

static struct market_group read_group(struct section *section, struct market_group group) {
    struct seller_settings *seller = &group.peer.seller;
    seller->cooldown_us = read_wait_us(section, "cooldown", seller->cooldown_us);
    seller->policy = read_policy(section, seller->policy);
    seller->debt_max = section_integer(section, "debt_max", 0, INT64_MAX, seller->debt_max);
    read_flag(section, "extra_seats", &seller->extra_seats);
    group.peer.keeper.lease_us = read_wait_us(section, "lease", group.peer.keeper.lease_us);
    group.claimed_speed =
        section_number(section, "claimed_speed", UNIT_NUMBER, group.claimed_speed);
    read_min_reward(section, &group);
    group.conduct = section_choice(section, "conduct", conducts, group.conduct);
    group.absence = section_choice(section, "absence", absences, group.absence);
    seller->only_when_idle = group.absence >= ABSENCE_SUSPEND;
    seller->suspends = group.absence == ABSENCE_SUSPEND;
    group.commit_us = section_duration_us(section, "commit", group.commit_us);
    group.upload_bytes_per_s =
        section_number(section, "upload_limit", UNIT_BYTES, group.upload_bytes_per_s);
    group.peer.swarm.uploads = group.upload_bytes_per_s > 0;
    read_flag(section, "pays", &group.pays);
    read_flag(section, "nat", &group.behind_nat);
    return group;
}

static const struct host_group *read_keepers(const struct scenario *scenario,
                                             struct section *section,
                                             const struct host_group *fallback) {
    const char *name = section_text(section, "keeper", NULL);
    for (uint32_t i = 0; name && i < scenario->group_count; i++)
        if (g_str_equal(scenario->groups[i].name, name) && scenario->groups[i].count > 0)
            return &scenario->groups[i];
    if (name)
        section_fail(section, "keeper", "no group of hosts is named \"%s\"", name);
    return fallback;
}

static void read_award(struct section *section, struct terms *terms) {
    const char *award = section_text(section, "award", NULL);
    g_autoptr(GError) error = NULL;
    if (award && !award_from_text(award, &terms->award, &terms->award_count, &error))
        section_fail(section, "award", "%s", error->message);
}

static void read_checkpoints(struct section *section, struct market_class *class) {
    class->checkpoint_every_us =
        section_duration_us(section, "checkpoint_every", class->checkpoint_every_us);
    class->terms.checkpoints = class->checkpoint_every_us > 0;
    if (class->terms.checkpoints && class->checkpoint_every_us < SECOND_US)
        section_fail(section, "checkpoint_every", "give at least a second, or 0 for none");
    class->checkpoint_bytes =
        section_number(section, "checkpoint_size", UNIT_BYTES, class->checkpoint_bytes);
    if (class->checkpoint_bytes > BLOB_BYTES_MAX)
        section_fail(section, "checkpoint_size", "a checkpoint has at most 4 TiB");
}

/* It stays 0 if it is not given, or is "auto". */
static void read_mac(struct section *section, struct terms *terms) {
    const json_t *given = section_json(section, "mac");
    if (json_is_string(given) && g_ascii_strcasecmp(json_string_value(given), "auto") == 0) {
        terms->mac = 0;
        terms->mac_auto = true;
    } else if (given != NULL) {
        terms->mac = section_integer(section, "mac", 1, MAC_MAX, 0);
        terms->mac_auto = false;
    }
}

static struct market_class read_class(const struct scenario *scenario, struct section *section,
                                      struct market_class class) {
    struct terms *terms = &class.terms;
    read_award(section, terms);
    read_mac(section, terms);
    class.mac_is_given |= section_has(section, "mac");
    class.award_is_given |= section_has(section, "award");
    if (terms->mac != 0 && terms->mac < terms->award_count)
        section_fail(section, "mac", "the award needs %u sellers: raise it, or leave it out",
                     terms->award_count);
    terms->retries = section_integer(section, "retries", 0, RETRIES_MAX, terms->retries);
    terms->time_limit_us = section_duration_us(section, "time_limit", terms->time_limit_us);
    read_checkpoints(section, &class);
    class.keepers = read_keepers(scenario, section, class.keepers);
    return class;
}

static void read_groups(const struct scenario *scenario, struct section *own,
                        struct market_settings *settings) {
    struct market_group defaults = {.peer = read_protocol(own, settings->mode),
                                    .pays = true,
                                    .commit_us = DEFAULT_COMMIT_US,
                                    .upload_bytes_per_s = INFINITY};
    defaults = read_group(own, defaults);
    settings->groups = section_new(own, struct market_group, scenario->group_count);
    for (uint32_t i = 0; i < scenario->group_count; i++)
        settings->groups[i] =
            read_group(section_child(scenario->groups[i].section, "market"), defaults);
}

static void read_classes(const struct scenario *scenario, struct section *own,
                         struct market_settings *settings) {
    struct market_class defaults = {.terms = {.award = AWARD_FIRST,
                                              .award_count = 1,
                                              .mac_auto = settings->mode == MODE_ADAPTIVE}};
    defaults = read_class(scenario, own, defaults);
    settings->classes = section_new(own, struct market_class, scenario->class_count);
    for (uint32_t i = 0; i < scenario->class_count; i++) {
        struct market_class *class = &settings->classes[i];
        *class =
            read_class(scenario, section_child(scenario->classes[i].section, "market"), defaults);
        /* A class is one program, so a keeper can tell its jobs from the others'. */
        text_assign(class->terms.executable, CALL_TEXT_SIZE, scenario->classes[i].name);
        if (class->terms.mac_auto)
            terms_set_auto_mac(&class->terms);
        else if (class->terms.mac == 0)
            class->terms.mac = MAX(MAC_DEFAULT, class->terms.award_count);
        if (class->keepers)
            settings->groups[class->keepers->index].peer.keeper.keep_for_others = true;
    }
}

const void *market_settings_read(const struct scenario *scenario, struct section *own) {
    struct market_settings *settings = section_new(own, struct market_settings, 1);
    settings->mode = section_choice(own, "mode", modes, MODE_ADAPTIVE);
    settings->real_crypto = section_flag(own, "real_crypto", false);
    /* Routing tables take a while to fill, and only a warm-up gives them that. */
    settings->real_joins = section_flag(
        own, "real_joins", scenario->host_count <= REAL_JOINS_HOSTS_MAX && scenario->warmup_us > 0);
    read_groups(scenario, own, settings);
    read_classes(scenario, own, settings);
    return settings;
}
