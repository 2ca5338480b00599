/* Tells whether a run has left its working folder and /tmp empty and as it found them, so that the
 * next run can have them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FOLDER_STATE_FOLDERS = 2 };

/* Everything that a run could change about an empty folder. The change time alone would miss a
 * change within one tick of the kernel's clock. */
struct folder_attributes {
    int64_t changed_s, changed_ns, modified_s, mode, links, attribute_bytes, flags;
};

struct folder_state {
    int folders[FOLDER_STATE_FOLDERS];
    struct folder_attributes initial[FOLDER_STATE_FOLDERS];
};

/* Before the run. It holds the folders open until folder_state_finish. */
void folder_state_open(struct folder_state *state, int run_folder);
/* Once every process is gone. Returns CLEAN_WORK and CLEAN_TMP, each if it is empty and unchanged.
 */
unsigned folder_state_finish(struct folder_state *state);
