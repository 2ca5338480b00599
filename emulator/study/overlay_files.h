/* The overlay graph at the end of a run, as GraphML and in Pajek's format. */
#pragma once

#include "emulator/model/hosts.h"

/* Writes FOLDER/overlay/cell-C.graphml and .net, counted from 1, if the scheduler has an overlay.
 */
bool overlay_files_write(const struct world *world, const char *folder, size_t cell,
                         GError **error);
/* Copies those of `cell_count` cells from the shards' folders, as shard_file_gather does. */
bool overlay_files_gather(size_t cell_count, const char *folder, char *const *sources,
                          GError **error);
