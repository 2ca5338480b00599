#include "job/ontology/ontology.h"

#include "job/ontology/turtle.h"
#include "market/requirements.h"
#include "util/text.h"

#include <math.h>

#define OWL "http://www.w3.org/2002/07/owl#"
#define RDF "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
#define RDFS "http://www.w3.org/2000/01/rdf-schema#"
#define SKOS "http://www.w3.org/2004/02/skos/core#"
#define SOUK "urn:souk:"
#define XSD "http://www.w3.org/2001/XMLSchema#"

#define BUILT_IN_NAME "ontology/souk.ttl"
extern const char built_in_ontology[];
__asm__(".pushsection .rodata\n"
        "built_in_ontology: .incbin \"" ONTOLOGY_PATH "\"\n"
        ".byte 0\n"
        ".popsection");

static const struct {
    const char *iri;
    enum field_type type;
} datatypes[] = {
    {XSD "string", FIELD_TEXT},
    {RDFS "Literal", FIELD_TEXT},
    {XSD "boolean", FIELD_FLAG},
    {XSD "integer", FIELD_COUNT},
    {XSD "int", FIELD_COUNT},
    {XSD "long", FIELD_COUNT},
    {XSD "nonNegativeInteger", FIELD_COUNT},
    {XSD "positiveInteger", FIELD_COUNT},
    {XSD "unsignedInt", FIELD_COUNT},
    {XSD "decimal", FIELD_NUMBER},
    {XSD "double", FIELD_NUMBER},
    {XSD "float", FIELD_NUMBER},
    {XSD "anyURI", FIELD_URL},
    {SOUK "Size", FIELD_SIZE},
    {SOUK "Duration", FIELD_DURATION},
    {SOUK "Version", FIELD_VERSION},
    {SOUK "Library", FIELD_LIBRARY},
    {SOUK "Name", FIELD_NAME},
    {SOUK "Deadline", FIELD_DEADLINE},
    {SOUK "Path", FIELD_PATH},
    {SOUK "Command", FIELD_COMMAND},
    {SOUK "Variables", FIELD_VARIABLES},
    {SOUK "Values", FIELD_VALUES},
    {SOUK "Steps", FIELD_STEPS},
};

/* Users type local names, so those, not whole IRIs, tell terms apart. */
static const char *local_name(const char *iri) {
    const char *name = iri + strlen(iri);
    while (name > iri && !strchr("#/:", name[-1]))
        name--;
    return name;
}

static bool is_standard(const char *iri) {
    return g_str_has_prefix(iri, "http://www.w3.org/") &&
           (g_str_has_prefix(iri, OWL) || g_str_has_prefix(iri, RDF) ||
            g_str_has_prefix(iri, RDFS) || g_str_has_prefix(iri, XSD));
}

static bool is_term(const struct rdf_subject *subject) {
    if (!*local_name(subject->iri) || is_standard(subject->iri))
        return false;
    const char *type;
    for (guint at = 0; (type = subject_next(subject, RDF "type", &at));)
        if (!is_standard(type) || g_str_has_suffix(type, "#Class") ||
            strcmp(type, OWL "NamedIndividual") == 0)
            return true;
    return subject_get(subject, RDFS "subClassOf") || subject_get(subject, OWL "equivalentClass") ||
           subject_get(subject, OWL "sameAs");
}

static void relate_term(struct vocabulary *vocabulary, const struct rdf_subject *subject) {
    static const struct {
        const char *predicate;
        bool mutual;
    } relations[] = {{RDFS "subClassOf", false},
                     {RDF "type", false},
                     {OWL "equivalentClass", true},
                     {OWL "sameAs", true}};
    struct term *term = vocabulary_add_term(vocabulary, local_name(subject->iri));
    for (size_t i = 0; i < G_N_ELEMENTS(relations); i++) {
        const char *other;
        for (guint at = 0; (other = subject_next(subject, relations[i].predicate, &at));) {
            if (is_standard(other) || !*local_name(other))
                continue;
            struct term *kind = vocabulary_add_term(vocabulary, local_name(other));
            term_add_broader(term, kind);
            if (relations[i].mutual)
                term_add_broader(kind, term);
        }
    }
}

static void spell_term(struct vocabulary *vocabulary, const struct rdf_subject *subject) {
    struct term *term = vocabulary_add_term(vocabulary, local_name(subject->iri));
    const char *label = subject_get(subject, RDFS "label");
    if (label && term->label == term->name) {
        term->label = vocabulary_copy_text(vocabulary, label);
        vocabulary_add_term_alias(vocabulary, term, label);
    }
    for (guint at = 0; (label = subject_next(subject, SKOS "altLabel", &at));)
        vocabulary_add_term_alias(vocabulary, term, label);
}

static void compile_terms(struct vocabulary *vocabulary, const struct rdf_graph *graph) {
    /* Terms are added file by file, so that an extension that uses a known spelling refers to the
     * known term. */
    for (guint first = 0, end; first < graph->subjects->len; first = end) {
        struct rdf_subject **subjects = (struct rdf_subject **)graph->subjects->pdata;
        for (end = first; end < graph->subjects->len; end++) {
            if (subjects[end]->file != subjects[first]->file)
                break;
            if (is_term(subjects[end]))
                vocabulary_add_term(vocabulary, local_name(subjects[end]->iri));
        }
        for (guint i = first; i < end; i++)
            if (is_term(subjects[i]))
                spell_term(vocabulary, subjects[i]);
    }
    for (guint i = 0; i < graph->subjects->len; i++)
        if (is_term(graph->subjects->pdata[i]))
            relate_term(vocabulary, graph->subjects->pdata[i]);
    vocabulary_infer(vocabulary);
}

static bool has_domain(const struct vocabulary *vocabulary, const struct rdf_subject *subject,
                       const char *kind) {
    const char *domain;
    for (guint at = 0; (domain = subject_next(subject, RDFS "domain", &at));) {
        const struct term *term = vocabulary_term(vocabulary, local_name(domain));
        if (term && term_is_a(term, vocabulary_term(vocabulary, kind)))
            return true;
    }
    return false;
}

static bool read_range(const struct vocabulary *vocabulary, const struct rdf_subject *subject,
                       struct field *field, GError **error) {
    const char *range = subject_get(subject, RDFS "range");
    field->type = FIELD_TEXT;
    if (!range)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(datatypes); i++) {
        if (strcmp(datatypes[i].iri, range) == 0 &&
            (!field->of_machine || datatypes[i].type <= FIELD_NAME)) {
            field->type = datatypes[i].type;
            return true;
        }
    }
    field->type = FIELD_TERM;
    field->range = is_standard(range) ? NULL : vocabulary_term(vocabulary, local_name(range));
    return field->range ||
           input_fail(error,
                      "%s: the range of %s is <%s>; use a declared class, xsd:string, xsd:boolean, "
                      "xsd:integer, xsd:decimal, or souk's Size, Duration or Version",
                      subject->file, field->name, range);
}

static double number_or(const struct rdf_subject *subject, const char *predicate, double fallback) {
    const char *text = subject_get(subject, predicate);
    return text ? g_ascii_strtod(text, NULL) : fallback;
}

static void read_annotations(struct vocabulary *vocabulary, const struct rdf_subject *subject,
                             struct field *field) {
    const char *text = subject_get(subject, RDFS "label");
    field->label = text ? vocabulary_copy_text(vocabulary, text) : field->name;
    text = subject_get(subject, RDFS "comment");
    field->help = vocabulary_copy_text(vocabulary, text ? text : "");
    field->unit = vocabulary_copy_text(vocabulary, subject_get(subject, SOUK "unit"));
    field->fallback = vocabulary_copy_text(vocabulary, subject_get(subject, SOUK "default"));
    field->example = vocabulary_copy_text(vocabulary, subject_get(subject, SOUK "example"));
    field->minimum = number_or(subject, SOUK "minimum", 0);
    field->maximum = number_or(subject, SOUK "maximum", INFINITY);
    field->assigned = subject_has(subject, SOUK "assigned", "true");
    field->job_wide = !field->of_machine && subject_has(subject, SOUK "jobWide", "true");
    text = subject_get(subject, SOUK "group");
    field->group = vocabulary_add_term(vocabulary, text ? local_name(text) : "Requirements");
    for (guint at = 0; (text = subject_next(subject, SKOS "altLabel", &at));)
        vocabulary_add_field_alias(vocabulary, field, text);
    /* A field that means "at least" needs only one value: the greatest would cover the others. */
    bool has_order = field->type >= FIELD_FLAG && field->type <= FIELD_VERSION;
    field->many = !has_order && !subject_has(subject, RDF "type", OWL "FunctionalProperty");
}

/* Properties of other classes than Job and Machine are left alone, so that a general ontology can
 * be loaded for its classes. */
static bool compile_field(struct vocabulary *vocabulary, const struct rdf_subject *subject,
                          GError **error) {
    const char *name = local_name(subject->iri);
    bool of_machine = has_domain(vocabulary, subject, "Machine");
    bool of_workflow = !of_machine && (subject_has(subject, RDFS "domain", SOUK "Workflow") ||
                                       subject_has(subject, RDFS "domain", SOUK "Step"));
    if (!of_machine && !of_workflow && !subject_has(subject, RDFS "domain", SOUK "Job"))
        return true;
    if (!of_machine && strcmp(subject->file, BUILT_IN_NAME) != 0)
        return input_fail(error, "%s: %s has the domain Job; a new field's domain is <%sMachine>",
                          subject->file, name, SOUK);
    const struct field *taken = vocabulary_field(vocabulary, name);
    if (taken)
        return input_fail(error, "%s: %s is already a name of the field %s; rename the property",
                          subject->file, name, taken->name);
    if (!*name || strlen(name) >= sizeof((struct requirement){0}.field) || strchr(name, '='))
        return input_fail(error, "%s: <%s> must end in a short name without '='", subject->file,
                          subject->iri);
    struct field *field = vocabulary_add_field(vocabulary, name);
    field->of_machine = of_machine;
    field->of_workflow = of_workflow;
    if (!read_range(vocabulary, subject, field, error))
        return false;
    read_annotations(vocabulary, subject, field);
    return true;
}

static struct vocabulary *compile(const struct rdf_graph *graph, GError **error) {
    struct vocabulary *vocabulary = vocabulary_new();
    compile_terms(vocabulary, graph);
    for (guint i = 0; i < graph->subjects->len; i++) {
        if (!compile_field(vocabulary, graph->subjects->pdata[i], error)) {
            vocabulary_free(vocabulary);
            return NULL;
        }
    }
    return vocabulary;
}

struct vocabulary *ontology_load(char *const *extensions, GError **error) {
    struct rdf_graph graph;
    graph_init(&graph);
    bool read = graph_read(&graph, BUILT_IN_NAME, built_in_ontology, error);
    for (; read && extensions && *extensions; extensions++) {
        g_autofree char *text = text_load(*extensions, error);
        read = text && graph_read(&graph, *extensions, text, error);
    }
    struct vocabulary *vocabulary = read ? compile(&graph, error) : NULL;
    graph_clear(&graph);
    return vocabulary;
}
