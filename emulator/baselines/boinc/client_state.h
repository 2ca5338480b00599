/* The state of a volunteer's BOINC client. client.c reacts to events. It calls cpu.c to decide what
 * runs, and fetch.c to decide what to ask for. */
#pragma once

#include "emulator/baselines/boinc/project.h"

/* What a group's clients share of one project. */
struct membership {
    struct project *project;
    const struct attachment_settings *settings;
    struct duplex scheduling_link, data_link;
};

struct client_group {
    struct world *world;
    const struct client_settings *settings;
    struct membership *memberships;
    struct random random;
};

/* One client's state for one project. Debts are core seconds that the project is owed. */
struct attachment {
    struct client *client;
    struct membership *membership;
    struct result *results; /* In order of arrival, and so of deadline. */
    double short_debt_s;    /* Grows while it has something to run, and decides what runs. */
    double long_debt_s;     /* Grows while it could give work, and decides whom to ask. */
    int64_t retry_us;
    struct work_request request; /* Of the call under way. */
    float backoff_s;
    float planned_s; /* Core seconds that cpu.c has given it in the coming slice. */
    bool calling, at_risk;
};

struct client {
    struct client_group *group;
    const struct host *host;
    struct event wake;
    int64_t charged_us, slice_end_us;
    struct duplex link;
    uint32_t attachment_count;
    struct attachment attachments[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name being declared. */
#define EACH_ATTACHMENT(each, client)                                                              \
    for (struct attachment *each = (client)->attachments;                                          \
         (each) < (client)->attachments + (client)->attachment_count; (each)++)
#define EACH_RESULT(each, attachment)                                                              \
    for (struct result *each = (attachment)->results; (each); (each) = (each)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline double priority_of(const struct attachment *attachment) {
    return attachment->membership->settings->priority;
}

static inline bool is_runnable(const struct result *result) {
    return result->state == RESULT_READY || result->state == RESULT_RUNNING;
}
