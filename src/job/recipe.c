#include "job/recipe.h"

#include "market/task_graph.h"

enum { LIST_COUNT = 7 };

static char ***list_at(struct recipe *recipe, size_t index) {
    char ***lists[LIST_COUNT] = {&recipe->command, &recipe->env,    &recipe->inputs,
                                 &recipe->outputs, &recipe->shares, &recipe->validator,
                                 &recipe->columns};
    return lists[index];
}

static void clear(void *owner) {
    struct recipe *recipe = owner;
    for (size_t i = 0; i < LIST_COUNT; i++)
        g_strfreev(*list_at(recipe, i));
    for (uint32_t i = 0; i < recipe->step_count; i++) {
        g_free(recipe->steps[i].name);
        g_free(recipe->steps[i].dir);
        recipe_unref(recipe->steps[i].recipe);
    }
    g_free(recipe->steps);
    task_graph_unref(recipe->graph);
    g_strfreev(recipe->temporaries);
    g_clear_pointer(&recipe->cell_texts, g_string_chunk_free);
    g_free(recipe->cells);
    g_free(recipe->stdin_source);
    g_free(recipe->image);
    g_free(recipe->stream_names[STREAM_OUT]);
    g_free(recipe->stream_names[STREAM_ERR]);
}

struct recipe *recipe_new(void) {
    return g_atomic_rc_box_new0(struct recipe);
}

const struct recipe *recipe_ref(const struct recipe *recipe) {
    return g_atomic_rc_box_acquire((struct recipe *)recipe);
}

void recipe_unref(const struct recipe *recipe) {
    if (recipe)
        g_atomic_rc_box_release_full((struct recipe *)recipe, clear);
}

/* The encoding is these numbers, then every text with a NUL after it: the lists, stdin, the image,
 * the cells and, in the later format, the names of the streams. */
enum { FORMAT_PLAIN = 1, FORMAT_NAMED_STREAMS, HEAD_BYTES_MAX = 128 };

/* Returns the format. */
static uint8_t wire_head(struct wire *wire, struct recipe *recipe, uint32_t lengths[LIST_COUNT]) {
    uint8_t format = recipe_names_streams(recipe) ? FORMAT_NAMED_STREAMS : FORMAT_PLAIN;
    wire_u8(wire, &format);
    wire_require(wire, format == FORMAT_PLAIN || format == FORMAT_NAMED_STREAMS);
    recipe->universe = wire_choice(wire, recipe->universe, UNIVERSE_COUNT);
    wire_bool(wire, &recipe->flat);
    wire_bool(wire, &recipe->is_array);
    wire_u32(wire, &recipe->task_count);
    wire_u64(wire, &recipe->first);
    wire_u64(wire, &recipe->step);
    wire_u32(wire, &recipe->digits);
    for (size_t i = 0; i < LIST_COUNT; i++)
        wire_u32(wire, &lengths[i]);
    return format;
}

static void append_text(GString *out, const char *text) {
    g_string_append_len(out, text ? text : "", text ? (gssize)strlen(text) + 1 : 1);
}

GBytes *recipe_encode(const struct recipe *recipe) {
    struct recipe copy = *recipe;
    uint32_t lengths[LIST_COUNT];
    for (size_t i = 0; i < LIST_COUNT; i++)
        lengths[i] = g_strv_length(*list_at(&copy, i));
    uint8_t head[HEAD_BYTES_MAX];
    struct wire wire = wire_writer(head, sizeof head);
    wire_head(&wire, &copy, lengths);
    GString *out = g_string_new_len((const char *)head, (gssize)wire.used);
    for (size_t i = 0; i < LIST_COUNT; i++)
        for (char **item = *list_at(&copy, i); *item; item++)
            append_text(out, *item);
    append_text(out, recipe->stdin_source);
    append_text(out, recipe->image);
    for (size_t i = 0; i < recipe->column_count * recipe->task_count; i++)
        append_text(out, recipe->cells[i]);
    for (int stream = 0; recipe_names_streams(recipe) && stream < STREAM_COUNT; stream++)
        append_text(out, recipe->stream_names[stream]);
    return g_string_free_to_bytes(out);
}

static const char *take_text(struct wire *wire) {
    const char *text = (const char *)wire->start + wire->used;
    const char *end = wire->failed ? NULL : memchr(text, '\0', wire->capacity - wire->used);
    wire_require(wire, end != NULL);
    wire->used += end ? end - text + 1 : 0;
    return end ? text : "";
}

static char *take_optional_text(struct wire *wire) {
    const char *text = take_text(wire);
    return *text ? g_strdup(text) : NULL;
}

static char **take_list(struct wire *wire, uint32_t length) {
    wire_require(wire, length <= RECIPE_LIST_ITEMS_MAX);
    char **list = g_new0(char *, wire->failed ? 1 : length + 1);
    for (uint32_t i = 0; i < length && !wire->failed; i++)
        list[i] = g_strdup(take_text(wire));
    return list;
}

static void take_cells(struct wire *wire, struct recipe *recipe) {
    size_t count = recipe->column_count * recipe->task_count;
    wire_require(wire, count <= wire->capacity - wire->used);
    recipe->cells = g_new0(char *, wire->failed ? 1 : count + 1);
    if (wire->failed || count == 0)
        return;
    recipe->cell_texts = g_string_chunk_new(wire->capacity - wire->used);
    for (size_t i = 0; i < count && !wire->failed; i++)
        recipe->cells[i] = g_string_chunk_insert(recipe->cell_texts, take_text(wire));
}

static bool is_numbered_well(const struct recipe *recipe) {
    return recipe->task_count >= 1 && recipe->task_count <= JOB_TASKS_MAX && recipe->step >= 1 &&
           recipe->first <= TASK_NUMBER_MAX && recipe->digits <= RECIPE_DIGITS_MAX &&
           recipe->task_count - 1 <= (TASK_NUMBER_MAX - recipe->first) / recipe->step;
}

struct recipe *recipe_decode(struct bytes encoded, GError **error) {
    struct recipe *recipe = recipe_new();
    struct wire wire = wire_reader(encoded);
    uint32_t lengths[LIST_COUNT] = {0};
    uint8_t format = wire_head(&wire, recipe, lengths);
    for (size_t i = 0; i < LIST_COUNT; i++)
        *list_at(recipe, i) = take_list(&wire, lengths[i]);
    recipe->stdin_source = take_optional_text(&wire);
    recipe->image = take_optional_text(&wire);
    recipe->column_count = g_strv_length(recipe->columns);
    wire_require(&wire, recipe->command[0] && is_numbered_well(recipe) &&
                            recipe->column_count <= RECIPE_COLUMNS_MAX);
    take_cells(&wire, recipe);
    for (int stream = 0; format == FORMAT_NAMED_STREAMS && stream < STREAM_COUNT; stream++)
        recipe->stream_names[stream] = take_optional_text(&wire);
    if (wire_complete(&wire))
        return recipe;
    recipe_unref(recipe);
    input_fail(error, "the job's package is malformed, or comes from a newer souk");
    return NULL;
}

const struct recipe_step *recipe_step_of(const struct recipe *recipe, uint32_t index) {
    return recipe->graph ? &recipe->steps[task_graph_step_of(recipe->graph, index)] : NULL;
}

const struct recipe *recipe_of_task(const struct recipe *recipe, uint32_t index,
                                    uint32_t *own_index) {
    const struct recipe_step *step = recipe_step_of(recipe, index);
    if (own_index)
        *own_index = step ? index - step->first_task : index;
    return step ? step->recipe : recipe;
}

uint64_t recipe_task_number(const struct recipe *recipe, uint32_t index) {
    return recipe->first + index * recipe->step;
}

bool recipe_task_index(const struct recipe *recipe, uint64_t number, uint32_t *index) {
    uint64_t offset = number - recipe->first;
    if (number < recipe->first || offset % recipe->step ||
        offset / recipe->step >= recipe->task_count)
        return false;
    *index = (uint32_t)(offset / recipe->step);
    return true;
}
