/* Recorded workloads, availability and latencies. Any file may be gzipped, and its format is told
 * from its content. An error names the file, the line and the cause. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

struct traced_job {
    double submit_s; /* From the first job's. */
    double runtime_s;
    double memory_bytes; /* For each processor; 0 if unknown. */
    uint32_t processors;
};

/* The jobs that have a run time, in order of submission; there is at least one. */
struct workload_trace {
    const char *format;
    struct traced_job *jobs;
    size_t count, skipped;
};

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

struct latency_matrix {
    size_t count;
    float *rtt_ms; /* By row. Pairs that were not measured hold the mean. */
    double mean_rtt_ms;
};

/* Values, each with a weight, to draw from. */
struct value_table {
    size_t count;
    double *values, *cumulative_weights;
};

/* These are file_loaders. */
void *workload_trace_load(const char *path, GError **error);     /* SWF or CSV. */
void *availability_trace_load(const char *path, GError **error); /* FTA, AVT or CSV. */
void *latency_matrix_load(const char *path, GError **error);     /* A square, or CSV of pairs. */
void *value_table_load(const char *path, GError **error);        /* `value` or `count value`. */
void *load_trace_load(const char *path, GError **error);         /* PlanetLab's, or a folder. */

void workload_trace_free(void *trace);
void availability_trace_free(void *pointer);
void latency_matrix_free(void *matrix);
void value_table_free(void *pointer);
void load_trace_free(void *trace);

/* The CPU time that a machine used in a span of time. Its record repeats, and so do machines. */
double load_trace_used_s(const GPtrArray *trace, uint64_t machine, double from_s, double span_s);

/* The files in a folder, in order of name; any other path stands for itself. */
GPtrArray *trace_paths(const char *path);

/* What a trace of any of the first three kinds holds. */
json_t *trace_inspect(const char *path, GError **error);
