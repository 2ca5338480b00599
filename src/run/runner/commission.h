/* One run in Slurm's hands, from sbatch until its report is in or Slurm has lost it. The functions
 * that take a `home` block. */
#pragma once

#include "run/runner/docket.h"

/* How a seller's runs become Slurm jobs. */
struct slurm_settings {
    char *program;        /* souk-node. */
    char **options;       /* The owner's, for sbatch. */
    uint32_t minutes_max; /* The partition's; 0 for no limit. */
};

struct commission {
    char name[FOLDER_NAME_SIZE]; /* Of the run's folder and docket. */

    GBytes *brief; /* These three are NULL once it is submitted. */
    char **options;
    char *script;

    bool started, cancelled;
    int64_t log_bytes;
    int64_t completed_us; /* When Slurm was first seen to say so, with no report in sight. */
    bool ended;           /* Then `report` is set, and the run has no process left. */
    struct report report;
};

/* Both copy their arguments. The second is for a docket that an earlier process left. */
void commission_init(struct commission *commission, const char *home, const struct brief *brief,
                     const struct slurm_settings *settings);
void commission_init_submitted(struct commission *commission, const char *name);
void commission_clear(struct commission *commission);

/* A refusal ends it. */
void commission_submit(struct commission *commission, const char *home);
/* Ends one that is not submitted. Otherwise sets `cancelled` if Slurm has heard. */
void commission_cancel(struct commission *commission);
/* Reads the docket. `list` is NULL, or from a slurm_list made since the submission. Returns whether
 * the log has grown, which suggests that Slurm has news. */
bool commission_follow(struct commission *commission, const char *home, GHashTable *list);
