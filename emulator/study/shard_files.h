/* What shards write beside their journals. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Copies the file at the relative path `name` into `folder`, from the first of `sources` that has
 * it. `sources` ends with NULL, or is NULL. */
bool shard_file_gather(const char *name, const char *folder, char *const *sources, GError **error);
