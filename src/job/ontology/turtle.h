/* The statements of Turtle files, grouped by subject in the order that they were written. */
#pragma once

#include "util/error.h"

struct rdf_statement {
    const char *predicate; /* A whole IRI. */
    const char *object;    /* A whole IRI, or a literal's text. */
};

struct rdf_subject {
    const char *iri;
    const char *file; /* The first file that has a statement about it. */
    GArray *statements;
};

struct rdf_graph {
    GPtrArray *subjects;
    GHashTable *index;
    GStringChunk *texts;
};

void graph_init(struct rdf_graph *graph);
void graph_clear(struct rdf_graph *graph);

/* Adds a file's statements, but for those with a blank node or a text in another language than
 * English. `name` must outlive the graph. */
bool graph_read(struct rdf_graph *graph, const char *name, const char *text, GError **error);

/* The object of the next statement with that predicate, from `*position` on; or NULL. */
const char *subject_next(const struct rdf_subject *subject, const char *predicate, guint *position);
/* The object of the first, or NULL. */
const char *subject_get(const struct rdf_subject *subject, const char *predicate);
bool subject_has(const struct rdf_subject *subject, const char *predicate, const char *object);
