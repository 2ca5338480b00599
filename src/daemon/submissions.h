/* New jobs, from the signing of their call until their keeper holds them. */
#pragma once

#include "daemon/loop.h"
#include "home/config.h"
#include "net/links.h"
#include "net/peer_directory.h"
#include "store/journal.h"

struct job;
struct reuse;
struct submissions;
struct task_graph;

/* All is borrowed; `config` until the next submissions_configure. */
struct submissions_parts {
    struct loop *loop;
    struct journal *journal;
    struct links *links;
    struct peer_directory *directory;
    const struct identity *identity;
    const struct membership *membership;
    const struct config *config;
};

struct submissions *submissions_new(const struct submissions_parts *parts);
void submissions_free(struct submissions *submissions); /* Accepts NULL. */
void submissions_configure(struct submissions *submissions, const struct config *config);
const struct config *submissions_config(const struct submissions *submissions);

struct job_submission {
    const struct terms *terms;      /* Its package is whole in this peer's files. */
    const struct task_graph *graph; /* A workflow's, or NULL. */
    bool syncing;            /* As in struct captured: submissions_on_synced is yet to come. */
    const char *keeper;      /* What --keeper said, or NULL to have one chosen. */
    char *const *standbys;   /* What --standby said. It ends with NULL, or is NULL. */
    bool attended;           /* `souk run`: the buyer stays for the result. */
    bool validated;          /* It has a validator, which only its buyer may run. */
    const char *description; /* As for store_describe_job. */
    const char *deliver;     /* The URL that this peer sends each result to, or NULL. */
    /* Names or ids, which narrow the lists in the settings. Each ends with NULL, or is NULL. */
    char *const *allowed_sellers, *const *banned_sellers;
    char *const *after, *const *from; /* As for prerequisites_find. */
    struct id *id;                    /* Gets the job's id as soon as its call is signed. */
    /* Whether its user has gone without learning the id. The job is then cancelled. */
    bool (*is_deserted)(void *owner);
};

struct submitted {
    struct id job;
    const struct id *keeper; /* NULL if the job is kept here. */
    bool has_standbys;
    const char *standby_left_out; /* Which one and why, or NULL. */
};

/* Where a standby could take a new job in its keeper's place, finds out which of them are up. It
 * takes half a second at most. `done` may be called at once. */
void submissions_prepare(struct submissions *submissions, done_callback *done, void *owner);
/* The keeper and standbys that a plain job would get now; NULL if it would be refused. `left_out`
 * is as in struct submitted, and is freed with g_free. */
const struct profile *submissions_usual_keeper(struct submissions *submissions,
                                               struct standby_list *standbys, char **left_out);

/* `submitted` is NULL after an error. */
typedef void submission_done(void *owner, const struct submitted *submitted, const GError *error);
/* Signs the call. `done` is called exactly once, perhaps at once: with an error, or when the job
 * is on disk and its keeper holds every input that exists. Unless the job is attended, it also
 * waits for a standby that is getting ready. */
void submissions_add(struct submissions *submissions, const struct job_submission *submission,
                     submission_done *done, void *owner);
/* For a job that asks for reuse, before its capture. It writes the jobs of its `from` as whole ids,
 * since "last" may be another by the time of submissions_add. */
struct reuse *submissions_plan_reuse(struct submissions *submissions, struct job *job,
                                     GError **error);
/* The peer is stopping, so submissions_add fails from now on. */
void submissions_refuse_new(struct submissions *submissions);
/* The users of those under way get `error` and no id, and the jobs are cancelled. One that waits
 * only for its standby succeeds. */
void submissions_fail_all(struct submissions *submissions, const GError *error);

/* Whether the job's first commit may be shared with that of its first seat. A user who stays for
 * the result then gets it one commit sooner. */
bool submissions_can_wait(const struct submissions *submissions, const struct id *job);
void submissions_on_synced(struct submissions *submissions, const struct id *package,
                           const GError *error);
void submissions_on_saved(struct submissions *submissions, const struct id *job);
void submissions_on_committed(struct submissions *submissions, const struct job_row *job);
void submissions_on_link_broken(struct submissions *submissions, const struct public_key *peer);
