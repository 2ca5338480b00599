/* The inputs of a workflow that come from the buyer's disk. It refuses those where the disk could
 * stand in for a file that a task makes, or lose one to it. */
#pragma once

#include "job/workflow/producers.h"

struct disk_inputs {
    const struct workflow_file *workflow;
    const struct makers *makers;
    GHashTable *sources; /* As `disk_sources` in struct job. */
    GHashTable *made; /* The sources that come from tasks, each with the first step to read it. */
    GStringChunk *made_names;
};

struct disk_inputs disk_inputs_new(const struct workflow_file *workflow,
                                   const struct makers *makers);
void disk_inputs_clear(struct disk_inputs *disk);
/* `input` is not a URL. One without a `path` has ORIGIN_DISK. The errors of these two name neither
 * step nor key. */
bool disk_inputs_add(struct disk_inputs *disk, struct maker reader, const struct task_input *input,
                     enum input_origin origin, GError **error);
bool disk_inputs_add_image(struct disk_inputs *disk, uint32_t step, GError **error);
/* Once all are added. */
bool disk_inputs_check(const struct disk_inputs *disk, GError **error);
