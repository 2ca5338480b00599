#include "job/condor/commands.h"

#include "job/condor/expression.h"
#include "job/path.h"
#include "job/units.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* The newer syntax: all in double quotes; single quotes group; either is doubled to be itself. */
static bool split_quoted(const char *text, GPtrArray *words, GError **error) {
    g_autoptr(GString) word = g_string_new(NULL);
    bool started = false, grouped = false;
    for (text++; *text; text++) {
        bool doubled = *text == text[1] && (*text == '"' || (*text == '\'' && grouped));
        bool last = *text == '"' && !doubled;
        if (last && (text[1] || grouped))
            break;
        if (last || (!grouped && g_ascii_isspace(*text))) {
            if (started)
                g_ptr_array_add(words, g_strdup(word->str));
            g_string_truncate(word, 0);
            started = false;
            if (last)
                return true;
            continue;
        }
        started = true;
        if (*text == '\'' && !doubled)
            grouped = !grouped;
        else
            g_string_append_c(word, *text);
        text += doubled;
    }
    return input_fail(error, "its quotes do not pair up; inside the double quotes, write a double "
                             "quote as \"\" and close each single quote");
}

static void split_at(const char *text, const char *separators, GPtrArray *words) {
    g_auto(GStrv) pieces = g_strsplit_set(text, separators, 0);
    for (char **piece = pieces; *piece; piece++)
        if (*g_strstrip(*piece))
            g_ptr_array_add(words, g_strdup(*piece));
}

/* Reads arguments or an environment; the older syntax cuts at `separators`. */
static bool read_words(const struct macros *macros, const char *name, const char *separators,
                       GPtrArray *words, GError **error) {
    g_autofree char *text = macros_value(macros, name, error);
    if (!text)
        return false;
    if (*text == '"')
        return split_quoted(text, words, error) || macros_blame(macros, name, error);
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "\\\"", "\"", 0);
    split_at(plain->str, separators, words);
    return true;
}

/* Reads a file, or a list of them; relative ones get `prefix` in front. */
static bool read_files(const struct macros *macros, const char *name, const char *prefix,
                       GPtrArray *files, GError **error) {
    g_autofree char *text = macros_value(macros, name, error);
    if (!text)
        return false;
    bool quoted = text[0] == '"' && text[1] && g_str_has_suffix(text, "\"");
    if (quoted)
        text[strlen(text) - 1] = '\0';
    guint first = files->len;
    split_at(text + quoted, g_str_has_suffix(name, "_files") ? "," : "\n", files);
    for (guint i = first; *prefix && i < files->len; i++) {
        char *file = files->pdata[i];
        if (*file != '/' && !path_is_url(file)) {
            files->pdata[i] = g_build_filename(prefix, file, NULL);
            g_free(file);
        }
    }
    return true;
}

/* Results are written only below one folder, so a file outside `folder` goes by its last name. */
static bool read_stream_name(const struct macros *macros, const char *name, const char *folder,
                             const char *initial, GPtrArray *part, GError **error) {
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    if (!read_files(macros, name, initial, files, error))
        return false;
    if (files->len == 0 || strcmp(files->pdata[0], "/dev/null") == 0)
        return true;
    g_autofree char *path = g_canonicalize_filename(files->pdata[0], folder);
    size_t length = strlen(folder);
    bool inside = strncmp(path, folder, length) == 0 && path[length] == '/';
    g_ptr_array_add(part, g_strdup(inside ? path + length + 1 : path_last_name(path)));
    return true;
}

static bool read_java_program(const struct macros *macros, const char *executable,
                              const char *initial, GPtrArray **parts, GError **error) {
    GPtrArray *program = parts[PART_PROGRAM], *inputs = parts[PART_INPUT];
    g_ptr_array_add(program, g_strdup("java"));
    g_ptr_array_add(inputs, g_strdup(executable));
    if (!read_words(macros, "java_vm_args", " \t", program, error) ||
        !read_files(macros, "jar_files", initial, inputs, error))
        return false;
    GString *class_path = g_string_new(".");
    for (guint i = 0; i < inputs->len; i++) {
        const char *name = path_last_name(inputs->pdata[i]);
        /* The executable is often among the jar files too. */
        if (i > 0 && strcmp(name, path_last_name(executable)) == 0)
            g_ptr_array_remove_index(inputs, i--);
        else if (!g_str_has_suffix(name, ".class"))
            g_string_append_printf(class_path, ":%s", name);
    }
    g_ptr_array_add(program, g_strdup("-cp"));
    g_ptr_array_add(program, g_string_free(class_path, false));
    return true;
}

static bool read_native_program(const struct macros *macros, const char *executable,
                                const char *folder, GPtrArray **parts, GError **error) {
    g_autofree char *transfer = macros_value(macros, "transfer_executable", error);
    if (!transfer)
        return false;
    /* A copy of a system's program would lack its libraries; the seller has its own. */
    if (!value_is_among(transfer, " true yes ") || g_str_has_prefix(executable, "/bin/") ||
        g_str_has_prefix(executable, "/usr/bin/")) {
        g_ptr_array_add(parts[PART_PROGRAM], g_strdup(executable));
        return true;
    }
    g_ptr_array_add(parts[PART_INPUT], g_strdup(executable));
    /* HTCondor makes its copy executable, so users' scripts often are not. */
    g_autofree char *path = g_canonicalize_filename(executable, folder);
    if (access(path, X_OK) != 0 && access(path, F_OK) == 0)
        split_at("sh,-c,chmod +x \"$0\" && exec \"$0\" \"$@\"", ",", parts[PART_PROGRAM]);
    g_ptr_array_add(parts[PART_PROGRAM], g_strconcat("./", path_last_name(executable), NULL));
    return true;
}

static bool read_program(const struct macros *macros, const char *folder, const char *initial,
                         GPtrArray **parts, GError **error) {
    g_autofree char *universe = macros_value(macros, "universe", error);
    g_autofree char *executable = universe ? macros_value(macros, "executable", error) : NULL;
    if (!executable)
        return false;
    if (!value_is_among(universe, " vanilla java "))
        return input_fail(error, "%.40s is not supported, only vanilla and java", universe) ||
               macros_blame(macros, "universe", error);
    if (!*executable)
        return input_fail(error, "it is missing; name the program before the queue statement") ||
               macros_blame(macros, "executable", error);
    if (strstr(executable, " #") || strstr(executable, "\t#"))
        return input_fail(error, "a comment needs a line of its own") ||
               macros_blame(macros, "executable", error);
    return g_ascii_strcasecmp(universe, "java") == 0
               ? read_java_program(macros, executable, initial, parts, error)
               : read_native_program(macros, executable, folder, parts, error);
}

bool commands_read_parts(const struct macros *macros, const char *folder,
                         GPtrArray *parts[PART_COUNT], GError **error) {
    g_autofree char *initial = macros_value(macros, "initialdir", error);
    if (!initial || !read_program(macros, folder, initial, parts, error) ||
        !read_words(macros, "arguments", " \t", parts[PART_ARGUMENTS], error) ||
        !read_words(macros, "environment", ";", parts[PART_ENV], error) ||
        !read_files(macros, "transfer_input_files", initial, parts[PART_INPUT], error) ||
        !read_files(macros, "input", initial, parts[PART_STDIN], error) ||
        !read_files(macros, "transfer_output_files", "", parts[PART_OUTPUT], error) ||
        !read_stream_name(macros, "output", folder, initial, parts[PART_STDOUT], error) ||
        !read_stream_name(macros, "error", folder, initial, parts[PART_STDERR], error))
        return false;
    if (parts[PART_STDIN]->len && strcmp(parts[PART_STDIN]->pdata[0], "/dev/null") == 0)
        g_ptr_array_set_size(parts[PART_STDIN], 0);
    /* HTCondor returns what is new or changed. */
    if (!macros_find(macros, "transfer_output_files")) {
        g_ptr_array_add(parts[PART_OUTPUT], g_strdup("*"));
        g_ptr_array_add(parts[PART_OUTPUT], g_strdup(".*"));
    }
    return true;
}

static const struct {
    const char *command, *key;
    const char *unit; /* Of a bare number. */
} amounts[] = {
    {"request_cpus", "cpus", ""},   {"request_gpus", "gpus", ""},
    {"request_memory", "ram", "M"}, {"request_disk", "storage", "K"},
    {"max_retries", "retries", ""}, {"allowed_execute_duration", "time_limit", ""},
};

static bool read_amount(const struct macros *macros, size_t row, json_t *settings, GError **error) {
    g_autofree char *text = macros_value(macros, amounts[row].command, error);
    if (!text || !*text)
        return text != NULL;
    int64_t number;
    g_autofree char *spelled = NULL;
    if (arithmetic_evaluate(text, &number))
        spelled = g_strdup_printf("%" PRId64 "%s", number, amounts[row].unit);
    else if (*amounts[row].unit)
        spelled =
            g_strconcat(text, text[strspn(text, "0123456789.")] ? "" : amounts[row].unit, NULL);
    uint64_t bytes;
    if (!spelled || !units_parse_size(spelled, &bytes, NULL))
        return input_fail(error, "'%.60s' is not supported; write a plain amount", text) ||
               macros_blame(macros, amounts[row].command, error);
    /* Here a request is a limit too, and so small a one would stop any program. */
    if (!*amounts[row].unit || bytes >= 1 << 20)
        json_object_set_new(settings, amounts[row].key, json_string(spelled));
    return true;
}

/* A request already asks for a machine with that much, and is what the job may use. */
static void drop_requested(json_t *require, const json_t *settings) {
    for (size_t i = json_array_size(require); i-- > 0;) {
        const char *text = json_string_value(json_array_get(require, i));
        g_autofree char *key = text ? g_strndup(text, strcspn(text, "=")) : NULL;
        if (key && json_object_get(settings, key))
            json_array_remove(require, i);
    }
}

json_t *commands_read_settings(const struct macros *macros, GError **error) {
    g_autoptr(json_t) settings = json_pack("{sb s[]}", "flat", true, "require");
    for (size_t i = 0; i < G_N_ELEMENTS(amounts); i++)
        if (!read_amount(macros, i, settings, error))
            return NULL;
    g_autofree char *universe = macros_value(macros, "universe", error);
    g_autofree char *expression = universe ? macros_value(macros, "requirements", error) : NULL;
    if (!expression)
        return NULL;
    json_t *require = json_object_get(settings, "require");
    if (!expression_to_requirements(expression, require, error)) {
        macros_blame(macros, "requirements", error);
        return NULL;
    }
    drop_requested(require, settings);
    json_object_set_new(settings, "universe",
                        json_string(g_ascii_strcasecmp(universe, "java") == 0 ? "java" : "native"));
    return g_steal_pointer(&settings);
}
