#include "files/package/made_inputs.h"

#include "files/package/input_index.h"

struct made_inputs {
    struct made_list list;
    const struct task *task;
    GTree *places; /* From a place, which points into the list, to its entry. */
    bool *takers;  /* Beside the task's inputs. */
    const struct tree_entry *standard_input;
    uint64_t bytes;
};

struct placing {
    struct made_inputs *made;
    const struct tree_entry *entry;
};

static int place_order(const void *a, const void *b) {
    return path_order(a, b);
}

static void note_place(void *owner, const struct task_input *input, const char *place) {
    const struct tree_entry *entry = ((struct placing *)owner)->entry;
    struct made_inputs *made = ((struct placing *)owner)->made;
    if (input == &made->task->standard_input) {
        made->standard_input = entry->kind == ENTRY_FILE ? entry : NULL;
        return;
    }
    made->takers[input - made->task->inputs] = true;
    if (strcmp(place, ".") == 0 || g_tree_lookup(made->places, place))
        return;
    g_tree_insert(made->places, (void *)place, (void *)entry);
    made->bytes += entry->size;
}

struct made_inputs *made_inputs_new(struct bytes list, const struct task *task, GError **error) {
    struct made_inputs *made = g_new(struct made_inputs, 1);
    *made = (struct made_inputs){
        .task = task, .places = g_tree_new(place_order), .takers = g_new0(bool, task->input_count)};
    if (!made_list_read(list, &made->list)) {
        files_fail(error, FILES_ERROR_INVALID, "the list of other tasks' files is malformed");
        made_inputs_free(made);
        return NULL;
    }
    struct input_index *index = input_index_new(task);
    for (uint32_t i = 0; i < made->list.tree.entry_count; i++) {
        struct placing placing = {made, &made->list.tree.entries[i]};
        if (made_inputs_count(made) <= TREE_ENTRIES_MAX)
            input_index_find(index, placing.entry->path, note_place, &placing);
    }
    input_index_free(index);
    return made;
}

void made_inputs_free(struct made_inputs *made) {
    if (!made)
        return;
    made_list_clear(&made->list);
    g_tree_unref(made->places);
    g_free(made->takers);
    g_free(made);
}

const struct made_list *made_inputs_list(const struct made_inputs *made) {
    return &made->list;
}

bool made_inputs_has(const struct made_inputs *made, const struct task_input *input) {
    if (input == &made->task->standard_input)
        return made->standard_input != NULL;
    return input->place && made->takers[input - made->task->inputs];
}

const struct tree_entry *made_inputs_stdin(const struct made_inputs *made) {
    return made->standard_input;
}

uint64_t made_inputs_count(const struct made_inputs *made) {
    return g_tree_nnodes(made->places);
}

uint64_t made_inputs_bytes(const struct made_inputs *made) {
    return made->bytes;
}

static bool is_folder(GTreeNode *node) {
    return ((const struct tree_entry *)g_tree_node_value(node))->kind == ENTRY_FOLDER;
}

/* In path order, a file at or above `place` comes last among those up to it, and a folder's
 * contents come straight after it. */
bool made_inputs_replace(const struct made_inputs *made, const char *place, enum entry_kind kind) {
    if (!made)
        return false;
    GTreeNode *after = g_tree_upper_bound(made->places, place);
    GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(made->places);
    if (before && strcmp(place, g_tree_node_key(before)) == 0)
        return kind != ENTRY_FOLDER || !is_folder(before);
    if (before && !is_folder(before) && path_is_below(place, g_tree_node_key(before)))
        return true;
    return kind != ENTRY_FOLDER && after &&
           (!*place || path_is_below(g_tree_node_key(after), place));
}

static const struct tree_entry *date_next(const struct made_inputs *made, GTreeNode *node,
                                          const struct package *package,
                                          struct tree_writer *writer) {
    const struct tree_entry *entry = g_tree_node_value(node);
    writer->date_wall_us =
        package_made_date(package, made->list.generations[entry - made->list.tree.entries]);
    return entry;
}

bool made_inputs_write(const struct made_inputs *made, const struct package *package,
                       struct tree_writer *writer, GError **error) {
    for (GTreeNode *node = g_tree_node_first(made->places); node; node = g_tree_node_next(node)) {
        const struct tree_entry *entry = date_next(made, node, package, writer);
        if (!tree_writer_put(writer, g_tree_node_key(node), entry,
                             tree_blob_of(&made->list.tree, entry), error))
            return false;
    }
    for (GTreeNode *node = g_tree_node_first(made->places); node; node = g_tree_node_next(node))
        if (date_next(made, node, package, writer)->kind == ENTRY_FOLDER &&
            !tree_writer_date_folder(writer, g_tree_node_key(node), error))
            return false;
    return true;
}
