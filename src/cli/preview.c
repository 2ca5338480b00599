#include "cli/preview.h"

#include "cli/grid.h"
#include "cli/phrase.h"
#include "cli/print.h"

enum { PARENTS_SHOWN = 4, COMMAND_CHARACTERS_SHOWN = 60 };

static void add_parents(struct grid *grid, const json_t *after) {
    g_autoptr(GString) text = g_string_new(NULL);
    size_t count = json_array_size(after);
    for (size_t i = 0; i < MIN(count, PARENTS_SHOWN); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "",
                               json_string_value(json_array_get(after, i)));
    if (count > PARENTS_SHOWN)
        g_string_append_printf(text, " and %zu more", count - PARENTS_SHOWN);
    grid_cell(grid, "%s", text->str);
}

static void add_command(struct grid *grid, const json_t *task) {
    g_autofree char *words = words_text(json_object_get(task, "command"));
    g_autofree char *text = printable(words);
    bool cut = g_utf8_strlen(text, -1) > COMMAND_CHARACTERS_SHOWN;
    if (cut)
        *g_utf8_offset_to_pointer(text, COMMAND_CHARACTERS_SHOWN) = '\0';
    grid_cell(grid, "%s%s", text, cut ? "..." : "");
}

static void print_steps(const json_t *steps) {
    struct grid *grid = grid_new("STEP|>TASKS|>REUSED|AFTER|NEEDS|FIRST COMMAND");
    const json_t *step;
    size_t index;
    json_array_foreach(steps, index, step) {
        g_autofree char *needs = needs_text(step);
        grid_cell(grid, "%s", text_at(step, "name"));
        grid_count(grid, integer_at(step, "tasks"));
        grid_count(grid, integer_at(step, "reused"));
        add_parents(grid, json_object_get(step, "after"));
        grid_cell(grid, "%s", needs);
        add_command(grid, json_object_get(step, "first_task"));
    }
    grid_print_and_free(grid);
}

void preview_print(const json_t *preview) {
    const json_t *steps = json_object_get(preview, "steps");
    json_auto_t *fields = json_copy((json_t *)preview);
    json_object_del(fields, "steps");
    json_object_del(fields, "remade");
    if (integer_at(preview, "remade") > 0)
        json_object_set_new(fields, "reused",
                            json_sprintf("%lld (%lld more would be, but their temporaries are "
                                         "needed; an output can be reused)",
                                         integer_at(preview, "reused"),
                                         integer_at(preview, "remade")));
    if (steps) {
        json_object_del(fields, "greatest_cost");
        json_object_set_new(fields, "cost", json_string(cost_phrase(preview).text));
    }
    struct grid *grid = grid_of_fields();
    grid_members(grid, fields);
    grid_print_and_free(grid);
    if (steps) {
        print_line("%s", "");
        print_steps(steps);
    }
}

/* In a label, Graphviz gives a meaning to backslashes and to entities such as &lt;. */
static char *label_text(const char *name) {
    GString *text = g_string_new(name);
    g_string_replace(text, "\\", "\\\\", 0);
    g_string_replace(text, "\"", "\\\"", 0);
    g_string_replace(text, "&", "&amp;", 0);
    return g_string_free(text, false);
}

static void print_node(size_t index, const char *name, const json_t *step) {
    g_autofree char *label = label_text(name);
    long long tasks = integer_at(step, "tasks"), reused = integer_at(step, "reused");
    g_autofree char *note = reused > 0 ? g_strdup_printf(", %lld reused", reused) : g_strdup("");
    print_line("  step%zu [label=\"%s\\n%s%s\"%s];", index, label, count_phrase(tasks, "task").text,
               note, reused == tasks ? ", style=\"rounded,dashed\"" : "");
}

void preview_print_graphviz(const json_t *preview) {
    const json_t *steps = json_object_get(preview, "steps"), *step, *parent;
    json_auto_t *indices = json_object();
    size_t index, place;
    print_line("digraph workflow {");
    print_line("  node [shape=box, style=rounded];");
    if (!steps)
        print_node(0, *text_at(preview, "name") ? text_at(preview, "name") : "job", preview);
    json_array_foreach(steps, index, step) {
        print_node(index, text_at(step, "name"), step);
        json_object_set_new(indices, text_at(step, "name"), json_integer((json_int_t)index));
    }
    json_array_foreach(steps, index, step) {
        json_array_foreach(json_object_get(step, "after"), place, parent) {
            print_line("  step%lld -> step%zu;", integer_at(indices, json_string_value(parent)),
                       index);
        }
    }
    print_line("}");
}
