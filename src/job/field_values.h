/* The first step from JSON to a job: every key and value checked against the vocabulary. */
#pragma once

#include "job/field.h"

/* The key of a list of [FIELD, VALUE] for what the machine must not have. */
#define FIELD_VALUES_EXCLUSIONS "!="

/* Returns an object that maps each field's own name to its plain value (see field_read), or to an
 * array if the field takes many. Commands, variables and values are left as given. Null and ""
 * count as not given, and FIELD=VALUE under "require" moves to its field. */
json_t *field_values_read(const struct vocabulary *vocabulary, const json_t *json, GError **error);

/* Records one more value, unless it conflicts with an earlier one. */
bool field_values_add(json_t *values, const struct vocabulary *vocabulary,
                      const struct field *field, const char *text, GError **error);

/* The field's value, or else the ontology's default, or else 0. */
double field_values_number(const json_t *values, const struct vocabulary *vocabulary,
                           const char *name);
/* A list of the field's values; empty if it has none. Free with g_strfreev. */
char **field_values_list(const json_t *values, const char *name);
