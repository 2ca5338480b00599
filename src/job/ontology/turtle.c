#include "job/ontology/turtle.h"

#include <serd/serd.h>
#include <string.h>

struct turtle_reader {
    struct rdf_graph *graph;
    const char *name;
    SerdEnv *prefixes;
    GError *error;
};

static void free_subject(void *entry) {
    struct rdf_subject *subject = entry;
    g_array_unref(subject->statements);
    g_free(subject);
}

void graph_init(struct rdf_graph *graph) {
    *graph = (struct rdf_graph){.subjects = g_ptr_array_new_with_free_func(free_subject),
                                .index = g_hash_table_new(g_str_hash, g_str_equal),
                                .texts = g_string_chunk_new(1 << 14)};
}

void graph_clear(struct rdf_graph *graph) {
    g_ptr_array_unref(graph->subjects);
    g_hash_table_unref(graph->index);
    g_string_chunk_free(graph->texts);
}

static SerdStatus on_base(void *context, const SerdNode *uri) {
    return serd_env_set_base_uri(((struct turtle_reader *)context)->prefixes, uri);
}

static SerdStatus on_prefix(void *context, const SerdNode *name, const SerdNode *uri) {
    return serd_env_set_prefix(((struct turtle_reader *)context)->prefixes, name, uri);
}

static SerdStatus on_error(void *context, const SerdError *problem) {
    struct turtle_reader *turtle = context;
    if (turtle->error)
        return SERD_SUCCESS;
    g_autofree char *message = g_strdup_vprintf(problem->fmt, *problem->args);
    input_fail(&turtle->error, "%s:%u:%u: not valid Turtle: %s", turtle->name, problem->line,
               problem->col, g_strchomp(message));
    return SERD_SUCCESS;
}

static const char *keep_node(struct turtle_reader *turtle, const SerdNode *node) {
    if (node->type == SERD_LITERAL)
        return g_string_chunk_insert_const(turtle->graph->texts, (const char *)node->buf);
    SerdNode whole = serd_env_expand_node(turtle->prefixes, node);
    if (!whole.buf) {
        if (!turtle->error)
            input_fail(&turtle->error, "%s: the prefix of %s is not declared; add an @prefix line",
                       turtle->name, node->buf);
        return NULL;
    }
    const char *kept = g_string_chunk_insert_const(turtle->graph->texts, (const char *)whole.buf);
    serd_node_free(&whole);
    return kept;
}

static struct rdf_subject *subject_named(struct turtle_reader *turtle, const char *iri) {
    struct rdf_subject *subject = g_hash_table_lookup(turtle->graph->index, iri);
    if (subject)
        return subject;
    subject = g_new(struct rdf_subject, 1);
    *subject = (struct rdf_subject){iri, turtle->name,
                                    g_array_new(false, false, sizeof(struct rdf_statement))};
    g_ptr_array_add(turtle->graph->subjects, subject);
    g_hash_table_insert(turtle->graph->index, (char *)iri, subject);
    return subject;
}

static SerdStatus on_statement(void *context, SerdStatementFlags flags, const SerdNode *graph,
                               const SerdNode *subject, const SerdNode *predicate,
                               const SerdNode *object, const SerdNode *datatype,
                               const SerdNode *language) {
    (void)flags, (void)graph, (void)datatype;
    struct turtle_reader *turtle = context;
    if (subject->type == SERD_BLANK || object->type == SERD_BLANK ||
        (language && language->buf && g_ascii_strncasecmp((const char *)language->buf, "en", 2)))
        return SERD_SUCCESS;
    const char *iri = keep_node(turtle, subject);
    struct rdf_statement statement = {keep_node(turtle, predicate), keep_node(turtle, object)};
    if (!iri || !statement.predicate || !statement.object)
        return SERD_ERR_BAD_CURIE;
    g_array_append_val(subject_named(turtle, iri)->statements, statement);
    return SERD_SUCCESS;
}

bool graph_read(struct rdf_graph *graph, const char *name, const char *text, GError **error) {
    const char *start = text + strspn(text, " \t\r\n");
    if (!*start)
        return true;
    if (g_str_has_prefix(start, "<?xml") || g_str_has_prefix(start, "<rdf:RDF"))
        return input_fail(error, "%s is XML; save the ontology in Turtle syntax", name);
    if (!g_utf8_validate(text, -1, NULL))
        return input_fail(error, "%s is not in UTF-8, as Turtle must be; save it so", name);
    SerdNode base = serd_node_from_string(SERD_URI, (const uint8_t *)"file:///");
    struct turtle_reader turtle = {.graph = graph, .name = name, .prefixes = serd_env_new(&base)};
    SerdReader *reader =
        serd_reader_new(SERD_TURTLE, &turtle, NULL, on_base, on_prefix, on_statement, NULL);
    serd_reader_set_strict(reader, true);
    serd_reader_set_error_sink(reader, on_error, &turtle);
    SerdStatus status = serd_reader_read_string(reader, (const uint8_t *)text);
    serd_reader_free(reader);
    serd_env_free(turtle.prefixes);
    if (turtle.error) {
        g_propagate_error(error, turtle.error);
        return false;
    }
    return status <= SERD_FAILURE ||
           input_fail(error, "%s: not valid Turtle: %s", name, serd_strerror(status));
}

const char *subject_next(const struct rdf_subject *subject, const char *predicate,
                         guint *position) {
    while (*position < subject->statements->len) {
        const struct rdf_statement *statement =
            &g_array_index(subject->statements, struct rdf_statement, (*position)++);
        if (strcmp(statement->predicate, predicate) == 0)
            return statement->object;
    }
    return NULL;
}

const char *subject_get(const struct rdf_subject *subject, const char *predicate) {
    return subject_next(subject, predicate, &(guint){0});
}

bool subject_has(const struct rdf_subject *subject, const char *predicate, const char *object) {
    const char *found;
    for (guint at = 0; (found = subject_next(subject, predicate, &at));)
        if (strcmp(found, object) == 0)
            return true;
    return false;
}
