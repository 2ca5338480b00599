/* Shows a job without submitting it. */
#include "job/award.h"
#include "job/job.h"
#include "job/path.h"
#include "util/units.h"

#include <sys/stat.h>

enum { MISSING_SHOWN_MAX = 100 };

json_t *job_requirements_to_json(struct bytes requirements) {
    json_t *list = json_array();
    for (struct wire wire = wire_reader(requirements); !wire_complete(&wire);) {
        struct requirement wanted;
        wire_requirement(&wire, &wanted);
        if (wire.failed)
            break;
        json_array_append_new(list, strcmp(wanted.field, "require") == 0 && !wanted.negated
                                        ? json_string(wanted.value)
                                        : json_sprintf("%s%s=%s", wanted.field,
                                                       wanted.negated ? "!" : "", wanted.value));
    }
    return list;
}

struct missing_file_search {
    const char *folder;
    GHashTable *seen;
    json_t *missing;
};

static void look_for(struct missing_file_search *search, const char *source) {
    if (!source || path_is_url(source) || !g_hash_table_add(search->seen, g_strdup(source)))
        return;
    g_autofree char *path = *source == '/' || !search->folder
                                ? g_strdup(source)
                                : g_build_filename(search->folder, source, NULL);
    if (*path != '/' || lstat(path, &(struct stat){0}) != 0)
        json_array_append_new(search->missing, bytes_to_json(source));
}

/* A relative program that no input could hold. */
static void look_for_program(struct missing_file_search *search, const struct task *task) {
    g_autofree char *place = strchr(task->argv[0], '/') ? path_inside(task->argv[0]) : NULL;
    for (size_t i = 0; place && i < task->input_count; i++)
        if (g_str_has_prefix(place, task->inputs[i].place))
            return;
    if (place)
        look_for(search, task->argv[0]);
}

static json_t *missing_files(const struct job *job) {
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct missing_file_search search = {job->folder, seen, json_array()};
    uint32_t count = recipe_inputs_vary(job->recipe) ? job->recipe->task_count : 1;
    struct task task;
    for (uint32_t i = 0; i < count && json_array_size(search.missing) < MISSING_SHOWN_MAX &&
                         recipe_expand(job->recipe, i, &task, NULL);
         i++) {
        if (!*job->from) /* Or else another job may make it. */
            look_for_program(&search, &task);
        for (size_t j = 0; j < task.input_count; j++)
            look_for(&search, task.inputs[j].source);
        look_for(&search, task.standard_input.source);
        task_clear(&task);
    }
    look_for(&search, job->recipe->image);
    return search.missing;
}

static json_t *bytes_or_null(const char *bytes) {
    return bytes && *bytes ? bytes_to_json(bytes) : NULL;
}

static json_t *task_to_json(const struct recipe *recipe, uint32_t index) {
    struct task task;
    if (!recipe_expand(recipe, index, &task, NULL))
        return NULL;
    json_t *inputs = json_array();
    for (size_t i = 0; i < task.input_count; i++)
        json_array_append_new(inputs, bytes_to_json(task.inputs[i].source));
    json_t *json =
        json_pack("{sI so so so so so* so* so*}", "task", (json_int_t)task.number, "command",
                  strv_to_json(task.argv), "env", strv_to_json(task.env), "input", inputs, "output",
                  strv_to_json(task.outputs), "stdin", bytes_or_null(task.standard_input.source),
                  "stdout", bytes_or_null(task.stream_names[STREAM_OUT]), "stderr",
                  bytes_or_null(task.stream_names[STREAM_ERR]));
    task_clear(&task);
    return json;
}

static void set_stated(json_t *json, const char *key, uint64_t amount) {
    if (amount > 0)
        json_object_set_new(json, key, json_integer((json_int_t)amount));
}

json_t *job_preview(const struct job *job) {
    const struct terms *terms = &job->terms;
    const struct recipe *recipe = job->recipe;
    char date[UNITS_TEXT_SIZE];
    json_t *json = json_pack(
        "{si sI so* ss si so si si si sb so ss* so* so* ss* ss*}", "tasks", terms->task_count,
        "greatest_cost", (json_int_t)terms_budget(terms), "name", bytes_or_null(terms->name),
        "universe", job_universe_name(recipe->universe), "mac", terms->mac, "award",
        award_to_json(terms->award, terms->award_count), "reward", terms->reward, "retries",
        terms->retries, "cpus", terms->resources.cpus, "network", terms->network, "requirements",
        job_requirements_to_json(terms->requirements), "deadline",
        terms->deadline_wall_us ? units_format_date(terms->deadline_wall_us, date) : NULL, "folder",
        bytes_or_null(job->folder), "image", bytes_or_null(recipe->image), "keeper", job->keeper,
        "deliver", job->deliver);
    if (*job->after)
        json_object_set_new(json, "after", strv_to_json(job->after));
    if (*job->from)
        json_object_set_new(json, "from", strv_to_json(job->from));
    set_stated(json, "gpus", terms->resources.gpus);
    set_stated(json, "ram_bytes", terms->resources.ram_bytes);
    set_stated(json, "storage_bytes", terms->resources.storage_bytes);
    if (terms->time_limit_us > 0)
        json_object_set_new(json, "time_limit_s",
                            json_real((double)terms->time_limit_us / SECOND_US));
    json_object_set_new(json, "first_task", task_to_json(recipe, 0));
    if (recipe->task_count > 1)
        json_object_set_new(json, "last_task", task_to_json(recipe, recipe->task_count - 1));
    json_object_set_new(json, "missing", missing_files(job));
    return json;
}
