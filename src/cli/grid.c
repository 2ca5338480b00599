#include "cli/grid.h"

#include "cli/phrase.h"
#include "cli/print.h"
#include "job/json_file.h"

#include <stdio.h>

enum { COLUMNS_MAX = 12, COLUMN_GAP = 2 };

struct grid {
    GPtrArray *cells;
    unsigned columns, heading_cells;
    bool right[COLUMNS_MAX];
};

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
    g_ptr_array_add(grid->cells, printable_format(format, arguments));
    va_end(arguments);
}

void grid_field(struct grid *grid, const char *name, const char *format, ...) {
    grid_cell(grid, "%s", name);
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(grid->cells, printable_format(format, arguments));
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
