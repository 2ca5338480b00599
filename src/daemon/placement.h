/* Who may run a new job, who keeps it, and who stands by for it. */
#pragma once

#include "daemon/job_submission.h"
#include "daemon/named_prerequisites.h"

struct job_placement {
    struct contact keeper; /* Only if `remote`. */
    bool remote;
    bool named; /* By the user, so no other keeper will do. */
    struct standby_list standbys;
    bool standbys_named;
    char *left_out; /* A standby that was left out, and why; or NULL. The caller frees it. */
};

/* What a job has to respect. */
struct placement_limits {
    const GArray *sellers; /* The only ones allowed, or else the banned ones. */
    bool only_listed;
    const struct named_prerequisites *prerequisites;
};

/* An array of struct id for struct placement_limits, from the job and the settings. */
GArray *placement_list_sellers(const struct submissions_parts *parts,
                               const struct job_submission *submission, bool *only_listed,
                               GError **error);
/* `placement` starts zeroed. */
bool placement_choose(const struct submissions_parts *parts,
                      const struct job_submission *submission,
                      const struct placement_limits *limits, struct job_placement *placement,
                      GError **error);
/* The same for a job without options. False if that would be refused. */
bool placement_of_plain_job(const struct submissions_parts *parts, struct job_placement *placement);
/* For a job whose keeper did not take it. Its standbys are chosen again, unless they were named. */
void placement_move_here(const struct submissions_parts *parts, bool attended,
                         const struct placement_limits *limits, struct job_placement *placement);
/* An array of struct contact: the trusted keepers that have standbys, and those standbys. Whether
 * they are online decides where a job goes. */
GArray *placement_list_alternatives(const struct submissions_parts *parts);
