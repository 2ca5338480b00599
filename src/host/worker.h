/* One thread for blocking calls that must not queue behind file work. */
#pragma once

struct event_base;
struct worker;

/* Calls `work(owner)` on its thread each time that it is started, then `done(owner)` on the loop. */
struct worker *worker_new(struct event_base *base, void (*work)(void *owner),
                          void (*done)(void *owner), void *owner);
/* Waits for work that was started, but does not call `done`. Accepts NULL. */
void worker_free(struct worker *worker);
/* Not again before `done`. */
void worker_start(struct worker *worker);
