#include "daemon/lifetime.h"

#include "daemon/selling.h"
#include "daemon/submissions.h"
#include "net/links.h"
#include "net/peer_directory.h"

#include <event2/event.h>

#define LOOK_US (2 * MILLISECOND_US)
#define DRAIN_LOOK_US (100 * MILLISECOND_US)

struct joining {
    struct alarm alarm;
    int64_t until_us;
    void (*joined)(void *owner, bool in_time);
    void *owner;
};

static bool anyone_online(const struct host *host) {
    g_autoptr(GPtrArray) profiles = host_profiles(host);
    for (guint i = 0; i < profiles->len; i++)
        if (((const struct profile *)profiles->pdata[i])->online)
            return true;
    return false;
}

static void check_joined(void *owner) {
    struct host *host = owner;
    struct joining *joining = host->joining;
    struct dht *dht = peer_dht(host_peer(host));
    /* A founder has only remembered peers, which may well all be off. */
    bool ready = host->membership.seed_count == 0 ||
                 (dht_joined(dht) && dht_reach(dht) != DHT_REACH_UNKNOWN && anyone_online(host));
    if (ready || host->clock.now_us >= joining->until_us)
        joining->joined(joining->owner, ready);
    else
        alarm_set(&joining->alarm, LOOK_US);
}

void host_when_joined(struct host *host, void (*joined)(void *owner, bool in_time), void *owner) {
    struct joining *joining = host->joining = g_new(struct joining, 1);
    host_catch_up(host);
    *joining = (struct joining){
        .until_us = host->clock.now_us + SECOND_US, .joined = joined, .owner = owner};
    alarm_init(&joining->alarm, host->events, check_joined, host);
    alarm_set(&joining->alarm, 0);
}

enum step { STEP_DRAIN, STEP_DELIVER, STEP_HAND_BACK, STEP_CLOSE_LINKS, STEP_COUNT };

struct stopping {
    struct alarm alarm;
    enum step step;
    int64_t since_us;
};

static bool at_rest(struct host *host) {
    return shop_is_empty(host) && !store_busy(host->store) &&
           peer_next_deadline(host->peer) > host->clock.now_us;
}

static bool claims_judged(struct host *host) {
    g_autoptr(store_cursor) claims = store_query(host->store, "SELECT 1 FROM claims");
    return at_rest(host) && sqlite3_step(claims) != SQLITE_ROW;
}

static bool links_closed(struct host *host) {
    return links_count(host->links) == 0 && !store_busy(host->store);
}

static bool drained(struct host *host) {
    return shop_is_empty(host);
}

/* What is left undone when patience runs out is on disk, and goes on at the next start. */
static const struct {
    bool (*done)(struct host *host);
    int64_t patience_us;
} steps[STEP_COUNT] = {
    [STEP_DRAIN] = {drained, NEVER_US},
    [STEP_DELIVER] = {claims_judged, 30 * SECOND_US},
    [STEP_HAND_BACK] = {at_rest, 3 * SECOND_US},
    [STEP_CLOSE_LINKS] = {links_closed, SECOND_US},
};

static void enter(struct host *host, enum step step) {
    host->stopping->step = step;
    host->stopping->since_us = host->clock.now_us;
    if (step == STEP_DRAIN || step == STEP_HAND_BACK) {
        shop_wind_down(host, step == STEP_DRAIN ? SELLING_DRAINING : SELLING_STOPPED);
        roster_announce(host, false);
    } else if (step == STEP_CLOSE_LINKS) {
        g_autoptr(GError) error = g_error_new(HOST_ERROR, HOST_ERROR_DOWN,
                                              "the peer was stopped before the keeper had the job");
        submissions_fail_all(host, error);
        links_shut_down(host->links);
    } else if (step == STEP_COUNT) {
        event_base_loopbreak(host->events);
        return;
    }
    alarm_set(&host->stopping->alarm, LOOK_US);
}

static void check_step(void *owner) {
    struct host *host = owner;
    struct stopping *stopping = host->stopping;
    host_catch_up(host);
    if (steps[stopping->step].done(host) ||
        host->clock.now_us - stopping->since_us > steps[stopping->step].patience_us)
        enter(host, stopping->step + 1);
    else
        alarm_set(&stopping->alarm, stopping->step == STEP_DRAIN ? DRAIN_LOOK_US : LOOK_US);
}

void host_stop(struct host *host, bool drain) {
    if (host->stopping && (drain || host->stopping->step >= STEP_HAND_BACK))
        return;
    if (!host->stopping) {
        host->stopping = g_new0(struct stopping, 1);
        alarm_init(&host->stopping->alarm, host->events, check_step, host);
    }
    g_message(drain ? "stopping once the runs have ended" : "stopping");
    host_catch_up(host);
    enter(host, drain ? STEP_DRAIN : STEP_HAND_BACK);
}

void lifetime_clear(struct host *host) {
    if (host->joining)
        alarm_clear(&host->joining->alarm);
    if (host->stopping)
        alarm_clear(&host->stopping->alarm);
    g_clear_pointer(&host->joining, g_free);
    g_clear_pointer(&host->stopping, g_free);
}
