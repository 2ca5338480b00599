/* Paths inside a task's working folder. Nothing here looks at the disk. */
#pragma once

#include <stdbool.h>

/* Drops "." parts and doubled or final slashes; "." if nothing is left. NULL for a path that is
 * absolute or has a ".." part. Free with g_free. */
char *path_inside(const char *path);
/* What follows the last slash. */
const char *path_last_name(const char *path);
bool path_is_url(const char *source);
