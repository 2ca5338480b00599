/* A job's "values" with every cell in one base64 string. A JSON value for each cell would take ten
 * times the memory, and could pass the limit on a request's values. */
#pragma once

#include "util/json_file.h"

#include <string.h>

/* Cells go in row by row. */
static inline void packed_values_append(GString *cells, const char *cell) {
    g_string_append_len(cells, cell, (gssize)strlen(cell) + 1);
}

/* `columns` is a list of names, and is not consumed. */
static inline json_t *packed_values_json(json_t *columns, const GString *cells) {
    g_autofree char *packed = g_base64_encode((const guchar *)cells->str, cells->len);
    return json_pack("{sO ss}", "columns", columns, "packed", packed);
}
