/* Submission: a job's recipe and a copy of its local inputs become a package in the store. */
#pragma once

#include "files/files.h"

struct job;

struct captured {
    struct id package; /* For struct terms, as is `package_bytes`. */
    uint64_t package_bytes;
    bool syncing; /* Its files can be served, and the package_listener hears once they are durable.
                   */
};

/* Exactly one of `captured` and `error` is NULL. Both are borrowed. */
typedef void capture_done(void *owner, const struct captured *captured, const GError *error);

/* `job` must last until `done`. By then the head has been handed to
 * put_head. `done_bytes`, unless NULL, must last as long, and says how much of the inputs has been
 * read. */
void files_capture(struct files *files, const struct job *job, _Atomic uint64_t *done_bytes,
                   capture_done *done, void *owner);
