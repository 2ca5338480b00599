/* Has Slurm execute runs, in place of this machine's sandbox. Its jobs outlive this process. */
#pragma once

#include "market/driver.h"
#include "run/slurm/job.h"

struct slurm_backend;
struct slurm_run;
struct event_base;
struct files;

/* Both come from the event loop. After `ended` only slurm_run_free is left to call. */
struct slurm_run_events {
    void (*started)(void *owner);
    void (*ended)(void *owner, const struct run_report *report);
};

/* Finds the jobs of an earlier process. Each that is not adopted before the loop's first turn is
 * cancelled, and once it has ended, `orphan_ended` gets the name of its run's folder to delete.
 * The arguments must outlive the backend. */
struct slurm_backend *slurm_backend_new(struct event_base *base, struct files *files,
                                        const char *home,
                                        void (*orphan_ended)(void *context, const char *folder),
                                        void *context);
/* Call after files_shut_down, and after every slurm_run_free. Accepts NULL. */
void slurm_backend_free(struct slurm_backend *backend);

/* Copies `settings`. With NULL, as at first, it only follows the jobs that it has. */
void slurm_backend_configure(struct slurm_backend *backend, const struct slurm_settings *settings);
bool slurm_backend_is_enabled(const struct slurm_backend *backend);

/* Only while it is enabled. `events` is borrowed until slurm_run_free. */
struct slurm_run *slurm_backend_start(struct slurm_backend *backend,
                                      const struct slurm_job_spec *job_spec,
                                      const struct slurm_run_events *events, void *owner);
/* The job that an earlier process left for this seat, or NULL. Fills in `job_spec`, which the
 * caller must clear. */
struct slurm_run *slurm_backend_adopt(struct slurm_backend *backend,
                                      const struct run_request *request,
                                      struct slurm_job_spec *job_spec,
                                      const struct slurm_run_events *events, void *owner);
/* Cancels it, or with a grace first asks its node to stop it. `ended` still comes. */
void slurm_run_stop(struct slurm_run *run, int64_t grace_us);
/* Returns whether the run has ended. If not, its job and its folder are left for the next process,
 * which is allowed only after files_shut_down. */
bool slurm_run_free(struct slurm_run *run);
