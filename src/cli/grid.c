#include "cli/grid.h"

#include "cli/phrase.h"
#include "cli/print.h"
#include "util/json_file.h"

#include <stdio.h>

enum { COLUMNS_MAX = 12, COLUMN_GAP = 2 };

struct grid {
    GString *texts; /* Of the cells, each with its NUL: a list may have millions. */
    size_t cells;
    unsigned columns, heading_cells;
    int widths[COLUMNS_MAX];
    bool right[COLUMNS_MAX], filled[COLUMNS_MAX];
};

struct grid *grid_of_fields(void) {
    struct grid *grid = g_new(struct grid, 1);
    *grid = (struct grid){.texts = g_string_new(NULL), .columns = 2};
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

static int width_of(const char *text) {
    if (g_str_is_ascii(text))
        return (int)strlen(text);
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
    }
    return width;
}

G_GNUC_PRINTF(2, 0) static void add_cell(struct grid *grid, const char *format, va_list arguments) {
    g_autofree char *text = printable_format(format, arguments);
    size_t column = grid->cells++ % grid->columns;
    int width = width_of(text);
    grid->widths[column] = MAX(grid->widths[column], width);
    grid->filled[column] |= width > 0 && grid->cells > grid->heading_cells;
    g_string_append_len(grid->texts, text, (gssize)strlen(text) + 1);
}

void grid_cell(struct grid *grid, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_cell(grid, format, arguments);
    va_end(arguments);
}

void grid_count(struct grid *grid, long long count) {
    grid_cell(grid, "%s", count != 0 ? number_phrase(count).text : "");
}

void grid_field(struct grid *grid, const char *name, const char *format, ...) {
    grid_cell(grid, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    add_cell(grid, format, arguments);
    va_end(arguments);
}

static char *member_text(const json_t *value) {
    char *text = bytes_from_json(value);
    if (text)
        return text;
    g_auto(GStrv) words = strv_from_json(value);
    return words ? words_text(value) : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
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

static void add_blanks(GString *line, int count) {
    while (count-- > 0)
        g_string_append_c(line, ' ');
}

/* Returns the next row's texts. */
static const char *print_row(const struct grid *grid, const char *text, GString *line) {
    g_string_truncate(line, 0);
    for (unsigned i = 0; i < grid->columns; i++, text += strlen(text) + 1) {
        if (!grid->filled[i])
            continue;
        int padding = grid->widths[i] - width_of(text), before = grid->right[i] ? padding : 0;
        add_blanks(line, before);
        g_string_append(line, text);
        add_blanks(line, padding - before + COLUMN_GAP);
    }
    puts(g_strchomp(line->str));
    return text;
}

void grid_print_and_free(struct grid *grid) {
    g_autoptr(GString) line = g_string_new(NULL);
    const char *text = grid->texts->str;
    if (grid->cells > grid->heading_cells)
        for (size_t row = 0; row < grid->cells / grid->columns; row++)
            text = print_row(grid, text, line);
    g_string_free(grid->texts, true);
    g_free(grid);
}
