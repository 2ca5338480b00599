#include "daemon/selling.h"

#include "daemon/activity.h"
#include "net/peer_directory.h"
#include "run/runner/runner.h"
#include "util/log.h"

#include <unistd.h>

#define WATCH_US (1500 * MILLISECOND_US)

struct shop {
    struct offering *offering;
    bool paused;
    enum selling winding_down; /* SELLING_OFF until then. */
    struct presence presence;
    struct activity activity;
    int64_t active_us; /* When the owner was last seen. */
    struct alarm watch;
    uint32_t runs;
};

static enum selling state_of(const struct shop *shop) {
    if (shop->winding_down != SELLING_OFF)
        return shop->winding_down;
    if (shop->offering->seller.slots == 0)
        return SELLING_OFF;
    if (shop->paused)
        return SELLING_PAUSED;
    if (!seller_in_hours(&shop->offering->seller, shop->presence.minute_of_day))
        return SELLING_OUT_OF_HOURS;
    return shop->presence.owner_active ? SELLING_OWNER_ACTIVE : SELLING_ON;
}

void shop_describe(const struct host *host, struct profile *profile) {
    profile->selling = state_of(host->shop);
    profile->slots = host->settings.seller.slots;
    profile->busy_slots = MIN(host->shop->runs, profile->slots);
}

static bool owner_is_active(struct host *host) {
    struct shop *shop = host->shop;
    bool first = shop->activity.sampled_us == 0;
    if (activity_sample(&shop->activity, "/", host->clock.now_us))
        shop->active_us = host->clock.now_us;
    else if (first)
        shop->active_us =
            host->clock.now_us - activity_quiet_us(&shop->activity, host->clock.wall_us);
    return host->clock.now_us - shop->active_us < host->config->idle_after_us;
}

/* Slurm goes on with them, and the next start takes them up. */
static bool leaves_runs_behind(const struct shop *shop) {
    return shop->winding_down == SELLING_STOPPED && shop->offering->seller.brokers;
}

static void update_presence(void *owner) {
    struct host *host = owner;
    struct shop *shop = host->shop;
    const struct seller_settings *seller = &shop->offering->seller;
    struct peer *peer = host_peer(host);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    enum selling before = state_of(shop);
    shop->presence = (struct presence){
        .paused =
            shop->paused || (shop->winding_down == SELLING_STOPPED && !leaves_runs_behind(shop)),
        .draining = shop->winding_down == SELLING_DRAINING || leaves_runs_behind(shop),
        .owner_active = seller->only_when_idle && owner_is_active(host),
        .minute_of_day = (uint32_t)(60 * g_date_time_get_hour(now) + g_date_time_get_minute(now)),
    };
    peer_set_presence(peer, &shop->presence);
    if (state_of(shop) != before)
        g_message("now %s", profile_state(host_own_profile(host)));
    if (seller->slots > 0 &&
        (seller->only_when_idle || seller->from_minute != seller->until_minute))
        alarm_set(&shop->watch, WATCH_US);
}

void shop_inform_core(struct host *host) {
    update_presence(host);
    if (host->settings.seller.debt_max == 0)
        return;
    g_autoptr(store_cursor) debts =
        store_query(host->store, "SELECT peer, earned - spent - settled FROM balances");
    while (sqlite3_step(debts) == SQLITE_ROW) {
        struct id buyer = store_column_id(debts, 0);
        peer_set_debt(host->peer, &buyer, sqlite3_column_int64(debts, 1));
    }
}

bool host_pause(struct host *host, bool paused, GError **error) {
    g_autofree char *path = g_build_filename(host->home, HOME_PAUSED, NULL);
    if (paused && !home_write(host->home, HOME_PAUSED, "", error))
        return false;
    if (!paused && unlink(path) != 0 && errno != ENOENT)
        return fail_with_errno(error, "cannot delete %s", path);
    host->shop->paused = paused;
    g_message(paused ? "paused" : "resumed");
    update_presence(host);
    return true;
}

void shop_wind_down(struct host *host, enum selling how) {
    host->shop->winding_down = how;
    if (leaves_runs_behind(host->shop) && host->shop->runs > 0)
        g_message("runs left with Slurm until the next start: %u", host->shop->runs);
    update_presence(host);
}

static void count_seat(void *owner, const struct seat_view *seat) {
    (void)seat;
    ++*(size_t *)owner;
}

bool shop_is_empty(const struct host *host) {
    size_t count = host->shop->runs;
    peer_visit_held_seats(host->peer, count_seat, &count);
    return count == 0 || leaves_runs_behind(host->shop);
}

bool shop_is_full(const struct host *host) {
    return host->shop->runs > 0 && host->shop->runs >= host->settings.seller.slots;
}

void shop_start_run(void *context, ticket number, const struct run_request *request) {
    struct host *host = context;
    char job[ID_TEXT_SIZE];
    if (host->config->verbose)
        g_info("run %" G_GUINT64_FORMAT " is of job %.*s, task index %u", number, SHORT_ID_DIGITS,
               id_to_text(&request->call->id, job), request->task);
    host->shop->runs++;
    runner_start(host->runner, number, request);
}

void shop_stop_run(void *context, ticket number) {
    runner_stop(((struct host *)context)->runner, number);
}

static void on_run_awaits_memory(void *context, ticket number) {
    peer_on_run_awaits_memory(host_peer(context), number);
}

static void on_run_started(void *context, ticket number) {
    peer_on_run_started(host_peer(context), number);
}

static void on_run_ended(void *context, ticket number, const struct result *result) {
    struct host *host = context;
    if (host->config->verbose)
        g_info("run %" G_GUINT64_FORMAT " ended with code %u %s", number, result->code,
               result->detail);
    if (result->outcome == OUTCOME_SELLER_FAULT)
        log_fault("a run failed through no fault of its task: %s", result->detail);
    host->shop->runs--;
    peer_on_run_ended(host_peer(host), number, result);
}

const struct machine *host_machine(const struct host *host) {
    return host->shop->offering->machine;
}

static void set_up_runner(struct host *host, struct offering *offering) {
    struct runner *runner = host->runner;
    struct seller_settings *seller = &offering->seller;
    if (offering->storage_is_free_disk)
        seller->capacity.storage_bytes = seller->largest_run.storage_bytes =
            runner_disk_bytes(runner);
    host->settings.seller = *seller;
    bool brokers = seller->brokers;
    runner_use_slurm(runner, brokers ? &offering->slurm : NULL);
    runner_set_slots(runner, brokers ? 0 : offering->seller.slots);
}

void shop_restock(struct host *host, struct offering *offering) {
    runner_configure(host->runner, &offering->sandbox);
    set_up_runner(host, offering);
    offering_free(host->shop->offering);
    host->shop->offering = offering;
}

bool shop_open(struct host *host, struct offering *offering, GError **error) {
    static const struct runner_events events = {on_run_awaits_memory, on_run_started, on_run_ended};
    struct shop *shop = host->shop = g_new0(struct shop, 1);
    shop->offering = offering;
    shop->paused = home_has(host->home, HOME_PAUSED);
    alarm_init(&shop->watch, host->events, update_presence, host);
    host->runner =
        runner_new(host->events, host->files, host->home, &offering->sandbox, &events, host, error);
    if (host->runner)
        set_up_runner(host, offering);
    return host->runner != NULL;
}

void shop_close(struct host *host) {
    struct shop *shop = g_steal_pointer(&host->shop);
    if (!shop)
        return;
    g_clear_pointer(&host->runner, runner_free);
    alarm_clear(&shop->watch);
    offering_free(shop->offering);
    g_free(shop);
}
