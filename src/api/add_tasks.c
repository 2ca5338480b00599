/* Adding tasks to an open job, cancelling some of them, and closing it. */
#include "api/job_view.h"
#include "api/routes.h"
#include "api/values.h"
#include "daemon/adding_order.h"
#include "files/added_files.h"
#include "files/package/tree.h"
#include "store/additions.h"
#include "store/jobs.h"
#include "util/json_file.h"

/* A file's content as the request gives it, once for all the tasks that have it. */
struct posted_file {
    enum { POSTED_PATH, POSTED_STDIN, POSTED_STORED } kind;
    struct bytes given;     /* The path with a NUL after it, or the standard input. */
    struct added_file file; /* Without its path. */
};

struct file_use {
    const char *place;
    const struct posted_file *content;
};

struct posted_tasks {
    GArray *tasks, *cancelled, *released, *held;
    bool holds;
    GArray *uses;             /* Task after task. */
    struct added_file *files; /* One for each of those. */
    GPtrArray *contents;      /* Of struct posted_file. */
    GHashTable *by_path;      /* Those of them that are POSTED_PATH. */
    GPtrArray *texts;         /* What the above point to. */
    struct added_files *copies;
    struct adding_order order;
};

static void free_posted(void *state) {
    struct posted_tasks *posted = state;
    added_files_free(posted->copies);
    g_array_unref(posted->tasks);
    g_array_unref(posted->cancelled);
    g_array_unref(posted->released);
    g_array_unref(posted->held);
    g_array_unref(posted->uses);
    g_free(posted->files);
    g_ptr_array_unref(posted->contents);
    g_hash_table_unref(posted->by_path);
    g_ptr_array_unref(posted->texts);
    g_free(posted);
}

/* Reading the body. */

static bool check_keys(const json_t *object, const char *const *known, GError **error) {
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        if (g_strv_contains(known, key))
            continue;
        g_autofree char *list = g_strjoinv(", ", (char **)known);
        return input_fail(error, "%.60s: there is no such key; there are %s", key, list);
    }
    return true;
}

static struct posted_file *add_content(struct posted_tasks *posted, struct posted_file content) {
    g_ptr_array_add(posted->contents, g_memdup2(&content, sizeof content));
    return posted->contents->pdata[posted->contents->len - 1];
}

static json_t *stored_file_json(const struct added_file *file) {
    return json_pack("{so sI sb}", "sha256", id_json(&file->blob.id), "bytes",
                     (json_int_t)file->blob.size, "executable", file->executable);
}

static bool read_stored_file(const json_t *json, struct added_file *file) {
    const char *hash;
    json_int_t size;
    int executable;
    if (json_unpack((json_t *)json, "{ss sI sb !}", "sha256", &hash, "bytes", &size, "executable",
                    &executable) != 0)
        return false;
    *file = (struct added_file){.blob.size = (uint64_t)size, .executable = executable};
    return id_from_text(hash, &file->blob.id);
}

/* NULL if it is neither an absolute path nor what stored_file_json writes. */
static const struct posted_file *read_content(struct posted_tasks *posted, const json_t *json) {
    struct posted_file stored = {.kind = POSTED_STORED};
    if (read_stored_file(json, &stored.file))
        return add_content(posted, stored);
    g_autofree char *path = bytes_from_json(json);
    if (!path || *path != '/')
        return NULL;
    struct posted_file *content = g_hash_table_lookup(posted->by_path, path);
    if (!content) {
        content = add_content(
            posted, (struct posted_file){POSTED_PATH, {(uint8_t *)path, strlen(path)}, {0}});
        g_hash_table_insert(posted->by_path, g_steal_pointer(&path), content);
    }
    return content;
}

static bool read_files(struct posted_tasks *posted, const json_t *files, GError **error) {
    size_t paths_bytes = 1; /* A long standard input counts as a file with no path. */
    const char *place;
    const json_t *value;
    if (files && !json_is_object(files))
        return input_fail(error, "files: give an object, such as {\"data.csv\": \"/home/a.csv\"}");
    json_object_foreach((json_t *)files, place, value) {
        struct file_use use = {place, read_content(posted, value)};
        if (!*place || !path_is_plain(place))
            return input_fail(error, "files: '%.200s' is not a path inside the task's folder",
                              place);
        if (!use.content)
            return input_fail(error,
                              "files: %.200s: give an absolute path, or a file from an earlier "
                              "answer",
                              place);
        paths_bytes += strlen(place) + 1;
        g_array_append_val(posted->uses, use);
    }
    return (json_object_size(files) < ADDED_FILES_MAX && paths_bytes <= ADDED_PATHS_BYTES_MAX) ||
           input_fail(error,
                      "files: a task has at most %d, whose names take up to %d bytes; put them in "
                      "an archive",
                      ADDED_FILES_MAX - 1, ADDED_PATHS_BYTES_MAX - ADDED_FILES_MAX);
}

static bool read_task(struct posted_tasks *posted, const json_t *json, GError **error) {
    if (!json_is_object(json))
        return input_fail(error, "give an object, such as {\"stdin\": \"text\"}");
    guint first_use = posted->uses->len;
    if (!check_keys(json, (const char *[]){"stdin", "files", NULL}, error) ||
        !read_files(posted, json_object_get(json, "files"), error))
        return false;
    struct added_task task = {0};
    const json_t *given = json_object_get(json, "stdin");
    char *input = given ? data_from_json(given, &task.standard_input.size) : NULL;
    if (given && !input)
        return input_fail(error, "stdin: give a text, or {\"base64\": \"...\"}");
    g_ptr_array_add(posted->texts, input);
    task.standard_input.data = (uint8_t *)input;
    posted->order.new_bytes += task.standard_input.size;
    if (task.standard_input.size > ADDED_STDIN_BYTES_MAX) {
        struct file_use use = {
            "", add_content(posted, (struct posted_file){POSTED_STDIN, task.standard_input, {0}})};
        g_array_append_val(posted->uses, use);
        task.standard_input = (struct bytes){0};
    }
    task.file_count = posted->uses->len - first_use;
    g_array_append_val(posted->tasks, task);
    return true;
}

static bool read_tasks(struct posted_tasks *posted, const json_t *tasks, GError **error) {
    if (tasks && !json_is_array(tasks))
        return input_fail(error, "tasks: give a list");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (!read_task(posted, json_array_get(tasks, i), error)) {
            g_prefix_error(error, "tasks: item %zu: ", i + 1);
            return false;
        }
    }
    return true;
}

/* `number` may be one more than the job can have. */
static bool read_index(const json_t *number, const char *key, uint32_t *index, GError **error) {
    json_int_t value = json_integer_value(number);
    *index = (uint32_t)(value - 1);
    return (value >= 1 && value <= OPEN_TASKS_MAX + 1) ||
           input_fail(error, "%s: a task's number is a whole number from 1 to %d", key,
                      OPEN_TASKS_MAX);
}

static bool read_cancelled(struct posted_tasks *posted, const json_t *numbers, GError **error) {
    if (numbers && !json_is_array(numbers))
        return input_fail(error, "cancel: give a list of tasks' numbers");
    g_array_set_size(posted->cancelled, json_array_size(numbers));
    for (size_t i = 0; i < json_array_size(numbers); i++)
        if (!read_index(json_array_get(numbers, i), "cancel",
                        &g_array_index(posted->cancelled, uint32_t, i), error))
            return false;
    return true;
}

static bool read_released(struct posted_tasks *posted, const json_t *files, GError **error) {
    struct added_file file;
    size_t count = 0;
    for (; read_stored_file(json_array_get(files, count), &file); count++)
        g_array_append_val(posted->released, file.blob);
    return !files || (json_is_array(files) && count == json_array_size(files)) ||
           input_fail(error, "release: give a list of files from earlier answers");
}

static bool read_flag(const json_t *body, const char *key, bool *flag, GError **error) {
    const json_t *value = json_object_get(body, key);
    *flag = json_is_true(value);
    return !value || json_is_boolean(value) || input_fail(error, "%s: give true or false", key);
}

static void read_body(struct exchange *exchange) {
    static const char *const keys[] = {"first",  "release", "tasks", "hold",
                                       "cancel", "close",   NULL};
    struct posted_tasks *posted = exchange->state;
    const json_t *body = exchange->body, *first = json_object_get(body, "first");
    GError **error = &exchange->error;
    if (check_keys(body, keys, error) && read_flag(body, "hold", &posted->holds, error) &&
        read_flag(body, "close", &posted->order.request.closes, error) &&
        (!first || read_index(first, "first", &posted->order.first, error)) &&
        read_released(posted, json_object_get(body, "release"), error) &&
        read_tasks(posted, json_object_get(body, "tasks"), error))
        read_cancelled(posted, json_object_get(body, "cancel"), error);
}

/* Carrying it out. */

static void on_added(void *owner, const GError *error) {
    struct exchange *exchange = owner;
    const struct posted_tasks *posted = exchange->state;
    if (error) {
        answer_outcome(exchange, error);
        return;
    }
    json_t *files = json_object();
    for (guint i = 0; i < posted->contents->len; i++) {
        const struct posted_file *content = posted->contents->pdata[i];
        if (content->kind == POSTED_PATH && posted->holds)
            json_object_set_new(files, (const char *)content->given.data,
                                stored_file_json(&content->file));
    }
    answer_json(exchange,
                json_pack("{si so}", "first", (int)posted->order.first + 1, "files", files));
}

/* Such a request adds no task, and may itself have released the files that it names. */
static bool is_repeated(const struct exchange *exchange) {
    const struct posted_tasks *posted = exchange->state;
    struct job_view job;
    return posted->order.first != NO_TASK &&
           job_view_load(exchange->daemon, store_job_number(exchange->store, &exchange->job),
                         &job) &&
           posted->order.first + posted->tasks->len <= job.terms.task_count;
}

/* Many tasks in a row usually have the same few files, so each is looked up once. */
static bool check_stored(const struct exchange *exchange, GError **error) {
    const struct posted_tasks *posted = exchange->state;
    g_autoptr(GTree) seen = g_tree_new_with_data(id_order, NULL);
    for (guint i = 0; i < posted->contents->len; i++) {
        const struct posted_file *content = posted->contents->pdata[i];
        const struct blob *blob = &content->file.blob, *known = g_tree_lookup(seen, &blob->id);
        if (content->kind != POSTED_STORED)
            continue;
        if (known ? blob->size != known->size
                  : !store_holds_file(exchange->store, &exchange->job, blob))
            return input_fail(error, "files: this job does not hold the file %s; give its path",
                              id_to_text(&blob->id, (char[ID_TEXT_SIZE]){0}));
        g_tree_insert(seen, (void *)&blob->id, (void *)blob);
    }
    return true;
}

static void note_copies(struct posted_tasks *posted) {
    for (guint i = 0; i < posted->contents->len; i++) {
        const struct posted_file *content = posted->contents->pdata[i];
        if (content->kind != POSTED_PATH)
            continue;
        posted->order.new_bytes += content->file.blob.size;
        if (posted->holds)
            g_array_append_val(posted->held, content->file.blob);
    }
    posted->order.released = posted->released;
    posted->order.held = posted->held;
}

static void add(struct exchange *exchange) {
    struct posted_tasks *posted = exchange->state;
    g_autoptr(GError) error = NULL;
    if (!check_stored(exchange, &error) && !is_repeated(exchange)) {
        answer_outcome(exchange, error);
        return;
    }
    struct added_file *file = posted->files = g_new(struct added_file, posted->uses->len + 1);
    for (guint i = 0; i < posted->uses->len; i++) {
        const struct file_use *use = &g_array_index(posted->uses, struct file_use, i);
        file[i] = use->content->file;
        file[i].path = use->place;
    }
    for (guint i = 0; i < posted->tasks->len; i++) {
        struct added_task *task = &g_array_index(posted->tasks, struct added_task, i);
        task->files = file;
        file += task->file_count;
    }
    struct addition_request *request = &posted->order.request;
    *request = (struct addition_request){(void *)posted->tasks->data, posted->tasks->len,
                                         (void *)posted->cancelled->data, posted->cancelled->len,
                                         request->closes};
    note_copies(posted);
    adding_order_apply(daemon_commands(exchange->daemon), &exchange->job, &posted->order, on_added,
                       exchange);
}

static void copy_files(struct exchange *exchange) {
    const struct posted_tasks *posted = exchange->state;
    GError **error = &exchange->error;
    for (guint i = 0; i < posted->contents->len && !*error; i++) {
        struct posted_file *content = posted->contents->pdata[i];
        if (content->kind == POSTED_PATH)
            added_files_copy(posted->copies, (const char *)content->given.data, &content->file,
                             error);
        else if (content->kind == POSTED_STDIN)
            added_files_put(posted->copies, content->given, &content->file, error);
    }
    if (!*error)
        added_files_commit(posted->copies, error);
}

static void on_body_read(struct exchange *exchange) {
    struct posted_tasks *posted = exchange->state;
    for (guint i = 0; i < posted->contents->len; i++) {
        if (((struct posted_file *)posted->contents->pdata[i])->kind != POSTED_STORED) {
            posted->copies = added_files_new(daemon_files(exchange->daemon));
            exchange_offload(exchange, copy_files, add);
            return;
        }
    }
    add(exchange);
}

void post_tasks(struct exchange *exchange) {
    struct posted_tasks *posted = exchange->state = g_new(struct posted_tasks, 1);
    exchange->free_state = free_posted;
    *posted = (struct posted_tasks){
        .tasks = g_array_new(false, false, sizeof(struct added_task)),
        .cancelled = g_array_new(false, false, sizeof(uint32_t)),
        .released = g_array_new(false, false, sizeof(struct blob)),
        .held = g_array_new(false, false, sizeof(struct blob)),
        .uses = g_array_new(false, false, sizeof(struct file_use)),
        .contents = g_ptr_array_new_with_free_func(g_free),
        .by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .texts = g_ptr_array_new_with_free_func(g_free),
        .order.first = NO_TASK,
    };
    exchange_offload_if_large(exchange, read_body, on_body_read);
}
