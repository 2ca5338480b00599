#include "run/sandbox/sandbox.h"

#include "run/sandbox/slot.h"

#include <event2/event.h>

static const struct timeval linger = {.tv_sec = 10};
/* On a busy machine, a sandbox would take seconds to start at the lowest share of the CPU. A run's
 * first usage shows that it has started, and ends this early. */
static const struct timeval head_start = {.tv_sec = 1};
static const struct timeval yield_retry = {.tv_usec = 100000};
static const struct timeval watchdog_period = {.tv_sec = 1};

enum {
    SPARE_BERTHS = 8,
    /* After its time limit, a run's files still have to be added up. */
    WIND_UP_S = 30,
};

/* A slot in the pool. It is freed when its helper has exited and it has no run. */
struct berth {
    struct sandbox *sandbox;
    struct slot slot;
    char *key;
    bool used;
    struct public_key buyer; /* If it is used. */
    struct event *answer, *exit;
    bool yields;
    struct event *yield; /* Tells the kernel of a change in that. NULL until the first. */
    bool dismissed, exited;
    const struct sandbox_events *events; /* NULL while it has no run. */
    void *owner;
    bool stopping;
    int64_t patience_s; /* The watchdog's rounds until it kills the helper; 0 for never. */
};

struct sandbox {
    struct event_base *base;
    const struct site *site;
    GQueue berths;
    GQueue idle; /* Most recently used first. */
    uint32_t live, ready;
    struct view plain;
    struct event *trim, *watchdog;
};

/* A helper enforces its run's limits and obeys stops only while it runs, so the watchdog resumes
 * one that was stopped from outside, and kills one that still does not answer. It counts its own
 * rounds, since time in which the whole peer was suspended says nothing of a helper. */
static void on_watchdog(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct sandbox *sandbox = owner;
    for (GList *link = sandbox->berths.head; link; link = link->next) {
        struct berth *berth = link->data;
        if (!berth->events && !berth->dismissed)
            continue;
        slot_resume(&berth->slot);
        if (berth->patience_s > 0 && --berth->patience_s == 0)
            slot_kill(&berth->slot);
        evtimer_add(sandbox->watchdog, &watchdog_period);
    }
}

static void watch(struct berth *berth, int64_t patience_s) {
    berth->patience_s = patience_s;
    if (!evtimer_pending(berth->sandbox->watchdog, NULL))
        evtimer_add(berth->sandbox->watchdog, &watchdog_period);
}

static void dismiss(struct berth *berth) {
    if (berth->dismissed)
        return;
    berth->dismissed = true;
    berth->sandbox->live--;
    g_queue_remove(&berth->sandbox->idle, berth);
    slot_dismiss(&berth->slot);
    watch(berth, SLOT_PATIENCE_S);
}

static void berth_free(struct berth *berth) {
    g_queue_remove(&berth->sandbox->berths, berth);
    event_free(berth->answer);
    event_free(berth->exit);
    g_clear_pointer(&berth->yield, event_free);
    slot_clear(&berth->slot);
    g_free(berth->key);
    g_free(berth);
}

static void on_exit_of_helper(evutil_socket_t process, short what, void *owner) {
    (void)process, (void)what;
    struct berth *berth = owner;
    berth->exited = true;
    dismiss(berth);
    if (!berth->events)
        berth_free(berth);
}

static void release_berth(struct berth *berth) {
    evtimer_add(berth->sandbox->trim, &linger);
    if (berth->exited)
        berth_free(berth);
    else if (!berth->dismissed)
        g_queue_push_head(&berth->sandbox->idle, berth);
}

static void on_answer(evutil_socket_t control, short what, void *owner) {
    (void)control, (void)what;
    struct berth *berth = owner;
    const struct sandbox_events *events = berth->events;
    void *run_owner = berth->owner;
    struct usage usage;
    if (events && slot_receive_usage(&berth->slot, &usage)) {
        if (berth->yield && evtimer_pending(berth->yield, NULL))
            evtimer_add(berth->yield, &(struct timeval){0});
        events->usage(run_owner, &usage);
        return;
    }
    struct report report;
    int overlay;
    if (!slot_receive(&berth->slot, &report, &overlay)) {
        event_del(berth->answer);
        dismiss(berth);
    }
    if (!events)
        return;
    if (report.network_used)
        dismiss(berth);
    if (berth->stopping && report.result.outcome == OUTCOME_SELLER_FAULT)
        text_assign(report.result.detail, REASON_SIZE, DETAIL_STOPPED);
    berth->events = NULL;
    release_berth(berth);
    events->ended(run_owner, &report, overlay);
}

static struct berth *berth_new(struct sandbox *sandbox, const struct view *view, GError **error) {
    struct slot slot;
    if (!slot_start(&slot, view, sandbox->site, error))
        return NULL;
    struct berth *berth = g_new(struct berth, 1);
    *berth = (struct berth){.sandbox = sandbox, .slot = slot, .key = view_key(view)};
    berth->answer = event_new(sandbox->base, slot.control, EV_READ | EV_PERSIST, on_answer, berth);
    event_add(berth->answer, NULL);
    berth->exit = event_new(sandbox->base, slot.process, EV_READ, on_exit_of_helper, berth);
    event_add(berth->exit, NULL);
    g_queue_push_tail(&sandbox->berths, berth);
    sandbox->live++;
    return berth;
}

void sandbox_forget_views(struct sandbox *sandbox) {
    g_autofree char *plain = view_key(&sandbox->plain);
    for (GList *link = sandbox->idle.head, *next; link; link = next) {
        next = link->next;
        struct berth *berth = link->data;
        if (berth->used || strcmp(berth->key, plain) != 0)
            dismiss(berth);
    }
}

/* A sandbox that cannot be made now fails again, with its reason, when a run needs it. */
static void settle(struct sandbox *sandbox) {
    sandbox_forget_views(sandbox);
    while (sandbox->live > sandbox->ready && sandbox->idle.length > 0)
        dismiss(g_queue_peek_tail(&sandbox->idle));
    for (struct berth *berth;
         sandbox->live < sandbox->ready && (berth = berth_new(sandbox, &sandbox->plain, NULL));)
        g_queue_push_tail(&sandbox->idle, berth);
}

static void on_quiet(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    settle(owner);
}

struct sandbox *sandbox_new(struct event_base *base, const struct site *site) {
    struct sandbox *sandbox = g_new0(struct sandbox, 1);
    sandbox->base = base;
    sandbox->site = site;
    sandbox->trim = evtimer_new(base, on_quiet, sandbox);
    sandbox->watchdog = evtimer_new(base, on_watchdog, sandbox);
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox) {
    if (!sandbox)
        return;
    for (GList *link = sandbox->berths.head; link; link = link->next)
        dismiss(link->data);
    while (sandbox->berths.length > 0)
        berth_free(g_queue_peek_head(&sandbox->berths));
    event_free(sandbox->trim);
    event_free(sandbox->watchdog);
    g_free(sandbox);
}

void sandbox_keep_ready(struct sandbox *sandbox, uint32_t count, bool unconfined) {
    sandbox->ready = count;
    sandbox->plain.unconfined = unconfined;
    settle(sandbox);
}

static struct berth *take_berth(struct sandbox *sandbox, const struct view *view, GError **error) {
    g_autofree char *key = view_key(view);
    for (GList *link = sandbox->idle.head; link; link = link->next) {
        struct berth *berth = link->data;
        if (strcmp(berth->key, key) == 0 &&
            (!berth->used || public_key_equal(&berth->buyer, &view->buyer))) {
            g_queue_delete_link(&sandbox->idle, link);
            return berth;
        }
    }
    /* The extra room lets several buyers, and jobs with different views, take turns. */
    if (sandbox->live >= 2 * sandbox->ready + SPARE_BERTHS && sandbox->idle.length > 0)
        dismiss(g_queue_peek_tail(&sandbox->idle));
    return berth_new(sandbox, view, error);
}

static void on_yield_due(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct berth *berth = owner;
    if (!slot_yield(&berth->slot, berth->yields))
        evtimer_add(berth->yield, &yield_retry);
}

static void set_yielding(struct berth *berth, bool yields) {
    if (berth->yields == yields)
        return;
    berth->yields = yields;
    if (!berth->yield)
        berth->yield = evtimer_new(berth->sandbox->base, on_yield_due, berth);
    evtimer_add(berth->yield, yields ? &head_start : &yield_retry);
}

struct berth *sandbox_start(struct sandbox *sandbox, const struct view *view, struct order order,
                            char *const *argv, char *const *environment,
                            const struct sandbox_events *events, void *owner, GError **error) {
    struct berth *berth = take_berth(sandbox, view, error);
    if (!berth)
        return NULL;
    berth->used = true;
    berth->buyer = view->buyer;
    order.wants_usage = true;
    order.has_own_network = !view->unconfined && !view->network;
    set_yielding(berth, !order.normal_priority);
    if (!slot_order(&berth->slot, &order, argv, environment, error)) {
        release_berth(berth);
        return NULL;
    }
    berth->events = events;
    berth->owner = owner;
    berth->stopping = false;
    int64_t longest_us = order.limits.time_us * (order.normal_priority ? 1 : SLOWDOWN_MAX);
    watch(berth, longest_us ? longest_us / G_USEC_PER_SEC + WIND_UP_S : 0);
    return berth;
}

void sandbox_stop(struct berth *berth) {
    if (berth->stopping)
        return;
    berth->stopping = true;
    slot_stop(&berth->slot);
    watch(berth, SLOT_PATIENCE_S);
}
