#include "keeper/job.h"

#include "keeper/declines.h"

#include <assert.h>

enum { CONTRADICTIONS_MAX = 2 };

static int deadline_order(const void *a, const void *b, void *unused) {
    const struct kept_job *left = a, *right = b;
    int64_t gap_us = left->call->terms.deadline_wall_us - right->call->terms.deadline_wall_us;
    return gap_us != 0 ? (gap_us > 0) - (gap_us < 0)
                       : id_order(&left->row.id, &right->row.id, unused);
}

void kept_jobs_init(struct kept_jobs *jobs, struct sessions *sessions, struct bidders *bidders,
                    struct kinds *kinds) {
    *jobs = (struct kept_jobs){
        .context = sessions->context,
        .sessions = sessions,
        .bidders = bidders,
        .kinds = kinds,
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

static void on_main_inputs(void *owner, const input_key *keys) {
    struct kept_job *job = owner;
    if (keys != NULL)
        job->locality = locality_new(keys, job->call->terms.task_count, job->record);
}

static void find_main_inputs(struct kept_job *job) {
    static const struct op_handlers handlers = {.on_main_inputs = on_main_inputs};
    struct keeper_context *context = kept_job_context(job);
    job->finding_inputs = pending_op_of(&handlers, job);
    if (job->call->terms.task_count > 1 && context->settings->next_seat)
        outbox_find_main_inputs(context->outbox, &job->finding_inputs, job->call);
}

struct kept_job *kept_job_new(struct kept_jobs *jobs, const struct job_row *row,
                              const struct call *call, struct job_record *record) {
    assert(kept_job_find(jobs, &row->id) == NULL);
    struct env *env = jobs->context->env;
    struct kept_job *job = g_malloc0(sizeof *job + call->terms.mac * sizeof job->level_tasks[0]);
    job->all = jobs;
    job->row = job_row_copy(row);
    job->call = call_ref(call);
    job->record = record;
    job->in_kind = job->in_changed = job->in_unconfirmed = job->in_fresh = job->in_declined =
        member_of(job);
    job->seats = g_tree_new_with_data(number_order, NULL);
    job->scores = g_tree_new_full(id_order, NULL, NULL, g_free);
    job->opened_us = job->granted_us = env_now(env);
    job->last_files_sequence = row->progress.sequence;
    job->kind = kinds_add_job(jobs->kinds, call, &job->in_kind);
    job_record_totals(record, &job->row.progress);
    if (!public_key_equal(&call->buyer, &env->key))
        history_extend(&job->row.history, env->crypto->random(env->context), row->progress.sequence,
                       row->collected);
    g_tree_insert(jobs->by_id, &job->row.id, job);
    member_join(&job->in_unconfirmed, row->unconfirmed ? &jobs->unconfirmed : NULL);
    if (call->terms.deadline_wall_us != 0) {
        g_tree_insert(jobs->by_deadline, job, job);
        context_tick_within(jobs->context, TICK_US);
    }
    find_main_inputs(job);
    kept_job_count_fresh(job);
    kept_job_change(job);
    return job;
}

void kept_job_free(struct kept_job *job) {
    assert(job->tasks.length == 0 && job->free_seats == 0 && job->results_without_room == 0);
    job->kind->free_seats -= (uint64_t)job->fresh_tasks * job->call->terms.mac;
    member_leave(&job->in_kind);
    member_leave(&job->in_changed);
    member_leave(&job->in_unconfirmed);
    member_leave(&job->in_fresh);
    member_leave(&job->in_declined);
    timer_stop(kept_job_context(job)->env, &job->stop_timeout);
    timer_stop(kept_job_context(job)->env, &job->transfer_timer);
    g_tree_remove(job->all->by_id, &job->row.id);
    g_tree_remove(job->all->by_deadline, job);
    g_tree_unref(job->seats);
    g_tree_unref(job->scores);
    g_free(job->obstacle_detail);
    outbox_cancel_op(kept_job_context(job)->outbox, &job->finding_inputs);
    locality_free(job->locality);
    job_record_free(job->record);
    job_row_clear(&job->row);
    call_unref(job->call);
    g_free(job);
}

void kept_job_touch(struct kept_job *job) {
    member_join(&job->in_changed, &job->all->changed);
    kind_touch(job->kind);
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
    enum change_status status = job_record_apply(job->record, change, job->row.forked);
    assert(status == CHANGE_APPLIED || status == CHANGE_OVERSPENT);
    (void)status;
    save_change(job, change);
}

void kept_job_save_task(struct kept_job *job, struct task_row *task) {
    task->sequence = kept_job_change(job);
    apply(job, &(struct row){.kind = ROW_TASK, .task = *task});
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
    kept_job_count_fresh(job);
}

void kept_job_confirm(struct kept_job *job) {
    job->row.unconfirmed = false;
    member_leave(&job->in_unconfirmed);
    kept_job_count_fresh(job);
    kept_job_change(job);
}

/* Moving the job to the back each time keeps a huge array from starving the jobs behind it. */
void kept_job_count_fresh(struct kept_job *job) {
    struct kind *kind = job->kind;
    uint32_t fresh_tasks = kept_job_is_on_offer(job) ? job_record_unstarted(job->record) : 0;
    kind->free_seats += ((int64_t)fresh_tasks - job->fresh_tasks) * job->call->terms.mac;
    if (fresh_tasks > job->fresh_tasks)
        kind_has_news(kind);
    job->fresh_tasks = fresh_tasks;
    member_leave(&job->in_fresh);
    if (fresh_tasks > 0)
        member_join(&job->in_fresh, &kind->fresh);
    job->turn = ++kind->turns;
    kept_job_touch(job);
}

uint32_t kept_job_next_fresh(struct kept_job *job) {
    while (job_record_started(job->record, job->cursor))
        job->cursor++;
    assert(job->cursor < job->call->terms.task_count);
    return job->cursor;
}

struct advert kept_job_advert(const struct kept_job *job) {
    const struct keeper_context *context = kept_job_context(job);
    const struct terms *terms = &job->call->terms;
    uint64_t first_seats = (uint64_t)job->fresh_tasks * terms->mac + job->seats_prefetching;
    struct advert advert = {
        .address = dht_own_address(context->outbox->dht),
        .epoch = job->row.epoch,
        .free_seats = (uint32_t)(job->free_seats + first_seats),
        .age_us = env_now(context->env) - job->opened_us,
        .mean_run_us = job->successes > 0 ? job->mean_run_us : terms->estimate_us,
        .unanswered = declines_are_wanted(job->kind),
    };
    while (first_seats == 0 && advert.fewest_runners + 1 < terms->mac &&
           job->level_tasks[advert.fewest_runners] == 0)
        advert.fewest_runners++;
    if (terms->deadline_wall_us != 0)
        advert.time_left_us = MAX(terms->deadline_wall_us - env_wall(context->env), 1);
    return advert;
}

struct offer kept_job_offer(const struct kept_job *job) {
    return (struct offer){job->row.call, job->row.delegation, kept_job_advert(job)};
}

void kept_job_set_obstacle(struct kept_job *job, enum wait_cause cause, const char *detail) {
    job->obstacle = cause;
    g_free(job->obstacle_detail);
    job->obstacle_detail = g_strdup(detail);
    kept_job_touch(job);
}

const struct job_score *kept_job_find_score(const struct kept_job *job,
                                            const struct public_key *seller) {
    return g_tree_lookup(job->scores, seller);
}

struct job_score *kept_job_score(struct kept_job *job, const struct public_key *seller) {
    struct job_score *score = g_tree_lookup(job->scores, seller);
    if (score == NULL) {
        score = g_new(struct job_score, 1);
        *score = (struct job_score){.seller = *seller, .in_working = member_of(score)};
        g_tree_insert(job->scores, &score->seller, score);
    }
    return score;
}

void kept_job_note_success(struct kept_job *job, const struct public_key *seller, int64_t run_us) {
    /* The seller's word for a run's length is capped by what the keeper saw. */
    run_us = MIN(run_us, kept_job_now(job) - job->opened_us);
    job->successes++;
    job->mean_run_us += (run_us - job->mean_run_us) / (int64_t)MIN(job->successes, 16);
    job->longest_run_us = MAX(job->longest_run_us, run_us);
    int64_t *kind_mean_us = &job->kind->mean_run_us;
    *kind_mean_us += (run_us - *kind_mean_us) / (*kind_mean_us == 0 ? 1 : 16);
    struct job_score *score = kept_job_score(job, seller);
    score->successes++;
    score->failures_in_a_row = 0;
}

bool kept_job_bars(const struct kept_job *job, const struct public_key *seller,
                   const struct id *seller_id) {
    const struct job_score *score = kept_job_find_score(job, seller);
    if (score != NULL && score->successes == 0 && score->contradicted >= CONTRADICTIONS_MAX)
        return true;
    return job->row.only_listed !=
           id_listed(seller_id, job->row.sellers.data, job->row.sellers.size / ID_BYTES);
}
