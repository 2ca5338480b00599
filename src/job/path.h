/* Paths inside a task's working folder. Nothing here looks at the disk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Drops "." parts and doubled or final slashes; "." if nothing is left. NULL for a path that is
 * absolute or has a ".." part. Free with g_free. */
char *path_inside(const char *path);
/* The same for `path` as seen from `dir`, which is inside or "". Here ".." goes up, as long as that
 * stays inside. */
char *path_resolve(const char *dir, const char *path);
/* For absolute paths with no "." or ".." parts: the rest of `path` after `folder`. It is "" for the
 * folder itself, and NULL for a path outside it. */
const char *path_below(const char *path, const char *folder);
/* For such paths: the relative one from `folder` to `path`, or "". Free with g_free. */
char *path_from(const char *folder, const char *path);
/* What follows the last slash. */
const char *path_last_name(const char *path);
bool path_is_url(const char *source);

/* These take paths as path_inside gives them. */

/* The number of parts; 0 for ".". */
size_t path_depth(const char *path);
/* The length of the first `depth` parts, or of all if there are fewer. */
size_t path_head_length(const char *path, size_t depth);
bool path_is_glob(const char *pattern);
/* Whether `outer` is the path or a folder above it. */
bool path_spells(const char *outer, const char *path);
/* The same, or it matches one of them as a shell's glob. */
bool path_covers(const char *pattern, const char *path);
