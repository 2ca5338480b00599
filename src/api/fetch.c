/* Writing a job's results into a folder or an archive, a batch of tasks at a time, off the event
 * loop. */
#include "api/routes.h"
#include "api/task_csv.h"
#include "api/task_json.h"
#include "api/task_scan.h"
#include "files/results_archive.h"
#include "files/results_folder.h"
#include "files/store/disk.h"
#include "store/tasks.h"
#include "util/json_file.h"

#include <fcntl.h>

enum { NOTES_SHOWN = 5 };

struct fetched_task {
    GBytes *row;
    bool replaced; /* By a retry or a remake, so what an earlier fetch wrote of it has to go. */
};

struct results_fetch {
    struct task_scan scan;
    bool outputs_only, partial;
    char *path;
    int folder;
    struct results_archive *archive; /* NULL unless the folder is only a stage on the way to it. */
    int packed;
    GArray *batch;
    bool *never_ran;      /* For each task of a workflow, whether it was skipped without a run. */
    struct task_csv *csv; /* NULL if `outputs_only`, and once it is written. */
    struct results_folder *results;
    struct export_counts counts;
    uint64_t tasks, checkpoints;
    /* The size of the results in the batches so far, and how many tasks those were. */
    uint64_t listed_bytes, listed_tasks;
    uint64_t passed_bytes; /* Of the tasks that have been written or found unchanged. */
    json_t *noted;         /* The first few tasks with a note. */
};

static void fetched_task_clear(void *task) {
    g_bytes_unref(((struct fetched_task *)task)->row);
}

static void fetch_free(void *state) {
    struct results_fetch *fetch = state;
    task_csv_free(fetch->csv);
    results_folder_free(fetch->results);
    task_scan_clear(&fetch->scan);
    disk_close(&fetch->folder);
    disk_close(&fetch->packed);
    results_archive_free(fetch->archive);
    g_array_unref(fetch->batch);
    json_decref(fetch->noted);
    g_free(fetch->path);
    g_free(fetch->never_ran);
    g_free(fetch);
}

/* Of two tasks that made one path, the later keeps it. So a workflow's files are written in a
 * second scan, which goes backwards. */
static bool awaits_second_scan(const struct results_fetch *fetch) {
    return job_names_steps(&fetch->scan.job) && !fetch->scan.order;
}

static uint64_t size_of(const struct result *result) {
    return result->file_bytes + result->manifest.size;
}

static void write_task(struct results_fetch *fetch, const struct fetched_task *task) {
    struct run_row run = task_scan_run(task->row);
    if (run_is_checkpoint(&run)) {
        results_folder_add_checkpoint(fetch->results, &run, &fetch->scan.error);
        fetch->checkpoints++;
        return;
    }
    if (task->replaced)
        results_folder_withdraw(fetch->results, &run, &fetch->scan.error);
    else
        results_folder_add(fetch->results, &run, &fetch->scan.error);
    fetch->tasks += !task->replaced;
    fetch->passed_bytes += task->replaced ? 0 : size_of(&run.result);
    fetch->counts.done_bytes = fetch->passed_bytes;
}

/* Two tasks that made one path lose nothing by it, and an archive cannot come with an error. */
static void finish_folder(struct results_fetch *fetch, GError **error) {
    g_autoptr(GError) clash = fetch->archive ? results_folder_take_clash(fetch->results) : NULL;
    g_autofree char *warning = g_strconcat(fetch->path, "/tasks/WARNING.txt", NULL);
    if (results_folder_finish(fetch->results, error) && clash)
        g_file_set_contents(warning, clash->message, -1, error);
}

static void write_batch(void *owner, bool last) {
    struct results_fetch *fetch = owner;
    GError **error = &fetch->scan.error;
    for (unsigned i = 0; i < fetch->batch->len && !*error; i++)
        write_task(fetch, &g_array_index(fetch->batch, struct fetched_task, i));
    results_folder_wait(fetch->results, *error ? NULL : error);
    g_array_set_size(fetch->batch, 0);
    if (last && !awaits_second_scan(fetch) && !*error)
        finish_folder(fetch, error);
    if (fetch->csv && !*error)
        task_csv_write(fetch->csv, last, error);
}

static void add_run(struct results_fetch *fetch, struct bytes row, bool replaced) {
    struct fetched_task fetched = {g_bytes_new(row.data, row.size), replaced};
    g_array_append_val(fetch->batch, fetched);
}

struct retried_task {
    struct results_fetch *fetch;
    const struct task_view *task;
};

static void add_run_if_replaced(void *owner, const struct run_row *run, struct bytes encoded) {
    const struct retried_task *retried = owner;
    const struct task_view *task = retried->task;
    if (run->run < task->first_run && !(task->shown && run->run == task->shown->run) &&
        run->has_result && !run_is_checkpoint(run))
        add_run(retried->fetch, encoded, true);
}

static void add_checkpoint(void *fetch, const struct run_row *row, struct bytes encoded) {
    (void)row;
    add_run(fetch, encoded, false);
}

static void add_task(void *owner, const struct job_view *job, const struct task_view *task) {
    struct results_fetch *fetch = owner;
    if (fetch->csv)
        task_csv_add(fetch->csv, job, task);
    if (!fetch->scan.order && task_note(task) && json_array_size(fetch->noted) < NOTES_SHOWN)
        append_task_json(fetch->noted, job, task);
    if (awaits_second_scan(fetch)) {
        fetch->never_ran[task->index] = task->state == SHOWN_SKIPPED && task->first_run == 0;
        return;
    }
    /* A plain job's failure stays until a retry has a result to put in its place. */
    if (!fetch->outputs_only && task->first_run > 0 && (task->shown || job_names_steps(job)))
        store_visit_runs(daemon_store(job->daemon), job->number, task->index, add_run_if_replaced,
                         &(struct retried_task){fetch, task});
    if (fetch->partial && job->terms.checkpoints && task->state != SHOWN_SUCCEEDED)
        store_visit_checkpoint(daemon_store(job->daemon), job->number, task->index, add_checkpoint,
                               fetch);
    if (!task->shown || (task->discredited && fetch->outputs_only))
        return;
    add_run(fetch, task->shown_row, false);
    fetch->listed_bytes += size_of(&task->shown->result);
    fetch->listed_tasks++;
}

static void on_marked(void *owner, const GError *error) {
    struct results_fetch *fetch = owner;
    if (error) {
        answer_outcome(fetch->scan.exchange, error);
        return;
    }
    answer_json(fetch->scan.exchange,
                json_pack("{so sI si sI sI sI sO sI}", "folder", bytes_to_json(fetch->path),
                          "tasks", (json_int_t)fetch->tasks, "total",
                          (int)fetch->scan.job.terms.task_count, "files",
                          (json_int_t)fetch->counts.files, "bytes", (json_int_t)fetch->counts.bytes,
                          "unchanged", (json_int_t)fetch->counts.unchanged, "noted", fetch->noted,
                          "checkpoints", (json_int_t)fetch->checkpoints));
}

static void pack(struct exchange *exchange) {
    struct results_fetch *fetch = exchange->state;
    fetch->packed = results_archive_pack(fetch->archive, fetch->counts.bytes, &exchange->error);
}

/* The job is not marked as fetched, since nobody knows whether the download arrives. */
static void send_archive(struct exchange *exchange) {
    answer_file(exchange, g_steal_fd(&((struct results_fetch *)exchange->state)->packed));
}

static void finish(void *owner) {
    struct results_fetch *fetch = owner;
    const struct job_view *job = &fetch->scan.job;
    g_clear_pointer(&fetch->csv, task_csv_free);
    if (awaits_second_scan(fetch))
        task_scan_backwards(&fetch->scan, fetch->never_ran);
    else if (fetch->archive)
        exchange_offload(fetch->scan.exchange, pack, send_archive);
    else if (!fetch->outputs_only)
        commands_mark_fetched(daemon_commands(job->daemon), &job->id, job->progress.sequence,
                              on_marked, fetch);
    else
        on_marked(fetch, NULL);
}

static bool open_folder(struct results_fetch *fetch) {
    if (!fetch->path || !g_path_is_absolute(fetch->path))
        return fail_with(&fetch->scan.error, SOUK_ERROR_INVALID,
                         "\"folder\" must be an absolute path");
    if (g_mkdir_with_parents(fetch->path, 0777) == 0)
        fetch->folder = open(fetch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fetch->folder >= 0 ||
           fail_with_errno(&fetch->scan.error, "cannot make the folder %s", fetch->path);
}

/* Tasks are read a batch at a time, so the rest are taken to be like those read so far. */
static struct byte_progress measure(void *exchange) {
    const struct results_fetch *fetch = ((const struct exchange *)exchange)->state;
    const struct job_progress *progress = &fetch->scan.job.progress;
    uint64_t settled = progress->succeeded + progress->failed, total = fetch->listed_bytes;
    if (fetch->listed_tasks > 0 && settled > fetch->listed_tasks)
        total += fetch->listed_bytes / fetch->listed_tasks * (settled - fetch->listed_tasks);
    return (struct byte_progress){fetch->counts.done_bytes, total};
}

static void begin(void *owner) {
    struct results_fetch *fetch = owner;
    struct task_scan *scan = &fetch->scan;
    if (!open_folder(fetch))
        return;
    if (awaits_second_scan(fetch))
        fetch->never_ran = g_new0(bool, scan->count);
    fetch->results = results_folder_new(
        scan->files, &scan->job.buyer, &scan->job.id, scan->recipe, fetch->folder,
        fetch->outputs_only ? LAYOUT_RUN : LAYOUT_FETCH, &fetch->counts);
    if (!fetch->outputs_only)
        fetch->csv = task_csv_new(fetch->folder, fetch->path, scan->recipe, &scan->error);
}

static void start_fetch(struct exchange *exchange, struct results_fetch given) {
    static const struct task_scan_steps steps = {begin, add_task, write_batch, finish};
    struct results_fetch *fetch = exchange->state = g_memdup2(&given, sizeof given);
    exchange->free_state = fetch_free;
    fetch->folder = fetch->packed = -1;
    fetch->noted = json_array();
    fetch->batch = g_array_new(false, false, sizeof(struct fetched_task));
    g_array_set_clear_func(fetch->batch, fetched_task_clear);
    exchange_start_meter(exchange, TRANSFER_WRITING_RESULTS, measure);
    task_scan_start(&fetch->scan, exchange, &steps);
}

void post_fetch(struct exchange *exchange) {
    const json_t *body = exchange->body;
    start_fetch(exchange, (struct results_fetch){
                              .path = bytes_from_json(json_object_get(body, "folder")),
                              .outputs_only = json_is_true(json_object_get(body, "outputs_only")),
                              .partial = json_is_true(json_object_get(body, "partial")),
                          });
}

void get_archive(struct exchange *exchange) {
    g_autofree char *name =
        g_strdup_printf("souk-%.12s", id_to_text(&exchange->job, (char[ID_TEXT_SIZE]){0}));
    struct results_archive *archive = results_archive_new(daemon_files(exchange->daemon), name);
    start_fetch(exchange,
                (struct results_fetch){.path = results_archive_path(archive), .archive = archive});
}

void post_fetched(struct exchange *exchange) {
    struct job_view job;
    if (!job_view_of(exchange, &job))
        return;
    /* A mark that is lost only keeps the results for longer, so nobody waits for its commit. */
    commands_mark_fetched(daemon_commands(exchange->daemon), &job.id, job.progress.sequence, NULL,
                          NULL);
    answer_outcome(exchange, NULL);
}
