/* A file that is being written, and gets its name only once it is whole. Until then it has no name,
 * so a process that is killed leaves nothing behind. Failures leave their cause in errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct file_draft {
    int file; /* Open for writing. */
    int folder;
    const char *name;
    char part[32]; /* A temporary name, which it has just before `name`. */
    bool has_part_name;
};

/* Borrows `folder` and `name`. Needs draft_clear even if it fails. */
bool draft_open(struct file_draft *draft, int folder, const char *name, mode_t mode);
/* What draft_open does on a file system without nameless files, such as NFS. A kill then leaves a
 * part file, which the next draft for the same `name` removes. */
bool draft_open_named(struct file_draft *draft, int folder, const char *name, mode_t mode);
/* Gives the file its name, replacing any file or link that has it. */
bool draft_publish(struct file_draft *draft);
/* Closes the file, which is gone unless it was published. */
void draft_clear(struct file_draft *draft);
