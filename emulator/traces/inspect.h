/* `souk emulate --inspect`. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Facts about a workload, availability or latency trace, or NULL with an error. */
json_t *trace_inspect(const char *path, GError **error);
