#include "files/package/input_index.h"

#include "job/workflow/made_path.h"

/* Searching a tree for one input costs about as much as looking at this many entries. */
enum { ENTRIES_PER_SEARCH = 8 };

/* An input's stem is its path up to the first character that is special in a glob. Every path that
 * it takes starts with that. */
struct stemmed_input {
    const struct task_input *input;
    size_t stem_size;
};

struct input_index {
    GArray *inputs; /* By the size of their stems, and then by their stems. */
    GArray *sizes;  /* The distinct sizes (size_t), in order. */
};

static const struct stemmed_input *input_at(const struct input_index *index, guint position) {
    return &g_array_index(index->inputs, struct stemmed_input, position);
}

static int compare_with_stem(const struct stemmed_input *input, const char *stem, size_t size) {
    if (input->stem_size != size)
        return input->stem_size < size ? -1 : 1;
    return memcmp(input->input->path, stem, size);
}

static int compare_inputs(const void *a, const void *b) {
    const struct stemmed_input *other = b;
    return compare_with_stem(a, other->input->path, other->stem_size);
}

static void add_input(struct input_index *index, const struct task_input *input) {
    if (!input->path)
        return;
    size_t stem_size = strcmp(input->path, ".") == 0 ? 0 : strcspn(input->path, "*?[\\");
    g_array_append_vals(index->inputs, &(struct stemmed_input){input, stem_size}, 1);
}

struct input_index *input_index_new(const struct task *task) {
    struct input_index *index = g_new(struct input_index, 1);
    *index = (struct input_index){g_array_new(false, false, sizeof(struct stemmed_input)),
                                  g_array_new(false, false, sizeof(size_t))};
    for (size_t i = 0; i < task->input_count; i++)
        add_input(index, &task->inputs[i]);
    add_input(index, &task->standard_input);
    g_array_sort(index->inputs, compare_inputs);
    for (guint i = 0; i < index->inputs->len; i++)
        if (i == 0 || input_at(index, i)->stem_size != input_at(index, i - 1)->stem_size)
            g_array_append_vals(index->sizes, &input_at(index, i)->stem_size, 1);
    return index;
}

void input_index_free(struct input_index *index) {
    if (!index)
        return;
    g_array_unref(index->inputs);
    g_array_unref(index->sizes);
    g_free(index);
}

static guint first_with_stem(const struct input_index *index, const char *stem, size_t size) {
    guint low = 0, high = index->inputs->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (compare_with_stem(input_at(index, middle), stem, size) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool input_index_find(const struct input_index *index, const char *made, taker_visitor *visit,
                      void *owner) {
    size_t length = strlen(made);
    bool taken = false;
    for (guint i = 0; i < index->sizes->len && g_array_index(index->sizes, size_t, i) <= length;
         i++) {
        size_t size = g_array_index(index->sizes, size_t, i);
        for (guint at = first_with_stem(index, made, size);
             at < index->inputs->len && compare_with_stem(input_at(index, at), made, size) == 0;
             at++) {
            const char *place = made_path_place(input_at(index, at)->input, made);
            taken |= place != NULL;
            if (place && !visit)
                return true;
            if (place)
                visit(owner, input_at(index, at)->input, place);
        }
    }
    return taken;
}

/* The first entry whose path comes after `start`, or else also starts with it. */
static uint32_t find_edge(const struct tree *tree, const char *start, bool is_end) {
    uint32_t low = 0, high = tree->entry_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        const char *path = tree->entries[middle].path;
        if (path_order(path, start) < 0 || (is_end && g_str_has_prefix(path, start)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

GArray *input_index_narrow(const struct input_index *index, const char *dir,
                           const struct tree *tree) {
    GArray *ranges = g_array_new(false, false, sizeof(struct entry_range));
    g_autofree char *top = *dir ? g_strconcat(dir, "/", NULL) : g_strdup("");
    size_t top_size = strlen(top);
    bool all = index->inputs->len >= tree->entry_count / ENTRIES_PER_SEARCH;
    for (guint i = 0; !all && i < index->inputs->len; i++) {
        const struct stemmed_input *input = input_at(index, i);
        if (strncmp(input->input->path, top, MIN(input->stem_size, top_size)) != 0)
            continue;
        all = input->stem_size <= top_size;
        g_autofree char *start =
            all ? g_strdup("")
                : g_strndup(input->input->path + top_size, input->stem_size - top_size);
        struct entry_range range = {find_edge(tree, start, false), find_edge(tree, start, true)};
        g_array_append_val(ranges, range);
    }
    if (all)
        g_array_append_vals(g_array_set_size(ranges, 0),
                            &(struct entry_range){0, tree->entry_count}, 1);
    return ranges;
}
