#include "job/template.h"

#include "base/name.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

enum { TASK_BUDGET = 32 << 20, ITEM_COST = 32, NAME_SIZE = 256 };
enum { NOT_A_COLUMN = -2, TASK_NUMBER = -1 };

/* A pair of braces with no brace between them. */
struct braces {
    const char *start, *end;
    char name[NAME_SIZE];
    bool doubled, spread;
};

static bool find_braces(const char *text, const char *from, struct braces *found) {
    for (const char *open = strchr(from, '{'); open; open = strchr(open + 1, '{')) {
        size_t length = strcspn(open + 1, "{}");
        const char *close = open + 1 + length;
        if (*close != '}' || length >= NAME_SIZE || (length > 0 && open > text && open[-1] == '$'))
            continue;
        found->doubled = open > from && open[-1] == '{' && close[1] == '}';
        found->start = open - found->doubled;
        found->end = close + 1 + found->doubled;
        found->spread = open == text && !close[1] && length > 3 && !strncmp(close - 3, "...", 3);
        length -= found->spread ? 3 : 0;
        memcpy(found->name, open + 1, length);
        found->name[length] = '\0';
        return true;
    }
    return false;
}

static int column_named(const struct recipe *recipe, const char *name) {
    if (!*name && (recipe->is_array || recipe->column_count > 0))
        return recipe->column_count == 1 ? 0 : TASK_NUMBER;
    int loose = NOT_A_COLUMN;
    for (size_t i = 0; i < recipe->column_count; i++) {
        if (strcmp(recipe->columns[i], name) == 0)
            return (int)i;
        if (loose == NOT_A_COLUMN && *recipe->columns[i] && name_equal(recipe->columns[i], name))
            loose = (int)i;
    }
    return loose;
}

/* Where the user named the columns, a word in braces is taken to mean one, so that a missing column
 * is an error and not a task that is given "{name}". */
static bool looks_like_a_column(const struct recipe *recipe, const char *name) {
    bool has_named_columns =
        recipe->column_count > 1 ||
        (recipe->column_count == 1 && strcmp(recipe->columns[0], PLAIN_COLUMN) != 0);
    return has_named_columns && g_ascii_isalpha(*name) &&
           !name[strspn(name, "_" G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS)];
}

struct template_filler template_filler_for(const struct recipe *recipe, uint32_t index) {
    return (struct template_filler){.recipe = recipe, .index = index, .budget = TASK_BUDGET};
}

static void append(struct template_filler *filler, GString *out, const char *text, size_t length) {
    filler->budget -= (int64_t)length;
    g_string_append_len(out, text, (gssize)length);
}

static void append_placeholder(struct template_filler *filler, GString *out,
                               const struct braces *braces) {
    const struct recipe *recipe = filler->recipe;
    int column = column_named(recipe, braces->name);
    filler->budget -= (int64_t)recipe->column_count;
    if (column == NOT_A_COLUMN || braces->doubled) {
        size_t dropped = braces->doubled &&
                         (column != NOT_A_COLUMN || looks_like_a_column(recipe, braces->name));
        append(filler, out, braces->start + dropped, braces->end - braces->start - 2 * dropped);
    } else if (column == TASK_NUMBER) {
        char number[32];
        append(filler, out, number,
               snprintf(number, sizeof number, "%0*" PRIu64, (int)recipe->digits,
                        recipe_task_number(recipe, filler->index)));
    } else {
        const char *value = recipe_value(recipe, filler->index, column);
        append(filler, out, value, strlen(value));
    }
}

char *template_fill(struct template_filler *filler, const char *text) {
    GString *out = g_string_sized_new(15);
    const char *rest = text;
    for (struct braces braces; filler->budget >= 0 && find_braces(text, rest, &braces);) {
        append(filler, out, rest, braces.start - rest);
        append_placeholder(filler, out, &braces);
        rest = braces.end;
    }
    append(filler, out, rest, strlen(rest));
    return g_string_free(out, false);
}

static bool is_spread(const struct recipe *recipe, const char *text) {
    struct braces braces;
    return find_braces(text, text, &braces) && braces.spread &&
           column_named(recipe, braces.name) >= 0;
}

static bool add_words(struct template_filler *filler, GPtrArray *items, const char *value,
                      GError **error) {
    char **words;
    int count;
    if (!value[strspn(value, " \t\n")])
        return true;
    if (!g_shell_parse_argv(value, &count, &words, NULL))
        return input_fail(error, "'%.60s' cannot be split into words; close its quotes", value);
    filler->budget -= (int64_t)count * ITEM_COST;
    for (int i = 0; i < count; i++)
        g_ptr_array_add(items, words[i]);
    g_free(words);
    return true;
}

char **template_fill_list(struct template_filler *filler, char *const *list, GError **error) {
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(g_free);
    for (; *list && filler->budget >= 0; list++) {
        g_autofree char *filled = template_fill(filler, *list);
        filler->budget -= ITEM_COST;
        if (!is_spread(filler->recipe, *list))
            g_ptr_array_add(items, g_steal_pointer(&filled));
        else if (!add_words(filler, items, filled, error))
            return NULL;
    }
    if (filler->budget < 0) {
        input_fail(error, "the arguments, variables and file names are over %d MiB; use a file",
                   TASK_BUDGET >> 20);
        return NULL;
    }
    g_ptr_array_add(items, NULL);
    return (char **)g_ptr_array_free(g_steal_pointer(&items), false);
}

bool template_varies(const struct recipe *recipe, const char *text) {
    struct braces braces;
    for (const char *rest = text; find_braces(text, rest, &braces); rest = braces.end)
        if (!braces.doubled && column_named(recipe, braces.name) != NOT_A_COLUMN)
            return true;
    return false;
}

bool template_list_varies(const struct recipe *recipe, char *const *list) {
    for (; *list; list++)
        if (template_varies(recipe, *list))
            return true;
    return false;
}

bool template_uses(const struct recipe *recipe, const char *text, size_t column) {
    struct braces braces;
    for (const char *rest = text; find_braces(text, rest, &braces); rest = braces.end)
        if (!braces.doubled && column_named(recipe, braces.name) == (int)column)
            return true;
    return false;
}

bool template_check_spelling(const struct recipe *recipe, const char *text, GError **error) {
    struct braces braces;
    for (const char *rest = text; find_braces(text, rest, &braces); rest = braces.end) {
        if (braces.doubled || column_named(recipe, braces.name) != NOT_A_COLUMN ||
            !looks_like_a_column(recipe, braces.name))
            continue;
        struct suggestion suggestion = {.typed = braces.name};
        for (size_t i = 0; i < recipe->column_count; i++)
            suggestion_offer(&suggestion, recipe->columns[i]);
        if (suggestion.best)
            return input_fail(error, "{%s} is not a column; did you mean {%s}?", braces.name,
                              suggestion.best);
        g_autofree char *names = g_strjoinv(", ", recipe->columns);
        return input_fail(
            error,
            "{%s} is not among the columns (%.200s); add it, or write {{%s}} to pass the braces on",
            braces.name, names, braces.name);
    }
    return true;
}
