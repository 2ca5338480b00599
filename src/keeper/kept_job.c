/* A job's life at its keeper. */
#include "keeper/custody.h"
#include "keeper/listing.h"
#include "keeper/offering.h"

/* The date can step, so the keeper never sleeps all the way to a distant deadline. */
#define DEADLINE_CHECK_GAP_US (30 * SECOND_US)

enum { CONTRADICTIONS_MAX = 2 };

struct kept_job *kept_job_find(const struct keeper *keeper, const struct id *id) {
    return g_tree_lookup(keeper->jobs, id);
}

struct kept_job *kept_job_new(struct keeper *keeper, const struct job_row *row,
                              const struct call *call) {
    struct kept_job *job = g_malloc0(sizeof *job + call->terms.mac * sizeof job->level_tasks[0]);
    job->keeper = keeper;
    job->row = job_row_copy(row);
    job->call = call_ref(call);
    job->in_kind = job->in_fresh = job->in_listings = job->in_listed = job->in_explained =
        job->in_changed = member_of(job);
    job->cursor = call->terms.task_count;
    job->seats = g_tree_new_with_data(number_order, NULL);
    job->showings = g_tree_new_full(id_order, NULL, NULL, g_free);
    job->opened_us = env_now(keeper->env);
    g_tree_insert(keeper->jobs, &job->row.id, job);
    if (call->terms.deadline_wall_us != 0) {
        g_tree_insert(keeper->deadlines, job, job);
        keeper_tick_within(keeper, TICK_US);
    }
    kind_add_job(job);
    kept_job_set_cursor(job, 0);
    return job;
}

void kept_job_free(struct kept_job *job) {
    EACH_MEMBER (struct task, task, &job->tasks)
        kept_task_free(task);
    member_leave(&job->in_kind);
    member_leave(&job->in_fresh);
    member_leave(&job->in_listings);
    member_leave(&job->in_listed);
    member_leave(&job->in_explained);
    member_leave(&job->in_changed);
    g_tree_remove(job->keeper->jobs, &job->row.id);
    g_tree_remove(job->keeper->deadlines, job);
    g_tree_unref(job->seats);
    g_tree_unref(job->showings);
    job_row_clear(&job->row);
    call_unref(job->call);
    g_free(job);
}

struct showing *kept_job_showing(struct kept_job *job, const struct public_key *seller) {
    struct showing *showing = g_tree_lookup(job->showings, seller);
    if (showing == NULL) {
        showing = g_new0(struct showing, 1);
        showing->seller = *seller;
        g_tree_insert(job->showings, &showing->seller, showing);
    }
    return showing;
}

bool kept_job_bars(const struct kept_job *job, const struct public_key *seller,
                   const struct id *seller_id) {
    const struct showing *showing = g_tree_lookup(job->showings, seller);
    if (showing != NULL && showing->successes == 0 && showing->contradicted >= CONTRADICTIONS_MAX)
        return true;
    return job->row.only_listed !=
           id_listed(seller_id, job->row.sellers.data, job->row.sellers.size / ID_BYTES);
}

void kept_job_touch(struct kept_job *job) {
    member_join(&job->in_changed, &job->keeper->changed);
    member_join(&job->kind->in_stirred, &job->keeper->stirred);
    keeper_flush_soon(job->keeper);
}

uint64_t kept_job_change(struct kept_job *job) {
    job->unsaved = true;
    kept_job_touch(job);
    return ++job->row.progress.sequence;
}

void kept_job_set_waiting(struct kept_job *job, const char *why) {
    member_leave(&job->in_explained);
    if (strcmp(job->row.progress.waiting, why) == 0)
        return;
    text_assign(job->row.progress.waiting, sizeof job->row.progress.waiting, why);
    kept_job_change(job);
}

void kept_job_explain_standstill(struct kept_job *job, const char *why) {
    if (job->row.progress.running == 0)
        kept_job_set_waiting(job, why);
}

void kept_job_set_cursor(struct kept_job *job, uint32_t cursor) {
    const struct terms *terms = &job->call->terms;
    struct kind *kind = job->kind;
    kind->free_seats += ((int64_t)job->cursor - cursor) * terms->mac;
    if (cursor < job->cursor)
        kind_has_news(kind);
    job->cursor = cursor;
    /* Going to the back each time is what keeps a huge array from starving the jobs behind it. */
    member_leave(&job->in_fresh);
    if (cursor < terms->task_count)
        member_join(&job->in_fresh, &kind->fresh);
    job->turn = ++kind->turns;
    kept_job_touch(job);
}

static bool all_settled(const struct kept_job *job) {
    return job->row.progress.succeeded + job->row.progress.failed >= job->call->terms.task_count;
}

void kept_job_end(struct kept_job *job, enum job_state state) {
    struct job_progress *progress = &job->row.progress;
    if (progress->state != JOB_OPEN)
        return;
    EACH_MEMBER (struct task, task, &job->tasks)
        kept_task_abandon(task);
    kept_job_set_cursor(job, job->call->terms.task_count);
    if (all_settled(job))
        state = progress->failed > 0 ? JOB_FAILED : JOB_SUCCEEDED;
    progress->state = state;
    progress->ended_wall_us = env_wall(job->keeper->env);
    member_leave(&job->in_explained);
    if (state != JOB_EXPIRED)
        kept_job_set_waiting(job, "");
    kept_job_change(job);
}

bool kept_job_in_time(struct kept_job *job) {
    int64_t deadline_us = job->call->terms.deadline_wall_us;
    if (deadline_us != 0 && env_wall(job->keeper->env) >= deadline_us)
        kept_job_end(job, JOB_EXPIRED);
    return job->row.progress.state == JOB_OPEN;
}

int kept_job_deadline_order(const void *a, const void *b, void *unused) {
    const struct kept_job *left = a, *right = b;
    int64_t gap_us = left->call->terms.deadline_wall_us - right->call->terms.deadline_wall_us;
    return gap_us != 0 ? (gap_us > 0) - (gap_us < 0)
                       : id_order(&left->row.id, &right->row.id, unused);
}

void kept_jobs_tick(struct keeper *keeper) {
    GTreeNode *node = g_tree_node_first(keeper->deadlines);
    while (node != NULL && !kept_job_in_time(g_tree_node_value(node)))
        node = g_tree_node_next(node);
    if (node == NULL)
        return;
    const struct kept_job *next = g_tree_node_value(node);
    int64_t left_us = next->call->terms.deadline_wall_us - env_wall(keeper->env);
    keeper_tick_within(keeper, MIN(left_us, DEADLINE_CHECK_GAP_US));
}

void kept_job_flush(struct kept_job *job) {
    if (all_settled(job))
        kept_job_end(job, JOB_SUCCEEDED);
    member_leave(&job->in_changed);
    if (job->unsaved)
        outbox_save(job->keeper->outbox, &(struct row){.kind = ROW_JOB, .job = job->row});
    job->unsaved = false;
    listing_review(job);
    kept_job_serve_follower(job);
    if (job->row.progress.state != JOB_OPEN)
        kept_job_free(job);
}
