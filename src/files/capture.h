/* Submission: a job's recipe and a copy of its local inputs become a package in the store. */
#pragma once

#include "files/files.h"

struct job;

struct captured {
    struct id package; /* For struct terms, as is `package_bytes`. */
    uint64_t package_bytes;
    uint64_t file_count;
    GPtrArray *missing; /* In a dry run, the paths that could not be read. Otherwise NULL. */
};

/* Exactly one of `captured` and `error` is NULL. Both are borrowed. */
typedef void capture_done(void *owner, const struct captured *captured, const GError *error);

/* Relative paths start at `folder`. `job` must last until `done`. By then the files are durable,
 * and the head has been handed to put_head. A dry run only looks at the inputs, and stores
 * nothing. */
void files_capture(struct files *files, const struct job *job, const char *folder, bool dry_run,
                   capture_done *done, void *owner);

struct recipe;

/* For display: the recipe of a package that this peer holds. Borrowed; NULL with an error. */
typedef void recipe_found(void *owner, const struct recipe *recipe, const GError *error);
void files_find_recipe(struct files *files, const struct call *call, recipe_found *found,
                       void *owner);
