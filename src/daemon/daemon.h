/* One running peer: the real driver of peer/peer.h. Everything here happens on its event loop. */
#pragma once

#include "home/config.h"
#include "home/identity.h"
#include "net/profile.h"
#include "peer/peer.h"

struct event_base;
struct host;

/* Locks the home, opens its state, binds its port and starts selling if so configured.
 * `overrides` are the flags of `up`, as for config_load. */
struct host *host_new(const char *home, json_t *overrides, GError **error);
/* Returns once host_stop has done its work, or fails when the state turns out to be damaged. */
bool host_run(struct host *host, GError **error);
void host_free(struct host *host);

/* Calls `joined` from the loop, once the market has answered or has had a second to. */
void host_when_joined(struct host *host, void (*joined)(void *owner, bool in_time), void *owner);

/* Hands back every seat, or with `drain` lets the runs end first; then commits and ends host_run.
 * A client learns that the peer is gone from home_await_unlock. */
void host_stop(struct host *host, bool drain);
/* Pausing hands back every seat and takes no more. It lasts across restarts. */
bool host_pause(struct host *host, bool paused, GError **error);
/* Reads the settings and the membership again, and changes nothing if either is wrong. `changed`
 * is a key that the user has just set, so that it wins over a flag of `up`; or NULL. */
bool host_reload(struct host *host, const struct config_key *changed, GError **error);
/* config_set and host_reload, or neither: a value that cannot be honoured does not stay on disk. */
bool host_configure(struct host *host, const struct config_key *key, json_t *value, GError **error);

struct event_base *host_events(struct host *host);
const char *host_home(const struct host *host);
const struct identity *host_identity(const struct host *host);
const struct config *host_config(const struct host *host); /* Until the next host_reload. */
/* Brings the clock up to date and has the core advanced later in this turn of the loop, so ask
 * for it afresh in each callback. */
struct peer *host_peer(struct host *host);
struct store *host_store(struct host *host);
struct files *host_files(struct host *host);
struct runner *host_runner(struct host *host);
const struct vocabulary *host_vocabulary(const struct host *host);
const struct machine *host_machine(const struct host *host); /* NULL unless selling. */
/* The HOST:PORT that it is bound to. */
const char *host_listening(const struct host *host);

/* Jobs */

struct host_submission {
    const struct terms *terms; /* Its package is whole in host_files. */
    const char *keeper;        /* What --keeper said, or NULL to let the host choose. */
    bool attended;             /* `souk run`: the buyer stays for the result. */
    bool validated;            /* It has a validator, which only its buyer may run. */
    const char *description;   /* Any text, kept in jobs.description; or NULL. */
    const char *deliver;       /* The URL that this peer sends each result to, or NULL. */
    /* Names or ids, which narrow the lists in the settings. Each ends with NULL, or is NULL. */
    char *const *allowed_sellers, *const *banned_sellers;
};

/* `keeper` is NULL if the job is kept here, so that this machine has to stay up. */
typedef void host_submitted(void *owner, const struct id *job, const struct profile *keeper,
                            const GError *error);
/* Signs the call. `done` is called exactly once, perhaps at once: with an error, or when the job
 * is on disk and its keeper holds every input. */
void host_submit(struct host *host, const struct host_submission *submission, host_submitted *done,
                 void *owner);

/* Each of the following calls `done` exactly once, perhaps at once: with an error, or when the
 * change can be read from the store. */
typedef void host_done(void *owner, const GError *error);

void host_command(struct host *host, const struct id *job, enum job_command command,
                  host_done *done, void *owner);
void host_take_back(struct host *host, const struct id *job, host_done *done, void *owner);
/* Tries at once the job's deliveries that have failed, also those refused for good. */
void host_deliver_again(struct host *host, const struct id *job, host_done *done, void *owner);
/* The user has every result up to the job's change `sequence`, so the clearing rules may apply.
 * With a NULL `done`, it waits for a commit that is made anyway. */
void host_mark_fetched(struct host *host, const struct id *job, uint64_t sequence, host_done *done,
                       void *owner);
/* Deletes an ended job and its files. Its receipts stay in the ledger. */
void host_forget(struct host *host, const struct id *job, host_done *done, void *owner);
/* Records a payment made outside: `credits` that `peer` paid us, or if negative that we paid it. */
void host_settle(struct host *host, const struct id *peer, int64_t credits, host_done *done,
                 void *owner);

/* After each commit, `listener` hears once of each job that it changed. */
typedef void host_listener(void *owner, const struct id *job);
void host_set_listener(struct host *host, host_listener *listener, void *owner);

/* Peers. A profile is valid until the loop's next turn. */

const struct profile *host_own_profile(struct host *host);
const struct profile *host_profile(const struct host *host, const struct id *peer); /* Or NULL. */
/* Every other peer that is known, in order of id. Free the array with g_ptr_array_unref. */
GPtrArray *host_profiles(const struct host *host);
/* By name, id prefix or HOST:PORT; an error if no peer, or more than one, matches. */
const struct profile *host_find_peer(struct host *host, const char *text, GError **error);
/* Asks the known peers how they are. Done when all have answered, or after half a second. */
void host_survey(struct host *host, host_done *done, void *owner);

/* Health */

/* In Prometheus's text format. */
char *host_metrics(struct host *host);
/* An array of {"check": NAME, "status": "ok"|"warning"|"problem", "message": TEXT}, for a home
 * whose peer is down. */
json_t *host_doctor_offline(const char *home);
/* The same for a running peer. `done` is called exactly once, later, and consumes `checks`. */
void host_doctor(struct host *host, void (*done)(void *owner, json_t *checks), void *owner);
/* Whether a peer could start with the home's settings under `overrides`. Needs no market. */
bool host_check_settings(const char *home, const json_t *overrides, GError **error);
