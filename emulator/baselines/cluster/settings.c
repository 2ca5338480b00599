#include "emulator/baselines/cluster/settings.h"

enum { YEARS_MAX = 100, HOURS_A_YEAR = 365 * 24, HOURS_A_LEAP_YEAR = 366 * 24 };

/* Walker, "The Real Cost of a CPU Hour": the net present value of what is spent, over the net
 * present capacity. By Moore's law, a core's hour loses half its worth every two years. */
static double read_owned_per_hour(struct section *section, const struct host_group *group) {
    double value = section_number(section, "purchase", UNIT_NUMBER, REQUIRED);
    double yearly = section_number(section, "yearly", UNIT_NUMBER, 0);
    double interest = section_number(section, "cost_of_capital", UNIT_SHARE, 0);
    int64_t years = section_integer(section, "years", 1, YEARS_MAX, 3);
    double cores = section_positive(section, "cores", UNIT_NUMBER,
                                    group->count * distribution_mean(&group->cores));
    double hours = section_positive(section, "hours_a_year", UNIT_NUMBER, HOURS_A_YEAR);
    double used = section_positive(section, "utilisation", UNIT_SHARE, 1);
    if (hours > HOURS_A_LEAP_YEAR)
        section_fail(section, "hours_a_year", "a year has at most %d", HOURS_A_LEAP_YEAR);
    double capacity = 0;
    for (int year = 0; year < years; year++) {
        value += yearly / pow(1 + interest, year);
        capacity += cores * hours * used / pow(G_SQRT2, year);
    }
    return value / capacity;
}

static void read_prices(struct section *section, struct site_settings *site) {
    site->change_count = section_length(section, "prices");
    site->changes = section_new(section, struct price_change, site->change_count);
    for (size_t i = 0; i < site->change_count; i++) {
        struct section *item = section_item(section, "prices", i);
        site->changes[i] = (struct price_change){
            .at_us = microseconds_of(section_number(item, "at", UNIT_SECONDS, REQUIRED)),
            .price_per_hour = section_number(item, "price", UNIT_NUMBER, REQUIRED),
        };
        if (site->changes[i].at_us <= (i ? site->changes[i - 1].at_us : 0))
            section_fail(item, "at", "must be after %s",
                         i ? "the change before it" : "0, when the group's \"price\" holds");
    }
}

static struct site_settings read_site(const struct host_group *group, int64_t boot_us) {
    struct section *section = section_child(group->section, "cluster");
    struct site_settings site = {
        .has_runtime = section_has(section, "runtime"),
        .runtime_s = distribution_read(section, "runtime", UNIT_SECONDS, 0),
        .boot_us = section_duration_us(section, "boot", boot_us),
        .bid_per_hour = section_number(section, "bid", UNIT_NUMBER, INFINITY),
        .owned_per_hour = NAN,
        .has_price = section_has(group->section, "price"),
    };
    if (section_json(section, "owned"))
        site.owned_per_hour = read_owned_per_hour(section_child(section, "owned"), group);
    read_prices(section, &site);
    return site;
}

const void *cluster_settings_read(const struct scenario *scenario, struct section *own) {
    struct cluster_settings *settings = section_new(own, struct cluster_settings, 1);
    settings->nodes = (uint32_t)section_integer(own, "nodes", 1, HOSTS_MAX, scenario->seller_count);
    settings->cache = section_flag(own, "cache", true);
    settings->resubmit = section_flag(own, "resubmit", true);
    int64_t boot_us = section_duration_us(own, "boot", 0);
    settings->sites = section_new(own, struct site_settings, scenario->group_count);
    for (uint32_t i = 0; i < scenario->group_count && !scenario->groups[i].buys; i++)
        settings->sites[i] = read_site(&scenario->groups[i], boot_us);
    return settings;
}
