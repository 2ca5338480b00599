#include "job/recipe.h"

#include "job/template.h"
#include "market/call.h"

void recipe_free(struct recipe *recipe) {
    if (!recipe)
        return;
    char **lists[] = {recipe->command, recipe->env,       recipe->inputs,  recipe->outputs,
                      recipe->shares,  recipe->validator, recipe->columns, recipe->cells};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_strfreev(lists[i]);
    g_free(recipe->stdin_source);
    g_free(recipe->image);
    g_free(recipe);
}

static const struct {
    const char *key;
    size_t offset;
} lists[] = {
    {"command", offsetof(struct recipe, command)}, {"env", offsetof(struct recipe, env)},
    {"inputs", offsetof(struct recipe, inputs)},   {"outputs", offsetof(struct recipe, outputs)},
    {"shares", offsetof(struct recipe, shares)},   {"validator", offsetof(struct recipe, validator)},
    {"columns", offsetof(struct recipe, columns)}, {"cells", offsetof(struct recipe, cells)},
};

/* What is empty or as usual is left out, since most recipes are a command and little else. */
json_t *recipe_to_json(const struct recipe *recipe) {
    json_t *json = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        char **list = G_STRUCT_MEMBER(char **, recipe, lists[i].offset);
        if (list && *list)
            json_object_set_new(json, lists[i].key, strv_to_json(list));
    }
    if (recipe->stdin_source)
        json_object_set_new(json, "stdin", bytes_to_json(recipe->stdin_source));
    if (recipe->image)
        json_object_set_new(json, "image", bytes_to_json(recipe->image));
    if (recipe->universe != UNIVERSE_NATIVE)
        json_object_set_new(json, "universe", json_integer(recipe->universe));
    if (recipe->flat)
        json_object_set_new(json, "flat", json_true());
    if (recipe->task_count != 1)
        json_object_set_new(json, "tasks", json_integer(recipe->task_count));
    if (recipe->is_array)
        json_object_set_new(json, "array",
                            json_pack("[IIi]", (json_int_t)recipe->first, (json_int_t)recipe->step,
                                      (int)recipe->digits));
    return json;
}

static bool read_numbering(const json_t *array, json_int_t tasks, struct recipe *recipe) {
    json_int_t first = 1, step = 1, digits = 0;
    if (array && json_unpack((json_t *)array, "[III!]", &first, &step, &digits) != 0)
        return false;
    if (tasks < 1 || tasks > JOB_TASKS_MAX || first < 0 || (uint64_t)first > TASK_NUMBER_MAX ||
        step < 1 || digits < 0 || digits > RECIPE_DIGITS_MAX ||
        (uint64_t)tasks - 1 > (TASK_NUMBER_MAX - first) / step)
        return false;
    recipe->is_array = array != NULL;
    recipe->task_count = (uint32_t)tasks;
    recipe->first = first;
    recipe->step = step;
    recipe->digits = (uint32_t)digits;
    return true;
}

static bool read_recipe(const json_t *json, struct recipe *recipe) {
    size_t known_keys = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        const json_t *given = json_object_get(json, lists[i].key);
        char **list = given ? strv_from_json(given) : g_new0(char *, 1);
        G_STRUCT_MEMBER(char **, recipe, lists[i].offset) = list;
        known_keys += given != NULL;
        if (!list)
            return false;
    }
    json_t *input = NULL, *image = NULL, *array = NULL;
    json_int_t universe = UNIVERSE_NATIVE, tasks = 1;
    int flat = false;
    if (json_unpack((json_t *)json, "{s?o s?o s?o s?I s?I s?b}", "stdin", &input, "image", &image,
                    "array", &array, "universe", &universe, "tasks", &tasks, "flat", &flat) != 0)
        return false;
    known_keys += !!input + !!image + !!array + (universe != UNIVERSE_NATIVE) + (tasks != 1) + flat;
    recipe->stdin_source = bytes_from_json(input);
    recipe->image = bytes_from_json(image);
    recipe->universe = (enum universe)universe;
    recipe->flat = flat;
    recipe->column_count = g_strv_length(recipe->columns);
    return known_keys == json_object_size(json) && !input == !recipe->stdin_source &&
           !image == !recipe->image && universe >= 0 && universe < UNIVERSE_COUNT &&
           recipe->command[0] && read_numbering(array, tasks, recipe) &&
           recipe->column_count <= RECIPE_COLUMNS_MAX &&
           g_strv_length(recipe->cells) == recipe->column_count * recipe->task_count;
}

struct recipe *recipe_from_json(const json_t *json, GError **error) {
    struct recipe *recipe = g_new0(struct recipe, 1);
    if (read_recipe(json, recipe))
        return recipe;
    recipe_free(recipe);
    input_fail(error, "the job's package is malformed, or comes from a newer souk");
    return NULL;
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

bool recipe_inputs_vary(const struct recipe *recipe) {
    return template_list_varies(recipe, recipe->inputs) ||
           (recipe->stdin_source && template_varies(recipe, recipe->stdin_source));
}
