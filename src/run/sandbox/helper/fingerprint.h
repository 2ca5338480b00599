/* Tells whether a run has left its working folder and /tmp empty and as it found them, so that the
 * next run can have them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FINGERPRINT_FOLDERS = 2 };

/* Whatever a run could change of an empty folder. The change time alone would miss a change within
 * one tick of the kernel's clock. */
struct folder_marks {
    int64_t changed_s, changed_ns, modified_s, mode, links, attribute_bytes, flags;
};

struct fingerprint {
    int folders[FINGERPRINT_FOLDERS];
    struct folder_marks marks[FINGERPRINT_FOLDERS];
};

/* Before the run. It holds the folders open until fingerprint_finish. */
void fingerprint_take(struct fingerprint *fingerprint, int run_folder);
/* Once every process is gone. Returns CLEAN_WORK and CLEAN_TMP, each if it is empty and unchanged.
 */
unsigned fingerprint_finish(struct fingerprint *fingerprint);
