#include "emulator/model/section.h"

#include "base/name.h"
#include "emulator/model/estimate.h"
#include "emulator/model/events.h"
#include "util/text.h"
#include "util/units.h"

/* What all sections under one root share. */
struct section_tree {
    GPtrArray *blocks;
    GPtrArray *sections;
    GHashTable *by_path;
    GError *failure;
    json_t *defaults;
};

struct section {
    struct section_tree *tree;
    json_t *object; /* NULL if absent. */
    char *path;     /* Empty for the root. */
    GHashTable *asked;
};

static void free_section(void *pointer) {
    struct section *section = pointer;
    json_decref(section->object);
    g_hash_table_unref(section->asked);
    g_free(section->path);
    g_free(section);
}

/* Takes `path`. */
static struct section *add_section(struct section_tree *tree, char *path, json_t *object) {
    struct section *section = g_new(struct section, 1);
    *section = (struct section){tree, json_incref(object), path,
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_ptr_array_add(tree->sections, section);
    g_hash_table_insert(tree->by_path, path, section);
    return section;
}

struct section *section_new_root(json_t *object) {
    struct section_tree *tree = g_new0(struct section_tree, 1);
    tree->blocks = g_ptr_array_new_with_free_func(g_free);
    tree->sections = g_ptr_array_new_with_free_func(free_section);
    tree->by_path = g_hash_table_new(g_str_hash, g_str_equal);
    tree->defaults = json_object();
    return add_section(tree, g_strdup(""), object);
}

void section_free_root(struct section *root) {
    struct section_tree *tree = root->tree;
    g_hash_table_unref(tree->by_path);
    g_ptr_array_unref(tree->sections);
    g_ptr_array_unref(tree->blocks);
    g_clear_error(&tree->failure);
    json_decref(tree->defaults);
    g_free(tree);
}

void *section_alloc(struct section *section, size_t size) {
    void *block = g_malloc0(MAX(size, 1));
    g_ptr_array_add(section->tree->blocks, block);
    return block;
}

static char *path_of(const struct section *section, const char *key) {
    return g_strconcat(section->path, *section->path && key ? "." : "", key, NULL);
}

void section_fail(struct section *section, const char *key, const char *format, ...) {
    if (section_failed(section))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = path_of(section, key);
    input_fail(&section->tree->failure, "%s%s%s", path, *path ? ": " : "", message);
}

bool section_failed(const struct section *section) {
    return section->tree->failure != NULL;
}

json_t *section_defaults(const struct section *root) {
    return root->tree->defaults;
}

/* Takes `value`, which is NULL for what JSON cannot hold, such as "no limit". */
static void note_default(struct section *section, const char *key, json_t *value) {
    g_autofree char *path = path_of(section, key);
    if (value)
        json_object_set_new(section->tree->defaults, path, value);
}

static json_t *peek(const struct section *section, const char *key) {
    json_t *value = json_object_get(section->object, key);
    return json_is_null(value) ? NULL : value;
}

json_t *section_json(struct section *section, const char *key) {
    g_hash_table_add(section->asked, g_strdup(key));
    return peek(section, key);
}

bool section_has(struct section *section, const char *key) {
    return peek(section, key) != NULL;
}

bool section_has_object(struct section *section, const char *key) {
    return json_is_object(peek(section, key));
}

static void fail_unknown(struct section *section, const char *key) {
    g_autoptr(GList) known =
        g_list_sort(g_hash_table_get_keys(section->asked), (GCompareFunc)strcmp);
    g_autoptr(GString) list = g_string_new(NULL);
    struct suggestion suggestion = {.typed = key};
    for (const GList *name = known; name; name = name->next) {
        suggestion_offer(&suggestion, name->data);
        g_string_append_printf(list, "%s%s", list->len ? ", " : "", (const char *)name->data);
    }
    if (suggestion.best)
        section_fail(section, key, "unknown key; did you mean \"%s\"?", suggestion.best);
    else
        section_fail(section, key, "unknown key, or of no use with the others; here you can set %s",
                     list->len ? list->str : "nothing");
}

static void check_keys(struct section *section) {
    const char *key;
    json_t *value;
    json_object_foreach(section->object, key, value) {
        if (!json_is_null(value) && !g_hash_table_contains(section->asked, key))
            fail_unknown(section, key);
    }
}

bool section_check(struct section *root, GError **error) {
    struct section_tree *tree = root->tree;
    for (guint i = 0; i < tree->sections->len; i++)
        check_keys(tree->sections->pdata[i]);
    if (tree->failure)
        g_propagate_error(error, g_error_copy(tree->failure));
    return !tree->failure;
}

static void fail_type(struct section *section, const char *key, const json_t *value,
                      const char *wanted) {
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    section_fail(section, key, "expected %s, not %.60s", wanted, text);
    free(text);
}

static struct section *child_at(struct section *section, const char *step, json_t *value) {
    if (value && !json_is_object(value)) {
        fail_type(section, step, value, "an object in braces");
        value = NULL;
    }
    char *path = path_of(section, step);
    struct section *known = g_hash_table_lookup(section->tree->by_path, path);
    if (!known)
        return add_section(section->tree, path, value);
    g_free(path);
    return known;
}

struct section *section_child(struct section *section, const char *key) {
    return child_at(section, key, section_json(section, key));
}

size_t list_length(const json_t *list) {
    return json_is_array(list) ? json_array_size(list) : list && !json_is_null(list);
}

json_t *list_item(const json_t *list, size_t index) {
    return json_is_array(list) ? json_array_get(list, index) : (json_t *)list;
}

size_t section_length(struct section *section, const char *key) {
    return list_length(section_json(section, key));
}

struct section *section_item(struct section *section, const char *key, size_t index) {
    json_t *value = section_json(section, key);
    if (!json_is_array(value))
        return child_at(section, key, value);
    g_autofree char *step = g_strdup_printf("%s.%zu", key, index);
    return child_at(section, step, json_array_get(value, index));
}

static double parse_number(const char *text, bool allow_percent) {
    char *end;
    double number = g_ascii_strtod(text, &end);
    if (end == text)
        return NAN;
    end += strspn(end, " ");
    if (allow_percent && g_str_equal(end, "%"))
        return number / 100;
    return *end ? NAN : number;
}

double quantity_parse(const char *text, enum unit unit) {
    int64_t duration_us;
    uint64_t bytes;
    if (unit == UNIT_SECONDS && units_parse_duration(text, &duration_us, NULL))
        return seconds_of(duration_us);
    if (unit == UNIT_MILLISECONDS && isnan(parse_number(text, false)) &&
        units_parse_duration(text, &duration_us, NULL))
        return (double)duration_us / MILLISECOND_US;
    if (unit == UNIT_BYTES && units_parse_size(text, &bytes, NULL))
        return (double)bytes;
    return parse_number(text, unit == UNIT_SHARE);
}

static double quantity_of(struct section *section, const char *key, const json_t *value,
                          enum unit unit) {
    static const char *const wanted[] = {
        [UNIT_NUMBER] = "a number of 0 or more",
        [UNIT_SHARE] = "a share from 0 to 1, such as 0.05 or \"5%\"",
        [UNIT_SECONDS] = "seconds, or a duration such as \"1h30m\"",
        [UNIT_MILLISECONDS] = "milliseconds, or a duration such as \"0.2s\"",
        [UNIT_BYTES] = "bytes, or a size such as \"512M\"",
    };
    double number = json_is_number(value) ? json_number_value(value) : NAN;
    if (json_is_string(value))
        number = quantity_parse(json_string_value(value), unit);
    if (isfinite(number) && number >= 0 && (unit != UNIT_SHARE || number <= 1))
        return number;
    fail_type(section, key, value, wanted[unit]);
    return 1;
}

/* A missing key is often a misspelt one, so the error suggests the likely culprit. */
static void fail_missing(struct section *section, const char *key) {
    struct suggestion suggestion = {.typed = key};
    const char *present;
    json_t *value;
    json_object_foreach(section->object, present, value) {
        if (!g_hash_table_contains(section->asked, present))
            suggestion_offer(&suggestion, present);
    }
    if (suggestion.best)
        section_fail(section, key, "missing; is \"%s\" meant to be it?", suggestion.best);
    else
        section_fail(section, key, "missing; it has no default");
}

double section_number(struct section *section, const char *key, enum unit unit, double fallback) {
    const json_t *value = section_json(section, key);
    if (value)
        return quantity_of(section, key, value, unit);
    note_default(section, key, isfinite(fallback) ? json_figure(fallback) : NULL);
    if (!isnan(fallback))
        return fallback;
    fail_missing(section, key);
    return 1;
}

double section_positive(struct section *section, const char *key, enum unit unit, double fallback) {
    double number = section_number(section, key, unit, fallback);
    if (number > 0 || !section_has(section, key))
        return number;
    section_fail(section, key, "must be above 0");
    return 1;
}

int64_t section_duration_us(struct section *section, const char *key, int64_t fallback_us) {
    const json_t *value = section_json(section, key);
    if (!value && fallback_us != NEVER_US)
        note_default(section, key, json_figure(seconds_of(fallback_us)));
    return value ? microseconds_of(quantity_of(section, key, value, UNIT_SECONDS)) : fallback_us;
}

int64_t section_integer(struct section *section, const char *key, int64_t min, int64_t max,
                        int64_t fallback) {
    const json_t *value = section_json(section, key);
    if (!value) {
        note_default(section, key, json_integer(fallback));
        return fallback;
    }
    if (json_is_integer(value) && json_integer_value(value) >= min &&
        json_integer_value(value) <= max)
        return json_integer_value(value);
    double number = json_is_real(value) ? json_real_value(value) : NAN;
    if (json_is_string(value))
        number = parse_number(json_string_value(value), false);
    if (number == floor(number) && fabs(number) < 0x1p53 && (int64_t)number >= min &&
        (int64_t)number <= max)
        return (int64_t)number;
    g_autofree char *wanted =
        g_strdup_printf("a whole number from %" G_GINT64_FORMAT " to %" G_GINT64_FORMAT, min, max);
    fail_type(section, key, value, wanted);
    return fallback;
}

bool section_flag(struct section *section, const char *key, bool fallback) {
    const json_t *value = section_json(section, key);
    if (value && !json_is_boolean(value))
        fail_type(section, key, value, "true or false");
    if (!value)
        note_default(section, key, json_boolean(fallback));
    return json_is_boolean(value) ? json_is_true(value) : fallback;
}

const char *section_text(struct section *section, const char *key, const char *fallback) {
    const json_t *value = section_json(section, key);
    if (value && !json_is_string(value))
        fail_type(section, key, value, "text in quotes");
    return json_is_string(value) ? json_string_value(value) : fallback;
}

int section_choice(struct section *section, const char *key, const char *const *names,
                   int fallback) {
    const json_t *value = section_json(section, key);
    if (!value) {
        note_default(section, key, fallback >= 0 ? json_string(names[fallback]) : NULL);
        return fallback;
    }
    for (int i = 0; json_is_string(value) && names[i]; i++)
        if (name_equal(names[i], json_string_value(value)))
            return i;
    g_autofree char *list = g_strjoinv(", ", (char **)names);
    g_autofree char *wanted = g_strconcat("one of ", list, NULL);
    fail_type(section, key, value, wanted);
    return fallback;
}

const double *section_numbers(struct section *section, const char *key, enum unit unit,
                              size_t *count) {
    const json_t *value = section_json(section, key);
    *count = section_length(section, key);
    if (!value)
        return NULL;
    double *numbers = section_new(section, double, *count);
    for (size_t i = 0; i < *count; i++)
        numbers[i] = quantity_of(section, key, list_item(value, i), unit);
    return numbers;
}

struct loaded_file {
    char *path;
    file_loader *load;
    GDestroyNotify release;
    void *content;
};

/* Scenarios are read by one thread, before any run starts. */
static GSList *loaded_files;

const void *section_file(struct section *section, file_loader *load, GDestroyNotify release) {
    const char *path = section_text(section, "file", NULL);
    if (!path || section_failed(section))
        return NULL;
    for (const GSList *link = loaded_files; link; link = link->next) {
        const struct loaded_file *file = link->data;
        if (file->load == load && g_str_equal(file->path, path))
            return file->content;
    }
    g_autoptr(GError) error = NULL;
    void *content = load(path, &error);
    if (!content) {
        section_fail(section, "file", "%s", error->message);
        return NULL;
    }
    struct loaded_file file = {g_strdup(path), load, release, content};
    loaded_files = g_slist_prepend(loaded_files, g_memdup2(&file, sizeof file));
    return content;
}

static void forget_file(void *pointer) {
    struct loaded_file *file = pointer;
    file->release(file->content);
    g_free(file->path);
    g_free(file);
}

void section_forget_files(void) {
    g_slist_free_full(g_steal_pointer(&loaded_files), forget_file);
}
