/* Compiles the OWL vocabulary of jobs and machines, and presents it to editors and the page. */
#pragma once

#include "market/vocabulary.h"
#include "util/json_file.h"

/* The built-in vocabulary, extended by the Turtle files in `extensions`, a list that ends with
 * NULL or is NULL. Free with vocabulary_free. */
struct vocabulary *ontology_load(char *const *extensions, GError **error);

/* The JSON Schema of a job. */
json_t *ontology_schema(const struct vocabulary *vocabulary);

/* What a form needs, in the order to show it: {"groups": [{"name", "label", "fields": [{"name",
 * "label", "help", "type", "many", and where they apply "unit", "default", "example", "minimum",
 * "maximum", "choices": [{"value", "label", "depth"}]}]}]}. A field's name is its key in a job. */
json_t *ontology_form(const struct vocabulary *vocabulary);
