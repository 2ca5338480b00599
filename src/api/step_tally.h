/* How far each step of a workflow has come. The store counts only whole jobs, so a tally reads a
 * job's tasks once, a slice at a time, and after that only what has changed. */
#pragma once

#include "api/job_view.h"

/* `succeeded` includes `reused`, and `failed` does not include `skipped`. */
struct task_counts {
    uint32_t total, running, succeeded, reused, failed, skipped;
};

/* The tallies of the last few workflows that were asked about. */
struct step_tallies;
struct step_tally;

struct step_tallies *step_tallies_new(void);
void step_tallies_free(struct step_tallies *tallies);

/* Does a bounded amount of work on the tally of a job that has its recipe. NULL if more is needed.
 * A tally lasts until the next call. */
const struct step_tally *step_tallies_update(struct step_tallies *tallies,
                                             const struct job_view *job);

const struct task_counts *step_tally_counts(const struct step_tally *tally, uint32_t step);
bool step_tally_has_succeeded(const struct step_tally *tally, uint32_t task);
