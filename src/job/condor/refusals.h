/* Collects what is wrong with a submit file or a DAG file, so that its user sees all of it at once.
 */
#pragma once

#include "util/error.h"

struct refusals;

/* Borrows `file`, the name that messages start with. */
struct refusals *refusals_new(const char *file);
void refusals_free(struct refusals *refusals);

/* Notes "FILE:LINE: NAME: reason", unless it is there already. `line` may be 0, `name` NULL. */
void refusals_add(struct refusals *refusals, unsigned line, const char *name, const char *format,
                  ...) G_GNUC_PRINTF(4, 5);
/* Refuses a statement with a no-break space, and returns whether it has none. */
bool refusals_check_spaces(struct refusals *refusals, unsigned line, const char *statement);
bool refusals_any(const struct refusals *refusals);
/* Sets `error` to the refusals, one a line, in the file's order. */
void refusals_report(const struct refusals *refusals, GError **error);
