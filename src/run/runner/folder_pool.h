/* The run folders that no run holds: spare ones, and used ones being renewed or deleted off the
 * event loop. Making and deleting a folder can cost as much as a short run. */
#pragma once

#include "run/runner/folder.h"

struct files;
struct folder_pool;

/* Starts deleting the folders that an earlier process left, except those of Slurm jobs. The work is
 * done on the threads of `files`. */
struct folder_pool *folder_pool_new(struct files *files, const struct run_area *area);
/* Call after files_shut_down, and after giving every folder back. Accepts NULL. */
void folder_pool_free(struct folder_pool *pool);

/* False if there is no spare folder. */
bool folder_pool_take(struct folder_pool *pool, struct run_folder *folder);
/* Takes over `folder`, whose name may be empty, and closes `overlay` unless it is -1. `clean` is of
 * enum clean; with CLEAN_NONE, the folder is deleted. */
void folder_pool_give_back(struct folder_pool *pool, struct run_folder *folder, unsigned clean,
                           int overlay);
/* From now on, folders that are given back wait for folder_pool_free. */
void folder_pool_close(struct folder_pool *pool);
