/* The commands of a submit file that are misspelt, or would change the result and are not
 * supported. */
#pragma once

#include "job/condor/macros.h"

/* Whether a macro of this name could be refused. A file may have very many that could not. */
bool refusals_may_apply(const char *name);
/* Checks the macros with these names, which must be defined, as they now stand. */
bool refusals_check(const struct macros *macros, const GPtrArray *names, GError **error);
