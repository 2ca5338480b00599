/* A job's tasks: pages of them, and one with all its runs and its output. */
#include "api/job_view.h"
#include "api/routes.h"
#include "api/values.h"
#include "files/export.h"
#include "job/json_file.h"

enum { TASKS_PAGE = 1000 };

void get_tasks(struct exchange *exchange) {
    int64_t offset = 0, limit = TASKS_PAGE;
    struct job_view job;
    if (!exchange_number(exchange, "offset", JOB_TASKS_MAX, &offset) ||
        !exchange_number(exchange, "limit", TASKS_PAGE, &limit) || !job_view_of(exchange, &job))
        return;
    json_t *tasks = json_array();
    if (exchange_query(exchange, "failed"))
        job_visit_failures(&job, offset, limit, append_task_json, tasks);
    else
        job_visit_tasks(&job, offset, limit, append_task_json, tasks);
    answer_json(exchange, tasks);
}

/* The task that a request's path names. */
struct named_task {
    struct job_view job;
    uint32_t index;
};

static bool task_of(struct exchange *exchange, struct named_task *task) {
    return job_view_of(exchange, &task->job) &&
           job_view_task_index(exchange, &task->job, exchange->word, &task->index);
}

static json_t *runs_json(const struct named_task *task) {
    g_autoptr(store_cursor) found = store_select(
        host_store(task->job.host),
        "SELECT row FROM runs INDEXED BY runs_by_task WHERE job = ? AND task = ? ORDER BY run",
        VALUES(value_integer(task->job.number), value_integer(task->index)));
    json_t *runs = json_array();
    struct row row;
    while (sqlite3_step(found) == SQLITE_ROW)
        if (store_column_row(found, 0, &row))
            json_array_append_new(runs, run_json(task->job.host, &row.run));
    return runs;
}

static void append_output(void *array, const struct output *output) {
    static const char *const kinds[ENTRY_KIND_COUNT] = {"file", "folder", "link"};
    json_array_append_new(array,
                          json_pack("{so ss sI}", "path", bytes_to_json(output->path), "kind",
                                    kinds[output->kind], "bytes", (json_int_t)output->size));
}

static void append_task_with_files(void *array, const struct job_view *job,
                                   const struct task_view *task) {
    append_task_json(array, job, task);
    json_t *outputs = json_array();
    if (task->shown)
        export_list(host_files(job->host), &job->buyer, &task->shown->result, append_output,
                    outputs, NULL);
    json_object_set_new(json_array_get(array, 0), "files", outputs);
}

void get_task(struct exchange *exchange) {
    struct named_task task;
    if (!task_of(exchange, &task))
        return;
    json_auto_t *found = json_array();
    job_visit_tasks(&task.job, task.index, 1, append_task_with_files, found);
    json_t *json = json_incref(json_array_get(found, 0));
    json_object_set_new(json, "runs", runs_json(&task));
    answer_json(exchange, json);
}

struct download {
    struct exchange *exchange;
    enum stream stream; /* Unless the path names a file. */
    int64_t offset;
};

static void send_output(void *owner, const struct job_view *job, const struct task_view *task) {
    struct download *download = owner;
    struct exchange *exchange = download->exchange;
    if (!task->shown) {
        answer_problem(exchange, HTTP_NOTFOUND, "task %s has no output: it is %s", exchange->word,
                       task->state);
        return;
    }
    struct files *files = host_files(job->host);
    const struct result *result = &task->shown->result;
    struct evbuffer *content = evbuffer_new();
    evbuffer_set_flags(content, EVBUFFER_FLAG_DRAINS_TO_FD);
    g_autoptr(GError) error = NULL;
    if (exchange->rest ? export_file(files, &job->buyer, result, exchange->rest, content, &error)
                       : export_stream(files, &job->buyer, result, download->stream,
                                       download->offset, content, &error)) {
        answer_download(exchange, content);
    } else {
        evbuffer_free(content);
        answer_problem(exchange, HTTP_NOTFOUND, "%s", error->message);
    }
}

static void get_output(struct exchange *exchange, enum stream stream) {
    struct download download = {exchange, stream, 0};
    struct named_task task;
    if (exchange_number(exchange, "offset", INT64_MAX, &download.offset) &&
        task_of(exchange, &task))
        job_visit_tasks(&task.job, task.index, 1, send_output, &download);
}

void get_stdout(struct exchange *exchange) {
    get_output(exchange, STREAM_OUT);
}

void get_stderr(struct exchange *exchange) {
    get_output(exchange, STREAM_ERR);
}

void get_file(struct exchange *exchange) {
    get_output(exchange, STREAM_COUNT);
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
        files_peek(host_files(exchange->host), &exchange->job, run, stream, offset, on_peeked,
                   exchange);
}

void get_live_stdout(struct exchange *exchange) {
    peek(exchange, STREAM_OUT);
}

void get_live_stderr(struct exchange *exchange) {
    peek(exchange, STREAM_ERR);
}
