/* Runs commands in sandboxes, from an event loop. A sandbox takes some milliseconds to make and a
 * run in it about one, so idle sandboxes are kept for the next run with the same view and buyer,
 * unless a run has used their network. */
#pragma once

#include "run/sandbox/protocol.h"
#include "run/sandbox/view.h"

struct event_base;
struct sandbox;
struct berth; /* One sandbox, with at most one run. */

/* `site` outlives it. */
struct sandbox *sandbox_new(struct event_base *base, const struct site *site);
/* Kills every run, with no callback, and waits until their processes are gone. Accepts NULL. */
void sandbox_free(struct sandbox *sandbox);

/* Keeps `count` plain sandboxes, or unconfined helpers, even when there is nothing to run. */
void sandbox_keep_ready(struct sandbox *sandbox, uint32_t count, bool unconfined);
/* Dismisses the idle sandboxes that are not plain and unused, as when a folder that they show has
 * gone. */
void sandbox_forget_views(struct sandbox *sandbox);

struct sandbox_events {
    void (*usage)(void *owner, const struct usage *usage);
    /* Comes once every process of the run is gone. `report` is borrowed. `overlay` is -1, or else
     * the working folder as the run saw it, for the callee to close. */
    void (*ended)(void *owner, const struct report *report, int overlay);
};

/* Returns where it runs, which may be used until `ended`, as may `events`. NULL on failure. */
struct berth *sandbox_start(struct sandbox *sandbox, const struct view *view, struct order order,
                            char *const *argv, char *const *environment,
                            const struct sandbox_events *events, void *owner, GError **error);
/* Kills it. `ended` still comes, even if the helper does not answer. */
void sandbox_stop(struct berth *berth);
