/* A workflow's steps, read from its JSON. Each is checked as a job of its own. */
#pragma once

#include "job/job.h"

struct workflow_step {
    struct recipe_step step; /* Its recipe is that of `job`. */
    struct job *job;
    int32_t priority;
    uint32_t group; /* An index into `group_limits`, or NO_GROUP. */
};

struct workflow_file {
    const char *folder; /* The job's; it may be NULL. */
    struct workflow_step *steps;
    uint32_t step_count, task_count;
    GPtrArray *parents;   /* As in ancestors.h. They have no cycle. */
    GArray *group_limits; /* Of uint32_t. */
    /* Only `after` orders the steps, and each is listed after its parents. */
    bool ordered_by_after;
};

/* `fields` is `json` as field_values_read gives it. `workflow` needs clearing even if this fails.
 */
bool workflow_read_steps(struct workflow_file *workflow, const struct vocabulary *vocabulary,
                         const json_t *json, const json_t *fields, const char *folder,
                         GError **error);
void workflow_clear(struct workflow_file *workflow);

/* "STEP/TASK", or "STEP" for a step of one task. Free with g_free. */
char *workflow_task_name(const struct workflow_file *workflow, uint32_t step, uint32_t task);
