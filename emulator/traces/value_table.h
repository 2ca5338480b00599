/* Measured values for a distribution to draw from. Each line is `value` or `count value`. */
#pragma once

#include <glib.h>

/* Values, each with a weight, to draw from. */
struct value_table {
    size_t count;
    double *values, *cumulative_weights;
};

/* Returns NULL with an error that names the file, the line and the cause. */
void *value_table_load(const char *path, GError **error);
void value_table_free(void *pointer);
