/* The run folders that no run holds: untouched ones kept for the next run, which then costs the
 * disk nothing, and used ones being deleted off the event loop. */
#pragma once

#include "runner/folder.h"

struct files;
struct folders;

/* Starts deleting what an earlier process left, except to Slurm. `files` lends its threads. */
struct folders *folders_new(struct files *files, const struct site *site);
/* Call after files_shut_down, and after giving every folder back. Accepts NULL. */
void folders_free(struct folders *folders);

/* False if there is none to spare. */
bool folders_take(struct folders *folders, struct folder *folder);
/* Takes over `folder`, which may be none, and closes `overlay` unless it is -1. */
void folders_give_back(struct folders *folders, struct folder *folder, bool untouched, int overlay);
/* From now on, folders that are given back are deleted before the call returns. */
void folders_close(struct folders *folders);
