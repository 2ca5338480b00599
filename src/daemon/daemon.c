#include "daemon/deliveries.h"
#include "daemon/file_access.h"
#include "daemon/lifetime.h"
#include "daemon/selling.h"
#include "daemon/settings.h"
#include "daemon/submissions.h"
#include "job/ontology/ontology.h"
#include "net/links.h"
#include "net/network.h"
#include "net/peer_directory.h"
#include "store/backup.h"
#include "store/clearing.h"
#include "store/journal.h"
#include "store/reserve.h"

#include <event2/event.h>
#include <sodium.h>
#include <unistd.h>

/* The loop's timers stand still while the machine sleeps, and the core's clock does not. */
#define WAKE_US (5 * SECOND_US)

static void read_clock(struct host *host) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    host->clock.now_us = now.tv_sec * SECOND_US + now.tv_nsec / 1000;
    host->clock.wall_us = MAX(g_get_real_time(), 1);
}

void host_wake(struct host *host) {
    alarm_ring_soon(&host->turn);
}

void host_catch_up(struct host *host) {
    read_clock(host);
    host_wake(host);
}

struct peer *host_peer(struct host *host) {
    host_catch_up(host);
    return host->peer;
}

static void end_turn(void *owner) {
    struct host *host = owner;
    read_clock(host);
    if (peer_next_deadline(host->peer) <= host->clock.now_us)
        peer_advance(host->peer);
    int64_t commit_us = journal_commit(host);
    /* Only ever brought forward: the turns in between are then spared a timer's system calls. */
    int64_t due_us = MIN(peer_next_deadline(host->peer), host->clock.now_us + WAKE_US);
    due_us = MIN(due_us, commit_us);
    if (!alarm_is_set(&host->deadline) || due_us < host->deadline_us) {
        host->deadline_us = due_us;
        alarm_set(&host->deadline, due_us - host->clock.now_us);
    }
}

void host_abort(struct host *host, GError *error) {
    if (host->fatal)
        g_error_free(error);
    else
        host->fatal = error;
    event_base_loopbreak(host->events);
}

static link_id dial(void *context, const struct public_key *key, const struct address *address) {
    return links_dial(((struct host *)context)->links, key, address);
}

static void send_message(void *context, link_id link, struct bytes message) {
    links_send(((struct host *)context)->links, link, CHANNEL_MARKET, message);
}

static void hang_up(void *context, link_id link) {
    links_hang_up(((struct host *)context)->links, link);
}

static void on_collected(void *owner, ticket number, enum collect_status status,
                         const struct id *digest) {
    if (status == COLLECT_NO_ROOM)
        clearing_request(owner);
    peer_on_collected(host_peer(owner), number, status, digest);
}

static void collect(void *context, ticket number, const struct collect_request *request) {
    files_collect(((struct host *)context)->files, number, request, on_collected, context);
}

static const struct market_driver market_driver = {
    .dial = dial,
    .send = send_message,
    .hang_up = hang_up,
    .save = journal_save,
    .read = journal_read,
    .start_run = shop_start_run,
    .stop_run = shop_stop_run,
    .collect = collect,
};

static bool open_home(struct host *host, GError **error) {
    return identity_load(host->home, &host->identity, error) &&
           membership_load(host->home, &host->membership, error) &&
           (host->config = config_load(host->home, host->overrides, error)) &&
           home_create(host->home, error) && (host->lock = home_lock(host->home, error)) >= 0 &&
           (host->vocabulary = ontology_load(host->config->ontology, error));
}

static bool open_parts(struct host *host, GError **error) {
    reserve_spend(host->home);
    reserve_hold(host->home);
    if (!journal_open(host, error) || !network_open(host, error))
        return false;
    g_autofree char *folder = g_build_filename(host->home, HOME_FILES, NULL);
    struct files_settings settings = settings_for_files(host->config);
    host->files =
        files_new(host->events, folder, &host->identity.key, &settings, &file_access, host, error);
    struct offering *offering = host->files ? settings_offering(host, host->config, error) : NULL;
    if (!offering || !shop_open(host, offering, error))
        return false;
    roster_open(host);
    submissions_open(host);
    deliveries_open(host);
    clearing_open(host);
    return true;
}

struct restoring {
    struct peer *peer;
    bool from_backup;
};

static void restore_row(void *owner, const struct row *row) {
    const struct restoring *restoring = owner;
    peer_restore(restoring->peer, row, restoring->from_backup);
}

static bool start_core(struct host *host, GError **error) {
    settings_follow(host);
    read_clock(host);
    host->driver =
        (struct peer_driver){identity_crypto, network_dht_driver, market_driver, roster_on_note};
    host->peer = peer_new(&host->driver, host, &host->clock, &host->identity.key, &host->settings);
    struct restoring restoring = {host->peer, backup_was_restored(host->store, host->home)};
    if (restoring.from_backup)
        g_message(
            "this home is a copy, so jobs kept for others wait until their buyers confirm them");
    if (!rows_restore(host->store, restore_row, &restoring, error))
        return false;
    shop_inform_core(host);
    network_join(host);
    roster_announce(host, true);
    return true;
}

static struct event_base *make_loop(void) {
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

struct host *host_new(const char *home, json_t *overrides, GError **error) {
    struct host *host = g_new0(struct host, 1);
    host->home = g_strdup(home);
    host->lock = -1;
    host->overrides = overrides ? json_deep_copy(overrides) : json_object();
    host->settings = peer_default_settings(MODE_ADAPTIVE);
    host->events = make_loop();
    alarm_init(&host->turn, host->events, end_turn, host);
    alarm_init(&host->deadline, host->events, end_turn, host);
    if (open_home(host, error) && open_parts(host, error) && start_core(host, error))
        return host;
    host_free(host);
    return NULL;
}

bool host_run(struct host *host, GError **error) {
    event_base_dispatch(host->events);
    g_autoptr(GError) stopped = g_error_new(HOST_ERROR, HOST_ERROR_DOWN, "the peer has stopped");
    /* Whoever is still waiting is answered now, while the API that asked is still there. */
    files_shut_down(host->files);
    roster_end_surveys(host);
    journal_fail_waiters(host, host->fatal ? host->fatal : stopped);
    if (!host->fatal)
        return true;
    g_propagate_error(error, g_error_copy(host->fatal));
    return false;
}

void host_free(struct host *host) {
    if (host->files)
        files_shut_down(host->files);
    lifetime_clear(host);
    clearing_close(host);
    shop_close(host);
    files_free(host->files);
    g_clear_pointer(&host->peer, peer_free);
    deliveries_close(host);
    submissions_close(host);
    roster_close(host);
    network_close(host);
    journal_close(host);
    alarm_clear(&host->turn);
    alarm_clear(&host->deadline);
    event_base_free(host->events);
    vocabulary_free(host->vocabulary);
    config_free(host->config);
    json_decref(host->overrides);
    g_clear_error(&host->fatal);
    if (host->lock >= 0)
        close(host->lock);
    g_free(host->home);
    sodium_memzero(host, sizeof *host);
    g_free(host);
}

void host_set_listener(struct host *host, host_listener *listener, void *owner) {
    host->listener = listener;
    host->listener_owner = owner;
}

struct event_base *host_events(struct host *host) {
    return host->events;
}

const char *host_home(const struct host *host) {
    return host->home;
}

const struct identity *host_identity(const struct host *host) {
    return &host->identity;
}

const struct config *host_config(const struct host *host) {
    return host->config;
}

struct store *host_store(struct host *host) {
    return host->store;
}

struct files *host_files(struct host *host) {
    return host->files;
}

struct runner *host_runner(struct host *host) {
    return host->runner;
}

const struct vocabulary *host_vocabulary(const struct host *host) {
    return host->vocabulary;
}
