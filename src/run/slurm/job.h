/* One run in Slurm's hands, from sbatch until its report is in or Slurm has lost it. The functions
 * that take a `home` block. */
#pragma once

#include "run/slurm/slurm.h"
#include "run/slurm/spool.h"

struct slurm_job {
    char name[FOLDER_NAME_SIZE]; /* Of the run's folder and docket. */

    GBytes *job_spec; /* These three are NULL once it is submitted. */
    char **options;
    char *script;

    bool started, cancelled;
    int64_t log_bytes;
    int64_t completed_us; /* When Slurm was first seen to say so, with no report in sight. */
    bool ended;           /* Then `report` is set, and the run has no process left. */
    struct run_report report;
};

/* Both copy their arguments. The second is for a docket that an earlier process left. */
void slurm_job_init(struct slurm_job *job, const char *home, const struct slurm_job_spec *job_spec,
                    const struct slurm_settings *settings);
void slurm_job_init_submitted(struct slurm_job *job, const char *name);
void slurm_job_clear(struct slurm_job *job);

/* A refusal ends it. */
void slurm_job_submit(struct slurm_job *job, const char *home);
/* Ends one that is not submitted. Otherwise sets `cancelled` if Slurm has heard. */
void slurm_job_cancel(struct slurm_job *job);
/* Reads the docket. `list` is NULL, or from a slurm_list made since the submission. Returns whether
 * the log has grown, which suggests that Slurm has news. */
bool slurm_job_follow(struct slurm_job *job, const char *home, GHashTable *list);
