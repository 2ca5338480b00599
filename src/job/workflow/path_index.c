/* Paths are grouped by their depth, and by whether they are globs. An input and a group are
 * compared over the parts that both have. The literal text with which those parts start, or end, is
 * an affix. Two can overlap only if the affix of one is an affix of the other's, so a sorted table
 * of affixes gives the candidates. */
#include "job/workflow/path_index.h"

#include "job/path.h"

#include <string.h>

enum { COMPARISONS_AT_FIRST = 1 << 24, COMPARISONS_PER_PATH = 32 };
/* Sorting a group costs more than a few passes over it, which is all that a gather needs. */
enum { SCANS_BEFORE_SORTING = 8 };
enum side { SIDE_START, SIDE_END, SIDE_COUNT };

struct affix {
    const char *text;
    uint32_t length, path;
};

struct affix_table {
    GArray *affixes; /* Sorted, reading from its side. */
    GArray *lengths; /* Of a group of globs: the distinct lengths (uint32_t) of its affixes. */
};

/* A group, as compared over a number of parts. */
struct view {
    unsigned scans;
    struct affix_table tables[SIDE_COUNT];
};

struct group {
    size_t depth;
    bool of_globs;
    GArray *paths;
    GHashTable *views; /* By the number of parts. */
};

struct path_index {
    GStringChunk *chunk;
    GPtrArray *texts;
    GHashTable *numbers; /* By text, plus 1. */
    GPtrArray *groups;
    int64_t comparisons_left;
};

struct range {
    guint first, end;
};

static void view_free(void *item) {
    struct view *view = item;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        g_clear_pointer(&view->tables[side].affixes, g_array_unref);
        g_clear_pointer(&view->tables[side].lengths, g_array_unref);
    }
    g_free(view);
}

static void group_free(void *item) {
    struct group *group = item;
    g_array_unref(group->paths);
    g_hash_table_unref(group->views);
    g_free(group);
}

struct path_index *path_index_new(void) {
    struct path_index *index = g_new(struct path_index, 1);
    *index = (struct path_index){.chunk = g_string_chunk_new(1 << 16),
                                 .texts = g_ptr_array_new(),
                                 .numbers = g_hash_table_new(g_str_hash, g_str_equal),
                                 .groups = g_ptr_array_new_with_free_func(group_free),
                                 .comparisons_left = COMPARISONS_AT_FIRST};
    return index;
}

void path_index_free(struct path_index *index) {
    g_ptr_array_unref(index->groups);
    g_hash_table_unref(index->numbers);
    g_ptr_array_unref(index->texts);
    g_string_chunk_free(index->chunk);
    g_free(index);
}

static struct group *group_of(struct path_index *index, const char *text) {
    struct group wanted = {.depth = path_depth(text), .of_globs = path_is_glob(text)};
    for (guint i = 0; i < index->groups->len; i++) {
        struct group *group = index->groups->pdata[i];
        if (group->depth == wanted.depth && group->of_globs == wanted.of_globs)
            return group;
    }
    wanted.paths = g_array_new(false, false, sizeof(uint32_t));
    wanted.views = g_hash_table_new_full(NULL, NULL, NULL, view_free);
    struct group *group = g_memdup2(&wanted, sizeof wanted);
    g_ptr_array_add(index->groups, group);
    return group;
}

uint32_t path_index_add(struct path_index *index, const char *text) {
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(index->numbers, text));
    if (known > 0)
        return known - 1;
    uint32_t path = index->texts->len;
    char *copy = g_string_chunk_insert(index->chunk, text);
    g_ptr_array_add(index->texts, copy);
    g_hash_table_insert(index->numbers, copy, GUINT_TO_POINTER(path + 1));
    g_array_append_val(group_of(index, text)->paths, path);
    index->comparisons_left += COMPARISONS_PER_PATH;
    return path;
}

uint32_t path_index_count(const struct path_index *index) {
    return index->texts->len;
}

const char *path_index_text(const struct path_index *index, uint32_t path) {
    return index->texts->pdata[path];
}

/* Affixes. */

static char affix_char(struct affix affix, enum side side, uint32_t position) {
    return affix.text[side == SIDE_START ? position : affix.length - 1 - position];
}

static struct affix affix_cut(struct affix affix, enum side side, uint32_t length) {
    length = MIN(length, affix.length);
    return (struct affix){affix.text + (side == SIDE_END ? affix.length - length : 0), length, 0};
}

static struct affix affix_of(const char *text, size_t depth, enum side side) {
    struct affix head = {text, (uint32_t)path_head_length(text, depth), 0};
    uint32_t length = path_is_glob(text) ? 0 : head.length;
    while (length < head.length && !strchr("*?[]\\", affix_char(head, side, length)))
        length++;
    return affix_cut(head, side, length);
}

static int affix_order(const void *a, const void *b, void *side_pointer) {
    const struct affix *left = a, *right = b;
    enum side side = GPOINTER_TO_UINT(side_pointer);
    for (uint32_t i = 0; i < MIN(left->length, right->length); i++)
        if (affix_char(*left, side, i) != affix_char(*right, side, i))
            return affix_char(*left, side, i) - affix_char(*right, side, i);
    return (left->length > right->length) - (left->length < right->length);
}

static struct affix_table make_table(const struct path_index *index, const struct group *group,
                                     size_t depth, enum side side) {
    struct affix_table table = {
        g_array_sized_new(false, false, sizeof(struct affix), group->paths->len),
        g_array_new(false, false, sizeof(uint32_t))};
    g_autoptr(GHashTable) lengths = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < group->paths->len; i++) {
        uint32_t path = g_array_index(group->paths, uint32_t, i);
        struct affix affix = affix_of(path_index_text(index, path), depth, side);
        affix.path = path;
        g_array_append_val(table.affixes, affix);
        if (group->of_globs && g_hash_table_add(lengths, GUINT_TO_POINTER(affix.length)))
            g_array_append_val(table.lengths, affix.length);
    }
    g_array_sort_with_data(table.affixes, affix_order, GUINT_TO_POINTER(side));
    return table;
}

/* How many affixes, each cut to `cut` bytes, have an order against `key` that is under `limit`. */
static guint count_below(const GArray *affixes, enum side side, struct affix key, uint32_t cut,
                         int limit) {
    struct range range = {0, affixes->len};
    while (range.first < range.end) {
        guint middle = range.first + (range.end - range.first) / 2;
        struct affix affix = affix_cut(g_array_index(affixes, struct affix, middle), side, cut);
        if (affix_order(&affix, &key, GUINT_TO_POINTER(side)) < limit)
            range.first = middle + 1;
        else
            range.end = middle;
    }
    return range.first;
}

/* Adds the range of those that equal `key` once they are cut, and returns its size. */
static guint add_range(GArray *ranges, const GArray *affixes, enum side side, struct affix key,
                       uint32_t cut) {
    struct range range = {count_below(affixes, side, key, cut, 0),
                          count_below(affixes, side, key, cut, 1)};
    g_array_append_val(ranges, range);
    return range.end - range.first;
}

/* The affixes that go on from `key`, and the shorter ones that it goes on from. */
static guint find_ranges(const struct affix_table *table, enum side side, struct affix key,
                         GArray *ranges) {
    guint count = add_range(ranges, table->affixes, side, key, key.length);
    for (guint i = 0; i < table->lengths->len; i++) {
        uint32_t length = g_array_index(table->lengths, uint32_t, i);
        if (length < key.length)
            count +=
                add_range(ranges, table->affixes, side, affix_cut(key, side, length), UINT32_MAX);
    }
    return count;
}

/* Comparing an input with one path. */

/* Two globs are taken to overlap unless their affixes differ, or only one is for hidden names. */
static bool names_overlap(const char *a, const char *b) {
    if (!path_is_glob(a) || !path_is_glob(b))
        return path_covers(a, b) || path_covers(b, a);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct affix left = affix_of(a, 1, side), right = affix_of(b, 1, side);
        left = affix_cut(left, side, right.length);
        right = affix_cut(right, side, left.length);
        if (affix_order(&left, &right, GUINT_TO_POINTER(side)) != 0)
            return false;
    }
    return (*a == '.') == (*b == '.');
}

static bool may_overlap(const char *a, const char *b) {
    while (*a && *b) {
        size_t a_length = strcspn(a, "/"), b_length = strcspn(b, "/");
        g_autofree char *a_name = g_strndup(a, a_length), *b_name = g_strndup(b, b_length);
        if (!names_overlap(a_name, b_name))
            return false;
        a += a_length + (a[a_length] == '/');
        b += b_length + (b[b_length] == '/');
    }
    return true;
}

static void compare(struct path_index *index, const char *input, uint32_t path, GArray *matches) {
    const char *text = path_index_text(index, path);
    index->comparisons_left--;
    if (path_spells(text, input))
        return;
    if (path_covers(input, text))
        g_array_append_vals(matches, &(struct path_match){path, PATH_IN_INPUT}, 1);
    else if ((path_is_glob(text) || path_depth(text) < path_depth(input)) &&
             may_overlap(input, text))
        g_array_append_vals(matches, &(struct path_match){path, PATH_MAY_OVERLAP}, 1);
}

/* Searching. */

static struct view *view_of(struct group *group, size_t depth) {
    struct view *view = g_hash_table_lookup(group->views, GSIZE_TO_POINTER(depth));
    if (!view)
        g_hash_table_insert(group->views, GSIZE_TO_POINTER(depth), view = g_new0(struct view, 1));
    return view;
}

static void search_tables(struct path_index *index, const struct group *group, struct view *view,
                          const char *input, GArray *matches) {
    enum { FEW = 16 };
    size_t depth = MIN(group->depth, path_depth(input));
    g_autoptr(GArray) best = NULL;
    const GArray *affixes = NULL;
    guint fewest = G_MAXUINT;
    for (enum side side = 0; side < SIDE_COUNT && fewest > FEW; side++) {
        struct affix_table *table = &view->tables[side];
        if (!table->affixes)
            *table = make_table(index, group, depth, side);
        g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct range));
        guint count = find_ranges(table, side, affix_of(input, depth, side), ranges);
        if (best && count >= fewest)
            continue;
        g_clear_pointer(&best, g_array_unref);
        best = g_steal_pointer(&ranges);
        affixes = table->affixes;
        fewest = count;
    }
    for (guint i = 0; i < best->len; i++) {
        struct range range = g_array_index(best, struct range, i);
        for (guint at = range.first; at < range.end; at++)
            compare(index, input, g_array_index(affixes, struct affix, at).path, matches);
    }
}

static void search_group(struct path_index *index, struct group *group, const char *input,
                         GArray *matches) {
    size_t depth = path_depth(input);
    if (!group->of_globs && group->depth <= depth && !path_is_glob(input))
        return;
    struct view *view = view_of(group, MIN(group->depth, depth));
    if (view->scans == SCANS_BEFORE_SORTING) {
        search_tables(index, group, view, input, matches);
        return;
    }
    view->scans++;
    for (guint i = 0; i < group->paths->len; i++)
        compare(index, input, g_array_index(group->paths, uint32_t, i), matches);
}

static void find_spelt(const struct path_index *index, const char *text, GArray *matches) {
    uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(index->numbers, text));
    if (known > 0)
        g_array_append_vals(matches, &(struct path_match){known - 1, PATH_HOLDS_INPUT}, 1);
}

void path_index_find_holders(const struct path_index *index, const char *input, GArray *matches) {
    g_array_set_size(matches, 0);
    g_autofree char *above = g_strdup(input);
    for (char *end = above + strlen(above); end; end = strrchr(above, '/')) {
        *end = '\0';
        find_spelt(index, above, matches);
    }
    if (strcmp(input, ".") != 0)
        find_spelt(index, ".", matches);
}

bool path_index_find(struct path_index *index, const char *input, GArray *matches) {
    path_index_find_holders(index, input, matches);
    index->comparisons_left += COMPARISONS_PER_PATH;
    for (guint i = 0; i < index->groups->len; i++)
        search_group(index, index->groups->pdata[i], input, matches);
    return index->comparisons_left >= 0;
}
