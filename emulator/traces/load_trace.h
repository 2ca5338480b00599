/* CloudSim's PlanetLab load files: one machine's CPU use in percent, a line for each five minutes.
 * A folder holds a file for each machine. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Returns NULL with an error that names the file, the line and the cause. */
void *load_trace_load(const char *path, GError **error);
void load_trace_free(void *pointer);

/* The CPU time that a machine used in a span of time. A record repeats when it ends, and machine
 * numbers wrap round. */
double load_trace_used_s(const GPtrArray *trace, uint64_t machine, double from_s, double span_s);

/* The files in a folder, sorted by name. For any other path, that path alone. */
GPtrArray *trace_paths(const char *path);
