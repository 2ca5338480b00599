#include "api/job_view.h"

#include "util/json_file.h"

#include <inttypes.h>

char *job_description_text(const json_t *job, struct numbering numbering) {
    json_auto_t *description = json_pack("{s[II] sO}", "numbering", (json_int_t)numbering.first,
                                         (json_int_t)numbering.step, "job", job);
    return json_dumps(description, JSON_COMPACT);
}

json_t *job_description(const struct job_view *job) {
    g_autoptr(store_cursor) row =
        store_select(host_store(job->host),
                     "SELECT json_extract(description, '$.job') FROM jobs WHERE number = ?",
                     VALUES(value_integer(job->number)));
    const char *text =
        sqlite3_step(row) == SQLITE_ROW ? (const char *)sqlite3_column_text(row, 0) : NULL;
    json_t *description = text ? json_loads(text, 0, NULL) : NULL;
    return description ? description : json_null();
}

bool job_view_load(struct host *host, int64_t number, struct job_view *job) {
    g_autoptr(store_cursor) found = store_select(
        host_store(host),
        "SELECT row, unfinished, ifnull(json_extract(description, '$.numbering[0]'), 1),"
        " ifnull(json_extract(description, '$.numbering[1]'), 1)"
        " FROM jobs WHERE number = ?",
        VALUES(value_integer(number)));
    struct row row;
    if (sqlite3_step(found) != SQLITE_ROW || !store_column_row(found, 0, &row) ||
        row.job.call.size > CALL_BYTES_MAX)
        return false;
    *job = (struct job_view){
        .host = host,
        .id = row.job.id,
        .number = number,
        .keeper = row.job.keeper,
        .progress = row.job.progress,
        .handover = row.job.handover,
        .numbering = {sqlite3_column_int64(found, 2), MAX(sqlite3_column_int64(found, 3), 1)},
        .call_size = row.job.call.size,
    };
    if (sqlite3_column_int(found, 1) && row.job.command != COMMAND_CANCEL)
        job->progress.state = JOB_OPEN;
    if (job->progress.state == JOB_OPEN)
        job->progress.waiting = peer_wait_reason(host_peer(host), &row.job);
    memcpy(job->call, row.job.call.data, job->call_size);
    return call_read((struct bytes){job->call, job->call_size}, &job->buyer, &job->terms);
}

bool job_view_of(struct exchange *exchange, struct job_view *job) {
    if (job_view_load(exchange->host, exchange->job_number, job))
        return true;
    answer_problem(exchange, HTTP_NOTFOUND, "the job has been forgotten");
    return false;
}

bool job_view_task_index(struct exchange *exchange, const struct job_view *job, const char *text,
                         uint32_t *index) {
    uint64_t first = job->numbering.first, step = job->numbering.step, number;
    uint64_t last = first + (job->terms.task_count - 1) * step;
    if (g_ascii_string_to_unsigned(text, 10, first, last, &number, NULL) &&
        (number - first) % step == 0) {
        *index = (number - first) / step;
        return true;
    }
    g_autofree char *steps = step > 1 ? g_strdup_printf(" in steps of %" PRIu64, step) : NULL;
    answer_problem(exchange, HTTP_NOTFOUND,
                   "the job has no task '%s'; its tasks run from %" PRIu64 " to %" PRIu64 "%s",
                   text, first, last, steps ? steps : "");
    return false;
}

const char *job_state_name(const struct job_view *job) {
    static const char *const names[JOB_STATE_COUNT] = {"running", "succeeded", "failed",
                                                       "cancelled", "expired"};
    const struct job_progress *progress = &job->progress;
    bool started = progress->running + progress->succeeded + progress->failed > 0;
    return progress->state == JOB_OPEN && !started ? "queued" : names[progress->state];
}

G_STATIC_ASSERT(FATE_RUNNING == 0 && TASK_OPEN == 0 && TASK_FAILED == 2);
#define SELECT_TASKS(condition)                                                                    \
    "SELECT t.task, t.state, t.settled_us, r.row, t.state = 0 AND EXISTS (SELECT 1 FROM runs"      \
    " WHERE job = t.job AND task = t.task AND fate = 0), t.first_run"                              \
    " FROM tasks t LEFT JOIN runs r ON r.job = t.job AND r.task = t.task"                          \
    " AND r.run = t.shown_run"                                                                     \
    " WHERE t.job = ?1 AND t.task >= ?2 AND " condition

static struct task_view unsettled_task(const struct job_view *job, uint32_t index, bool running) {
    bool ended = job->progress.state == JOB_CANCELLED || job->progress.state == JOB_EXPIRED;
    const char *open_state = running ? "running" : "queued";
    return (struct task_view){.number = job->numbering.first + index * job->numbering.step,
                              .index = index,
                              .state = ended ? job_state_name(job) : open_state,
                              .ended = ended};
}

static void visit_stored(const struct job_view *job, store_cursor *found, task_visitor *visit,
                         void *owner) {
    struct task_view task =
        unsettled_task(job, sqlite3_column_int(found, 0), sqlite3_column_int(found, 4));
    task.first_run = sqlite3_column_int64(found, 5);
    enum task_state state = sqlite3_column_int(found, 1);
    struct row row;
    /* An open task has a run to show only if that was stopped with its job. */
    if ((state != TASK_OPEN || task.ended) && sqlite3_column_type(found, 3) != SQLITE_NULL &&
        store_column_row(found, 3, &row) && row.run.has_result) {
        task.shown = &row.run;
        task.shown_row = store_column_bytes(found, 3);
    }
    if (state != TASK_OPEN) {
        task.state = state == TASK_SUCCEEDED ? "succeeded" : "failed";
        task.ended = true;
        task.disagreed = state == TASK_DISAGREED;
        task.discredited =
            state != TASK_SUCCEEDED && task.shown && result_succeeded(&task.shown->result);
        task.settled_wall_us = sqlite3_column_int64(found, 2);
    }
    visit(owner, job, &task);
}

static store_cursor *query_tasks(const struct job_view *job, const char *sql, uint32_t from,
                                 uint32_t bound) {
    return store_select(
        host_store(job->host), sql,
        VALUES(value_integer(job->number), value_integer(from), value_integer(bound)));
}

void job_visit_tasks(const struct job_view *job, uint32_t from, uint32_t limit, task_visitor *visit,
                     void *owner) {
    uint32_t end = MIN(from + limit, job->terms.task_count);
    g_autoptr(store_cursor) found =
        query_tasks(job, SELECT_TASKS("t.task < ?3 ORDER BY t.task"), from, end);
    bool stored = sqlite3_step(found) == SQLITE_ROW;
    for (uint32_t index = from; index < end; index++) {
        if (stored && sqlite3_column_int64(found, 0) == index) {
            visit_stored(job, found, visit, owner);
            stored = sqlite3_step(found) == SQLITE_ROW;
        } else {
            struct task_view task = unsettled_task(job, index, false);
            visit(owner, job, &task);
        }
    }
}

void job_visit_failures(const struct job_view *job, uint32_t from, uint32_t limit,
                        task_visitor *visit, void *owner) {
    if (job->progress.failed == 0)
        return;
    g_autoptr(store_cursor) found = query_tasks(
        job,
        SELECT_TASKS("t.task IN (SELECT task FROM tasks INDEXED BY tasks_failed"
                     " WHERE job = ?1 AND task >= ?2 AND state >= 2 ORDER BY task LIMIT ?3)"
                     " ORDER BY t.task"),
        from, limit);
    while (sqlite3_step(found) == SQLITE_ROW)
        visit_stored(job, found, visit, owner);
}
