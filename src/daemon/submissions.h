/* New jobs, from the signing of their call until their keeper holds them. */
#pragma once

#include "daemon/job_submission.h"

struct job;
struct reuse;
struct submissions;

struct submissions *submissions_new(const struct submissions_parts *parts);
void submissions_free(struct submissions *submissions); /* Accepts NULL. */
void submissions_configure(struct submissions *submissions, const struct config *config);
const struct submissions_parts *submissions_get_parts(const struct submissions *submissions);

struct submitted {
    struct id job;
    const struct id *keeper; /* NULL if the job is kept here. */
    bool has_standbys;
    const char *standby_left_out; /* Which one and why, or NULL. */
};

/* Where a standby could take a new job in its keeper's place, finds out which of them are up. It
 * takes half a second at most. `done` may be called at once. */
void submissions_prepare(struct submissions *submissions, done_callback *done, void *owner);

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
