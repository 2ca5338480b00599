#include "daemon/joining.h"

#include "util/alarm.h"

#define POLL_US (2 * MILLISECOND_US)
#define PATIENCE_US SECOND_US

struct joining {
    struct loop *loop;
    const struct peer_directory *directory;
    bool invited;
    struct alarm alarm;
    int64_t until_us;
    void (*joined)(void *owner, bool in_time);
    void *owner;
};

static bool anyone_online(const struct peer_directory *directory) {
    g_autoptr(GPtrArray) profiles = peer_directory_list(directory);
    for (guint i = 0; i < profiles->len; i++)
        if (((const struct profile *)profiles->pdata[i])->online)
            return true;
    return false;
}

static void check_joined(void *owner) {
    struct joining *joining = owner;
    struct dht *dht = peer_dht(loop_peer(joining->loop));
    bool ready = !joining->invited || (dht_joined(dht) && dht_reach(dht) != DHT_REACH_UNKNOWN &&
                                       anyone_online(joining->directory));
    if (ready || loop_clock(joining->loop)->now_us >= joining->until_us)
        joining->joined(joining->owner, ready);
    else
        alarm_set(&joining->alarm, POLL_US);
}

struct joining *joining_new(struct loop *loop, const struct peer_directory *directory, bool invited,
                            void (*joined)(void *owner, bool in_time), void *owner) {
    struct joining *joining = g_new(struct joining, 1);
    loop_catch_up(loop);
    *joining = (struct joining){.loop = loop,
                                .directory = directory,
                                .invited = invited,
                                .until_us = loop_clock(loop)->now_us + PATIENCE_US,
                                .joined = joined,
                                .owner = owner};
    alarm_init(&joining->alarm, loop_events(loop), check_joined, joining);
    alarm_set(&joining->alarm, 0);
    return joining;
}

void joining_free(struct joining *joining) {
    if (joining)
        alarm_clear(&joining->alarm);
    g_free(joining);
}
