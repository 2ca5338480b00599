#include "run/sandbox/pool.h"

#include "run/sandbox/cgroup.h"
#include "run/sandbox/helper_process.h"

#include <event2/event.h>

static const struct timeval linger = {.tv_sec = 10};
/* On a busy machine, a sandbox would take seconds to start at the lowest share of the CPU. A run's
 * first usage shows that it has started, and ends this early. */
static const struct timeval head_start = {.tv_sec = 1};
static const struct timeval priority_retry = {.tv_usec = 100000};
static const struct timeval watchdog_period = {.tv_sec = 1};

enum {
    SPARE_SANDBOXES = 8,
    /* After its time limit, a run's files still have to be added up. */
    CLEAN_UP_S = 30,
};

/* A helper in its sandbox. It is freed when the helper has exited and it has no run. */
struct sandbox {
    struct sandbox_pool *pool;
    struct helper_process helper;
    struct run_cgroup *cgroup; /* NULL without a delegated tree. */
    char *key;
    bool has_pasta; /* It then serves only one run, since pasta keeps connections open. */
    bool used;
    struct public_key buyer;       /* If it is used. */
    char folder[FOLDER_NAME_SIZE]; /* Of its last run. */
    struct event *readable, *exit;
    bool low_priority;
    struct event *priority_timer; /* Applies a change of `low_priority`. NULL before the first. */
    bool closing, exited;
    const struct sandbox_events *events; /* NULL while it has no run. */
    void *owner;
    bool stopping, killing;
    int64_t grace_us;
    uint32_t freezes, freeze_serial;
    int64_t timeout_s;     /* Seconds until the watchdog kills the helper; 0 for never. */
    int64_t run_timeout_s; /* What that starts at for the run, or for each task of a worker. */
};

struct sandbox_pool {
    struct event_base *base;
    const struct run_area *area;
    struct cgroup_tree *cgroups; /* May be NULL. */
    GQueue all;
    GQueue idle; /* Most recently used first. */
    uint32_t live, ready;
    struct sandbox_view plain;
    struct event *trim, *watchdog;
};

/* A suspended helper neither enforces limits nor obeys stops. So the watchdog resumes one that was
 * sent SIGSTOP, and kills one that still does not answer. It counts its own ticks and not the
 * clock, so that a helper is not killed because the whole peer was suspended. */
static void on_watchdog(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct sandbox_pool *pool = owner;
    for (GList *link = pool->all.head; link; link = link->next) {
        struct sandbox *sandbox = link->data;
        if (!sandbox->events && !sandbox->closing)
            continue;
        helper_resume(&sandbox->helper);
        bool is_frozen = sandbox->freezes > 0 && !sandbox->killing && !sandbox->closing;
        if (sandbox->timeout_s > 0 && !is_frozen && --sandbox->timeout_s == 0)
            helper_kill(&sandbox->helper);
        evtimer_add(pool->watchdog, &watchdog_period);
    }
}

static void watch(struct sandbox *sandbox, int64_t timeout_s) {
    sandbox->timeout_s = timeout_s;
    if (!evtimer_pending(sandbox->pool->watchdog, NULL))
        evtimer_add(sandbox->pool->watchdog, &watchdog_period);
}

static void close_sandbox(struct sandbox *sandbox) {
    if (sandbox->closing)
        return;
    g_assert(sandbox->pool->live > 0);
    sandbox->closing = true;
    sandbox->pool->live--;
    g_queue_remove(&sandbox->pool->idle, sandbox);
    helper_close(&sandbox->helper);
    watch(sandbox, HELPER_TIMEOUT_S);
}

static void sandbox_free(struct sandbox *sandbox) {
    g_queue_remove(&sandbox->pool->all, sandbox);
    event_free(sandbox->readable);
    event_free(sandbox->exit);
    g_clear_pointer(&sandbox->priority_timer, event_free);
    helper_clear(&sandbox->helper);
    run_cgroup_free(sandbox->cgroup);
    g_free(sandbox->key);
    g_free(sandbox);
}

static void on_exit_of_helper(evutil_socket_t process, short what, void *owner) {
    (void)process, (void)what;
    struct sandbox *sandbox = owner;
    sandbox->exited = true;
    close_sandbox(sandbox);
    if (!sandbox->events)
        sandbox_free(sandbox);
}

static void release_sandbox(struct sandbox *sandbox) {
    evtimer_add(sandbox->pool->trim, &linger);
    if (sandbox->exited)
        sandbox_free(sandbox);
    else if (!sandbox->closing)
        g_queue_push_head(&sandbox->pool->idle, sandbox);
}

static void on_notice(struct sandbox *sandbox, const struct run_notice *notice) {
    const struct sandbox_events *events = sandbox->events;
    if (notice->kind == NOTICE_USAGE) {
        if (sandbox->priority_timer && evtimer_pending(sandbox->priority_timer, NULL))
            evtimer_add(sandbox->priority_timer, &(struct timeval){0});
        events->usage(sandbox->owner, notice->memory_bytes);
    } else if (notice->kind == NOTICE_EXITED && events->awaits_restart) {
        events->awaits_restart(sandbox->owner);
    } else if (notice->kind == NOTICE_FROZEN && events->frozen && sandbox->freezes > 0 &&
               notice->serial == sandbox->freeze_serial) {
        events->frozen(sandbox->owner, notice->run_us);
    } else if (notice->kind == NOTICE_OUT_OF_TIME && events->out_of_time) {
        events->out_of_time(sandbox->owner);
    }
}

static void order(struct sandbox *sandbox, enum order_kind kind) {
    g_assert(sandbox->events);
    helper_order(&sandbox->helper, (struct run_order){kind, sandbox->freeze_serial});
}

static void on_answer(struct sandbox *sandbox, const struct run_report *report) {
    if (!sandbox->stopping && !sandbox->closing)
        sandbox->timeout_s = 0;
    if (sandbox->freezes > 0)
        order(sandbox, ORDER_THAW);
    sandbox->freezes = 0;
    sandbox->events->answered(sandbox->owner, report);
}

static void on_readable(evutil_socket_t control, short what, void *owner) {
    (void)control, (void)what;
    struct sandbox *sandbox = owner;
    const struct sandbox_events *events = sandbox->events;
    void *run_owner = sandbox->owner;
    struct run_notice notice;
    if (events && helper_receive_notice(&sandbox->helper, &notice)) {
        on_notice(sandbox, &notice);
        return;
    }
    struct run_report report;
    int overlay;
    if (!helper_receive_report(&sandbox->helper, &report, &overlay)) {
        event_del(sandbox->readable);
        close_sandbox(sandbox);
    }
    if (!events)
        return;
    if (report.worker_waits) {
        on_answer(sandbox, &report);
        return;
    }
    if (sandbox->cgroup)
        run_cgroup_finish(sandbox->cgroup, &report);
    if (report.network_used || sandbox->has_pasta)
        close_sandbox(sandbox);
    /* The helper may have been killed because it did not obey the stop. */
    if (sandbox->stopping && report.result.outcome == OUTCOME_SELLER_FAULT) {
        report.result.outcome = OUTCOME_STOPPED;
        report.result.detail[0] = '\0';
    }
    sandbox->events = NULL;
    release_sandbox(sandbox);
    events->ended(run_owner, &report, overlay);
}

static struct sandbox *sandbox_new(struct sandbox_pool *pool, const struct sandbox_view *view,
                                   GError **error) {
    /* First, or software that is installed meanwhile could be missing under the newer key. */
    g_autofree char *key = view_key(view);
    struct helper_process helper;
    if (!helper_start(&helper, view, pool->area, error))
        return NULL;
    struct sandbox *sandbox = g_new(struct sandbox, 1);
    *sandbox = (struct sandbox){.pool = pool, .helper = helper, .key = g_steal_pointer(&key)};
    sandbox->cgroup = pool->cgroups ? run_cgroup_new(pool->cgroups) : NULL;
    sandbox->has_pasta = !view->unconfined && view->network && !view->host_network;
    sandbox->readable =
        event_new(pool->base, helper.control, EV_READ | EV_PERSIST, on_readable, sandbox);
    event_add(sandbox->readable, NULL);
    sandbox->exit = event_new(pool->base, helper.process, EV_READ, on_exit_of_helper, sandbox);
    event_add(sandbox->exit, NULL);
    g_queue_push_tail(&pool->all, sandbox);
    pool->live++;
    return sandbox;
}

void sandbox_pool_close_used(struct sandbox_pool *pool) {
    g_autofree char *plain = view_key(&pool->plain);
    for (GList *link = pool->idle.head, *next; link; link = next) {
        next = link->next;
        struct sandbox *sandbox = link->data;
        if (sandbox->used || strcmp(sandbox->key, plain) != 0)
            close_sandbox(sandbox);
    }
}

/* A sandbox that cannot be made now fails again, with its reason, when a run needs it. */
static void resize_to_ready(struct sandbox_pool *pool) {
    sandbox_pool_close_used(pool);
    while (pool->live > pool->ready && pool->idle.length > 0)
        close_sandbox(g_queue_peek_tail(&pool->idle));
    for (struct sandbox *sandbox;
         pool->live < pool->ready && (sandbox = sandbox_new(pool, &pool->plain, NULL));)
        g_queue_push_tail(&pool->idle, sandbox);
}

static void on_idle(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    resize_to_ready(owner);
}

struct sandbox_pool *sandbox_pool_new(struct event_base *base, const struct run_area *area) {
    struct sandbox_pool *pool = g_new0(struct sandbox_pool, 1);
    pool->base = base;
    pool->area = area;
    pool->cgroups = cgroup_tree_open(area->user);
    pool->trim = evtimer_new(base, on_idle, pool);
    pool->watchdog = evtimer_new(base, on_watchdog, pool);
    return pool;
}

void sandbox_pool_free(struct sandbox_pool *pool) {
    if (!pool)
        return;
    for (GList *link = pool->all.head; link; link = link->next)
        close_sandbox(link->data);
    while (pool->all.length > 0)
        sandbox_free(g_queue_peek_head(&pool->all));
    g_assert(pool->live == 0 && pool->idle.length == 0);
    cgroup_tree_free(pool->cgroups);
    event_free(pool->trim);
    event_free(pool->watchdog);
    g_free(pool);
}

void sandbox_pool_keep_ready(struct sandbox_pool *pool, uint32_t count, bool unconfined) {
    pool->ready = count;
    pool->plain.unconfined = unconfined;
    resize_to_ready(pool);
}

/* The sandbox that last had the run's folder has it mounted still. */
static struct sandbox *take_sandbox(struct sandbox_pool *pool, const struct sandbox_view *view,
                                    const char *folder, GError **error) {
    g_autofree char *key = view_key(view);
    struct sandbox *best = NULL;
    for (GList *link = pool->idle.head; link; link = link->next) {
        struct sandbox *sandbox = link->data;
        if (strcmp(sandbox->key, key) == 0 &&
            (!sandbox->used || public_key_equal(&sandbox->buyer, &view->buyer)) &&
            (!best || strcmp(sandbox->folder, folder) == 0))
            best = sandbox;
    }
    if (g_queue_remove(&pool->idle, best))
        return best;
    /* The extra room lets several buyers, and jobs with different views, take turns. */
    if (pool->live >= 2 * pool->ready + SPARE_SANDBOXES && pool->idle.length > 0)
        close_sandbox(g_queue_peek_tail(&pool->idle));
    return sandbox_new(pool, view, error);
}

static void on_priority_timer(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct sandbox *sandbox = owner;
    if (!helper_set_low_priority(&sandbox->helper, sandbox->low_priority))
        evtimer_add(sandbox->priority_timer, &priority_retry);
}

static void set_low_priority(struct sandbox *sandbox, bool low_priority) {
    if (sandbox->low_priority == low_priority)
        return;
    sandbox->low_priority = low_priority;
    if (!sandbox->priority_timer)
        sandbox->priority_timer = evtimer_new(sandbox->pool->base, on_priority_timer, sandbox);
    evtimer_add(sandbox->priority_timer, low_priority ? &head_start : &priority_retry);
}

static bool prepare_cgroup(struct sandbox *sandbox, struct run_spec *spec, GError **error) {
    if (!sandbox->cgroup)
        return true;
    spec->descriptors[SPEC_CGROUP] = run_cgroup_prepare(sandbox->cgroup, spec, error);
    return spec->descriptors[SPEC_CGROUP] >= 0;
}

struct sandbox *sandbox_pool_start_run(struct sandbox_pool *pool, const struct sandbox_view *view,
                                       struct run_spec spec, char *const *argv,
                                       char *const *environment,
                                       const struct sandbox_events *events, void *owner,
                                       GError **error) {
    struct sandbox *sandbox = take_sandbox(pool, view, spec.folder, error);
    if (!sandbox)
        return NULL;
    g_assert(!sandbox->events && !sandbox->closing);
    sandbox->used = true;
    sandbox->buyer = view->buyer;
    memcpy(sandbox->folder, spec.folder, FOLDER_NAME_SIZE);
    spec.wants_usage = true;
    spec.has_own_network = !view->unconfined && !view->network;
    set_low_priority(sandbox, !spec.normal_priority);
    if (!prepare_cgroup(sandbox, &spec, error) ||
        !helper_start_run(&sandbox->helper, &spec, argv, environment, error)) {
        release_sandbox(sandbox);
        return NULL;
    }
    sandbox->events = events;
    sandbox->owner = owner;
    sandbox->stopping = sandbox->killing = false;
    sandbox->grace_us = spec.grace_us;
    sandbox->freezes = 0;
    int64_t longest_us = spec.limits.time_us * (spec.normal_priority ? 1 : SLOWDOWN_MAX);
    bool is_bounded = longest_us > 0 && (spec.normal_priority || !spec.may_starve);
    sandbox->run_timeout_s =
        is_bounded ? (longest_us + spec.grace_us) / G_USEC_PER_SEC + CLEAN_UP_S : 0;
    watch(sandbox, sandbox->run_timeout_s);
    return sandbox;
}

void sandbox_give_task(struct sandbox *sandbox, struct bytes head, int rest, uint64_t input_bytes) {
    helper_give_task(&sandbox->helper, head, rest, input_bytes);
    if (!sandbox_is_stopping(sandbox))
        watch(sandbox, sandbox->run_timeout_s);
}

void sandbox_hand_over(struct sandbox *sandbox, const struct sandbox_events *events, void *owner) {
    sandbox->events = events;
    sandbox->owner = owner;
}

bool sandbox_is_stopping(const struct sandbox *sandbox) {
    return sandbox->stopping || sandbox->closing;
}

void sandbox_stop_run(struct sandbox *sandbox, bool grace) {
    if (sandbox->killing || (sandbox->stopping && grace))
        return;
    sandbox->stopping = true;
    sandbox->killing = !grace;
    order(sandbox, grace ? ORDER_STOP : ORDER_KILL);
    watch(sandbox, HELPER_TIMEOUT_S + (grace ? sandbox->grace_us / G_USEC_PER_SEC + 1 : 0));
}

void sandbox_freeze(struct sandbox *sandbox) {
    sandbox->freezes++;
    sandbox->freeze_serial++;
    /* The watchdog's ticks may all fall outside many short freezes. */
    sandbox->timeout_s += sandbox->timeout_s > 0 && !sandbox->killing;
    order(sandbox, ORDER_FREEZE);
}

void sandbox_thaw(struct sandbox *sandbox) {
    g_assert(sandbox->freezes > 0);
    if (--sandbox->freezes == 0)
        order(sandbox, ORDER_THAW);
}

void sandbox_restart(struct sandbox *sandbox) {
    order(sandbox, ORDER_RESTART);
}
