#include "daemon/loop.h"

#include "util/alarm.h"

#include <event2/event.h>

/* The loop's timers stand still while the machine sleeps, and the core's clock does not. So the
 * loop looks at that clock at least this often. */
#define WAKE_US (5 * SECOND_US)

struct loop {
    struct event_base *events;
    struct clock clock;
    struct alarm turn, deadline;
    int64_t deadline_us;
    struct peer *peer;
    int64_t (*commit)(void *context);
    void *context;
    GError *failure;
};

static void read_clock(struct loop *loop) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    loop->clock.now_us = now.tv_sec * SECOND_US + now.tv_nsec / 1000;
    loop->clock.wall_us = MAX(g_get_real_time(), 1);
}

static void end_turn(void *owner) {
    struct loop *loop = owner;
    read_clock(loop);
    if (peer_next_deadline(loop->peer) <= loop->clock.now_us)
        peer_advance(loop->peer);
    int64_t commit_us = loop->commit(loop->context);
    int64_t due_us = MIN(peer_next_deadline(loop->peer), loop->clock.now_us + WAKE_US);
    due_us = MIN(due_us, commit_us);
    /* The timer is never put back, which spares most turns the system call that sets it. */
    if (!alarm_is_set(&loop->deadline) || due_us < loop->deadline_us) {
        loop->deadline_us = due_us;
        alarm_set(&loop->deadline, due_us - loop->clock.now_us);
    }
}

struct loop *loop_new(int64_t (*commit)(void *context), void *context) {
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct loop *loop = g_new(struct loop, 1);
    *loop = (struct loop){
        .events = event_base_new_with_config(config), .commit = commit, .context = context};
    event_config_free(config);
    alarm_init(&loop->turn, loop->events, end_turn, loop);
    alarm_init(&loop->deadline, loop->events, end_turn, loop);
    return loop;
}

void loop_free(struct loop *loop) {
    alarm_clear(&loop->turn);
    alarm_clear(&loop->deadline);
    event_base_free(loop->events);
    g_clear_error(&loop->failure);
    g_free(loop);
}

void loop_attach(struct loop *loop, struct peer *peer) {
    loop->peer = peer;
}

void loop_run(struct loop *loop) {
    g_assert(loop->peer);
    event_base_dispatch(loop->events);
}

void loop_end(struct loop *loop) {
    event_base_loopbreak(loop->events);
}

void loop_abort(struct loop *loop, const GError *error) {
    if (!loop->failure)
        loop->failure = g_error_copy(error);
    loop_end(loop);
}

const GError *loop_failure(const struct loop *loop) {
    return loop->failure;
}

struct event_base *loop_events(const struct loop *loop) {
    return loop->events;
}

const struct clock *loop_clock(const struct loop *loop) {
    return &loop->clock;
}

void loop_wake(struct loop *loop) {
    alarm_ring_soon(&loop->turn);
}

void loop_catch_up(struct loop *loop) {
    read_clock(loop);
    loop_wake(loop);
}

struct peer *loop_peer(struct loop *loop) {
    loop_catch_up(loop);
    return loop->peer;
}

const struct peer *loop_peek(const struct loop *loop) {
    return loop->peer;
}
