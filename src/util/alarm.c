#include "util/alarm.h"

#include <event2/event.h>
#include <glib.h>

static void on_timeout(evutil_socket_t fd, short what, void *owner) {
    (void)fd, (void)what;
    struct alarm *alarm = owner;
    alarm->callback(alarm->owner);
}

void alarm_init(struct alarm *alarm, struct event_base *base, void (*callback)(void *owner),
                void *owner) {
    *alarm = (struct alarm){evtimer_new(base, on_timeout, alarm), callback, owner};
}

void alarm_clear(struct alarm *alarm) {
    g_clear_pointer(&alarm->event, event_free);
}

void alarm_set(struct alarm *alarm, int64_t delay_us) {
    delay_us = MAX(delay_us, 0);
    struct timeval delay = {delay_us / G_USEC_PER_SEC, delay_us % G_USEC_PER_SEC};
    evtimer_add(alarm->event, &delay);
}

void alarm_ring_soon(struct alarm *alarm) {
    event_active(alarm->event, EV_TIMEOUT, 0);
}

void alarm_stop(struct alarm *alarm) {
    evtimer_del(alarm->event);
}

bool alarm_is_set(const struct alarm *alarm) {
    return evtimer_pending(alarm->event, NULL);
}
