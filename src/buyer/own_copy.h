/* What a buyer takes from a keeper's pages into its own copy of the job. The keeper may be
 * mistaken or lying, so each change is checked, and their number is bounded. The caller saves the
 * job's row. */
#pragma once

#include "buyer/change_page.h"
#include "market/job_record.h"
#include "market/prerequisite_check.h"

/* All is borrowed. */
struct own_copy {
    struct remote_job *remote;
    struct job_row *row;
    struct job_record *record;
};

/* Whether a page with this report may be taken at all. */
bool own_copy_allows(const struct own_copy *copy, const struct progress_report *report);
/* Applies and saves the page's changes. `since` is what the buyer had collected before it. */
void own_copy_take_changes(const struct own_copy *copy, const struct change_page *page,
                           uint64_t since);
/* The job stays open, and its totals are those of the buyer's record. */
void own_copy_take_progress(const struct own_copy *copy, const struct job_progress *reported);
/* The buyer's copies of the prerequisites have the last word on them, since a keeper may have
 * cleared one away, or have lost it to a restore or a take-back. */
void own_copy_take_prerequisites(struct job_progress *progress, struct prerequisite_check *check);
/* How the job has ended, now that the buyer has every change. Success and failure follow from the
 * buyer's own record. JOB_OPEN if that record contradicts the keeper. */
enum job_state own_copy_final_state(const struct own_copy *copy, enum job_state reported);
