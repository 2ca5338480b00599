/* Whether a result from another peer holds what its task declared, and states its figures truly. */
#pragma once

#include "files/package/manifest.h"

/* `contents` has the temporaries too. `task` is one of the job's, whose recipe this is. */
bool result_check(const struct result *result, const struct result_contents *contents,
                  const struct recipe *recipe, uint32_t task, GError **error);
