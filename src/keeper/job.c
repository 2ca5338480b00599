#include "keeper/job.h"

#include <assert.h>

enum { TAKEOVER_GAP = 4096 };

static int deadline_order(const void *a, const void *b, void *unused) {
    const struct kept_job *left = a, *right = b;
    int64_t gap_us = left->call->terms.deadline_wall_us - right->call->terms.deadline_wall_us;
    return gap_us != 0 ? (gap_us > 0) - (gap_us < 0)
                       : id_order(&left->row.id, &right->row.id, unused);
}

void kept_jobs_init(struct kept_jobs *jobs, struct sessions *sessions, struct bidders *bidders,
                    struct kinds *kinds, struct replications *replications) {
    *jobs = (struct kept_jobs){
        .context = sessions->context,
        .sessions = sessions,
        .bidders = bidders,
        .kinds = kinds,
        .replications = replications,
        .by_id = g_tree_new_with_data(id_order, NULL),
        .by_deadline = g_tree_new_with_data(deadline_order, NULL),
    };
}

void kept_jobs_clear(struct kept_jobs *jobs) {
    g_tree_unref(jobs->by_id);
    g_tree_unref(jobs->by_deadline);
}

struct kept_job *kept_job_find(const struct kept_jobs *jobs, const struct id *id) {
    return g_tree_lookup(jobs->by_id, id);
}

struct kept_job *kept_job_new(struct kept_jobs *jobs, const struct job_row *row,
                              const struct call *call, struct job_record *record,
                              struct task_order *order) {
    assert(kept_job_find(jobs, &row->id) == NULL);
    struct env *env = jobs->context->env;
    struct kept_job *job = g_new0(struct kept_job, 1);
    job->all = jobs;
    job->row = job_row_copy(row);
    job->call = call_ref(call);
    job->amendment = amendment_read(job->row.amendment);
    job->record = record;
    job->order = order;
    job->in_changed = job->in_unconfirmed = member_of(job);
    job->seats = g_tree_new_with_data(number_order, NULL);
    job->open_tasks = order != NULL || call->terms.open ? g_hash_table_new(NULL, NULL) : NULL;
    job->opened_us = env_now(env);
    job->last_files_sequence = row->progress.sequence;
    job_record_totals(record, &job->row.progress);
    if (!public_key_equal(&call->buyer, &env->key) ||
        succession_has_standby(row->succession, row->epoch))
        history_extend(&job->row.history, env->crypto->random(env->context), row->progress.sequence,
                       row->collected);
    /* Sellers may hold seats that the last keeper granted after this copy's last change. */
    if (row->epoch > 0 && row->succession.size > 0)
        job->row.progress.sequence += TAKEOVER_GAP;
    g_tree_insert(jobs->by_id, &job->row.id, job);
    member_join(&job->in_unconfirmed, row->unconfirmed ? &jobs->unconfirmed : NULL);
    if (call->terms.deadline_wall_us != 0) {
        g_tree_insert(jobs->by_deadline, job, job);
        context_tick_within(jobs->context, TICK_US);
    }
    kept_job_change(job);
    return job;
}

void kept_job_free(struct kept_job *job) {
    assert(job->tasks.length == 0 && job->steps == NULL && job->results_without_room == 0);
    member_leave(&job->in_changed);
    member_leave(&job->in_unconfirmed);
    timer_stop(kept_job_context(job)->env, &job->stop_timeout);
    timer_stop(kept_job_context(job)->env, &job->transfer_timer);
    g_tree_remove(job->all->by_id, &job->row.id);
    g_tree_remove(job->all->by_deadline, job);
    g_tree_unref(job->seats);
    g_clear_pointer(&job->open_tasks, g_hash_table_unref);
    g_free(job->obstacle_detail);
    task_order_free(job->order);
    job_record_free(job->record);
    job_row_clear(&job->row);
    call_unref(job->call);
    g_free(job);
}

void kept_job_touch(struct kept_job *job) {
    member_join(&job->in_changed, &job->all->changed);
    context_flush_soon(kept_job_context(job));
}

uint64_t kept_job_change(struct kept_job *job) {
    job->unsaved = true;
    kept_job_touch(job);
    return ++job->row.progress.sequence;
}

void kept_job_save(struct kept_job *job) {
    if (job->provisional)
        return;
    if (job->unsaved)
        outbox_save(kept_job_context(job)->outbox, &(struct row){.kind = ROW_JOB, .job = job->row});
    job->unsaved = false;
}

static void save_change(struct kept_job *job, const struct row *change) {
    job_record_totals(job->record, &job->row.progress);
    if (!job->provisional)
        outbox_save(kept_job_context(job)->outbox, change);
}

static void apply(struct kept_job *job, const struct row *change) {
    /* A workflow's former keeper may have paid for results that no longer count. */
    bool may_overspend = job->row.forked || (job->row.epoch > 0 && job->call->terms.step_count > 0);
    enum change_status status = job_record_apply(job->record, change, may_overspend);
    assert(status == CHANGE_APPLIED || status == CHANGE_OVERSPENT);
    (void)status;
    save_change(job, change);
}

void kept_job_save_task(struct kept_job *job, struct task_row *task) {
    task->sequence = kept_job_change(job);
    apply(job, &(struct row){.kind = ROW_TASK, .task = *task});
    if (job->order != NULL)
        task_order_note(job->order, task);
}

void kept_job_save_run(struct kept_job *job, struct run_row *run) {
    run->sequence = kept_job_change(job);
    struct row change = {.kind = ROW_RUN, .run = *run};
    if (!run->has_result)
        change.run.result = (struct result){0};
    if (change.run.result.file_bytes > 0)
        job->last_files_sequence = run->sequence;
    apply(job, &change);
}

void kept_job_save_done_task(struct kept_job *job, uint32_t task) {
    struct row change = {
        .kind = ROW_TASK,
        .task = {.job = job->row.id,
                 .task = task,
                 .sequence = kept_job_change(job),
                 .state = TASK_SUCCEEDED,
                 .settled_wall_us = env_wall(kept_job_context(job)->env)},
    };
    job_record_restore(job->record, &change);
    save_change(job, &change);
}

void kept_job_seek_standby(struct kept_job *job) {
    if (job->row.succession.size == 0)
        return;
    replication_start(job->all->replications, &job->row);
    job->row.progress.standby = replication_report(job->all->replications, &job->row.id);
    kept_job_change(job);
}

void kept_job_doubt(struct kept_job *job) {
    job->row.unconfirmed = true;
    member_join(&job->in_unconfirmed, &job->all->unconfirmed);
    kept_job_change(job);
}

void kept_job_confirm(struct kept_job *job) {
    job->row.unconfirmed = false;
    member_leave(&job->in_unconfirmed);
    kept_job_change(job);
}

void kept_job_set_obstacle(struct kept_job *job, enum wait_cause cause, const char *detail) {
    job->obstacle = cause;
    g_free(job->obstacle_detail);
    job->obstacle_detail = g_strdup(detail);
    kept_job_touch(job);
}
