#include "market/vocabulary.h"

#include "base/name.h"

static void free_field(void *entry) {
    struct field *field = entry;
    g_ptr_array_unref(field->aliases);
    g_free(field);
}

static void free_term(void *entry) {
    struct term *term = entry;
    g_ptr_array_unref(term->aliases);
    g_ptr_array_unref(term->broader);
    g_free(term);
}

struct vocabulary *vocabulary_new(void) {
    struct vocabulary *vocabulary = g_new(struct vocabulary, 1);
    *vocabulary = (struct vocabulary){
        .fields = g_ptr_array_new_with_free_func(free_field),
        .terms = g_ptr_array_new_with_free_func(free_term),
        .field_index = g_hash_table_new(name_hash, name_equal),
        .term_index = g_hash_table_new(name_hash, name_equal),
        .texts = g_string_chunk_new(1 << 12),
    };
    return vocabulary;
}

void vocabulary_free(struct vocabulary *vocabulary) {
    if (!vocabulary)
        return;
    g_ptr_array_unref(vocabulary->fields);
    g_ptr_array_unref(vocabulary->terms);
    g_hash_table_unref(vocabulary->field_index);
    g_hash_table_unref(vocabulary->term_index);
    g_string_chunk_free(vocabulary->texts);
    g_free(vocabulary);
}

const struct field *vocabulary_field(const struct vocabulary *vocabulary, const char *name) {
    return g_hash_table_lookup(vocabulary->field_index, name);
}

const struct term *vocabulary_term(const struct vocabulary *vocabulary, const char *name) {
    return g_hash_table_lookup(vocabulary->term_index, name);
}

bool term_is_a(const struct term *term, const struct term *kind) {
    return g_ptr_array_find(term->broader, kind, NULL);
}

const char *vocabulary_copy_text(struct vocabulary *vocabulary, const char *text) {
    return text ? g_string_chunk_insert(vocabulary->texts, text) : NULL;
}

struct field *vocabulary_add_field(struct vocabulary *vocabulary, const char *name) {
    struct field *field = g_hash_table_lookup(vocabulary->field_index, name);
    if (field)
        return field;
    field = g_new0(struct field, 1);
    field->name = field->label = vocabulary_copy_text(vocabulary, name);
    field->aliases = g_ptr_array_new();
    g_ptr_array_add(vocabulary->fields, field);
    g_hash_table_insert(vocabulary->field_index, (char *)field->name, field);
    return field;
}

struct term *vocabulary_add_term(struct vocabulary *vocabulary, const char *name) {
    struct term *term = g_hash_table_lookup(vocabulary->term_index, name);
    if (term)
        return term;
    term = g_new0(struct term, 1);
    term->name = term->label = vocabulary_copy_text(vocabulary, name);
    term->aliases = g_ptr_array_new();
    term->broader = g_ptr_array_new();
    g_ptr_array_add(term->broader, term);
    g_ptr_array_add(vocabulary->terms, term);
    g_hash_table_insert(vocabulary->term_index, (char *)term->name, term);
    return term;
}

static void add_alias(struct vocabulary *vocabulary, GHashTable *index, void *entry,
                      GPtrArray *aliases, const char *name) {
    if (g_hash_table_contains(index, name))
        return;
    char *copy = (char *)vocabulary_copy_text(vocabulary, name);
    g_hash_table_insert(index, copy, entry);
    g_ptr_array_add(aliases, copy);
}

void vocabulary_add_field_alias(struct vocabulary *vocabulary, struct field *field,
                                const char *name) {
    add_alias(vocabulary, vocabulary->field_index, field, field->aliases, name);
}

void vocabulary_add_term_alias(struct vocabulary *vocabulary, struct term *term, const char *name) {
    add_alias(vocabulary, vocabulary->term_index, term, term->aliases, name);
}

void term_add_broader(struct term *term, const struct term *kind) {
    if (!term_is_a(term, kind))
        g_ptr_array_add(term->broader, (void *)kind);
}

void vocabulary_infer(struct vocabulary *vocabulary) {
    GHashTable *seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < vocabulary->terms->len; i++) {
        GPtrArray *broader = ((struct term *)vocabulary->terms->pdata[i])->broader;
        g_hash_table_remove_all(seen);
        for (guint j = 0; j < broader->len; j++)
            g_hash_table_add(seen, broader->pdata[j]);
        /* A breadth-first search, with `broader` as its queue. Equivalent terms form cycles. */
        for (guint j = 1; j < broader->len; j++) {
            const GPtrArray *next = ((const struct term *)broader->pdata[j])->broader;
            for (guint k = 1; k < next->len; k++)
                if (g_hash_table_add(seen, next->pdata[k]))
                    g_ptr_array_add(broader, next->pdata[k]);
        }
    }
    g_hash_table_unref(seen);
}
