#include "daemon/daemon.h"

#include "base/protocol.h"
#include "daemon/core_effects.h"
#include "daemon/file_access.h"
#include "daemon/history_server.h"
#include "daemon/joining.h"
#include "daemon/metrics.h"
#include "daemon/on_done.h"
#include "daemon/orders.h"
#include "daemon/reports.h"
#include "daemon/revoking.h"
#include "daemon/standbys.h"
#include "daemon/stopping.h"
#include "home/own_endpoints.h"
#include "job/ontology/ontology.h"
#include "net/keepalive.h"
#include "net/peer_names.h"
#include "net/seeds.h"
#include "store/backup.h"
#include "store/reserve.h"
#include "util/log.h"

#include <event2/buffer.h>
#include <sodium.h>
#include <unistd.h>

struct daemon {
    struct identity identity;
    char *home;
    int lock;
    struct membership membership;
    json_t *overrides;
    struct config *config;
    struct vocabulary *vocabulary;

    struct loop *loop;
    struct peer_driver driver;
    struct core_effects effects;
    struct peer_settings settings;
    struct peer *peer;

    struct journal *journal;
    struct clearing *clearing;
    struct network *network;
    struct peer_directory *directory;
    struct questions *questions;
    struct members *members;
    struct keepalive *keepalive;
    struct seeds *seeds;
    struct file_access file_access;
    struct files *files;
    struct selling *selling;
    struct submissions *submissions;
    struct deliveries *deliveries;
    struct on_done *on_done;
    struct orders *orders;
    struct revoking *revoking;
    struct commands commands;
    struct reports *reports;
    struct history_server *history_server;
    struct joining *joining;
    struct stopping *stopping;

    job_listener *listener;
    void *listener_owner;
};

static struct links *links_of(const struct daemon *daemon) {
    return network_links(daemon->network);
}

/* The store's events. */

static int64_t commit(void *context) {
    struct daemon *daemon = context;
    bool slots_full = selling_is_full(daemon->selling) && !peer_is_fetching(daemon->peer);
    return journal_commit(daemon->journal, loop_clock(daemon->loop)->now_us,
                          (struct commit_demand){.message_waits = peer_awaits_commit(daemon->peer),
                                                 .slots_full = slots_full});
}

static void on_commit_awaited(void *context) {
    loop_wake(((struct daemon *)context)->loop);
}

struct core_read {
    struct peer *peer;
    ticket ticket;
};

static void give_row(void *owner, const struct row *row) {
    const struct core_read *read = owner;
    peer_on_row(read->peer, read->ticket, row);
}

/* Part of a job's rows would make the core run and pay for tasks again, so damage is fatal. */
static void on_readable(void *context, ticket number, const struct read_request *request) {
    struct daemon *daemon = context;
    if (loop_failure(daemon->loop))
        return;
    g_autoptr(GError) error = NULL;
    struct core_read read = {loop_peer(daemon->loop), number};
    if (rows_read(daemon_store(daemon), request, give_row, &read, &error))
        peer_on_read(read.peer, number);
    else
        loop_abort(daemon->loop, error);
}

static void on_committed(void *context, uint64_t saves) {
    peer_on_committed(daemon_peer(context), saves);
}

static void tell_listener(void *context, const struct id *job) {
    struct daemon *daemon = context;
    if (daemon->listener)
        daemon->listener(daemon->listener_owner, job);
}

static void on_job_committed(void *context, const struct loaded_job *job) {
    struct daemon *daemon = context;
    submissions_on_committed(daemon->submissions, &job->row);
    if (*job->terms.destination)
        deliveries_wake(daemon->deliveries);
    if (public_key_equal(&job->row.buyer, &daemon->identity.key))
        on_done_on_committed(daemon->on_done, &job->row);
    revoking_check_job(daemon->revoking, &job->row);
    tell_listener(daemon, &job->row.id);
}

static void on_commit_failed(void *context, const GError *error) {
    struct daemon *daemon = context;
    if (g_error_matches(error, SOUK_ERROR, SOUK_ERROR_DAMAGED))
        loop_abort(daemon->loop, error);
    submissions_fail_all(daemon->submissions, error);
}

static const struct journal_events journal_events = {on_commit_awaited, on_readable, on_committed,
                                                     on_job_committed, on_commit_failed};

/* The network's events. */

static void on_datagram(void *context, const struct contact *from, uint8_t protocol,
                        struct bytes message) {
    struct daemon *daemon = context;
    loop_catch_up(daemon->loop);
    if (protocol == protocol_own().number) {
        dht_on_datagram(peer_dht(daemon->peer), from, message);
        peer_directory_on_heard(daemon->directory, from, message);
        return;
    }
    uint8_t buffer[VERSION_NOTICE_BYTES];
    struct bytes notice =
        peer_directory_on_incompatible_datagram(daemon->directory, from, protocol, message, buffer);
    if (notice.size > 0)
        network_send(daemon->network, from, notice);
}

static void log_link(const struct daemon *daemon, link_id link, const struct public_key *key,
                     const char *event) {
    struct id peer = identity_id_of(key);
    char label[PEER_LABEL_SIZE];
    g_info("link %" G_GUINT64_FORMAT " to %s %s", link,
           peer_directory_label(daemon->directory, &peer, label), event);
}

static void on_link_opened(void *context, link_id link, const struct public_key *key) {
    log_link(context, link, key, "opened");
    peer_on_link_opened(daemon_peer(context), link, key);
    files_on_link_opened(((struct daemon *)context)->files, link, key);
}

static bool on_frame(void *context, link_id link, enum channel channel, struct evbuffer *frame) {
    struct daemon *daemon = context;
    if (channel == CHANNEL_FILES)
        return files_on_frame(daemon->files, link, frame);
    struct bytes message = {evbuffer_pullup(frame, -1), evbuffer_get_length(frame)};
    if (message.size > 0)
        peer_on_message(loop_peer(daemon->loop), link, message);
    return message.size > 0;
}

static void on_drained(void *context, link_id link) {
    files_on_drained(((struct daemon *)context)->files, link);
}

static void on_link_closed(void *context, link_id link, const struct public_key *key,
                           bool hung_up) {
    struct daemon *daemon = context;
    log_link(daemon, link, key, hung_up ? "closed" : "broke");
    if (!hung_up) {
        peer_on_link_closed(loop_peer(daemon->loop), link);
        submissions_on_link_broken(daemon->submissions, key);
    }
    files_on_link_closed(daemon->files, link);
}

static void on_link_incompatible(void *context, const struct public_key *key, uint8_t protocol) {
    struct daemon *daemon = context;
    loop_catch_up(daemon->loop);
    peer_directory_on_incompatible_link(daemon->directory, key, protocol);
}

static struct dht *current_dht(void *context) {
    return peer_dht(daemon_peer(context));
}

static void on_tunnel_changed(void *context, const struct tunnel_state *state, bool rerouted) {
    struct daemon *daemon = context;
    daemon->settings.dht.relay = state->address;
    peer_on_settings_changed(loop_peer(daemon->loop));
    if (!rerouted)
        return;
    char label[PEER_LABEL_SIZE];
    if (state->carries_datagrams)
        g_message("UDP gets no answer, so datagrams go by TCP through %s",
                  peer_directory_label(daemon->directory, &state->relay.id, label));
    else if (state->address.port != 0)
        g_message("UDP works again");
    else
        g_message("the link to this peer's relay has ended");
    dht_on_route_changed(current_dht(daemon));
    peer_directory_announce(daemon->directory, true);
}

static GArray *list_relays(void *context) {
    return seeds_list(((struct daemon *)context)->seeds);
}

static const struct network_events network_events = {
    on_datagram,
    {on_link_opened, on_frame, on_drained, on_link_closed, on_link_incompatible},
    on_tunnel_changed,
    current_dht,
    list_relays};

/* What the directory of peers and the seeds need of the other parts. */

static void describe_self(void *context, struct profile *self) {
    struct daemon *daemon = context;
    const struct config *config = daemon->config;
    struct dht *dht = current_dht(daemon);
    self->contact.address = dht_own_address(dht);
    self->reachable = dht_reach(dht) != DHT_UNREACHABLE;
    self->keeps = config->keep;
    self->keep_room = files_keep_room(daemon->files);
    self->standbys = standbys_of_setting(daemon->directory, config->standby, &daemon->identity.id);
    text_assign(self->name, sizeof self->name, *config->name ? config->name : g_get_host_name());
    selling_describe(daemon->selling, self);
}

static void send_note(void *context, const struct contact *to, struct bytes note) {
    peer_send_note(((struct daemon *)context)->peer, to, note);
}

static void advertise(void *context, const struct address *address) {
    struct daemon *daemon = context;
    if (address_equal(address, &daemon->settings.dht.advertised))
        return;
    daemon->settings.dht.advertised = *address;
    peer_on_settings_changed(loop_peer(daemon->loop));
}

static void work_off_loop(void *context, void (*work)(void *owner), void (*done)(void *owner),
                          void *owner) {
    files_work(((struct daemon *)context)->files, work, done, owner);
}

static const struct peer_directory_driver directory_driver = {describe_self, send_note};
static const struct seeds_driver seeds_driver = {current_dht, advertise, work_off_loop};

/* Settings. */

/* Borrows from `config`. */
static struct files_settings settings_for_files(const struct config *config) {
    struct files_settings settings = files_default_settings();
    settings.cache_bytes = config->cache ? config->cache : settings.cache_bytes;
    settings.result_bytes = config->result_size ? config->result_size : settings.result_bytes;
    settings.keep_bytes = config->keep_quota;
    settings.upload_bytes_per_s = config->upload_limit;
    settings.url_allowed = (const char *const *)config->allow_url;
    return settings;
}

static void configure_core_and_log(struct daemon *daemon) {
    daemon->settings.seller = selling_offering(daemon->selling)->seller;
    daemon->settings.keeper.keep_for_others = daemon->config->keep;
    daemon->settings.keeper.lease_us = daemon->config->lease_us;
    daemon->settings.failover =
        (struct failover_settings){.failover_us = daemon->config->failover_us,
                                   .stands_by = daemon->config->keep,
                                   .buyer_takes_over = true};
    daemon->settings.swarm.uploads = daemon->config->upload_limit > 0;
    network_set_relaying(daemon->network, daemon->config->relay);
    log_set_verbose(daemon->config->verbose);
}

/* With `ask`, every known peer is asked for its profile. */
static void join_market(struct daemon *daemon, bool ask) {
    g_autoptr(GError) error = NULL;
    const char *advertised = daemon->config->advertise;
    if (!endpoint_remember(daemon->home, &network_port(daemon->network)->endpoint, advertised,
                           &error))
        g_warning("%s", error->message);
    seeds_follow(daemon->seeds, advertised);
    peer_directory_announce(daemon->directory, ask);
}

static void take_config(struct daemon *daemon, struct config *config, struct offering *offering) {
    selling_take_offering(daemon->selling, offering);
    submissions_configure(daemon->submissions, config);
    clearing_configure(daemon->clearing, config);
    struct files_settings settings = settings_for_files(config);
    files_configure(daemon->files, &settings);
    config_free(daemon->config);
    daemon->config = config;
    configure_core_and_log(daemon);
    peer_on_settings_changed(loop_peer(daemon->loop));
    selling_inform_core(daemon->selling);
}

static void follow_membership(void *context, const struct membership *membership) {
    struct daemon *daemon = context;
    bool rotated = memcmp(membership->secret, daemon->membership.secret, MARKET_SECRET_BYTES) != 0;
    daemon->membership = *membership;
    if (rotated) {
        g_message("the market's secret has changed");
        revoking_follow_membership(daemon->revoking);
        network_rekey(daemon->network);
    }
    join_market(daemon, rotated);
}

bool daemon_reload(struct daemon *daemon, const struct config_key *changed, GError **error) {
    struct membership membership;
    g_autoptr(json_t) overrides = json_copy(daemon->overrides);
    if (changed)
        json_object_del(overrides, changed->name);
    struct config *config = config_load(daemon->home, overrides, error);
    struct offering *offering = NULL;
    if (config && membership_load(daemon->home, &membership, error))
        offering = offering_new_tested(daemon->home, config, daemon->vocabulary,
                                       selling_offering(daemon->selling), error);
    if (!offering) {
        config_free(config);
        return false;
    }
    json_decref(daemon->overrides);
    daemon->overrides = g_steal_pointer(&overrides);
    take_config(daemon, config, offering);
    follow_membership(daemon, &membership);
    revoking_follow_settings(daemon->revoking);
    g_message("settings reloaded");
    return true;
}

bool daemon_configure(struct daemon *daemon, const struct config_key *key, json_t *value,
                      GError **error) {
    g_autoptr(json_t) before = home_read_json(daemon->home, HOME_CONFIG, error);
    if (!before || !config_set(daemon->home, key, value, error))
        return false;
    if (daemon_reload(daemon, key, error))
        return true;
    home_write_json(daemon->home, HOME_CONFIG, before, NULL);
    return false;
}

/* Starting and stopping. */

static bool open_home(struct daemon *daemon, GError **error) {
    const char *home = daemon->home;
    return identity_load(home, &daemon->identity, error) &&
           membership_load(home, &daemon->membership, error) &&
           (daemon->config = config_load(home, daemon->overrides, error)) &&
           home_create(home, error) && (daemon->lock = home_lock(home, error)) >= 0 &&
           (daemon->vocabulary = ontology_load(daemon->config->ontology, error));
}

static bool open_store(struct daemon *daemon, GError **error) {
    reserve_spend(daemon->home);
    reserve_hold(daemon->home);
    daemon->journal = journal_open(daemon_events(daemon), daemon->home, &daemon->identity.key,
                                   &journal_events, daemon, error);
    return daemon->journal != NULL;
}

static bool open_network(struct daemon *daemon, GError **error) {
    struct event_base *base = daemon_events(daemon);
    const struct clock *clock = loop_clock(daemon->loop);
    daemon->network = network_open(base, daemon->home, daemon->config->listen, &daemon->identity,
                                   &daemon->membership, &network_events, daemon, error);
    if (!daemon->network)
        return false;
    daemon->directory = peer_directory_new(base, clock, daemon_store(daemon), &daemon->identity,
                                           &directory_driver, daemon);
    daemon->questions =
        questions_new(base, &daemon->identity, daemon->directory, send_note, daemon);
    struct members_parts parts = {base,        clock, daemon->directory, daemon->questions,
                                  current_dht, daemon};
    daemon->members = members_new(&parts);
    daemon->keepalive = keepalive_new(&parts);
    daemon->seeds = seeds_new(&(struct seeds_parts){
        base, clock, &daemon->identity.key, &daemon->membership, network_port(daemon->network),
        daemon->directory, &seeds_driver, daemon});
    return true;
}

static bool open_files(struct daemon *daemon, GError **error) {
    g_autofree char *folder = g_build_filename(daemon->home, HOME_FILES, NULL);
    struct files_settings settings = settings_for_files(daemon->config);
    daemon->file_access = (struct file_access){daemon->loop, daemon->journal, links_of(daemon),
                                               &daemon->identity.key};
    daemon->files = files_new(daemon_events(daemon), folder, &daemon->identity.key, &settings,
                              &file_access_driver, &daemon->file_access, error);
    return daemon->files != NULL;
}

static bool open_selling(struct daemon *daemon, GError **error) {
    struct offering *offering =
        offering_new_tested(daemon->home, daemon->config, daemon->vocabulary, NULL, error);
    if (offering)
        daemon->selling = selling_new(daemon->loop, daemon_store(daemon), daemon->files,
                                      daemon->home, &daemon->identity.id, offering, error);
    return daemon->selling != NULL;
}

static void on_package_accepted(void *owner, ticket number) {
    peer_on_package_accepted(loop_peer(((struct daemon *)owner)->loop), number);
}

static void on_package_synced(void *owner, const struct id *package, const GError *error) {
    submissions_on_synced(((struct daemon *)owner)->submissions, package, error);
}

/* The parts that cannot fail to open. */
static void open_the_rest(struct daemon *daemon) {
    struct store *store = daemon_store(daemon);
    files_listen(daemon->files,
                 &(struct package_listener){on_package_accepted, on_package_synced, daemon});
    daemon->submissions = submissions_new(&(struct submissions_parts){
        daemon->loop, daemon->journal, links_of(daemon), daemon->directory, &daemon->identity,
        &daemon->membership, daemon->config});
    daemon->deliveries = deliveries_new(daemon->loop, store, daemon->files, tell_listener, daemon);
    daemon->on_done = on_done_new(daemon->loop, store, daemon->home);
    daemon->orders = orders_new(
        &(struct orders_parts){daemon->loop, daemon->journal, daemon->directory, daemon->questions,
                               daemon->selling, &daemon->identity, &daemon->config});
    daemon->revoking = revoking_new(&(struct revoking_parts){
        daemon->loop, daemon->journal, links_of(daemon), daemon->directory, &daemon->identity,
        &daemon->membership, &daemon->config, daemon->home, follow_membership, daemon});
    daemon->clearing =
        clearing_new(daemon_events(daemon), daemon->journal, daemon->files, daemon->home,
                     daemon->config, commands_cancel, &daemon->commands);
    daemon->commands = (struct commands){daemon->loop,     daemon->journal, daemon->deliveries,
                                         daemon->clearing, daemon->selling, &daemon->identity.key,
                                         daemon->home};
    daemon->reports = reports_new(daemon->questions, daemon->loop, store);
    daemon->history_server = history_server_new(&(struct history_server_parts){
        daemon->loop, store, daemon->files, links_of(daemon), daemon->questions, daemon->selling});
    daemon->stopping = stopping_new(&(struct stopping_parts){daemon->loop, store, links_of(daemon),
                                                             daemon->directory, daemon->selling,
                                                             daemon->submissions});
}

struct core_restore {
    struct peer *peer;
    struct files *files;
    bool from_backup;
};

static void restore_row(void *owner, const struct row *row) {
    const struct core_restore *restore = owner;
    struct row restored = *row;
    if (row->kind == ROW_CLAIM)
        files_restore_claim(restore->files, &restored.claim);
    peer_restore(restore->peer, &restored, restore->from_backup);
}

static bool start_core(struct daemon *daemon, GError **error) {
    configure_core_and_log(daemon);
    loop_catch_up(daemon->loop);
    daemon->driver = core_effects_driver();
    daemon->effects = (struct core_effects){daemon->identity,    daemon->loop,    daemon->journal,
                                            daemon->clearing,    daemon->network, daemon->directory,
                                            daemon->questions,   daemon->files,   daemon->selling,
                                            daemon->submissions, daemon->revoking};
    daemon->peer = peer_new(&daemon->driver, &daemon->effects, loop_clock(daemon->loop),
                            &daemon->identity.key, &daemon->settings);
    loop_attach(daemon->loop, daemon->peer);
    struct store *store = daemon_store(daemon);
    struct core_restore restore = {daemon->peer, daemon->files,
                                   backup_was_restored(store, daemon->home)};
    if (restore.from_backup)
        g_message(
            "this home is a copy, so jobs kept for others wait until their buyers confirm them");
    if (!rows_restore(store, restore_row, &restore, error))
        return false;
    selling_inform_core(daemon->selling);
    join_market(daemon, true);
    return true;
}

struct daemon *daemon_new(const char *home, json_t *overrides, GError **error) {
    struct daemon *daemon = g_new0(struct daemon, 1);
    daemon->home = g_strdup(home);
    daemon->lock = -1;
    daemon->overrides = overrides ? json_deep_copy(overrides) : json_object();
    daemon->settings = peer_default_settings(MODE_ADAPTIVE);
    daemon->loop = loop_new(commit, daemon);
    if (open_home(daemon, error) && open_store(daemon, error) && open_network(daemon, error) &&
        open_files(daemon, error) && open_selling(daemon, error)) {
        open_the_rest(daemon);
        if (start_core(daemon, error))
            return daemon;
    }
    daemon_free(daemon);
    return NULL;
}

void daemon_when_joined(struct daemon *daemon, void (*joined)(void *owner, bool in_time),
                        void *owner) {
    g_assert(!daemon->joining);
    daemon->joining = joining_new(daemon->loop, daemon->directory,
                                  daemon->membership.seed_count > 0, joined, owner);
}

bool daemon_run(struct daemon *daemon, GError **error) {
    loop_run(daemon->loop);
    const GError *failure = loop_failure(daemon->loop);
    g_autoptr(GError) stopped = g_error_new(SOUK_ERROR, SOUK_ERROR_DOWN, "the peer has stopped");
    /* Whoever is still waiting is answered now, while the API that asked is still there. */
    files_shut_down(daemon->files);
    tcp_check_finish(network_tcp_check(daemon->network));
    peer_directory_end_surveys(daemon->directory, stopped);
    journal_fail_waiters(daemon->journal, failure ? failure : stopped);
    submissions_fail_all(daemon->submissions, failure ? failure : stopped);
    if (failure)
        g_propagate_error(error, g_error_copy(failure));
    return !failure;
}

void daemon_stop(struct daemon *daemon, bool drain) {
    clearing_stop(daemon->clearing);
    if (!drain)
        on_done_stop(daemon->on_done);
    stopping_begin(daemon->stopping, drain);
}

void daemon_free(struct daemon *daemon) {
    if (daemon->files)
        files_shut_down(daemon->files);
    reports_free(daemon->reports);
    history_server_free(daemon->history_server);
    joining_free(daemon->joining);
    stopping_free(daemon->stopping);
    clearing_free(daemon->clearing);
    selling_free(daemon->selling);
    files_free(daemon->files);
    g_clear_pointer(&daemon->peer, peer_free);
    revoking_free(daemon->revoking);
    orders_free(daemon->orders);
    on_done_free(daemon->on_done);
    deliveries_free(daemon->deliveries);
    submissions_free(daemon->submissions);
    seeds_free(daemon->seeds);
    keepalive_free(daemon->keepalive);
    members_free(daemon->members);
    questions_free(daemon->questions);
    peer_directory_free(daemon->directory);
    network_close(daemon->network);
    journal_close(daemon->journal);
    loop_free(daemon->loop);
    vocabulary_free(daemon->vocabulary);
    config_free(daemon->config);
    json_decref(daemon->overrides);
    if (daemon->lock >= 0)
        close(daemon->lock);
    g_free(daemon->home);
    sodium_memzero(daemon, sizeof *daemon);
    g_free(daemon);
}

/* For the local API. */

void daemon_set_listener(struct daemon *daemon, job_listener *listener, void *owner) {
    daemon->listener = listener;
    daemon->listener_owner = owner;
}

bool daemon_find_peer(struct daemon *daemon, const char *text, struct id *id, GError **error) {
    return peer_names_find_id(daemon->directory, &daemon->membership, text, id, error);
}

json_t *daemon_suggest_seeds(struct daemon *daemon) {
    return standbys_suggest_seeds(daemon->directory, &daemon->membership);
}

char *daemon_metrics(struct daemon *daemon) {
    return metrics_text(&(struct metrics_sources){peer_directory_self(daemon->directory),
                                                  daemon->peer, daemon->journal, daemon->network,
                                                  daemon->files});
}

void daemon_doctor(struct daemon *daemon, doctor_done *done, void *owner) {
    struct doctor_subject subject = {daemon->home,
                                     daemon_listening(daemon),
                                     &daemon->membership,
                                     daemon->directory,
                                     daemon_store(daemon),
                                     daemon->files,
                                     submissions_get_parts(daemon->submissions),
                                     daemon->network};
    doctor_check_running(&subject, daemon->overrides, done, owner);
}

const char *daemon_home(const struct daemon *daemon) {
    return daemon->home;
}

const struct identity *daemon_identity(const struct daemon *daemon) {
    return &daemon->identity;
}

const struct config *daemon_config(const struct daemon *daemon) {
    return daemon->config;
}

const struct vocabulary *daemon_vocabulary(const struct daemon *daemon) {
    return daemon->vocabulary;
}

const char *daemon_listening(const struct daemon *daemon) {
    return network_port(daemon->network)->text;
}

struct event_base *daemon_events(const struct daemon *daemon) {
    return loop_events(daemon->loop);
}

struct peer *daemon_peer(struct daemon *daemon) {
    return loop_peer(daemon->loop);
}

struct store *daemon_store(const struct daemon *daemon) {
    return journal_store(daemon->journal);
}

struct files *daemon_files(const struct daemon *daemon) {
    return daemon->files;
}

struct peer_directory *daemon_directory(const struct daemon *daemon) {
    return daemon->directory;
}

struct questions *daemon_questions(const struct daemon *daemon) {
    return daemon->questions;
}

struct members *daemon_members(const struct daemon *daemon) {
    return daemon->members;
}

struct revoking *daemon_revoking(const struct daemon *daemon) {
    return daemon->revoking;
}

struct selling *daemon_selling(const struct daemon *daemon) {
    return daemon->selling;
}

struct submissions *daemon_submissions(const struct daemon *daemon) {
    return daemon->submissions;
}

const struct commands *daemon_commands(const struct daemon *daemon) {
    return &daemon->commands;
}
