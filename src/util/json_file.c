#include "util/json_file.h"

#include "util/text.h"

#include <string.h>

static const char *advice_for(const json_error_t *problem) {
    static const struct {
        const char *symptom, *advice;
    } cases[] = {
        {"near '/'", "; JSON has no comments"},
        {"near '#'", "; JSON has no comments"},
        {"near '''", "; use double quotes"},
        {"near '\u201c'", "; use straight double quotes"},
        {"expected near '}'", "; is there a comma too many before it?"},
        {"token near ']'", "; is there a comma too many before it?"},
        {"expected near '\"", "; is a comma or colon missing before it?"},
        {"invalid escape", "; write a backslash as \\\\"},
        {"unable to decode", "; save the file as UTF-8"},
        {"duplicate", "; keep only one"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (strstr(problem->text, cases[i].symptom))
            return cases[i].advice;
    return "";
}

static bool check_size(const char *name, const char *text, size_t size, GError **error) {
    if (size > JSON_BYTES_MAX)
        return input_fail(error, "%s is over %d MiB", name, JSON_BYTES_MAX >> 20);
    size_t containers = 0, commas = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else if (text[i] == '{' || text[i] == '[')
            containers++;
        else
            commas += text[i] == ',';
    }
    /* A value is either the first in its container or follows a comma. */
    return (containers <= JSON_CONTAINERS_MAX && containers + commas <= JSON_VALUES_MAX) ||
           input_fail(error,
                      "%s holds more than %d lists and objects, or %d values; a job with more "
                      "takes its values from a CSV file with `each`",
                      name, JSON_CONTAINERS_MAX, JSON_VALUES_MAX);
}

json_t *json_parse(const char *name, const char *text, size_t size, size_t flags, GError **error) {
    if (!check_size(name, text, size, error))
        return NULL;
    json_error_t problem;
    json_t *json = json_loadb(text, size, flags, &problem);
    if (!json)
        input_fail(error, "%s:%d:%d: not valid JSON: %s%s", name, problem.line, problem.column,
                   problem.text, advice_for(&problem));
    return json;
}

static json_t *parse_text(const char *name, const char *text, GError **error) {
    return json_parse(name, text, strlen(text), JSON_REJECT_DUPLICATES, error);
}

json_t *json_file_load(const char *path, GError **error) {
    g_autofree char *text = text_load(path, error);
    return text ? parse_text(path, text, error) : NULL;
}

json_t *json_file_parse(const char *name, const char *bytes, size_t size, GError **error) {
    g_autofree char *text = text_decode(name, bytes, size, error);
    return text ? parse_text(name, text, error) : NULL;
}

json_t *data_to_json(const char *data, size_t size) {
    json_t *text = memchr(data, '\0', size) ? NULL : json_stringn(data, size);
    if (text)
        return text;
    g_autofree char *encoded = g_base64_encode((const guchar *)data, size);
    return json_pack("{ss}", "base64", encoded);
}

char *data_from_json(const json_t *json, size_t *size) {
    const char *text = json_string_value(json);
    *size = json_string_length(json);
    if (text)
        return g_memdup2(text, *size + 1);
    const char *encoded = json_string_value(json_object_get(json, "base64"));
    if (!encoded || json_object_size(json) != 1)
        return NULL;
    g_autofree guchar *decoded = g_base64_decode(encoded, size);
    /* GLib skips what is not base64, so the bytes are encoded again to check that nothing was
     * dropped. */
    g_autofree char *again = g_base64_encode(decoded, *size);
    if (strcmp(again, encoded) != 0)
        return NULL;
    return memcpy(g_malloc0(*size + 1), decoded, *size);
}

json_t *bytes_to_json(const char *bytes) {
    return data_to_json(bytes, strlen(bytes));
}

char *bytes_from_json(const json_t *json) {
    size_t size;
    char *bytes = data_from_json(json, &size);
    if (!bytes || strlen(bytes) == size)
        return bytes;
    g_free(bytes);
    return NULL;
}

json_t *strv_to_json(char *const *list) {
    json_t *array = json_array();
    for (; *list; list++)
        json_array_append_new(array, bytes_to_json(*list));
    return array;
}

char **strv_from_json(const json_t *json) {
    if (!json_is_array(json))
        return NULL;
    char **list = g_new0(char *, json_array_size(json) + 1);
    for (size_t i = 0; i < json_array_size(json); i++) {
        list[i] = bytes_from_json(json_array_get(json, i));
        if (!list[i]) {
            g_strfreev(list);
            // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not know that g_strfreev frees.
            return NULL;
        }
    }
    return list;
}
