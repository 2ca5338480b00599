/* The ontology as a table: the fields of jobs and machines, and the terms that are their values.
 * The driver fills it once; after that it is read-only. Names match in any letter case, with or
 * without blanks, '-' and '_'. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A class or individual of the ontology. */
struct term {
    const char *name, *label;
    GPtrArray *aliases; /* Its other names. */
    GPtrArray *broader; /* Itself, and every term that it is a kind of or is equivalent to. */
};

enum field_type {
    FIELD_TEXT,  /* As a requirement: the machine has the same, in any letter case. */
    FIELD_FLAG,  /* The machine has it. */
    FIELD_COUNT, /* The machine has at least as much, as for the next three. */
    FIELD_NUMBER,
    FIELD_SIZE,     /* In bytes. */
    FIELD_DURATION, /* In seconds. */
    FIELD_VERSION,  /* The machine has this or a later one. */
    FIELD_TERM,     /* The machine has this or a narrower one. */
    FIELD_LIBRARY,  /* The machine has it, in the version given if one is. */
    FIELD_NAME,     /* A term, or else the exact name of something that a seller offers. */
    FIELD_DEADLINE,
    FIELD_PATH,
    FIELD_URL,
    FIELD_COMMAND,
    FIELD_VARIABLES,
    FIELD_VALUES,
    FIELD_STEPS,
    FIELD_TYPE_COUNT,
};

struct field {
    const char *name, *label, *help;
    const char *unit, *fallback, *example; /* `fallback` is the default. Each may be NULL. */
    GPtrArray *aliases;
    enum field_type type;
    const struct term *range; /* What the values of a FIELD_TERM are kinds of. */
    const struct term *group; /* Where a form shows it. */
    double minimum, maximum;
    bool many;        /* Takes a list. */
    bool of_machine;  /* Matched against a seller's machine. */
    bool assigned;    /* Set by souk, not by the buyer. */
    bool of_workflow; /* Only a workflow or its steps can have it. */
    bool job_wide;    /* A step cannot have its own. */
};

struct vocabulary {
    GPtrArray *fields, *terms; /* In the order of the ontology. */
    GHashTable *field_index, *term_index;
    GStringChunk *texts;
};

/* NULL if there is none of that name. */
const struct field *vocabulary_field(const struct vocabulary *vocabulary, const char *name);
const struct term *vocabulary_term(const struct vocabulary *vocabulary, const char *name);
bool term_is_a(const struct term *term, const struct term *kind);

struct vocabulary *vocabulary_new(void);
void vocabulary_free(struct vocabulary *vocabulary); /* Accepts NULL. */
/* A copy that lasts as long as the vocabulary; NULL for NULL. */
const char *vocabulary_copy_text(struct vocabulary *vocabulary, const char *text);
/* Each returns the entry of that name, which is added if it is new. */
struct field *vocabulary_add_field(struct vocabulary *vocabulary, const char *name);
struct term *vocabulary_add_term(struct vocabulary *vocabulary, const char *name);
/* Each does nothing if the name is taken. */
void vocabulary_add_field_alias(struct vocabulary *vocabulary, struct field *field,
                                const char *name);
void vocabulary_add_term_alias(struct vocabulary *vocabulary, struct term *term, const char *name);
/* Records that every `term` is a `kind`. Call vocabulary_infer after the last. */
void term_add_broader(struct term *term, const struct term *kind);
void vocabulary_infer(struct vocabulary *vocabulary);
