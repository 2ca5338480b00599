#include "job/condor/expression.h"

#include "job/condor/macros.h"

#include <inttypes.h>
#include <stdint.h>
#include <string.h>

enum comparison { SAME, AT_LEAST, IS_TRUE };

static const struct attribute {
    const char *name;
    enum comparison comparison;
    const char *field; /* NULL if every seller has it. */
    const char *unit;
} attributes[] = {
    {"Arch", SAME, "arch", ""},
    {"OpSys", SAME, "os", ""},
    {"OpSysName", SAME, "os", ""},
    {"OpSysShortName", SAME, "os", ""},
    {"Machine", SAME, "computer_name", ""},
    {"Microarch", AT_LEAST, "arch", ""},
    {"OpSysMajorVer", AT_LEAST, "os_version", ""},
    {"Memory", AT_LEAST, "ram", "M"},
    {"Disk", AT_LEAST, "storage", "K"},
    {"Cpus", AT_LEAST, "cpus", ""},
    {"Gpus", AT_LEAST, "gpus", ""},
    {"HasJava", IS_TRUE, "runtime", "java"},
    {"has_avx2", IS_TRUE, "arch", "x86-64-v3"},
    {"HasFileTransfer", IS_TRUE, NULL, ""},
    {"true", IS_TRUE, NULL, ""},
};

static char *own_spelling(const char *field, const char *value) {
    if (strcmp(field, "os") == 0 && g_ascii_strncasecmp(value, "WIN", 3) == 0)
        return g_strdup("windows");
    if (strcmp(field, "arch") == 0 && g_ascii_strcasecmp(value, "INTEL") == 0)
        return g_strdup("i386");
    /* A machine may know its own name without its domain. */
    return g_strndup(value, strcspn(value, strcmp(field, "computer_name") == 0 ? "." : ""));
}

/* False if the comparison is not one that souk can make. */
static bool translate(const struct attribute *attribute, const char *sign, const char *value,
                      json_t *require) {
    bool equal = *sign && value_is_among(sign, " == =?= is ");
    bool unequal = *sign && value_is_among(sign, " != =!= isnt ");
    g_autofree char *wanted = NULL;
    if (attribute->comparison == IS_TRUE) {
        if (*sign && !(equal && g_ascii_strcasecmp(value, "true") == 0))
            return false;
        wanted = g_strdup("");
    } else if (attribute->comparison == SAME ? equal || unequal : strcmp(sign, ">=") == 0) {
        wanted = own_spelling(attribute->field, value);
    } else if (attribute->comparison == AT_LEAST && strcmp(sign, ">") == 0 &&
               !value[strspn(value, "0123456789")]) {
        wanted = g_strdup_printf("%" PRIu64, (uint64_t)g_ascii_strtoull(value, NULL, 10) + 1);
    } else {
        return false;
    }
    if (attribute->field) {
        g_autofree char *text =
            g_strconcat(attribute->field, unequal ? "!=" : "=", wanted, attribute->unit, NULL);
        json_array_append_new(require, bytes_to_json(text));
    }
    return true;
}

static bool read_clause(const char *clause, json_t *require, GError **error) {
    g_autoptr(GRegex) pattern =
        g_regex_new("^[\\s(]*(?:TARGET\\.)?(\\w+)\\s*(?:(=\\?=|=!=|[=!<>]=|[<>]|isnt\\b|is\\b)\\s*"
                    "(?|\"([^\"]*)\"|(\\d+|true)))?[\\s)]*$",
                    G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (g_regex_match(pattern, clause, 0, &match)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        const char *sign = parts[2] ? parts[2] : "", *value = parts[2] ? parts[3] : "";
        for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
            if (g_ascii_strcasecmp(attributes[i].name, parts[1]) == 0 &&
                translate(&attributes[i], sign, value, require))
                return true;
    }
    return input_fail(error,
                      "%.100s is not supported; souk reads tests of Arch, OpSys and Machine and "
                      "least values of Memory, Disk and Cpus, joined by &&. Remove it, or use "
                      "--require",
                      clause);
}

bool expression_to_requirements(const char *text, json_t *require, GError **error) {
    /* With && as the only operator between tests, parentheses change nothing. */
    g_auto(GStrv) clauses = g_strsplit(text, "&&", 0);
    for (char **clause = clauses; *clause; clause++)
        if (!read_clause(g_strstrip(*clause), require, error))
            return false;
    return true;
}
