#include "cli/print.h"

#include "job/json_file.h"
#include "job/units.h"

#include <stdio.h>

enum { COLUMNS_MAX = 12, COLUMN_GAP = 2, SHORT_ID_DIGITS = 12 };

/* Escaping all but ASCII keeps a peer's text from steering the terminal. */
#define JSON_STYLE (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

struct grid {
    GPtrArray *cells;
    unsigned columns, heading_cells;
    bool right[COLUMNS_MAX];
};

char *printable(const char *text) {
    GString *safe = g_string_new(NULL);
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        bool valid = g_unichar_validate(character);
        const char *next = valid ? g_utf8_next_char(text) : text + 1;
        if (valid && g_unichar_isprint(character))
            g_string_append_len(safe, text, next - text);
        else
            g_string_append_c(safe, '?');
        text = next;
    }
    return g_string_free(safe, false);
}

static char *format_printable(const char *format, va_list arguments) {
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return printable(text);
}

void print_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = format_printable(format, arguments);
    va_end(arguments);
    puts(line);
}

void print_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = format_printable(format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "souk: %s\n", line);
}

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_STYLE | JSON_INDENT(2));
    putchar('\n');
}

struct grid *grid_of_fields(void) {
    struct grid *grid = g_new(struct grid, 1);
    *grid = (struct grid){.cells = g_ptr_array_new_with_free_func(g_free), .columns = 2};
    return grid;
}

struct grid *grid_new(const char *headings) {
    struct grid *grid = grid_of_fields();
    g_auto(GStrv) names = g_strsplit(headings, "|", COLUMNS_MAX);
    grid->columns = grid->heading_cells = g_strv_length(names);
    for (unsigned i = 0; i < grid->columns; i++) {
        grid->right[i] = names[i][0] == '>';
        grid_cell(grid, "%s", names[i] + grid->right[i]);
    }
    return grid;
}

void grid_cell(struct grid *grid, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(grid->cells, format_printable(format, arguments));
    va_end(arguments);
}

void grid_field(struct grid *grid, const char *name, const char *format, ...) {
    grid_cell(grid, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(grid->cells, format_printable(format, arguments));
    va_end(arguments);
}

static char *member_text(const json_t *value) {
    char *text = bytes_from_json(value);
    if (text)
        return text;
    g_auto(GStrv) words = strv_from_json(value);
    return words ? words_text(value) : json_dumps(value, JSON_STYLE);
}

static void add_members(struct grid *grid, const json_t *object, int indent) {
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        g_autofree char *text = member_text(value);
        bool nested = text[0] == '{' && json_is_object(value);
        if (!*text || json_is_null(value) || json_is_false(value))
            continue;
        grid_cell(grid, "%*s%s", indent, "", name);
        grid_cell(grid, "%s", nested ? "" : text);
        if (nested)
            add_members(grid, value, indent + 2);
    }
}

void grid_members(struct grid *grid, const json_t *object) {
    add_members(grid, object, 0);
}

static int width_of(const char *text) {
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
    }
    return width;
}

static void print_row(const struct grid *grid, char **cells, const int *widths) {
    g_autoptr(GString) line = g_string_new(NULL);
    for (unsigned i = 0; i < grid->columns; i++) {
        if (widths[i] == 0)
            continue;
        int padding = widths[i] - width_of(cells[i]), before = grid->right[i] ? padding : 0;
        g_string_append_printf(line, "%*s%s%*s", before, "", cells[i],
                               padding - before + COLUMN_GAP, "");
    }
    puts(g_strchomp(line->str));
}

void grid_print(struct grid *grid) {
    char **cells = (char **)grid->cells->pdata;
    int widths[COLUMNS_MAX] = {0};
    for (unsigned i = grid->heading_cells; i < grid->cells->len; i++)
        widths[i % grid->columns] = MAX(widths[i % grid->columns], width_of(cells[i]));
    for (unsigned i = 0; i < grid->heading_cells; i++)
        widths[i] = widths[i] ? MAX(widths[i], width_of(cells[i])) : 0;
    if (grid->cells->len > grid->heading_cells)
        for (unsigned i = 0; i + grid->columns <= grid->cells->len; i += grid->columns)
            print_row(grid, cells + i, widths);
    g_ptr_array_unref(grid->cells);
    g_free(grid);
}

G_GNUC_PRINTF(1, 2) static struct phrase phrase_of(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase short_id(const char *id) {
    return phrase_of("%.*s", SHORT_ID_DIGITS, id);
}

struct phrase duration_phrase(const json_t *seconds) {
    struct phrase phrase = {""};
    if (json_is_number(seconds))
        units_format_duration((int64_t)(MAX(json_number_value(seconds), 0) * 1e6), phrase.text);
    return phrase;
}

struct phrase size_phrase(const json_t *bytes) {
    struct phrase phrase = {""};
    if (json_integer_value(bytes) > 0)
        units_format_size(json_integer_value(bytes), phrase.text);
    return phrase;
}

struct phrase time_phrase(const char *time) {
    g_autoptr(GDateTime) instant = g_date_time_new_from_iso8601(time, NULL);
    if (!instant)
        return (struct phrase){""};
    g_autoptr(GDateTime) local = g_date_time_to_local(instant);
    g_autofree char *text = g_date_time_format(local, "%F %T");
    return phrase_of("%s", text);
}

struct phrase count_phrase(long long count, const char *noun) {
    return phrase_of("%lld %s%s", count, noun, count == 1 ? "" : "s");
}

const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool true_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

struct phrase peer_phrase(const json_t *peer) {
    const char *name = text_at(peer, "name");
    return *name ? phrase_of("%s", name) : short_id(text_at(peer, "id"));
}

char *list_text(const json_t *list, const char *separator) {
    g_auto(GStrv) texts = strv_from_json(list);
    return texts ? g_strjoinv(separator, texts) : g_strdup("");
}

char *words_text(const json_t *list) {
    static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-+=.,:/@%{}";
    g_auto(GStrv) words = strv_from_json(list);
    for (char **word = words; word && *word; word++) {
        if (**word && !(*word)[strspn(*word, plain)])
            continue;
        g_autofree char *bare = *word;
        *word = g_shell_quote(bare);
    }
    return words ? g_strjoinv(" ", words) : g_strdup("");
}

void print_json_item(const json_t *item, size_t index) {
    fputs(index == 0 ? "[\n  " : ",\n  ", stdout);
    json_dumpf(item, stdout, JSON_STYLE);
}

void print_json_end(size_t count) {
    puts(count == 0 ? "[]" : "\n]");
}

struct phrase number_phrase(long long number) {
    return phrase_of("%lld", number);
}

const char *job_label(const json_t *job) {
    return *text_at(job, "name") ? text_at(job, "name") : text_at(job, "executable");
}

char *needs_text(const json_t *terms) {
    json_auto_t *needs = json_array();
    struct phrase ram = size_phrase(json_object_get(terms, "ram_bytes")),
                  storage = size_phrase(json_object_get(terms, "storage_bytes"));
    if (integer_at(terms, "cpus") > 1)
        json_array_append_new(needs, json_sprintf("%lld cpus", integer_at(terms, "cpus")));
    if (integer_at(terms, "gpus") > 0)
        json_array_append_new(needs,
                              json_string(count_phrase(integer_at(terms, "gpus"), "gpu").text));
    if (*ram.text)
        json_array_append_new(needs, json_sprintf("%s ram", ram.text));
    if (*storage.text)
        json_array_append_new(needs, json_sprintf("%s storage", storage.text));
    if (true_at(terms, "network"))
        json_array_append_new(needs, json_string("network"));
    json_array_extend(needs, json_object_get(terms, "requirements"));
    return list_text(needs, ", ");
}
