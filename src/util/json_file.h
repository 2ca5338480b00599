/* JSON as people save it, and the one way that souk carries arbitrary bytes in JSON. */
#pragma once

#include "util/error.h"

#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* A parsed value takes up to a hundred times the bytes of its text, so the text's size is no bound
 * on memory. These leave room for a million tasks with seven values each. */
enum { JSON_BYTES_MAX = 256 << 20, JSON_VALUES_MAX = 8500000, JSON_CONTAINERS_MAX = 1100000 };

/* As json_loadb, but first refuses a text that is over these limits. For all JSON that is read from
 * outside the process. Errors start with `name`. */
json_t *json_parse(const char *name, const char *text, size_t size, size_t flags, GError **error);

/* An object or array, with or without a byte-order mark, in UTF-8 or UTF-16. A repeated key is an
 * error. Errors start with "NAME:LINE:COLUMN: ". */
json_t *json_file_load(const char *path, GError **error);
json_t *json_file_parse(const char *name, const char *bytes, size_t size, GError **error);

/* Arguments and file names need not be UTF-8. Those that are become JSON strings, and the others
 * {"base64": "..."}. */
json_t *bytes_to_json(const char *bytes);
/* NULL if `json` is neither form, or holds a NUL. Free with g_free. */
char *bytes_from_json(const json_t *json);
/* The same for bytes that may hold NULs. The copy has one more at its end. */
json_t *data_to_json(const char *data, size_t size);
char *data_from_json(const json_t *json, size_t *size);

/* The same for NULL-terminated lists, as JSON arrays. Free with g_strfreev. */
json_t *strv_to_json(char *const *list);
char **strv_from_json(const json_t *json);
