#include "emulator/traces/inspect.h"

#include "emulator/traces/availability_trace.h"
#include "emulator/traces/latency_matrix.h"
#include "emulator/traces/workload_trace.h"

static void *inspect(struct trace_file *file) {
    static json_t *(*const inspectors[])(struct trace_file *) = {
        [TRACE_WORKLOAD] = workload_trace_inspect,
        [TRACE_AVAILABILITY] = availability_trace_inspect,
        [TRACE_LATENCY] = latency_matrix_inspect,
    };
    if (file->kind == TRACE_UNKNOWN) {
        trace_file_next(file);
        trace_file_fail(file, "not a trace that souk knows. It reads %s; %s; and %s",
                        trace_forms[TRACE_WORKLOAD], trace_forms[TRACE_AVAILABILITY],
                        trace_forms[TRACE_LATENCY]);
        return NULL;
    }
    json_t *facts = inspectors[file->kind](file);
    if (!facts)
        trace_file_fail(file, "its numbers are too large to add up");
    return facts;
}

static void release_facts(void *facts) {
    json_decref(facts);
}

json_t *trace_inspect(const char *path, GError **error) {
    return trace_file_load(path, TRACE_UNKNOWN, inspect, release_facts, error);
}
