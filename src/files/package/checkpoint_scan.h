/* Looks at a running task's checkpoint files, to tell whether they can be saved. It blocks. */
#pragma once

#include "files/package/gather.h"

struct checkpoint_scan {
    uint64_t entries;
    int64_t changed_wall_us; /* Of the one that changed last. */
    /* Why they cannot be saved now, in words; or empty. */
    char obstacle[REASON_SIZE];
};

/* It can tell that a file is open for writing or mapped writable only if the task `is_frozen`. */
struct checkpoint_scan checkpoint_scan(const struct gathered_task *task, int folder,
                                       bool is_frozen);
