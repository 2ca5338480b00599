/* The inputs of a workflow that come from the buyer's disk. It refuses those where the disk could
 * stand in for a file that a task makes, or lose one to it. Errors name neither step nor key. */
#pragma once

#include "job/workflow/producers.h"

struct disk_inputs {
    const struct workflow *workflow;
    const struct makers *makers;
    GHashTable *sources; /* As `disk_sources` in struct job. */
    GHashTable *checked; /* Paths that other tasks make, and that need no second look. */
};

struct disk_inputs disk_inputs_new(const struct workflow *workflow, const struct makers *makers);
void disk_inputs_clear(struct disk_inputs *disk);
/* `input` is not a URL. One without a `path` has ORIGIN_DISK. */
bool disk_inputs_add(struct disk_inputs *disk, struct maker reader, const struct task_input *input,
                     enum input_origin origin, GError **error);
bool disk_inputs_add_image(struct disk_inputs *disk, uint32_t step, GError **error);
