#include "emulator/traces/value_table.h"

#include "emulator/traces/trace_file.h"

static void *read_values(struct trace_file *file) {
    GArray *values = g_array_new(false, false, sizeof(double));
    GArray *weights = g_array_new(false, false, sizeof(double));
    double sum = 0;
    guint width = 0;
    while (trace_file_next(file)) {
        /* A lone number above pairs is their total. */
        if (file->rows == 2 && width == 1 && file->fields->len == 2)
            sum = values->len = weights->len = 0;
        if (values->len == 0)
            width = MIN(file->fields->len, 2);
        double weight = width == 2 ? trace_file_number(file, 0, "the count") : 1;
        double value = trace_file_number(file, width - 1, "the value");
        if (file->fields->len != width || weight < 0 || value < 0)
            trace_file_fail(file,
                            "expected on every line a value, or a count and a value, of 0 or more");
        sum += weight;
        g_array_append_val(values, value);
        g_array_append_val(weights, sum);
    }
    if (sum == 0)
        trace_file_fail(file, "it has no values; expected one on each line");
    struct value_table *table = g_new(struct value_table, 1);
    table->count = values->len;
    table->values = (double *)g_array_free(values, false);
    table->cumulative_weights = (double *)g_array_free(weights, false);
    return table;
}

void value_table_free(void *pointer) {
    struct value_table *table = pointer;
    g_free(table->values);
    g_free(table->cumulative_weights);
    g_free(table);
}

void *value_table_load(const char *path, GError **error) {
    return trace_file_load(path, TRACE_UNKNOWN, read_values, value_table_free, error);
}
