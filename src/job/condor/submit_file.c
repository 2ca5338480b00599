#include "job/condor/submit_file.h"

#include "job/condor/queue.h"
#include "job/condor/refusals.h"
#include "job/condor/tasks.h"
#include "job/text.h"
#include "market/call.h"

#include <inttypes.h>

#define NAME_CHARACTERS "+._" G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

struct reader {
    const char *folder;
    char *rest;
    unsigned lines_read, line; /* `line` is where the current statement starts. */
    struct macros macros;
    GPtrArray *doubtful; /* The names among them that could be refused. */
    struct tasks *tasks;
    json_t *job; /* Set at once by a file that is just an array. */
    char *batch_name;
};

/* The next line that is neither blank nor a comment, trimmed; NULL at the end. */
static char *take_line(struct reader *reader) {
    for (char *line; (line = text_take_line(&reader->rest));) {
        reader->lines_read++;
        if (*g_strstrip(line) && *line != '#')
            return line;
    }
    return NULL;
}

/* The same, joined to the lines that a final backslash continues it with. Free with g_free. */
static char *take_statement(struct reader *reader) {
    char *line = take_line(reader);
    if (!line)
        return NULL;
    reader->line = reader->lines_read;
    GString *statement = g_string_new(line);
    while (statement->len > 0 && statement->str[statement->len - 1] == '\\') {
        g_string_truncate(statement, statement->len - 1);
        do {
            line = text_take_line(&reader->rest);
            reader->lines_read++;
        } while (line && *g_strstrip(line) == '#');
        g_string_append(statement, line ? line : "");
    }
    return g_string_free(statement, false);
}

/* Other names that HTCondor gives to the same commands. */
static const char *usual_name(const char *name) {
    static const char *const names[][2] = {
        {"args", "arguments"},
        {"env", "environment"},
        {"stdin", "input"},
        {"stdout", "output"},
        {"stderr", "error"},
        {"cmd", "executable"},
        {"iwd", "initialdir"},
        {"initial_dir", "initialdir"},
        {"RequestCpus", "request_cpus"},
        {"RequestMemory", "request_memory"},
        {"RequestDisk", "request_disk"},
        {"RequestGpus", "request_gpus"},
        {"JobBatchName", "batch_name"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_ascii_strcasecmp(names[i][0], name) == 0)
            return names[i][1];
    return NULL;
}

static void define(struct reader *reader, const char *name, const char *value) {
    g_autofree char *attribute =
        g_ascii_strncasecmp(name, "MY.", 3) == 0 ? g_strconcat("+", name + 3, NULL) : NULL;
    const char *defined = attribute ? attribute : name;
    if (!macros_find(&reader->macros, defined) && refusals_may_apply(defined))
        g_ptr_array_add(reader->doubtful, g_strdup(defined));
    macros_define(&reader->macros, defined, value, reader->line);
    /* `args` may just as well be a macro that `arguments` refers to. */
    const char *usual = usual_name(name);
    if (usual && !macros_find(&reader->macros, usual)) {
        g_autofree char *reference = g_strconcat("$(", name, ")", NULL);
        macros_define(&reader->macros, usual, reference, reader->line);
    }
}

static void define_number(struct reader *reader, const char *name, int64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    macros_define(&reader->macros, name, text, reader->line);
}

/* A file's only `queue N` costs the same for any N, if its tasks differ only by their number. */
static json_t *read_as_array(struct reader *reader, const struct queue *queue) {
    if (queue->names[0] || queue->count == 0 || tasks_count(reader->tasks) > 0)
        return NULL;
    g_autofree char *rest = g_strdup(reader->rest);
    if (take_line(&(struct reader){.rest = rest}))
        return NULL;
    macros_define(&reader->macros, "Process", TASK_NUMBER_MARK, reader->line);
    macros_define(&reader->macros, "Step", TASK_NUMBER_MARK, reader->line);
    define_number(reader, "ItemIndex", 0);
    struct tasks *one = tasks_new(reader->folder);
    json_t *job = tasks_add(one, &reader->macros, queue->names, queue->names, NULL)
                      ? tasks_to_array_job(one, queue->count)
                      : NULL;
    tasks_free(one);
    return job;
}

static bool add_item(struct reader *reader, const struct queue *queue, guint index,
                     GError **error) {
    g_auto(GStrv) values = queue_split_item(queue, queue->items->pdata[index]);
    for (size_t i = 0; values[i]; i++)
        define(reader, queue->names[i], values[i]);
    define_number(reader, "ItemIndex", index);
    for (int64_t step = 0; step < queue->count; step++) {
        define_number(reader, "Step", step);
        define_number(reader, "Process", (int64_t)tasks_count(reader->tasks));
        if (!tasks_add(reader->tasks, &reader->macros, queue->names, values, error))
            return false;
    }
    for (size_t i = 0; values[i]; i++)
        macros_define(&reader->macros, queue->names[i], "", reader->line);
    return true;
}

static bool parse_queue(struct reader *reader, const char *written, struct queue *queue,
                        GError **error) {
    g_autofree char *head = macros_expand(&reader->macros, written, error);
    if (!head)
        return false;
    g_autoptr(GString) text = g_string_new(head);
    bool open = strchr(head, '(') && !strchr(strrchr(head, '('), ')');
    for (const char *line; open && (line = take_line(reader)); open = *line != ')')
        g_string_append(g_string_append_c(text, '\n'), line);
    if (!queue_read(text->str, reader->folder, queue, error))
        return false;
    return (double)queue->count * queue->items->len + (double)tasks_count(reader->tasks) <=
               JOB_TASKS_MAX ||
           input_fail(error, "a job has at most %d tasks; split it", JOB_TASKS_MAX);
}

static bool read_queue(struct reader *reader, const char *written, GError **error) {
    struct queue queue = {0};
    bool good = parse_queue(reader, written, &queue, error);
    if (!good)
        g_prefix_error(error, "%s:%u: queue: ", reader->macros.file, reader->line);
    good = good && refusals_check(&reader->macros, reader->doubtful, error);
    if (good && !reader->batch_name)
        reader->batch_name = macros_value(&reader->macros, "batch_name", NULL);
    if (good)
        reader->job = read_as_array(reader, &queue);
    for (guint i = 0; good && !reader->job && i < queue.items->len; i++)
        good = add_item(reader, &queue, i, error);
    queue_clear(&queue);
    return good;
}

static bool read_statement(struct reader *reader, const char *statement, GError **error) {
    if (strstr(statement, "\u00a0"))
        return input_fail(error,
                          "%s:%u: this line has a no-break space, as text pasted from a web "
                          "page may; type a plain one in its place",
                          reader->macros.file, reader->line);
    size_t length = strspn(statement, NAME_CHARACTERS);
    g_autofree char *name = g_strndup(statement, length);
    const char *rest = statement + length + strspn(statement + length, " \t");
    if (length > 0 && *rest == '=') {
        define(reader, name, rest + 1 + strspn(rest + 1, " \t"));
        return true;
    }
    if (g_ascii_strcasecmp(name, "queue") == 0)
        return read_queue(reader, rest, error);
    g_autofree char *word = g_ascii_strdown(name, -1);
    if (*rest == '@' ||
        g_strv_contains((const char *[]){"if", "else", "elif", "include", "use", NULL}, word))
        return input_fail(error, "%s:%u: '%s' is not supported; write out the lines that apply",
                          reader->macros.file, reader->line, *rest == '@' ? "@=" : name);
    return input_fail(error,
                      "%s:%u: '%.60s' is neither NAME = VALUE nor queue, and the file is not JSON; "
                      "to run a program, put -- before it",
                      reader->macros.file, reader->line, statement);
}

static json_t *read_statements(struct reader *reader, GError **error) {
    /* Jobs have no numbers here. Like a cluster's, this one differs between submissions. */
    define_number(reader, "Cluster", g_get_real_time() / MILLISECOND_US % INT32_MAX);
    macros_define(&reader->macros, "ClusterId", "$(Cluster)", 0);
    macros_define(&reader->macros, "ProcId", "$(Process)", 0);
    macros_define(&reader->macros, "Row", "$(ItemIndex)", 0);
    macros_define(&reader->macros, "SUBMIT_FILE", reader->macros.file, 0);
    while (!reader->job) {
        g_autofree char *statement = take_statement(reader);
        if (!statement)
            break;
        if (!read_statement(reader, statement, error))
            return NULL;
    }
    if (!reader->job && tasks_count(reader->tasks) == 0) {
        input_fail(error, "%s queues no tasks; it needs a queue statement with at least one item",
                   reader->macros.file);
        return NULL;
    }
    json_t *job = reader->job ? reader->job : tasks_to_job(reader->tasks);
    if (reader->batch_name && *reader->batch_name)
        json_object_set_new(job, "name",
                            bytes_to_json(g_strstrip(g_strdelimit(reader->batch_name, "\"", ' '))));
    return job;
}

json_t *submit_file_read(const char *name, const char *text, const char *folder, GError **error) {
    g_autofree char *lines = g_strdup(text);
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new_with_free_func(g_free);
    struct reader reader = {
        .folder = folder, .rest = lines, .doubtful = doubtful, .tasks = tasks_new(folder)};
    macros_init(&reader.macros, name);
    json_t *job = read_statements(&reader, error);
    macros_clear(&reader.macros);
    tasks_free(reader.tasks);
    g_free(reader.batch_name);
    return job;
}
