/* What a seller's machine has: values of the vocabulary's fields. */
#pragma once

#include "market/vocabulary.h"

struct machine {
    const struct vocabulary *vocabulary;
    GHashTable *values; /* For each field that has any, a GPtrArray of texts. */
    GStringChunk *texts;
};

/* Borrows `vocabulary`. */
struct machine *machine_new(const struct vocabulary *vocabulary);
void machine_free(struct machine *machine); /* Accepts NULL. */

/* Copies `value`: a term's name, a plain number, "true" or a text. It replaces the earlier one
 * unless the field takes many. */
void machine_add(struct machine *machine, const struct field *field, const char *value);
/* NULL if there are none. */
const GPtrArray *machine_values(const struct machine *machine, const struct field *field);
