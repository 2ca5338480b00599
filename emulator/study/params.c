#include "emulator/study/params.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

char *param_text(const json_t *value) {
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    return json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
}

char *param_label(const json_t *value) {
    const char *text = json_string_value(value);
    if (!text || *text != '/')
        return param_text(value);
    const char *folder = memrchr(text, '/', (size_t)(strrchr(text, '/') - text));
    return g_strdup(folder ? folder + 1 : text);
}

char *params_describe(const json_t *params) {
    GString *text = g_string_new(NULL);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)params, key, value) {
        g_autofree char *shown = param_label(value);
        bool bare = g_str_equal(key, "name") || g_str_equal(key, "scheduler");
        g_string_append_printf(text, "%s%s%s%s", text->len ? ", " : "", bare ? "" : key,
                               bare ? "" : " ", shown);
    }
    return g_string_free(text, false);
}
