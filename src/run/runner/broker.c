/* Slurm's commands and a shared disk can both stall, so all the work is done in rounds, one at a
 * time, on another thread. A round owns the commissions of the runs in it. */
#include "run/runner/broker.h"

#include "files/files.h"
#include "run/slurm/slurm.h"

#include <event2/event.h>

/* Dockets bring the usual news. The controller, which a whole cluster shares, is asked soon after
 * a sign of trouble and then ever more rarely. */
#define ASK_MIN_US (250 * MILLISECOND_US)
#define ASK_MAX_US (30 * SECOND_US)
#define CANCEL_RETRY_US (10 * SECOND_US)
#define PAUSE_MIN_US (10 * MILLISECOND_US)
#define PAUSE_MAX_US (250 * MILLISECOND_US)

enum { SUBMISSIONS_PER_ROUND = 32, PAUSES_PER_WAIT = 32 };

struct brokered_run {
    struct broker *broker;
    const struct broker_events *events; /* NULL for a stray: one found and not adopted. */
    void *owner;
    struct brief found;
    bool stop_wanted, told_started, told_ended;
    bool stopping; /* `stop_wanted`, as the round knows it. */
    struct commission commission;
};

struct broker {
    struct files *files;
    const struct site *site;
    struct folders *folders;
    struct slurm_settings settings; /* Zeroed while it is closed. */
    GQueue runs;
    struct event *timer;
    GPtrArray *round; /* NULL between rounds. */
    int64_t woken_us; /* When a run was last added or stopped. */
    int64_t ask_at_us, ask_gap_us, cancel_at_us;
};

static void ask_soon(struct broker *broker) {
    broker->ask_gap_us = ASK_MIN_US;
    broker->ask_at_us = MIN(broker->ask_at_us, g_get_monotonic_time() + ASK_MIN_US);
}

static GHashTable *ask_if_due(struct broker *broker) {
    if (g_get_monotonic_time() < broker->ask_at_us)
        return NULL;
    g_autoptr(GError) error = NULL;
    GHashTable *list = slurm_list(&error);
    if (!list)
        g_warning("cannot ask Slurm about its jobs: %s", error->message);
    broker->ask_gap_us = CLAMP(2 * broker->ask_gap_us, ASK_MIN_US, ASK_MAX_US);
    broker->ask_at_us = g_get_monotonic_time() + broker->ask_gap_us;
    return list;
}

static void cancel(struct broker *broker, struct commission *commission) {
    if (g_get_monotonic_time() < broker->cancel_at_us)
        return;
    commission_cancel(commission);
    if (commission->cancelled)
        ask_soon(broker);
    else if (!commission->ended)
        broker->cancel_at_us = g_get_monotonic_time() + CANCEL_RETRY_US;
}

static void give_orders(struct broker *broker) {
    unsigned submissions = 0;
    for (guint i = 0; i < broker->round->len; i++) {
        struct brokered_run *run = broker->round->pdata[i];
        struct commission *commission = &run->commission;
        if (run->stopping && !commission->cancelled)
            cancel(broker, commission);
        else if (commission->brief && submissions++ < SUBMISSIONS_PER_ROUND)
            commission_submit(commission, broker->site->home);
    }
}

static void do_round(void *owner) {
    struct broker *broker = owner;
    give_orders(broker);
    g_autoptr(GHashTable) list = ask_if_due(broker);
    for (guint i = 0; i < broker->round->len; i++) {
        struct brokered_run *run = broker->round->pdata[i];
        if (commission_follow(&run->commission, broker->site->home, list))
            ask_soon(broker);
    }
}

static void clear_stray(struct brokered_run *run) {
    struct folder folder;
    memcpy(folder.name, run->commission.name, sizeof folder.name);
    folders_give_back(run->broker->folders, &folder, CLEAN_NONE, -1);
    broker_release(run);
}

static void tell(struct brokered_run *run) {
    const struct commission *commission = &run->commission;
    if (commission->started && !run->told_started && run->events) {
        run->told_started = true;
        run->events->started(run->owner);
    }
    if (!commission->ended)
        return;
    run->told_ended = true;
    if (run->events)
        run->events->ended(run->owner, &commission->report);
    else
        clear_stray(run);
}

/* A short run is noticed soon, while long or many runs spare the shared disk. */
static struct timeval pause_between_rounds(const struct broker *broker) {
    int64_t pause_us = MAX((g_get_monotonic_time() - broker->woken_us) / PAUSES_PER_WAIT,
                           broker->runs.length * MILLISECOND_US);
    return (struct timeval){.tv_usec = CLAMP(pause_us, PAUSE_MIN_US, PAUSE_MAX_US)};
}

static void on_round_done(void *owner) {
    struct broker *broker = owner;
    g_autoptr(GPtrArray) round = g_steal_pointer(&broker->round);
    for (guint i = 0; i < round->len; i++)
        tell(round->pdata[i]);
    struct timeval pause = pause_between_rounds(broker);
    if (broker->runs.length > 0)
        evtimer_add(broker->timer, &pause);
}

static void start_round(evutil_socket_t unused, short what, void *owner) {
    (void)unused, (void)what;
    struct broker *broker = owner;
    if (broker->round)
        return;
    broker->round = g_ptr_array_new();
    for (GList *link = broker->runs.head; link; link = link->next) {
        struct brokered_run *run = link->data;
        run->stopping = run->stop_wanted || !run->events;
        if (!run->told_ended)
            g_ptr_array_add(broker->round, run);
    }
    files_work(broker->files, do_round, on_round_done, broker);
}

static void wake(struct broker *broker) {
    broker->woken_us = g_get_monotonic_time();
    evtimer_add(broker->timer, &(struct timeval){0});
}

static struct brokered_run *add_run(struct broker *broker) {
    struct brokered_run *run = g_new0(struct brokered_run, 1);
    run->broker = broker;
    g_queue_push_tail(&broker->runs, run);
    wake(broker);
    return run;
}

struct broker *broker_new(struct event_base *base, struct files *files, const struct site *site,
                          struct folders *folders) {
    struct broker *broker = g_new(struct broker, 1);
    *broker = (struct broker){.files = files, .site = site, .folders = folders};
    broker->timer = evtimer_new(base, start_round, broker);
    g_autofree char *dockets = docket_path(site->home, NULL, NULL);
    g_autoptr(GDir) listing = g_dir_open(dockets, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        struct brokered_run *run = add_run(broker);
        commission_init_submitted(&run->commission, name);
        if (!docket_get_brief(site->home, name, &run->found, NULL))
            brief_clear(&run->found);
    }
    return broker;
}

void broker_free(struct broker *broker) {
    if (!broker)
        return;
    while (broker->runs.length > 0)
        broker_release(g_queue_peek_head(&broker->runs));
    broker_configure(broker, NULL);
    event_free(broker->timer);
    g_free(broker);
}

void broker_configure(struct broker *broker, const struct slurm_settings *settings) {
    g_free(broker->settings.program);
    g_strfreev(broker->settings.options);
    broker->settings = settings ? *settings : (struct slurm_settings){0};
    broker->settings.program = g_strdup(broker->settings.program);
    broker->settings.options = g_strdupv(broker->settings.options);
}

bool broker_is_open(const struct broker *broker) {
    return broker->settings.program != NULL;
}

struct brokered_run *broker_start(struct broker *broker, const struct brief *brief,
                                  const struct broker_events *events, void *owner) {
    struct brokered_run *run = add_run(broker);
    run->events = events;
    run->owner = owner;
    commission_init(&run->commission, broker->site->home, brief, &broker->settings);
    return run;
}

static bool was_left_for(const struct brokered_run *run, const struct run_request *request) {
    const struct brief *found = &run->found;
    return found->storage && !run->stopping && found->run == request->run &&
           found->task == request->task && id_equal(&found->call.id, &request->call->id);
}

struct brokered_run *broker_adopt(struct broker *broker, const struct run_request *request,
                                  struct brief *brief, const struct broker_events *events,
                                  void *owner) {
    for (GList *link = broker->runs.head; link; link = link->next) {
        struct brokered_run *run = link->data;
        if (!was_left_for(run, request))
            continue;
        run->events = events;
        run->owner = owner;
        *brief = run->found;
        run->found = (struct brief){0};
        return run;
    }
    return NULL;
}

void broker_stop(struct brokered_run *run) {
    run->stop_wanted = true;
    wake(run->broker);
}

bool broker_release(struct brokered_run *run) {
    bool ended = run->told_ended;
    if (ended)
        docket_remove(run->broker->site->home, run->commission.name);
    g_queue_remove(&run->broker->runs, run);
    commission_clear(&run->commission);
    brief_clear(&run->found);
    g_free(run);
    return ended;
}
