/* A one-shot timer of the event loop, in the project's units. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event;
struct event_base;

/* Embedded in its owner, which must not move. */
struct alarm {
    struct event *event;
    void (*callback)(void *owner);
    void *owner;
};

void alarm_init(struct alarm *alarm, struct event_base *base, void (*callback)(void *owner),
                void *owner);
void alarm_clear(struct alarm *alarm); /* Accepts a zeroed one. */

/* Sets or moves it. Even with no delay, it fires only after the loop has looked at its sockets. */
void alarm_set(struct alarm *alarm, int64_t delay_us);
/* Has it fire in this turn of the loop, after the events that are already pending. */
void alarm_ring_soon(struct alarm *alarm);
void alarm_stop(struct alarm *alarm);
bool alarm_is_set(const struct alarm *alarm);
