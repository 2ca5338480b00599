/* Reading a job back from disk: after a restart, to retry it, or to take it over. */
#include "keeper/bidder.h"
#include "keeper/inquiry.h"

#define OWN_GRACE_US (2 * SECOND_US)

static void load_job(struct inquiry *inquiry, const struct job_row *row) {
    struct keeper *keeper = inquiry->keeper;
    bool retry = inquiry->load.retry;
    if (!public_key_equal(&row->keeper, &keeper->env->key) ||
        row->progress.state == JOB_SUCCEEDED ||
        (retry ? !public_key_equal(&row->buyer, &inquiry->asker) : row->progress.state != JOB_OPEN))
        return;
    struct kept_job *running = kept_job_find(keeper, &row->id);
    if (running != NULL || inquiry->load.was_in_memory) {
        /* One that has ended since the read began has outrun these rows. */
        inquiry->load.stale = running == NULL || running->row.progress.state != JOB_OPEN;
        inquiry->load.job = retry && !inquiry->load.stale ? running : NULL;
        inquiry->load.was_in_memory = true;
        return;
    }
    const struct call *call = call_restore(keeper->env, row->call);
    if (call == NULL)
        return;
    struct kept_job *job = inquiry->load.job = kept_job_new(keeper, row, call);
    call_unref(call);
    /* The tasks' own rows give the counts. */
    struct job_progress *progress = &job->row.progress;
    progress->state = JOB_OPEN;
    progress->ended_wall_us = 0;
    progress->running = progress->succeeded = progress->failed = 0;
    kept_job_set_waiting(job, "");
}

static void reopen(struct inquiry *inquiry, const struct task_row *row) {
    struct kept_job *job = inquiry->load.job;
    struct task *task = inquiry->load.task = kept_task_new(job, row->task);
    task->row = *row;
    if (!inquiry->load.retry)
        return;
    task->row = (struct task_row){
        .job = row->job, .task = row->task, .first_run = (uint32_t)job->row.progress.sequence + 1};
    kept_task_save(task);
}

static void load_task(struct inquiry *inquiry, const struct task_row *row) {
    struct kept_job *job = inquiry->load.job;
    struct job_progress *progress = &job->row.progress;
    bool failed = row->state == TASK_FAILED || row->state == TASK_DISAGREED;
    inquiry->load.task = NULL;
    if (inquiry->load.was_in_memory) {
        if (failed) {
            progress->failed--;
            reopen(inquiry, row);
        }
        return;
    }
    if (row->task >= job->call->terms.task_count)
        return;
    /* A buyer's copy of a job can lack tasks that its keeper had started. */
    for (uint32_t missing = job->cursor; missing < row->task; missing++)
        kept_task_new(job, missing);
    kept_job_set_cursor(job, row->task + 1);
    if (row->state == TASK_SUCCEEDED)
        progress->succeeded++;
    else if (failed && !inquiry->load.retry)
        progress->failed++;
    else
        reopen(inquiry, row);
}

/* A run's number is that of the change that made it, and a job that has been taken back goes on
 * from the changes collected until then. */
static bool is_former_keepers(const struct kept_job *job, const struct run_row *row) {
    return job->row.epoch > 0 && row->run <= job->row.collected;
}

static void load_run(struct inquiry *inquiry, const struct run_row *row) {
    struct keeper *keeper = inquiry->keeper;
    const struct kept_job *job = inquiry->load.job;
    if (row->task >= job->cursor)
        load_task(inquiry, &(struct task_row){.job = row->job, .task = row->task});
    struct task *task = inquiry->load.task;
    if (task == NULL || task->row.task != row->task || row->fate == FATE_LOST ||
        row->fate == FATE_RETURNED)
        return;
    struct seat *seat = seat_new(task, row);
    seat->started = row->started_wall_us != 0;
    if (is_former_keepers(job, row) && (seat_awaits_result(seat) || row->fate == FATE_PENDING)) {
        /* Its seller answers to the old keeper, and would never get this one's receipt. */
        seat->row.fate = FATE_RETURNED;
        seat_save(seat);
        seat_free(seat);
    } else if (row->fate == FATE_RUNNING) {
        struct bidder *bidder = bidder_get(keeper, &row->seller);
        seat_set_bidder(seat, bidder);
        /* Its own seller need not dial, so it says at once which seats it still has. */
        bool own = public_key_equal(&row->seller, &keeper->env->key);
        bidder->grace_ends_us =
            env_now(keeper->env) + (own ? OWN_GRACE_US : keeper->settings->lease_us);
    }
}

static void on_row(void *owner, const struct row *row) {
    struct inquiry *inquiry = owner;
    if (row->kind == ROW_JOB)
        load_job(inquiry, &row->job);
    else if (inquiry->load.job != NULL && row->kind == ROW_TASK)
        load_task(inquiry, &row->task);
    else if (inquiry->load.job != NULL)
        load_run(inquiry, &row->run);
}

static void on_read(void *owner) {
    struct inquiry *inquiry = owner;
    struct keeper *keeper = inquiry->keeper;
    struct kept_job *job = inquiry->load.job;
    struct id id = inquiry->read.job;
    link_id link = inquiry->link;
    bool retry = inquiry->load.retry;
    bool stale = inquiry->load.stale;
    inquiry_free(inquiry);
    if (job != NULL) {
        EACH_MEMBER (struct task, task, &job->tasks)
            kept_task_review(task);
        kept_job_change(job);
        kept_job_in_time(job);
    }
    if (retry && stale)
        kept_job_retry(keeper, &id, link);
    else if (retry && link != LINK_SELF)
        outbox_send(
            keeper->outbox, link,
            &(struct message){.type = MESSAGE_COMMAND_DONE, .job = id, .command = COMMAND_RETRY});
    keeper_end_load(keeper);
}

static void load(struct keeper *keeper, const struct id *id, bool retry, link_id link) {
    static const struct op_handlers handlers = {.on_row = on_row, .on_read = on_read};
    struct inquiry *inquiry = inquiry_new(keeper, link, &handlers);
    if (inquiry == NULL)
        return;
    struct kept_job *job = kept_job_find(keeper, id);
    if (job != NULL)
        kept_job_flush(job);
    inquiry->load.retry = retry;
    inquiry->load.was_in_memory = kept_job_find(keeper, id) != NULL;
    keeper->loads++;
    inquiry_read(inquiry, READ_JOB, id, 0);
}

void kept_job_restore(struct keeper *keeper, const struct id *id) {
    load(keeper, id, false, LINK_NONE);
}

void kept_job_retry(struct keeper *keeper, const struct id *id, link_id link) {
    load(keeper, id, true, link);
}
