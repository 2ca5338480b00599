/* The statements of Turtle files, grouped by subject in the order that they were written. */
#pragma once

#include "util/error.h"

struct statement {
    const char *predicate; /* A whole IRI. */
    const char *object;    /* A whole IRI, or a literal's text. */
};

struct subject {
    const char *iri;
    const char *file; /* The first that speaks of it. */
    GArray *statements;
};

struct graph {
    GPtrArray *subjects;
    GHashTable *index;
    GStringChunk *texts;
};

void graph_init(struct graph *graph);
void graph_clear(struct graph *graph);

/* Adds a file's statements, but for those with a blank node or a text in another language than
 * English. `name` must outlive the graph. */
bool graph_read(struct graph *graph, const char *name, const char *text, GError **error);

/* The object of the next statement with that predicate, from `*position` on; or NULL. */
const char *subject_next(const struct subject *subject, const char *predicate, guint *position);
/* The object of the first, or NULL. */
const char *subject_get(const struct subject *subject, const char *predicate);
bool subject_has(const struct subject *subject, const char *predicate, const char *object);
