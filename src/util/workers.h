/* Work done away from the event loop, and calls put off until the caller has returned. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct event_base;
struct workers;

/* Each kind of work has its own threads, so a transfer never waits behind a long copy or a slow web
 * server. */
enum work_kind { WORK_QUICK, WORK_LONG, WORK_WEB, WORK_KIND_COUNT };

/* A deferred call. It is embedded in its owner, which must cancel it before being freed. A zeroed
 * one is not pending. */
struct deferred_call {
    void (*call)(void *owner);
    GList node;
};

struct workers *workers_new(struct event_base *base, GError **error);
/* Nothing may be pending. */
void workers_free(struct workers *workers);

/* Calls `work` on another thread, then `done`, which may be NULL, on the loop. */
void workers_run(struct workers *workers, enum work_kind kind, void (*work)(void *owner),
                 void (*done)(void *owner), void *owner);
/* Replaces any pending call of `deferred`. */
void workers_defer(struct workers *workers, struct deferred_call *deferred,
                   void (*call)(void *owner), void *owner);
void workers_cancel(struct workers *workers, struct deferred_call *deferred);
/* Waits for all work and makes all calls, and those that they cause. False if there were none. */
bool workers_drain(struct workers *workers);
