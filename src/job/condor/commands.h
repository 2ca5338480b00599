/* What the commands of a submit file mean, for the one task that its macros now describe. */
#pragma once

#include "job/condor/macros.h"
#include "job/json_file.h"

/* What may differ from task to task. The command is the program, then the arguments. */
enum part {
    PART_PROGRAM,
    PART_ARGUMENTS,
    PART_ENV,
    PART_INPUT,
    PART_STDIN,
    PART_OUTPUT,
    PART_STDOUT,
    PART_STDERR,
    PART_COUNT
};

/* Appends each part's words to its array. `folder` is where the executable is sought. */
bool commands_read_parts(const struct macros *macros, const char *folder,
                         GPtrArray *parts[PART_COUNT], GError **error);

/* The job JSON of what all tasks must share. */
json_t *commands_read_settings(const struct macros *macros, GError **error);
