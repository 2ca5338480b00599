#include "emulator/traces/load_trace.h"

#include "emulator/traces/trace_file.h"

#include <math.h>

#define SAMPLE_S 300.0

/* Returns the running sums of CPU seconds, from 0. */
static void *read_machine(struct trace_file *file) {
    GArray *sums = g_array_new(false, true, sizeof(double));
    double sum = 0;
    g_array_append_val(sums, sum);
    while (trace_file_next(file)) {
        double percent = trace_file_number(file, 0, "the load");
        if (file->fields->len != 1 || percent < 0 || percent > 100)
            trace_file_fail(file, "expected on every line one load, from 0 to 100 percent");
        sum += percent / 100 * SAMPLE_S;
        g_array_append_val(sums, sum);
    }
    if (sums->len == 1)
        trace_file_fail(file, "it has no loads; expected a percentage on each line");
    return sums;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *trace_paths(const char *path) {
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        if (name[0] != '.')
            g_ptr_array_add(paths, g_build_filename(path, name, NULL));
    if (paths->len == 0)
        g_ptr_array_add(paths, g_strdup(path));
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

void *load_trace_load(const char *path, GError **error) {
    g_autoptr(GPtrArray) paths = trace_paths(path);
    g_autoptr(GPtrArray) machines = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (guint i = 0; i < paths->len; i++) {
        GArray *sums = trace_file_load(paths->pdata[i], TRACE_UNKNOWN, read_machine,
                                       (GDestroyNotify)g_array_unref, error);
        if (!sums)
            return NULL;
        g_ptr_array_add(machines, sums);
    }
    return g_steal_pointer(&machines);
}

void load_trace_free(void *pointer) {
    g_ptr_array_unref(pointer);
}

static double used_by_s(const GArray *record, double time_s) {
    const double *sums = &g_array_index(record, double, 0);
    size_t samples = record->len - 1, whole = (size_t)(time_s / SAMPLE_S);
    size_t repeats = whole / samples, index = whole % samples;
    return (double)repeats * sums[samples] + sums[index] +
           (sums[index + 1] - sums[index]) * (time_s / SAMPLE_S - (double)whole);
}

double load_trace_used_s(const GPtrArray *trace, uint64_t machine, double from_s, double span_s) {
    const GArray *record = trace->pdata[machine % trace->len];
    return fmax(0, used_by_s(record, from_s + span_s) - used_by_s(record, from_s));
}
