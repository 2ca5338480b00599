#include "job/condor/macros.h"

#include "base/name.h"
#include "job/condor/arithmetic.h"
#include "job/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

enum {
    DEPTH_MAX = 32,
    EXPANSION_BUDGET = 16 << 20,
    REFERENCE_COST = 64,
    DIGITS_MAX = 40,
    PREFIX_MAX = 64,
};

/* In HTCondor, $(...) with anything else in its name or its default is plain text. */
#define REFERENCE_CHARACTERS MACRO_NAME_CHARACTERS "/"
#define DEFAULT_CHARACTERS REFERENCE_CHARACTERS " $,:\\" TASK_NUMBER_MARK
#define DAGMAN_MACROS " RETRY DAG_STATUS FAILED_COUNT DAG_PARENT_NAMES DAGManJobId NODE_NAME "

struct macros {
    GHashTable *defined;    /* From a name to its struct macro. */
    GHashTable *predefined; /* From a name to its value. The file's own definition wins. */
    GHashTable *used;       /* Names, and "PREFIX$" for a computed name such as $(PREFIX$(x)). */
    GStringChunk *texts;    /* The names of `defined` and the fixed values of `predefined`. */
    char counters[COUNTER_COUNT][24];
    bool in_dag;
};

static void free_macro(void *entry) {
    struct macro *macro = entry;
    g_free(macro->value);
    g_free(macro);
}

static gboolean equal_in_any_case(const void *a, const void *b) {
    return g_ascii_strcasecmp(a, b) == 0;
}

static void predefine(struct macros *macros, const char *name, const char *value) {
    g_hash_table_insert(macros->predefined, (char *)name,
                        g_string_chunk_insert(macros->texts, value));
}

static void predefine_counters(struct macros *macros) {
    static const char *const names[COUNTER_COUNT][2] = {
        [COUNTER_CLUSTER] = {"Cluster", "ClusterId"},
        [COUNTER_PROCESS] = {"Process", "ProcId"},
        [COUNTER_STEP] = {"Step", "Step"},
        [COUNTER_ITEM_INDEX] = {"ItemIndex", "Row"},
    };
    for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
        macros_set_counter(macros, counter, 0);
        for (size_t i = 0; i < 2; i++)
            g_hash_table_insert(macros->predefined, (char *)names[counter][i],
                                macros->counters[counter]);
    }
    predefine(macros, "JobId", "$(ClusterId).$(ProcId)");
}

static void predefine_date(struct macros *macros) {
    static const char *const formats[][2] = {
        {"YEAR", "%Y"}, {"MONTH", "%m"}, {"DAY", "%d"}, {"SUBMIT_TIME", "%s"}};
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        g_autofree char *value = g_date_time_format(now, formats[i][1]);
        predefine(macros, formats[i][0], value);
    }
}

static void predefine_platform(struct macros *macros) {
    struct utsname system = {0};
    uname(&system);
    predefine(macros, "ARCH", strcmp(system.machine, "x86_64") == 0 ? "X86_64" : system.machine);
    predefine(macros, "OPSYS", "LINUX");
    predefine(macros, "IsLinux", "1");
    predefine(macros, "IsWindows", "0");
    predefine(macros, "Request_CPUs", "$(RequestCpus)");
    predefine(macros, "Request_Memory", "$(RequestMemory)");
}

struct macros *macros_new(const char *file) {
    struct macros *macros = g_new(struct macros, 1);
    *macros = (struct macros){
        .defined = g_hash_table_new_full(name_hash, equal_in_any_case, NULL, free_macro),
        .predefined = g_hash_table_new(name_hash, equal_in_any_case),
        .used = g_hash_table_new_full(name_hash, equal_in_any_case, g_free, NULL),
        .texts = g_string_chunk_new(1 << 10),
    };
    predefine_counters(macros);
    predefine_date(macros);
    predefine_platform(macros);
    predefine(macros, "SUBMIT_FILE", file);
    return macros;
}

void macros_predefine_node(struct macros *macros, const char *node, int32_t priority,
                           bool retried) {
    macros->in_dag = true;
    predefine(macros, "JOB", node);
    predefine(macros, "DAG_NODE_NAME", node);
    if (!retried)
        predefine(macros, "RETRY", "0");
    g_autofree char *number = priority ? g_strdup_printf("%d", priority) : NULL;
    if (number)
        predefine(macros, "priority", number);
}

void macros_free(struct macros *macros) {
    g_hash_table_unref(macros->defined);
    g_hash_table_unref(macros->predefined);
    g_hash_table_unref(macros->used);
    g_string_chunk_free(macros->texts);
    g_free(macros);
}

void macros_set_counter(struct macros *macros, enum counter counter, int64_t number) {
    if (number < 0)
        g_strlcpy(macros->counters[counter], TASK_NUMBER_MARK, sizeof *macros->counters);
    else
        snprintf(macros->counters[counter], sizeof *macros->counters, "%" PRId64, number);
}

/* +NAME for MY.NAME, and NULL for any other name. Free with g_free. */
static char *as_attribute(const char *name) {
    return g_ascii_strncasecmp(name, "MY.", 3) == 0 ? g_strconcat("+", name + 3, NULL) : NULL;
}

const struct macro *macros_find(const struct macros *macros, const char *name) {
    return g_hash_table_lookup(macros->defined, name);
}

static int compare_lines(const void *a, const void *b) {
    const struct macro *left = a, *right = b;
    return (left->line > right->line) - (left->line < right->line);
}

GList *macros_list(const struct macros *macros) {
    return g_list_sort(g_hash_table_get_values(macros->defined), compare_lines);
}

const char *closing_parenthesis(const char *open) {
    for (int depth = 0; *open; open++)
        if ((depth += (*open == '(') - (*open == ')')) == 0)
            return open;
    return NULL;
}

/* Skips the '$' at `dollar` and any function's name after it. */
static const char *skip_function(const char *dollar) {
    const char *next = dollar + 1 + (dollar[1] == '$');
    while (g_ascii_isalpha(*next) || *next == '_')
        next++;
    return next;
}

void macros_note_uses(struct macros *macros, const char *text) {
    for (; (text = strchr(text, '$')); text++) {
        const char *open = skip_function(text);
        if (*open != '(' || g_str_has_prefix(text, "$ENV("))
            continue;
        const char *name = open + 1 + strspn(open + 1, " \t");
        size_t length = strspn(name, MACRO_NAME_CHARACTERS);
        g_hash_table_add(macros->used, g_strndup(name, length + (name[length] == '$')));
    }
}

bool macros_is_used(const struct macros *macros, const char *name) {
    char prefix[PREFIX_MAX + 2];
    for (int length = 1; length <= PREFIX_MAX && name[length - 1]; length++) {
        snprintf(prefix, sizeof prefix, "%.*s$", length, name);
        if (g_hash_table_contains(macros->used, prefix))
            return true;
    }
    return g_hash_table_contains(macros->used, name);
}

/* Puts `earlier` in place of each $(NAME) and $(NAME:DEFAULT) in `value`. Free with g_free. */
static char *resolve_self(const char *name, const char *value, const char *earlier) {
    GString *text = g_string_new(NULL);
    size_t length = strlen(name);
    /* A value that is cut short here is over the budget, so it fails wherever it is used. */
    for (const char *next = value; text->len <= EXPANSION_BUDGET && (next = strstr(next, "$("));) {
        next += 2;
        if (g_ascii_strncasecmp(next, name, length) != 0 ||
            (next[length] != ')' && next[length] != ':'))
            continue;
        const char *close = closing_parenthesis(next - 1), *fallback = next + length + 1;
        if (!close)
            break;
        g_string_append(g_string_append_len(text, value, next - 2 - value), earlier);
        if (!*earlier && fallback < close)
            g_string_append_len(text, fallback, close - fallback);
        value = next = close + 1;
    }
    return g_string_free(g_string_append(text, value), false);
}

const char *macros_define(struct macros *macros, const char *name, const char *value,
                          unsigned line) {
    g_autofree char *attribute = as_attribute(name);
    const char *stored = attribute ? attribute : name;
    struct macro *macro = g_hash_table_lookup(macros->defined, stored);
    bool is_new = !macro;
    if (is_new) {
        const char *predefined = g_hash_table_lookup(macros->predefined, stored);
        macro = g_new(struct macro, 1);
        macro->name = g_string_chunk_insert(macros->texts, stored);
        macro->value = g_strdup(predefined ? predefined : "");
        g_hash_table_insert(macros->defined, macro->name, macro);
    }
    char *resolved = resolve_self(name, value, macro->value);
    g_free(macro->value);
    macro->value = resolved;
    macro->line = line;
    macros_note_uses(macros, resolved);
    return is_new ? macro->name : NULL;
}

struct macro_expansion {
    const struct macros *macros;
    int64_t budget;
    int depth;
    GError **error;
};

static char *expand(struct macro_expansion *expansion, const char *text);

/* NULL if nothing has that name. */
static const char *look_up(const struct macros *macros, const char *name) {
    g_autofree char *attribute = as_attribute(name);
    const struct macro *macro = macros_find(macros, attribute ? attribute : name);
    return macro ? macro->value : g_hash_table_lookup(macros->predefined, name);
}

/* A function's argument is a macro's name if there is such a macro, and else plain text. */
static char *expand_name_or_text(struct macro_expansion *expansion, const char *argument) {
    const char *value = look_up(expansion->macros, argument);
    return value ? expand(expansion, value) : g_strdup(argument);
}

/* $INT(NAME) or $INT(NAME,%04d). */
static char *call_int(struct macro_expansion *expansion, char *argument) {
    char *comma = strchr(argument, ',');
    const char *format = comma ? g_strstrip(comma + 1) : "%d";
    if (comma)
        *comma = '\0';
    g_autofree char *formula = expand_name_or_text(expansion, g_strstrip(argument));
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
static char *call_file_parts(struct macro_expansion *expansion, const char *parts,
                             const char *argument) {
    g_autofree char *value = expand_name_or_text(expansion, argument);
    if (!value)
        return NULL;
    char *path = value;
    size_t length = strlen(path);
    if (length > 1 && *path == '"' && path[length - 1] == '"')
        path++ [length - 1] = '\0';
    const char *last = path_last_name(path), *dot = strrchr(last, '.');
    dot = dot && dot != last ? dot : last + strlen(last);
    bool folder = strchr(parts, 'p'), extension = strchr(parts, 'x');
    bool name = strchr(parts, 'n') || (folder && extension);
    return g_strdup_printf("%.*s%.*s%s", folder ? (int)(last - path) : 0, path,
                           name ? (int)(dot - last) : 0, last, extension ? dot : "");
}

/* `fallback` is NULL without a default. */
static char *expand_macro(struct macro_expansion *expansion, const char *name,
                          const char *fallback) {
    if (g_ascii_strcasecmp(name, "DOLLAR") == 0)
        return g_strdup("$");
    const char *value = look_up(expansion->macros, name);
    if (!value && *name && value_is_among(name, " OPSYSVER OPSYSANDVER OPSYSMAJORVER SPOOL ")) {
        input_fail(expansion->error, "$(%s) comes from HTCondor's configuration; define it", name);
        return NULL;
    }
    if (!value && *name && expansion->macros->in_dag && value_is_among(name, DAGMAN_MACROS)) {
        input_fail(expansion->error,
                   "$(%s) is not supported, since DAGMan sets it while the DAG runs; use $(JOB) or "
                   "VARS",
                   name);
        return NULL;
    }
    return value && *value ? expand(expansion, value) : g_strdup(fallback ? fallback : "");
}

static bool is_valid_default(const char *text) {
    while (*(text += strspn(text, DEFAULT_CHARACTERS)) == '(' && (text = closing_parenthesis(text)))
        text++;
    return text && !*text;
}

/* $(NAME) or $ENV(NAME), each with an optional ":DEFAULT". */
static char *call_variable(struct macro_expansion *expansion, const char *function, char *argument,
                           const char *written) {
    char *end = argument + strspn(argument, REFERENCE_CHARACTERS);
    if (*end == *TASK_NUMBER_MARK) {
        input_fail(expansion->error, "a macro's name depends on the task's number");
        return NULL;
    }
    if (*end && *end != ':')
        return g_strdup_printf("$%s(%s)", function, argument);
    const char *fallback = *end ? end + 1 : NULL;
    if (fallback && !is_valid_default(fallback)) {
        input_fail(expansion->error,
                   "HTCondor does not expand $%s(%.60s), whose default has a sign such as - or =; "
                   "define the macro in place of the default",
                   function, written);
        return NULL;
    }
    *end = '\0';
    if (*function) {
        const char *value = g_getenv(argument);
        return g_strdup(value ? value : fallback ? fallback : "UNDEFINED");
    }
    if (strchr(written, '$'))
        g_hash_table_add(expansion->macros->used, g_strdup(argument));
    return expand_macro(expansion, argument, fallback);
}

/* `argument` is `written` with its macros expanded. */
static char *call(struct macro_expansion *expansion, const char *function, char *argument,
                  const char *written) {
    if (!*function || strcmp(function, "ENV") == 0)
        return call_variable(expansion, function, argument, written);
    if (strcmp(function, "INT") == 0)
        return call_int(expansion, argument);
    if (function[0] == 'F' && function[1] && !function[1 + strspn(function + 1, "pnx")])
        return call_file_parts(expansion, function + 1, argument);
    input_fail(expansion->error, "$%.30s() is not supported; write its value out", function);
    return NULL;
}

/* Appends what the '$' at `*text` stands for, and moves past it. */
static bool expand_reference(struct macro_expansion *expansion, const char **text, GString *out) {
    const char *start = *text + 1, *open = skip_function(*text);
    if (*open != '(') {
        g_string_append_c(out, *(*text)++);
        return true;
    }
    const char *close = closing_parenthesis(open);
    if (!close)
        return input_fail(expansion->error, "'%.40s' lacks its ')'", *text);
    g_autofree char *function = g_strndup(start, open - start);
    g_autofree char *written = g_strndup(open + 1, close - open - 1);
    /* HTCondor expands its result again, so a final '$' would join the text after it. */
    const char *raw = *skip_function(close) == '(' ? look_up(expansion->macros, written) : NULL;
    if (raw && g_str_has_suffix(raw, "$"))
        return input_fail(expansion->error, "%.60s ends in '$'; write $(DOLLAR) for it", written);
    g_autofree char *argument = expand(expansion, written);
    g_autofree char *value = argument ? call(expansion, function, argument, written) : NULL;
    *text = close + 1;
    if (value)
        g_string_append(out, value);
    return value != NULL;
}

static char *expand(struct macro_expansion *expansion, const char *text) {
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
    return expand(&(struct macro_expansion){macros, EXPANSION_BUDGET, 0, error}, text);
}

char *macros_value(const struct macros *macros, const struct macro *macro,
                   struct refusals *refusals) {
    if (!macro)
        return g_strdup("");
    g_autoptr(GError) error = NULL;
    char *value = macros_expand(macros, macro->value, &error);
    if (error)
        refusals_add(refusals, macro->line, macro->name, "%s", error->message);
    return value ? g_strstrip(value) : g_strdup("");
}

bool value_is_among(const char *value, const char *values) {
    g_autofree char *spaced = g_strconcat(" ", value, " ", NULL);
    return !*value || strcasestr(values, spaced);
}
