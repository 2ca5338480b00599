#include "emulator/baselines/avocloudy/settings.h"

enum { NEIGHBOURS_MAX = 1000 };

static int64_t read_period_us(struct section *section, double fallback_s) {
    double period_s = section_number(section, "period", UNIT_SECONDS, fallback_s);
    if (period_s < 1)
        section_fail(section, "period", "must be a second or more");
    return microseconds_of(period_s);
}

static const struct data_centre_settings *read_data_centre(struct section *section) {
    struct data_centre_settings *centre = section_new(section, struct data_centre_settings, 1);
    centre->period_us = read_period_us(section, 60);
    centre->vm_share = section_positive(section, "vm_share", UNIT_SHARE, 0.2);
    centre->resize_share = section_positive(section, "resize_share", UNIT_SHARE, 0.1);
    centre->start_above = section_number(section, "start_above", UNIT_SHARE, 0.8);
    centre->resize_above = section_number(section, "resize_above", UNIT_SHARE, 0.6);
    centre->stop_below = section_number(section, "stop_below", UNIT_SHARE, 0);
    return centre;
}

static struct avocloudy_group read_group(struct section *section, struct avocloudy_group group) {
    group.queue_max = section_integer(section, "queue", 1, INT32_MAX, group.queue_max);
    group.gives_notice = section_flag(section, "notice", group.gives_notice);
    if (section_has(section, "data_centre"))
        group.data_centre = read_data_centre(section_child(section, "data_centre"));
    return group;
}

const void *avocloudy_read(const struct scenario *scenario, struct section *own) {
    struct avocloudy_settings *settings = section_new(own, struct avocloudy_settings, 1);
    settings->neighbours = section_integer(own, "neighbours", 0, NEIGHBOURS_MAX, 30);
    settings->contacts_max = section_integer(own, "contacts", 0, INT32_MAX, INT32_MAX);
    settings->self_first = section_flag(own, "self_first", true);
    settings->attempts_max = section_integer(own, "attempts", 0, INT32_MAX, INT32_MAX);
    settings->referrals = section_integer(own, "referrals", 0, HOSTS_MAX, 0);
    settings->estimate_error = section_number(own, "estimate_error", UNIT_SHARE, 0.13);
    settings->miss_tolerance = section_number(own, "miss_tolerance", UNIT_SHARE, 0.5);
    settings->internet_bytes_per_s = section_positive(own, "internet", UNIT_BYTES, 64e6 / 8);
    settings->resubmit = section_flag(own, "resubmit", false);

    struct section *ants = section_child(own, "ants");
    settings->scout_period_us = read_period_us(ants, 300);
    settings->scout_hops = section_integer(ants, "scout_hops", 0, ANT_HOPS_MAX, 8);
    settings->hunter_hops = section_integer(ants, "hunter_hops", 1, ANT_HOPS_MAX, 16);

    struct avocloudy_group usual =
        read_group(own, (struct avocloudy_group){.queue_max = INT32_MAX, .gives_notice = true});
    settings->groups = section_new(own, struct avocloudy_group, scenario->group_count);
    for (uint32_t i = 0; i < scenario->group_count; i++)
        settings->groups[i] =
            read_group(section_child(scenario->groups[i].section, "avocloudy"), usual);
    return settings;
}
