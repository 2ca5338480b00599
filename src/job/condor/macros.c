#include "job/condor/macros.h"

#include "job/path.h"
#include "market/name.h"

#include <inttypes.h>
#include <string.h>

enum { DEPTH_MAX = 32, EXPANSION_BUDGET = 16 << 20, REFERENCE_COST = 64, DIGITS_MAX = 40 };

static void free_macro(void *entry) {
    struct macro *macro = entry;
    g_free(macro->name);
    g_free(macro->value);
    g_free(macro);
}

static gboolean equal_in_any_case(const void *a, const void *b) {
    return g_ascii_strcasecmp(a, b) == 0;
}

void macros_init(struct macros *macros, const char *file) {
    macros->file = file;
    macros->table = g_hash_table_new_full(name_hash, equal_in_any_case, NULL, free_macro);
}

void macros_clear(struct macros *macros) {
    g_hash_table_unref(macros->table);
}

const struct macro *macros_find(const struct macros *macros, const char *name) {
    return g_hash_table_lookup(macros->table, name);
}

void macros_define(struct macros *macros, const char *name, const char *value, unsigned line) {
    const struct macro *earlier = macros_find(macros, name);
    g_autofree char *itself = g_strconcat("$(", name, ")", NULL);
    GString *text = g_string_new(NULL);
    /* A value that is cut short here is over the budget, so it fails wherever it is used. */
    for (const char *found; text->len <= EXPANSION_BUDGET && (found = strcasestr(value, itself));
         value = found + strlen(itself))
        g_string_append(g_string_append_len(text, value, found - value),
                        earlier ? earlier->value : "");
    struct macro *macro = g_new(struct macro, 1);
    *macro =
        (struct macro){g_strdup(name), g_string_free(g_string_append(text, value), false), line};
    g_hash_table_replace(macros->table, macro->name, macro);
}

static bool take_sum(const char **text, int64_t *value, int depth);

static bool take_factor(const char **text, int64_t *value, int depth) {
    *text += strspn(*text, " \t");
    char *end;
    if (**text == '(') {
        ++*text;
        if (depth > DEPTH_MAX || !take_sum(text, value, depth + 1) || **text != ')')
            return false;
        end = (char *)*text + 1;
    } else {
        *value = g_ascii_strtoll(*text, &end, 10);
    }
    bool found = end != *text && *value > INT64_MIN && *value < INT64_MAX;
    *text = end + strspn(end, " \t");
    return found;
}

static bool take_product(const char **text, int64_t *value, int depth) {
    bool good = take_factor(text, value, depth);
    while (good && **text && strchr("*/%", **text)) {
        char sign = *(*text)++;
        int64_t other;
        good = take_factor(text, &other, depth) && *value > INT64_MIN &&
               (sign == '*' ? !__builtin_mul_overflow(*value, other, value) : other != 0);
        if (good && sign != '*')
            *value = sign == '/' ? *value / other : *value % other;
    }
    return good;
}

static bool take_sum(const char **text, int64_t *value, int depth) {
    bool good = take_product(text, value, depth);
    while (good && (**text == '+' || **text == '-')) {
        char sign = *(*text)++;
        int64_t other;
        good = take_product(text, &other, depth) &&
               !(sign == '+' ? __builtin_add_overflow(*value, other, value)
                             : __builtin_sub_overflow(*value, other, value));
    }
    return good;
}

bool arithmetic_evaluate(const char *text, int64_t *value) {
    return take_sum(&text, value, 0) && !*text;
}

struct expansion {
    const struct macros *macros;
    int64_t budget;
    int depth;
    GError **error;
};

static char *expand(struct expansion *expansion, const char *text);

static char *expand_name(struct expansion *expansion, const char *name, const char *fallback) {
    const struct macro *macro = macros_find(expansion->macros, name);
    return expand(expansion, macro ? macro->value : fallback);
}

/* $INT(NAME) or $INT(NAME,%04d). */
static char *call_int(struct expansion *expansion, char *argument) {
    char *comma = strchr(argument, ',');
    const char *format = comma ? g_strstrip(comma + 1) : "%d";
    if (comma)
        *comma = '\0';
    g_autofree char *formula = expand_name(expansion, g_strstrip(argument), argument);
    if (!formula)
        return NULL;
    int64_t value;
    char *end;
    guint64 digits = g_ascii_strtoull(format + (*format == '%'), &end, 10);
    if (*format != '%' || strcmp(end, "d") != 0 || digits > DIGITS_MAX)
        input_fail(expansion->error, "the format %.20s is not supported; use %%d or %%04d", format);
    else if (!arithmetic_evaluate(formula, &value))
        input_fail(expansion->error, "$INT() supports only whole-number arithmetic, not '%.60s'",
                   formula);
    else
        return g_strdup_printf(format[1] == '0' ? "%0*" PRId64 : "%*" PRId64, (int)digits, value);
    return NULL;
}

/* $Fpnx(NAME): any of a path's folder, name and extension. */
static char *call_file_parts(struct expansion *expansion, const char *parts, const char *name) {
    g_autofree char *path = expand_name(expansion, name, "");
    if (!path)
        return NULL;
    const char *last = path_last_name(path), *dot = strrchr(last, '.');
    dot = dot ? dot : last + strlen(last);
    return g_strdup_printf("%.*s%.*s%s", strchr(parts, 'p') ? (int)(last - path) : 0, path,
                           strchr(parts, 'n') ? (int)(dot - last) : 0, last,
                           strchr(parts, 'x') ? dot : "");
}

static char *call(struct expansion *expansion, const char *function, char *argument) {
    if (strcmp(function, "INT") == 0)
        return call_int(expansion, argument);
    if (function[0] == 'F' && function[1] && !function[1 + strspn(function + 1, "pnx")])
        return call_file_parts(expansion, function + 1, argument);
    char *colon = strchr(argument, ':');
    const char *fallback = colon ? colon + 1 : "";
    if (colon)
        *colon = '\0';
    if (!*function)
        return g_ascii_strcasecmp(argument, "DOLLAR") == 0
                   ? g_strdup("$")
                   : expand_name(expansion, argument, fallback);
    if (strcmp(function, "ENV") == 0)
        return g_strdup(g_getenv(argument) ? g_getenv(argument) : fallback);
    input_fail(expansion->error, "$%.30s() is not supported; write its value out", function);
    return NULL;
}

static const char *closing_parenthesis(const char *open) {
    for (int depth = 0; *open; open++)
        if ((depth += (*open == '(') - (*open == ')')) == 0)
            return open;
    return NULL;
}

/* Appends what the '$' at `*text` stands for, and moves past it. */
static bool expand_reference(struct expansion *expansion, const char **text, GString *out) {
    const char *start = *text + 1, *open = start + (*start == '$');
    while (g_ascii_isalpha(*open) || *open == '_')
        open++;
    if (*open != '(') {
        g_string_append_c(out, *(*text)++);
        return true;
    }
    const char *close = closing_parenthesis(open);
    if (!close)
        return input_fail(expansion->error, "'%.40s' lacks its ')'", *text);
    g_autofree char *function = g_strndup(start, open - start);
    g_autofree char *written = g_strndup(open + 1, close - open - 1);
    g_autofree char *argument = expand(expansion, written);
    g_autofree char *value = argument ? call(expansion, function, argument) : NULL;
    *text = close + 1;
    if (value)
        g_string_append(out, value);
    return value != NULL;
}

static char *expand(struct expansion *expansion, const char *text) {
    expansion->budget -= (int64_t)strlen(text) + REFERENCE_COST;
    if (expansion->depth == DEPTH_MAX || expansion->budget < 0) {
        input_fail(expansion->error, "its macros refer to each other without end, or nearly so");
        return NULL;
    }
    expansion->depth++;
    g_autoptr(GString) out = g_string_sized_new(15);
    for (const char *dollar; (dollar = strchr(text, '$'));) {
        g_string_append_len(out, text, dollar - text);
        text = dollar;
        if (!expand_reference(expansion, &text, out))
            return NULL;
    }
    expansion->depth--;
    return g_string_free(g_string_append(g_steal_pointer(&out), text), false);
}

char *macros_expand(const struct macros *macros, const char *text, GError **error) {
    return expand(&(struct expansion){macros, EXPANSION_BUDGET, 0, error}, text);
}

char *macros_value(const struct macros *macros, const char *name, GError **error) {
    const struct macro *macro = macros_find(macros, name);
    char *value = macro ? macros_expand(macros, macro->value, error) : g_strdup("");
    if (!value)
        macros_blame(macros, name, error);
    return value ? g_strstrip(value) : NULL;
}

bool macros_blame(const struct macros *macros, const char *name, GError **error) {
    const struct macro *macro = macros_find(macros, name);
    if (macro)
        g_prefix_error(error, "%s:%u: %s: ", macros->file, macro->line, macro->name);
    else
        g_prefix_error(error, "%s: %s: ", macros->file, name);
    return false;
}

bool value_is_among(const char *value, const char *values) {
    g_autofree char *spaced = g_strconcat(" ", value, " ", NULL);
    return !*value || strcasestr(values, spaced);
}
