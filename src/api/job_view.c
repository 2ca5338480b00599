#include "api/job_view.h"

#include "job/wait_text.h"
#include "store/jobs.h"
#include "store/tasks.h"
#include "util/json_file.h"

#include <inttypes.h>

char *job_description_text(const json_t *job, struct task_numbering numbering) {
    json_auto_t *description = json_pack("{s[II] sO}", "numbering", (json_int_t)numbering.first,
                                         (json_int_t)numbering.step, "job", job);
    return json_dumps(description, JSON_COMPACT);
}

json_t *job_description(const struct job_view *job) {
    g_autofree char *text = store_job_description(daemon_store(job->daemon), job->number);
    json_t *description = text ? json_loads(text, 0, NULL) : NULL;
    return description ? description : json_null();
}

bool job_view_load(struct daemon *daemon, int64_t number, struct job_view *job) {
    struct job_extras extras;
    g_autofree struct loaded_job *loaded = store_load_job(daemon_store(daemon), number, &extras);
    if (!loaded || loaded->row.call.size > CALL_BYTES_MAX)
        return false;
    const struct job_row *row = &loaded->row;
    *job = (struct job_view){
        .daemon = daemon,
        .id = row->id,
        .number = number,
        .keeper = row->keeper,
        .progress = row->progress,
        .handover = row->handover,
        .cancelling = row->command == COMMAND_CANCEL,
        .numbering = {extras.first_task_number, extras.task_number_step},
        .call_size = row->call.size,
    };
    if (extras.unfinished && row->command != COMMAND_CANCEL)
        job->progress.state = JOB_OPEN;
    job->blocked = job_is_blocked(row) && row->command != COMMAND_CANCEL;
    if (job->blocked) {
        job->progress.state = JOB_FAILED;
        job->progress.ended_wall_us = extras.ended_wall_us;
    }
    if (job->progress.state == JOB_OPEN)
        job->progress.waiting = peer_wait_reason(daemon_peer(daemon), row);
    memcpy(job->call, row->call.data, job->call_size);
    return call_read((struct bytes){job->call, job->call_size}, &job->buyer, &job->terms);
}

bool job_view_of(struct exchange *exchange, struct job_view *job) {
    if (job_view_load(exchange->daemon, exchange->job_number, job))
        return true;
    answer_problem(exchange, HTTP_NOTFOUND, "the job has been forgotten");
    return false;
}

bool job_view_needs_buyer(const struct job_view *job) {
    return job->progress.readiness == UNREADY_ASKS_BUYER && !job->blocked;
}

char *job_view_failure(const struct job_view *job) {
    return job->blocked ? wait_text(&job->progress.waiting, &job->terms, NULL, "") : NULL;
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

enum shown_state job_shown_state(const struct job_view *job) {
    static const enum shown_state states[JOB_STATE_COUNT] = {
        [JOB_OPEN] = SHOWN_RUNNING,    [JOB_SUCCEEDED] = SHOWN_SUCCEEDED,
        [JOB_FAILED] = SHOWN_FAILED,   [JOB_CANCELLED] = SHOWN_CANCELLED,
        [JOB_EXPIRED] = SHOWN_EXPIRED,
    };
    const struct job_progress *progress = &job->progress;
    bool started = progress->running + progress->succeeded + progress->failed > 0;
    return progress->state == JOB_OPEN && !started ? SHOWN_QUEUED : states[progress->state];
}

const char *shown_state_name(enum shown_state state) {
    static const char *const names[SHOWN_STATE_COUNT] = {"queued", "running",   "succeeded",
                                                         "failed", "cancelled", "expired"};
    return names[state];
}

static struct task_view unsettled_task(const struct job_view *job, uint32_t index, bool running) {
    bool ended =
        job->blocked || job->progress.state == JOB_CANCELLED || job->progress.state == JOB_EXPIRED;
    enum shown_state open_state = running ? SHOWN_RUNNING : SHOWN_QUEUED;
    return (struct task_view){.number = job->numbering.first + index * job->numbering.step,
                              .index = index,
                              .state = ended ? job_shown_state(job) : open_state,
                              .ended = ended,
                              .blocked_job = job->blocked ? job : NULL};
}

struct task_walk {
    const struct job_view *job;
    task_visitor *visit;
    void *owner;
    uint32_t next; /* The index after the last one visited. */
};

static void visit_stored(void *owner, const struct stored_task *stored) {
    const struct task_walk *walk = owner;
    struct task_view task = unsettled_task(walk->job, stored->index, stored->running);
    task.first_run = stored->first_run;
    struct row row;
    /* An open task has a run to show only if that was stopped with its job. */
    if ((stored->state != TASK_OPEN || task.ended) && stored->shown_run.size > 0 &&
        row_decode(stored->shown_run, &row) && row.run.has_result) {
        task.shown = &row.run;
        task.shown_row = stored->shown_run;
    }
    if (stored->state != TASK_OPEN) {
        task.state = stored->state == TASK_SUCCEEDED ? SHOWN_SUCCEEDED : SHOWN_FAILED;
        task.ended = true;
        task.blocked_job = NULL;
        task.disagreed = stored->state == TASK_DISAGREED;
        task.discredited =
            task.state == SHOWN_FAILED && task.shown && result_succeeded(&task.shown->result);
        task.settled_wall_us = stored->settled_wall_us;
    }
    walk->visit(walk->owner, walk->job, &task);
}

/* Tasks that have never had a seat are not stored. */
static void visit_unstarted(struct task_walk *walk, uint32_t end) {
    for (; walk->next < end; walk->next++) {
        struct task_view task = unsettled_task(walk->job, walk->next, false);
        walk->visit(walk->owner, walk->job, &task);
    }
}

static void visit_through_stored(void *owner, const struct stored_task *stored) {
    struct task_walk *walk = owner;
    visit_unstarted(walk, stored->index);
    visit_stored(walk, stored);
    walk->next++;
}

void job_visit_tasks(const struct job_view *job, uint32_t from, uint32_t limit, task_visitor *visit,
                     void *owner) {
    uint32_t end = MIN(from + limit, job->terms.task_count);
    struct task_walk walk = {job, visit, owner, from};
    store_visit_tasks(daemon_store(job->daemon), job->number, from, end, visit_through_stored,
                      &walk);
    visit_unstarted(&walk, end);
}

void job_visit_failures(const struct job_view *job, uint32_t from, uint32_t limit,
                        task_visitor *visit, void *owner) {
    if (job->progress.failed > 0)
        store_visit_failed_tasks(daemon_store(job->daemon), job->number, from, limit, visit_stored,
                                 &(struct task_walk){job, visit, owner, from});
}
