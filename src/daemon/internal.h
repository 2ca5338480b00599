/* What the parts of the host share. Each part keeps its own state behind its pointer here. */
#pragma once

#include "daemon/daemon.h"
#include "files/files.h"
#include "home/membership.h"
#include "store/rows.h"
#include "util/alarm.h"

struct host {
    struct identity identity; /* First, as identity_crypto requires of its context. */
    char *home;
    int lock;
    struct membership membership;
    json_t *overrides;
    struct config *config;
    struct vocabulary *vocabulary;

    struct event_base *events;
    struct clock clock;
    struct alarm turn, deadline;
    int64_t deadline_us;
    struct peer_driver driver;
    struct peer_settings settings;
    struct peer *peer;

    struct store *store;
    struct files *files;
    struct runner *runner;
    struct journal *journal;
    struct network *network;
    struct links *links;
    struct roster *roster;
    struct shop *shop;
    struct submissions *submissions;
    struct deliveries *deliveries;
    struct clearing *clearing;
    struct joining *joining;
    struct stopping *stopping; /* NULL until host_stop. */

    host_listener *listener;
    void *listener_owner;
    GError *fatal;
};

/* Ends host_run at once, with `error`, which it takes. */
void host_abort(struct host *host, GError *error);
/* Has the core advanced, and what is queued in the store committed, later in this turn. */
void host_wake(struct host *host);
/* The same, and brings `clock` up to date. */
void host_catch_up(struct host *host);

enum { PEER_LABEL_SIZE = PROFILE_NAME_SIZE + 16, SHORT_ID_DIGITS = 12 };
/* For messages: "name (3fa2c1d09b7e)", or the digits alone. Returns `text`. */
const char *host_label(const struct host *host, const struct id *peer,
                       char text[static PEER_LABEL_SIZE]);
