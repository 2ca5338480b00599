/* The run folders that no run holds: spare ones, and used ones being renewed or deleted off the
 * event loop. Making and deleting a folder can cost as much as a short run. */
#pragma once

#include "run/runner/folder.h"

struct files;
struct folders;

/* Starts deleting what an earlier process left, except to Slurm. `files` lends its threads. */
struct folders *folders_new(struct files *files, const struct site *site);
/* Call after files_shut_down, and after giving every folder back. Accepts NULL. */
void folders_free(struct folders *folders);

/* False if there is none to spare. */
bool folders_take(struct folders *folders, struct folder *folder);
/* Takes over `folder`, which may be none, and closes `overlay` unless it is -1. `clean` is of enum
 * clean; with CLEAN_NONE, the folder is deleted. */
void folders_give_back(struct folders *folders, struct folder *folder, unsigned clean, int overlay);
/* From now on, folders that are given back wait for folders_free. */
void folders_close(struct folders *folders);
