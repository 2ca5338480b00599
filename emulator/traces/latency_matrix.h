/* Round-trip times between hosts, read from a square of numbers or from CSV with a row for each
 * pair. */
#pragma once

#include "emulator/traces/trace_file.h"

struct latency_matrix {
    size_t count;
    float *rtt_ms; /* By row. Pairs that were not measured hold the mean. */
    double mean_rtt_ms;
};

/* Returns NULL with an error that names the file, the line and the cause. */
void *latency_matrix_load(const char *path, GError **error);
void latency_matrix_free(void *pointer);
/* Reads the open file to its end, and returns the facts that `--inspect` prints. */
json_t *latency_matrix_inspect(struct trace_file *file);
