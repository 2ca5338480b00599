#include "job/field_values.h"

static bool is_blank(const json_t *value) {
    return json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0);
}

/* Takes `value`. */
static bool record(json_t *values, const struct field *field, json_t *value, GError **error) {
    json_t *earlier = json_object_get(values, field->name);
    if (field->many) {
        if (!earlier)
            json_object_set_new(values, field->name, earlier = json_array());
        json_array_append_new(earlier, value);
        return true;
    }
    bool conflict = earlier && !json_equal(earlier, value);
    json_object_set_new(values, field->name, value);
    return !conflict ||
           input_fail(error, "%s is given twice, with different values; keep one", field->name);
}

bool field_values_add(json_t *values, const struct vocabulary *vocabulary,
                      const struct field *field, const char *text, GError **error) {
    json_t *value = field_read(vocabulary, field, text, error);
    return value && record(values, field, value, error);
}

static bool add_requirement(json_t *values, const struct vocabulary *vocabulary,
                            const struct field *require, const char *text, GError **error) {
    const char *value;
    bool negated;
    const struct field *field = field_split(vocabulary, text, &value, &negated, error);
    if (!field)
        return false;
    if (negated) {
        json_t *refused = field_read(vocabulary, field, value, error);
        return refused &&
               record(values, &(struct field){.name = FIELD_VALUES_EXCLUSIONS, .many = true},
                      json_pack("[so]", field->name, refused), error);
    }
    if (!field->of_machine && field->group != require->group &&
        strcmp(field->name, "universe") != 0)
        return input_fail(error, "%s is not something that a machine has; give it on its own",
                          field->name);
    return field_values_add(values, vocabulary, field, value, error);
}

static bool add_scalar(json_t *values, const struct vocabulary *vocabulary,
                       const struct field *field, const json_t *value, GError **error) {
    g_autofree char *text = scalar_to_text(value);
    if (!text)
        return input_fail(error, "give %s",
                          field->many ? "a list of plain values" : "one plain value");
    if (field->type == FIELD_VERSION && json_is_real(value))
        return input_fail(error, "put the version in quotes, or 3.10 would be read as 3.1");
    if (field->type == FIELD_NAME)
        return add_requirement(values, vocabulary, field, text, error);
    return field_values_add(values, vocabulary, field, text, error);
}

static bool add_value(json_t *values, const struct vocabulary *vocabulary,
                      const struct field *field, json_t *value, GError **error) {
    if (field->assigned)
        return input_fail(error, "souk sets this itself, so remove it. %s", field->help);
    /* An empty list of values is kept, to be refused later. Dropping it would give a job of one
     * task. */
    if (is_blank(value) && !(field->type >= FIELD_VALUES && json_is_array(value)))
        return true;
    if (field->type >= FIELD_COMMAND)
        return record(values, field, json_incref(value), error);
    if (!field->many || !json_is_array(value))
        return add_scalar(values, vocabulary, field, value, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!add_scalar(values, vocabulary, field, json_array_get(value, i), error))
            return false;
    return true;
}

json_t *field_values_read(const struct vocabulary *vocabulary, const json_t *json, GError **error) {
    if (!json_is_object(json)) {
        input_fail(error, "a job is a JSON object, such as {\"command\": [\"uname\", \"-a\"]}");
        return NULL;
    }
    g_autoptr(json_t) values = json_object();
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)json, key, value) {
        if (strcmp(key, "$schema") == 0 || strcmp(key, "$comment") == 0)
            continue;
        const struct field *field = field_find(vocabulary, key, error);
        if (!field)
            return NULL;
        if (!add_value(values, vocabulary, field, value, error)) {
            g_prefix_error(error, "%s: ", field->name);
            return NULL;
        }
    }
    return g_steal_pointer(&values);
}

double field_values_number(const json_t *values, const struct vocabulary *vocabulary,
                           const char *name) {
    const json_t *value = json_object_get(values, name);
    if (value)
        return json_number_value(value);
    const char *fallback = vocabulary_field(vocabulary, name)->fallback;
    return fallback ? g_ascii_strtod(fallback, NULL) : 0;
}

char **field_values_list(const json_t *values, const char *name) {
    const json_t *value = json_object_get(values, name);
    return value ? strv_from_json(value) : g_new0(char *, 1);
}
