/* A job's tasks: pages of them, and one with all its runs and its output. */
#include "store/tasks.h"
#include "api/routes.h"
#include "api/steps.h"
#include "api/task_history.h"
#include "api/task_json.h"
#include "api/values.h"
#include "api/waiting.h"
#include "files/export.h"
#include "util/json_file.h"

enum { SKIPPED_PASSED_MAX = 65536 }; /* So that one request holds nobody up for long. */

static task_visitor *task_writer(const struct exchange *exchange) {
    return exchange_query(exchange, "output") ? append_task_with_output : append_task_json;
}

void get_tasks(struct exchange *exchange) {
    int64_t offset = 0, limit = TASKS_PAGE;
    struct job_view job;
    const char *step_name = exchange_query(exchange, "step");
    uint32_t step = 0;
    if (!exchange_number(exchange, "offset", WORKFLOW_TASKS_MAX, &offset) ||
        !exchange_number(exchange, "limit", TASKS_PAGE, &limit) ||
        !job_view_with_recipe(exchange, &job, get_tasks) ||
        (step_name && !job_view_step_index(exchange, &job, step_name, &step)))
        return;
    struct task_range range = step_name ? job_step_tasks(&job, step) : job_all_tasks(&job);
    range.first = CLAMP(offset, range.first, range.end);
    if (exchange_query(exchange, "pass_skipped"))
        range.first = store_pass_skipped_tasks(exchange->store, job.number, range.first,
                                               MIN(range.end, range.first + SKIPPED_PASSED_MAX));
    json_t *tasks = json_array();
    if (exchange_query(exchange, "failed"))
        job_visit_failures(&job, range, limit, task_writer(exchange), tasks);
    else
        job_visit_tasks(&job, range.first, MIN(limit, range.end - range.first),
                        task_writer(exchange), tasks);
    answer_json(exchange, tasks);
}

/* The task that a request's path names. */
struct named_task {
    struct job_view job;
    uint32_t index;
};

/* As job_view_with_recipe. */
static bool task_of(struct exchange *exchange, struct named_task *task, handler *resume) {
    return job_view_with_recipe(exchange, &task->job, resume) &&
           job_view_task_index(exchange, &task->job, exchange->word, &task->index);
}

struct file_list {
    json_t *files;
    int64_t limit;
};

static void list_file(void *owner, const struct output *output) {
    static const char *const kinds[ENTRY_KIND_COUNT] = {"file", "folder", "link"};
    const struct file_list *list = owner;
    if (json_array_size(list->files) < (uint64_t)list->limit)
        json_array_append_new(list->files,
                              json_pack("{so ss sI}", "path", bytes_to_json(output->path), "kind",
                                        kinds[output->kind], "bytes", (json_int_t)output->size));
}

static void list_files(void *owner, const struct job_view *job, const struct task_view *task) {
    if (task->shown)
        export_list(daemon_files(job->daemon), &job->buyer, &task->shown->result, list_file, owner,
                    NULL);
}

static json_t *task_waiting_json(const struct named_task *task, const struct step_tally *tally) {
    g_autofree char *words = tally && task->job.progress.readiness == READY
                                 ? task_wait_text(&task->job, tally, task->index)
                                 : NULL;
    return words ? json_string(words) : ready_task_waiting_json(&task->job);
}

void get_task(struct exchange *exchange) {
    struct named_task task;
    struct file_list list = {.limit = INT64_MAX};
    if (!exchange_number(exchange, "files", INT64_MAX, &list.limit) ||
        !task_of(exchange, &task, get_task))
        return;
    json_auto_t *found = json_array();
    job_visit_tasks(&task.job, task.index, 1, task_writer(exchange), found);
    json_t *json = json_array_get(found, 0);
    bool queued = strcmp(json_string_value(json_object_get(json, "state")),
                         shown_state_name(SHOWN_QUEUED)) == 0 &&
                  task.job.progress.state == JOB_OPEN;
    const struct step_tally *tally = NULL;
    if (queued && task.job.recipe && !(tally = steps_tally(exchange, &task.job, get_task)))
        return;
    list.files = json_array();
    if (list.limit > 0)
        job_visit_tasks(&task.job, task.index, 1, list_files, &list);
    json_object_update_new(
        json, json_pack("{so? so so}", "waiting", queued ? task_waiting_json(&task, tally) : NULL,
                        "files", list.files, "runs", task_history_json(&task.job, task.index)));
    answer_json(exchange, json_incref(json));
}

struct output_request {
    struct exchange *exchange;
    enum stream stream; /* Unless the path names a file. */
    int64_t offset;
};

static void send_output(void *owner, const struct job_view *job, const struct task_view *task) {
    struct output_request *request = owner;
    struct exchange *exchange = request->exchange;
    if (!task->shown) {
        answer_problem(exchange, HTTP_NOTFOUND, "task %s has no output: it is %s", exchange->word,
                       shown_state_name(task->state));
        return;
    }
    struct files *files = daemon_files(job->daemon);
    const struct result *result = &task->shown->result;
    struct evbuffer *content = evbuffer_new();
    evbuffer_set_flags(content, EVBUFFER_FLAG_DRAINS_TO_FD);
    g_autoptr(GError) error = NULL;
    if (exchange->rest ? export_file(files, &job->buyer, result, exchange->rest, content, &error)
                       : export_stream(files, &job->buyer, result, request->stream, request->offset,
                                       content, &error)) {
        answer_download(exchange, content);
    } else {
        evbuffer_free(content);
        answer_problem(exchange, HTTP_NOTFOUND, "%s", error->message);
    }
}

static void get_output(struct exchange *exchange, enum stream stream, handler *resume) {
    struct output_request request = {exchange, stream, 0};
    struct named_task task;
    if (exchange_number(exchange, "offset", INT64_MAX, &request.offset) &&
        task_of(exchange, &task, resume))
        job_visit_tasks(&task.job, task.index, 1, send_output, &request);
}

void get_stdout(struct exchange *exchange) {
    get_output(exchange, STREAM_OUT, get_stdout);
}

void get_stderr(struct exchange *exchange) {
    get_output(exchange, STREAM_ERR, get_stderr);
}

void get_file(struct exchange *exchange) {
    get_output(exchange, STREAM_COUNT, get_file);
}

static void on_peeked(void *exchange, bool running, struct bytes bytes) {
    (void)running;
    struct evbuffer *content = evbuffer_new();
    if (bytes.size > 0)
        evbuffer_add(content, bytes.data, bytes.size);
    answer_download(exchange, content);
}

static void peek(struct exchange *exchange, enum stream stream) {
    int64_t offset = 0;
    uint64_t run;
    if (!g_ascii_string_to_unsigned(exchange->word, 10, 1, UINT32_MAX, &run, NULL))
        answer_problem(exchange, HTTP_NOTFOUND, "the job has no run '%s'", exchange->word);
    else if (exchange_number(exchange, "offset", INT64_MAX, &offset))
        files_peek(daemon_files(exchange->daemon), &exchange->job, run, stream, offset, on_peeked,
                   exchange);
}

void get_live_stdout(struct exchange *exchange) {
    peek(exchange, STREAM_OUT);
}

void get_live_stderr(struct exchange *exchange) {
    peek(exchange, STREAM_ERR);
}
