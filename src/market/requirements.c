#include "market/requirements.h"

#include "base/protocol.h"
#include "market/machine.h"

void wire_requirement(struct wire *wire, struct requirement *requirement) {
    wire_text(wire, requirement->field, sizeof requirement->field);
    wire_text(wire, requirement->value, sizeof requirement->value);
    wire_bool(wire, &requirement->negated);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Compares the leading numbers part by part, so that 3.11 is later than 3.9. */
static bool version_reaches(const char *offered, const char *wanted) {
    while (is_digit(*wanted)) {
        char *offered_end = (char *)offered, *wanted_end;
        guint64 have = is_digit(*offered) ? g_ascii_strtoull(offered, &offered_end, 10) : 0;
        guint64 want = g_ascii_strtoull(wanted, &wanted_end, 10);
        if (have != want)
            return have > want;
        offered = offered_end + (*offered_end == '.');
        wanted = wanted_end + (*wanted_end == '.');
    }
    return true;
}

static bool library_starts_with(const char *offered, const char *wanted) {
    size_t length = strlen(wanted);
    if (g_ascii_strncasecmp(offered, wanted, length) != 0)
        return false;
    const char *rest = offered + length;
    return !*rest || *rest == '.' || (*rest == '-' && is_digit(rest[1]));
}

/* libgsl.so.27 answers to gsl, libgsl, libgsl.so and its whole name. */
static bool library_matches(const char *offered, const char *wanted) {
    return library_starts_with(offered, wanted) ||
           (strncmp(offered, "lib", 3) == 0 && library_starts_with(offered + 3, wanted));
}

static bool term_matches(const struct vocabulary *vocabulary, const char *offered,
                         const char *wanted) {
    const struct term *term = vocabulary_term(vocabulary, offered);
    const struct term *kind = vocabulary_term(vocabulary, wanted);
    return term && kind ? term_is_a(term, kind) : strcmp(offered, wanted) == 0;
}

static bool value_meets(const struct vocabulary *vocabulary, enum field_type type,
                        const char *offered, const char *wanted) {
    switch (type) {
    case FIELD_COUNT:
    case FIELD_NUMBER:
    case FIELD_SIZE:
    case FIELD_DURATION:
        return g_ascii_strtod(offered, NULL) >= g_ascii_strtod(wanted, NULL);
    case FIELD_VERSION:
        return version_reaches(offered, wanted);
    case FIELD_LIBRARY:
        return library_matches(offered, wanted);
    case FIELD_TERM:
    case FIELD_NAME:
        return term_matches(vocabulary, offered, wanted);
    default:
        return g_ascii_strcasecmp(offered, wanted) == 0;
    }
}

static bool machine_meets(const struct machine *machine, const struct field *field,
                          const char *wanted) {
    const GPtrArray *values = machine_values(machine, field);
    for (guint i = 0; values && i < values->len; i++)
        if (value_meets(machine->vocabulary, field->type, values->pdata[i], wanted))
            return true;
    return false;
}

bool requirements_met(const struct vocabulary *vocabulary, const struct machine *machine,
                      struct bytes requirements, size_t *unmet) {
    for (struct wire wire = wire_reader(requirements); !wire_complete(&wire);) {
        struct requirement wanted;
        *unmet = wire.used;
        wire_requirement(&wire, &wanted);
        if (wire.failed)
            return false;
        const struct field *field = vocabulary ? vocabulary_field(vocabulary, wanted.field) : NULL;
        bool met =
            strcmp(wanted.field, REQUIREMENT_FEATURE) == 0
                ? features_include(protocol_own().features, wanted.value)
                : field && machine && machine_meets(machine, field, wanted.value) != wanted.negated;
        if (!met)
            return false;
    }
    return true;
}
