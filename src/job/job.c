#include "job/job.h"

#include "job/award.h"
#include "job/field_values.h"
#include "job/image.h"
#include "job/job_file.h"
#include "job/launch.h"
#include "job/path.h"
#include "job/software.h"
#include "job/sweep.h"
#include "job/template.h"
#include "util/units.h"

#include <signal.h>
#include <sys/utsname.h>

#define DEFAULT_GRACE_US (5 * SECOND_US)
#define CHECKPOINT_GRACE_US (30 * SECOND_US)
#define DEFAULT_CHECKPOINT_EVERY_US (10 * MINUTE_US)

static const char *const universe_names[UNIVERSE_COUNT] = {"native", "java", "python"};

struct job_builder {
    const struct vocabulary *vocabulary;
    json_t *fields;
    int64_t now_wall_us;
    struct job *job;
    struct recipe *recipe;
    struct terms *terms;
};

static const json_t *value_of(const struct job_builder *builder, const char *name) {
    return json_object_get(builder->fields, name);
}

static const char *text_of(const struct job_builder *builder, const char *name) {
    return json_string_value(value_of(builder, name));
}

static double number_of(const struct job_builder *builder, const char *name) {
    return field_values_number(builder->fields, builder->vocabulary, name);
}

static bool imply(struct job_builder *builder, const char *name, const char *value,
                  GError **error) {
    return field_values_add(builder->fields, builder->vocabulary,
                            vocabulary_field(builder->vocabulary, name), value, error);
}

static bool take_folder(struct job_builder *builder, GError **error) {
    const char *folder = builder->job->folder = bytes_from_json(value_of(builder, "folder"));
    return !folder || *folder == '/' ||
           input_fail(error, "'%.200s' is not an absolute path", folder);
}

static bool take_array(struct job_builder *builder, GError **error) {
    const char *array = text_of(builder, "array");
    if (array && (value_of(builder, "each") || value_of(builder, "values")))
        return input_fail(error, "a job has an array or values (each), not both; drop one");
    uint32_t limit = 0;
    if (array && !sweep_read_array(builder->recipe, array, &limit, error))
        return false;
    /* So that the option --max-running replaces what a file's array says. */
    if (builder->job->controls.max_running == 0)
        builder->job->controls.max_running = limit;
    return true;
}

static bool take_values(struct job_builder *builder, GError **error) {
    const json_t *values = value_of(builder, "values");
    return !values || sweep_read_values(builder->recipe, values, error);
}

static bool take_each(struct job_builder *builder, GError **error) {
    const char *each = text_of(builder, "each");
    if (each && strcmp(each, "-") == 0)
        return input_fail(error, "each: only the command line can read standard input");
    return job_file_resolve_each(builder->fields, error);
}

/* Its recipe stands for every task that it may get. */
static bool take_open(struct job_builder *builder, GError **error) {
    static const char *const others[] = {"array", "each", "values", "steps", "stdin", "reuse"};
    if (!builder->terms->open)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (value_of(builder, others[i]) && !json_is_false(value_of(builder, others[i])))
            return input_fail(error,
                              "an open job gets its tasks and their standard input later, so it "
                              "cannot have \"%s\"; drop one of the two",
                              others[i]);
    builder->recipe->task_count = OPEN_TASKS_MAX;
    return true;
}

static bool take_env(struct job_builder *builder, GError **error) {
    char **env = builder->recipe->env = job_file_list(value_of(builder, "env"));
    if (!env)
        return input_fail(error, "give variables as {\"NAME\": \"value\"} or [\"NAME=value\"]");
    /* The last value of a name wins, as in a shell. */
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char **end = env;
    for (char **next = env; *next; next++) {
        char *variable = g_steal_pointer(next);
        char *name = g_strndup(variable, strcspn(variable, "="));
        char **place = g_hash_table_lookup(places, name);
        place = place ? place : end++;
        g_hash_table_insert(places, name, place);
        g_free(*place);
        *place = variable;
    }
    return true;
}

static bool take_image(struct job_builder *builder, GError **error) {
    builder->recipe->image = bytes_from_json(value_of(builder, "image"));
    return !builder->recipe->image || image_check_name(builder->recipe->image, error);
}

static bool take_software(struct job_builder *builder, GError **error) {
    return software_prepare(builder->recipe, builder->job->folder, error);
}

static bool take_command(struct job_builder *builder, GError **error) {
    struct recipe *recipe = builder->recipe;
    bool through_shell;
    recipe->command = launch_read_command(value_of(builder, "command"), &through_shell, error);
    if (!recipe->command)
        return false;
    if (through_shell && recipe->column_count > 0 && template_list_varies(recipe, recipe->command))
        return input_fail(error,
                          "this line needs a shell, which would run the tasks' values as "
                          "code; write sh -c '... \"$1\"' sh {}, with each value after that sh");
    if (through_shell)
        launch_send_script(recipe, builder->job->folder, recipe->command);
    struct template_filler filler = template_filler_for(recipe, 0);
    g_auto(GStrv) first = template_fill_list(&filler, (char *[]){recipe->command[0], NULL}, NULL);
    if (first && *first)
        text_assign(builder->terms->executable, CALL_TEXT_SIZE, path_last_name(*first));
    return true;
}

static bool take_universe(struct job_builder *builder, GError **error) {
    struct recipe *recipe = builder->recipe;
    const char *name = text_of(builder, "universe");
    if (!name)
        recipe->universe = launch_guess_universe(recipe, builder->job->folder);
    /* An extension's universe is run as the built-in one that it is a kind of. */
    for (enum universe known = 0; name && known < UNIVERSE_COUNT; known++)
        if (term_is_a(vocabulary_term(builder->vocabulary, name),
                      vocabulary_term(builder->vocabulary, universe_names[known])))
            recipe->universe = known;
    name = name ? name : universe_names[recipe->universe];
    /* An image or software brings its own runtime. */
    return recipe->image || *recipe->software || strcmp(name, "native") == 0 ||
           imply(builder, "runtime", name, error);
}

static bool take_program(struct job_builder *builder, GError **error) {
    const char *arch;
    return launch_prepare(builder->recipe, builder->job->folder, &arch, error) &&
           (!arch || value_of(builder, "arch") || imply(builder, "arch", arch, error));
}

/* Only a sandbox can mount an image or software. Both are taken to be for this machine's
 * architecture. */
static bool take_tree_needs(struct job_builder *builder, GError **error) {
    if (!builder->recipe->image && !*builder->recipe->software)
        return true;
    struct utsname own;
    return imply(builder, "sandboxed", "true", error) &&
           (value_of(builder, "arch") || uname(&own) != 0 ||
            !vocabulary_term(builder->vocabulary, own.machine) ||
            imply(builder, "arch", own.machine, error));
}

static bool take_validator(struct job_builder *builder, GError **error) {
    const json_t *given = value_of(builder, "validate");
    builder->recipe->validator =
        given ? launch_read_command(given, &(bool){false}, error) : g_new0(char *, 1);
    return builder->recipe->validator &&
           (!given || launch_prepare_validator(builder->recipe, builder->job->folder, error));
}

static bool take_on_done(struct job_builder *builder, GError **error) {
    const json_t *given = value_of(builder, "on_done");
    builder->job->on_done =
        given ? launch_read_command(given, &(bool){false}, error) : g_new0(char *, 1);
    return builder->job->on_done != NULL;
}

static bool take_award(struct job_builder *builder, GError **error) {
    const char *text = text_of(builder, "award");
    return award_from_text(text ? text : vocabulary_field(builder->vocabulary, "award")->fallback,
                           &builder->terms->award, &builder->terms->award_count, error);
}

static bool take_mac(struct job_builder *builder, GError **error) {
    struct terms *terms = builder->terms;
    if (json_is_number(value_of(builder, "mac")))
        terms->mac = (uint32_t)number_of(builder, "mac");
    else
        terms_set_auto_mac(terms);
    return terms->mac >= terms->award_count ||
           input_fail(error, "%u is too few for the award %s; raise it to %u or leave it out",
                      terms->mac, text_of(builder, "award"), terms->award_count);
}

/* A program that says when its checkpoint is ready may have no sound one at other times. */
static bool take_checkpoints(struct job_builder *builder, GError **error) {
    struct checkpoint_rules *rules = &builder->recipe->checkpoint_rules;
    bool has_interval = value_of(builder, "checkpoint_every") != NULL;
    rules->exit_status = (uint8_t)number_of(builder, "checkpoint_exit");
    builder->terms->checkpoints = builder->recipe->checkpoints[0] != NULL;
    if (!builder->terms->checkpoints)
        return (!has_interval && rules->exit_status == 0) ||
               input_fail(error, "name the files to save, since the job says when to save them");
    if (has_interval)
        rules->every_us = units_round_us(number_of(builder, "checkpoint_every") * SECOND_US);
    else if (rules->exit_status == 0)
        rules->every_us = DEFAULT_CHECKPOINT_EVERY_US;
    return true;
}

static bool take_worker(struct job_builder *builder, GError **error) {
    const struct recipe *recipe = builder->recipe;
    builder->terms->worker = recipe->worker;
    if (!recipe->worker)
        return true;
    if (recipe->checkpoints[0])
        return input_fail(error, "a worker's tasks cannot have checkpoints; drop one of the two");
    return !(template_list_varies(recipe, recipe->command) ||
             template_list_varies(recipe, recipe->env)) ||
           input_fail(error, "one command serves many tasks, so it and its variables cannot have "
                             "{}; each request brings the task's number and values");
}

/* Comes after the checkpoints. */
static bool take_stopping(struct job_builder *builder, GError **error) {
    struct terms *terms = builder->terms;
    terms->grace_us = value_of(builder, "grace")
                          ? units_round_us(number_of(builder, "grace") * SECOND_US)
                      : terms->checkpoints ? CHECKPOINT_GRACE_US
                                           : DEFAULT_GRACE_US;
    const char *text = text_of(builder, "stop_signal");
    if (!text)
        return true;
    const char *name = g_ascii_strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    guint64 number = 0;
    g_ascii_string_to_unsigned(text, 10, 1, STOP_SIGNAL_MAX, &number, NULL);
    for (int signal = 1; signal <= STOP_SIGNAL_MAX; signal++)
        if (sigabbrev_np(signal) && g_ascii_strcasecmp(name, sigabbrev_np(signal)) == 0)
            number = signal;
    terms->stop_signal = (uint8_t)number;
    return (number != 0 && number != SIGSTOP) ||
           input_fail(error, "'%.60s' is not a signal that can stop a run, such as INT or USR1",
                      text);
}

static bool take_deadline(struct job_builder *builder, GError **error) {
    const char *text = text_of(builder, "deadline");
    return !text || units_parse_deadline(text, builder->now_wall_us,
                                         &builder->terms->deadline_wall_us, error);
}

static bool take_email(struct job_builder *builder, GError **error) {
    const char *email = text_of(builder, "email");
    if (email && (!strchr(email, '@') || strlen(email) >= CALL_TEXT_SIZE))
        return input_fail(error, "'%.80s' is not an address of up to %d bytes", email,
                          CALL_TEXT_SIZE - 1);
    text_assign(builder->terms->email, CALL_TEXT_SIZE, email ? email : "");
    return true;
}

static bool take_sellers(struct job_builder *builder, GError **error) {
    return !*builder->job->allowed_sellers || !*builder->job->banned_sellers ||
           input_fail(error, "all but the allowed sellers are banned already; give only one list");
}

static void write_requirement(struct wire *wire, const char *field, const json_t *value,
                              bool negated) {
    if (json_is_false(value))
        return;
    struct requirement requirement = {.negated = negated};
    g_autofree char *text = scalar_to_text(value);
    text_assign(requirement.field, sizeof requirement.field, field);
    text_assign(requirement.value, sizeof requirement.value, text);
    wire_requirement(wire, &requirement);
}

/* They are written in the ontology's order, so that jobs with the same needs have the same bytes,
 * and sellers treat them as one kind. */
static bool take_requirements(struct job_builder *builder, GError **error) {
    struct wire wire = wire_writer(builder->job->requirements, REQUIREMENTS_BYTES_MAX);
    for (guint i = 0; i < builder->vocabulary->fields->len; i++) {
        const struct field *field = builder->vocabulary->fields->pdata[i];
        const json_t *given = field->of_machine ? value_of(builder, field->name) : NULL;
        if (given && !field->many)
            write_requirement(&wire, field->name, given, false);
        for (size_t j = 0; j < json_array_size(given); j++)
            write_requirement(&wire, field->name, json_array_get(given, j), false);
    }
    size_t index;
    const json_t *pair;
    json_array_foreach(value_of(builder, FIELD_VALUES_EXCLUSIONS), index, pair) {
        write_requirement(&wire, json_string_value(json_array_get(pair, 0)),
                          json_array_get(pair, 1), true);
    }
    if (builder->recipe->worker)
        wire_requirement(&wire, &(struct requirement){REQUIREMENT_FEATURE, "worker", false});
    builder->terms->requirements = wire_so_far(&wire);
    return wire_complete(&wire) ||
           input_fail(error, "the requirements take over %d bytes; ask for fewer, or use an image",
                      REQUIREMENTS_BYTES_MAX);
}

static bool check_places(const struct task *task, const char *folder, GError **error) {
    if (task->input_count < 2)
        return true;
    g_autoptr(GHashTable) sources = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < task->input_count; i++) {
        const struct task_input *input = &task->inputs[i];
        const char *other = g_hash_table_lookup(sources, input->place);
        g_hash_table_insert(sources, input->place, input->source);
        if (!other || strcmp(input->place, ".") == 0)
            continue;
        g_autofree char *first = g_canonicalize_filename(other, folder);
        g_autofree char *second = g_canonicalize_filename(input->source, folder);
        if (strcmp(first, second) != 0)
            return input_fail(error, "input: %s and %s would both be %s; rename one", other,
                              input->source, input->place);
    }
    return true;
}

/* An array's numbers cannot make a task invalid, so one task is checked. Values can, so each is. */
static bool check_tasks(struct job_builder *builder, GError **error) {
    const struct recipe *recipe = builder->recipe;
    const char *folder = builder->job->folder ? builder->job->folder : "/";
    bool each_matters =
        recipe->column_count > 0 &&
        (recipe->worker || recipe_inputs_vary(recipe) || recipe_names_streams(recipe) ||
         template_list_varies(recipe, recipe->outputs) ||
         template_list_varies(recipe, recipe->temporaries) ||
         template_list_varies(recipe, recipe->checkpoints));
    for (uint32_t i = 0; i < (each_matters ? recipe->task_count : 1); i++) {
        struct task task;
        bool good = recipe_expand(recipe, i, &task, error) && check_places(&task, folder, error);
        task_clear(&task);
        if (!good)
            return false;
    }
    return true;
}

static bool check_texts(struct job_builder *builder, GError **error) {
    const struct recipe *recipe = builder->recipe;
    char **lists[] = {recipe->command,
                      recipe->env,
                      recipe->inputs,
                      recipe->outputs,
                      recipe->temporaries,
                      recipe->checkpoints,
                      (char *[]){recipe->stdin_source, NULL},
                      (char *[]){recipe->stream_names[STREAM_OUT], NULL},
                      (char *[]){recipe->stream_names[STREAM_ERR], NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        if (g_strv_length(lists[i]) > RECIPE_LIST_ITEMS_MAX)
            return input_fail(error, "a job has at most %d arguments or files; send a folder",
                              RECIPE_LIST_ITEMS_MAX);
        for (char **text = lists[i]; recipe->column_count > 0 && *text; text++)
            if (!template_check_spelling(recipe, *text, error))
                return false;
    }
    return true;
}

/* Copies the fields that need no check beyond the vocabulary's. */
static void take_plain_values(struct job_builder *builder) {
    struct job *job = builder->job;
    *job->recipe = (struct recipe){
        .inputs = field_values_list(builder->fields, "input"),
        .outputs = field_values_list(builder->fields, "output"),
        .temporaries = field_values_list(builder->fields, "temporary"),
        .checkpoints = field_values_list(builder->fields, "checkpoint"),
        .software = field_values_list(builder->fields, "software"),
        .shares = field_values_list(builder->fields, "require"),
        .stdin_source = bytes_from_json(value_of(builder, "stdin")),
        .stream_names = {bytes_from_json(value_of(builder, "stdout")),
                         bytes_from_json(value_of(builder, "stderr"))},
        .flat = json_is_true(value_of(builder, "flat")),
        .worker = json_is_true(value_of(builder, "worker")),
        .task_count = 1,
        .first = 1,
        .step = 1,
        .columns = g_new0(char *, 1),
        .cells = g_new0(char *, 1),
    };
    job->terms = (struct terms){
        .reward = (uint32_t)number_of(builder, "reward"),
        .retries = (uint32_t)number_of(builder, "retries"),
        .time_limit_us = units_round_us(number_of(builder, "time_limit") * SECOND_US),
        .estimate_us = units_round_us(number_of(builder, "estimate") * SECOND_US),
        .open = json_is_true(value_of(builder, "open")),
        .network = json_is_true(value_of(builder, "network")),
        .resources = {.cpus = (uint32_t)number_of(builder, "cpus"),
                      .gpus = (uint32_t)number_of(builder, "gpus"),
                      .ram_bytes = (uint64_t)number_of(builder, "ram"),
                      .storage_bytes = (uint64_t)number_of(builder, "storage")},
    };
    job->controls = (struct queue_controls){
        .held = json_is_true(value_of(builder, "hold")),
        .priority = (int32_t)number_of(builder, "priority"),
        .max_running = (uint32_t)number_of(builder, "max_running"),
    };
    /* A workflow's steps inherit a group, and the limit is then that group's. */
    if (value_of(builder, "steps") && value_of(builder, "group"))
        job->controls.max_running = 0;
    job->reuse = json_is_true(value_of(builder, "reuse"));
    job->keeper = g_strdup(text_of(builder, "keeper"));
    job->standbys = field_values_list(builder->fields, "standby");
    job->deliver = g_strdup(text_of(builder, "deliver"));
    job->allowed_sellers = field_values_list(builder->fields, "allow_seller");
    job->banned_sellers = field_values_list(builder->fields, "ban_seller");
    job->after = field_values_list(builder->fields, "after");
    job->from = field_values_list(builder->fields, "from");
    if (value_of(builder, "name"))
        text_assign(job->terms.name, CALL_TEXT_SIZE, text_of(builder, "name"));
    g_autofree char *host = NULL;
    if (job->deliver &&
        g_uri_split_network(job->deliver, G_URI_FLAGS_ENCODED, NULL, &host, NULL, NULL))
        text_assign(job->terms.destination, CALL_TEXT_SIZE, host);
}

static const struct {
    const char *key; /* NULL if the stage names the key itself. */
    bool (*take)(struct job_builder *builder, GError **error);
    bool job_wide;
} stages[] = {
    {"folder", take_folder, true},
    {"open", take_open, true},
    {"array", take_array, false},
    {NULL, take_each, true},
    {"values", take_values, false},
    {"env", take_env, false},
    {"image", take_image, false},
    {"software", take_software, false},
    {"command", take_command, false},
    {"universe", take_universe, false},
    {"command", take_program, false},
    {NULL, take_tree_needs, false},
    {"validate", take_validator, false},
    {"checkpoint", take_checkpoints, false},
    {"worker", take_worker, false},
    {"stop_signal", take_stopping, false},
    {"award", take_award, false},
    {"mac", take_mac, false},
    {"deadline", take_deadline, true},
    {"email", take_email, true},
    {"on_done", take_on_done, true},
    {"ban_seller", take_sellers, true},
    {"require", take_requirements, false},
    {NULL, check_tasks, false},
    {NULL, check_texts, false},
};

struct job *job_from_fields(const struct vocabulary *vocabulary, json_t *fields,
                            int64_t now_wall_us, GError **error) {
    bool is_workflow = json_object_get(fields, "steps") != NULL;
    struct job *job = g_new0(struct job, 1);
    job->recipe = recipe_new();
    job->vocabulary = vocabulary;
    struct job_builder builder = {vocabulary, fields, now_wall_us, job, job->recipe, &job->terms};
    take_plain_values(&builder);
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        if ((is_workflow && !stages[i].job_wide) || stages[i].take(&builder, error))
            continue;
        if (stages[i].key)
            g_prefix_error(error, "%s: ", stages[i].key);
        job_free(job);
        return NULL;
    }
    job->terms.task_count = job->terms.open ? 0 : job->recipe->task_count;
    return job;
}

void job_free(struct job *job) {
    if (!job)
        return;
    recipe_unref(job->recipe);
    g_free(job->folder);
    g_free(job->keeper);
    g_strfreev(job->standbys);
    g_free(job->deliver);
    g_strfreev(job->allowed_sellers);
    g_strfreev(job->banned_sellers);
    g_strfreev(job->on_done);
    g_strfreev(job->after);
    g_strfreev(job->from);
    g_clear_pointer(&job->disk_sources, g_hash_table_unref);
    g_clear_pointer(&job->step_parents, g_ptr_array_unref);
    g_free(job);
}

const char *job_universe_name(enum universe universe) {
    return universe_names[universe];
}
