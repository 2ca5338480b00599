/* What stops this machine from buying or selling, and what to do about it. */
#include "base/protocol.h"
#include "daemon/internal.h"
#include "daemon/offering.h"
#include "daemon/partition.h"
#include "job/ontology/ontology.h"
#include "run/runner/runner.h"
#include "util/units.h"

#include <sodium.h>
#include <sys/statvfs.h>

enum { DISK_LOW_BYTES = 1 << 30, DISK_FULL_BYTES = 16 << 20 };

G_GNUC_PRINTF(4, 5)
static void report(json_t *checks, const char *check, const char *status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = g_utf8_make_valid(raw, -1);
    json_array_append_new(
        checks, json_pack("{ssssss}", "check", check, "status", status, "message", message));
}

static bool check_home(json_t *checks, const char *home) {
    struct identity identity;
    struct membership membership;
    g_autoptr(GError) error = NULL;
    char digits[ID_TEXT_SIZE];
    if (identity_load(home, &identity, &error) && membership_load(home, &membership, &error))
        report(checks, "home", "ok", "%s holds peer %.*s", home, SHORT_ID_DIGITS,
               id_to_text(&identity.id, digits));
    else
        report(checks, "home", "problem", "%s", error->message);
    sodium_memzero(&identity, sizeof identity);
    return !error;
}

static void check_disk(json_t *checks, const char *home) {
    struct statvfs disk;
    if (statvfs(home, &disk) != 0)
        return;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    char size[UNITS_TEXT_SIZE];
    const char *status = room < DISK_FULL_BYTES ? "problem" : "warning";
    report(checks, "disk", room < DISK_LOW_BYTES ? status : "ok", "%s free%s",
           units_format_size(room, size),
           room < DISK_LOW_BYTES ? "; free some space, or `souk forget` old jobs" : "");
}

/* Reads the whole file, which a running peer's loop has no time for. */
static void check_state_file(json_t *checks, const char *home) {
    if (!home_has(home, HOME_STATE))
        return;
    g_autofree char *path = g_build_filename(home, HOME_STATE, NULL);
    g_autoptr(GError) error = NULL;
    struct database database = {0};
    if (database_open(&database, path, false, &error)) {
        sqlite3_stmt *check = database_statement(&database, "PRAGMA quick_check(1)");
        if (!check || sqlite3_step(check) != SQLITE_ROW)
            database_fail(database.db, &error);
        else if (!g_str_equal(sqlite3_column_text(check, 0), "ok"))
            database_damaged(path, "it fails SQLite's check", &error);
    }
    database_close(&database);
    report(checks, "state", error ? "problem" : "ok", "%s", error ? error->message : "intact");
}

static void check_sandbox(json_t *checks, const char *home, const struct config *config,
                          const struct offering *offering) {
    g_autoptr(GError) error = NULL;
    if (offering->sandbox.unconfined)
        report(checks, "sandbox", "warning",
               "off, so jobs run as you and can read your files and this peer's key");
    else if (runner_probe(home, &offering->sandbox, &error))
        report(checks, "sandbox", "ok", "works");
    else
        report(checks, "sandbox", config->sell ? "problem" : "warning", "%s", error->message);
}

static void check_slurm(json_t *checks, const struct offering *offering) {
    g_autoptr(GError) error = NULL;
    if (partition_probe(offering, &error))
        report(checks, "slurm", "ok", "takes jobs");
    else
        report(checks, "slurm", "problem", "%s", error->message);
}

/* Settings, taken as far as a starting peer takes them. */
struct settings_trial {
    struct config *config;
    struct vocabulary *vocabulary;
    struct offering *offering;
};

static struct settings_trial trial_make(const char *home, const json_t *overrides, GError **error) {
    struct config *config = config_load(home, overrides, error);
    struct vocabulary *vocabulary = config ? ontology_load(config->ontology, error) : NULL;
    return (struct settings_trial){
        config, vocabulary, vocabulary ? offering_new(home, config, vocabulary, error) : NULL};
}

static void trial_clear(struct settings_trial *trial) {
    offering_free(trial->offering);
    vocabulary_free(trial->vocabulary);
    config_free(trial->config);
}

bool host_check_settings(const char *home, const json_t *overrides, GError **error) {
    struct settings_trial trial = trial_make(home, overrides, error);
    bool valid = trial.offering != NULL;
    trial_clear(&trial);
    return valid;
}

static void check_settings(json_t *checks, const char *home, const json_t *overrides) {
    g_autoptr(GError) error = NULL;
    struct settings_trial trial = trial_make(home, overrides, &error);
    const struct offering *offering = trial.offering;
    report(checks, "settings", error ? "problem" : "ok", "%s", error ? error->message : "valid");
    if (offering && offering->seller.brokers)
        check_slurm(checks, offering);
    if (offering && (!offering->seller.brokers || offering->sandbox.unconfined))
        check_sandbox(checks, home, trial.config, offering);
    trial_clear(&trial);
}

/* Blocks: it starts a sandbox, or waits for Slurm. False if the home is unusable. */
static bool check_machine(json_t *checks, const char *home, const json_t *overrides) {
    if (!check_home(checks, home))
        return false;
    check_settings(checks, home, overrides);
    check_disk(checks, home);
    return true;
}

static void check_selling(json_t *checks, const struct profile *own) {
    static const char *const reasons[SELLING_COUNT] = {
        [SELLING_OFF] = "off; `souk config set sell yes` starts it",
        [SELLING_PAUSED] = "paused; `souk resume` goes on",
        [SELLING_DRAINING] = "stopping once its runs have ended",
        [SELLING_OUT_OF_HOURS] = "outside the setting `hours`",
        [SELLING_OWNER_ACTIVE] = "waiting for the machine to be idle, as `only-when-idle` asks",
        [SELLING_STOPPED] = "stopping",
    };
    if (own->selling == SELLING_ON)
        report(checks, "selling", "ok", "%u of %u slots busy", own->busy_slots, own->slots);
    else
        report(checks, "selling", own->selling == SELLING_OFF ? "ok" : "warning", "%s",
               reasons[own->selling]);
}

static void report_incompatible(json_t *checks, const struct host *host,
                                const struct profile *profile) {
    char label[PEER_LABEL_SIZE];
    bool newer = profile_is_newer(profile);
    report(checks, "protocol", newer ? "problem" : "warning",
           "%s speaks protocol %u and this peer speaks %u, so they cannot work together; upgrade "
           "souk on %s",
           host_label(host, &profile->contact.id, label), profile->protocol, protocol_own().number,
           newer ? "this machine" : "that machine");
}

static void check_market(json_t *checks, struct host *host, const struct profile *own) {
    g_autoptr(GPtrArray) profiles = host_profiles(host);
    unsigned online = 0, keepers = 0, incompatible = 0;
    unsigned slots = own->selling == SELLING_ON ? own->slots : 0;
    for (guint i = 0; i < profiles->len; i++) {
        const struct profile *profile = profiles->pdata[i];
        char label[PEER_LABEL_SIZE];
        online += profile->online;
        keepers += profile->online && profile->keeps && profile->reachable;
        slots += profile->online && profile->selling == SELLING_ON ? profile->slots : 0;
        incompatible += profile->incompatible;
        if (profile->incompatible)
            report_incompatible(checks, host, profile);
        if (profile->duplicated)
            report(checks, "key", "warning", "two peers use the key of %s; run `souk doctor` there",
                   host_label(host, &profile->contact.id, label));
    }
    if (online > 0)
        report(checks, "market", "ok", "other peers online: %u", online);
    else if (incompatible > 0)
        report(checks, "market", "problem", "no other peer speaks this one's protocol");
    else if (host->membership.seed_count == 0)
        report(checks, "market", "warning", "no other peer is online; `souk invite` adds one");
    else
        report(checks, "market", "problem",
               "no peer answers; check that %s is up and open for UDP and TCP, and get a new "
               "invitation if the market's secret was replaced",
               host->membership.seeds[0].endpoint);
    if (slots > 0)
        report(checks, "sellers", "ok", "slots on offer: %u", slots);
    else
        report(checks, "sellers", "warning", "none is known; run `souk up --sell` on a member");

    if (own->reachable)
        report(checks, "reach", "ok", "listening on %s", host_listening(host));
    else if (keepers > 0)
        report(checks, "reach", "ok", "behind NAT or a firewall, so its jobs go to a keeper");
    else
        report(checks, "reach", "problem",
               "others cannot connect to %s and no keeper is online, so this peer can sell but "
               "not buy; open that port, or run `souk up --keep` on a reachable member",
               host_listening(host));
}

static void check_running(json_t *checks, struct host *host) {
    const struct profile *own = host_own_profile(host);
    const GError *failure = store_failure(host->store);
    report(checks, "state", failure ? "problem" : "ok", "%s",
           failure ? failure->message : "being written");
    if (own->duplicated)
        report(checks, "key", "problem",
               "another running peer has the same key, from a cloned disk or a shared home; on one "
               "of the two, run `souk down` and join again with a --home of its own");
    check_market(checks, host, own);
    check_selling(checks, own);
}

json_t *host_doctor_offline(const char *home) {
    json_t *checks = json_array();
    if (check_machine(checks, home, NULL)) {
        check_state_file(checks, home);
        report(checks, "peer", "problem", "not running; start it with `souk up`");
    }
    return checks;
}

struct examination {
    struct host *host;
    json_t *overrides, *checks;
    void (*done)(void *owner, json_t *checks);
    void *owner;
};

static void examine(void *owner) {
    const struct examination *examination = owner;
    check_machine(examination->checks, examination->host->home, examination->overrides);
}

static void on_examined(void *owner) {
    g_autofree struct examination *examination = owner;
    check_running(examination->checks, examination->host);
    json_decref(examination->overrides);
    examination->done(examination->owner, examination->checks);
}

void host_doctor(struct host *host, void (*done)(void *owner, json_t *checks), void *owner) {
    struct examination examination = {host, json_deep_copy(host->overrides), json_array(), done,
                                      owner};
    files_work(host->files, examine, on_examined, g_memdup2(&examination, sizeof examination));
}
