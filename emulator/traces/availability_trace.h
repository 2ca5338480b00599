/* Records of when hosts were up, read from FTA, AVT or CSV. */
#pragma once

#include "emulator/traces/trace_file.h"

/* A host's record covers `period_s` from `start_s`, and repeats before and after. */
struct traced_host {
    double start_s, period_s;
    /* It comes up and goes down at these times in turn, counted from `start_s`. */
    double *edges_s;
    size_t edge_count;
};

struct availability_trace {
    const char *format;
    struct traced_host *hosts;
    size_t count, up_intervals;
    double span_s, availability;
};

/* Returns NULL with an error that names the file, the line and the cause. */
void *availability_trace_load(const char *path, GError **error);
void availability_trace_free(void *pointer);
/* Reads the open file to its end, and returns the facts that `--inspect` prints. */
json_t *availability_trace_inspect(struct trace_file *file);
