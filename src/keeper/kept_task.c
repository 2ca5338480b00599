/* A started task: which seats it offers, how long it waits for another seller, and its settling. */
#include "keeper/award.h"
#include "keeper/bidder.h"
#include "keeper/canvass.h"
#include "keeper/offering.h"

#define PATIENCE_ALONE_US (100 * MILLISECOND_US)
#define PATIENCE_US SECOND_US
#define PATIENCE_WITH_RESULTS_US (5 * SECOND_US)
#define PATIENCE_WITH_LIARS_US (30 * SECOND_US)
#define PATIENCE_FOR_ARBITER_US (10 * MINUTE_US)

/* Sets what the task offers to sellers, and keeps the job's and the kind's sums in step. */
static void offer_seats(struct task *task, uint32_t level, uint32_t free_seats) {
    struct kept_job *job = task->job;
    job->level_tasks[task->level] -= task->free_seats > 0;
    job->free_seats += (int64_t)free_seats - task->free_seats;
    job->kind->free_seats += (int64_t)free_seats - task->free_seats;
    if (free_seats > task->free_seats)
        task->wanting_us = env_now(job->keeper->env);
    task->level = free_seats > 0 ? level : 0;
    task->free_seats = free_seats;
    job->level_tasks[task->level] += free_seats > 0;
    member_join(&task->in_level, free_seats > 0 ? &job->kind->levels[level] : NULL);
}

static void set_running(struct task *task, bool running) {
    if (running == task->running)
        return;
    task->running = running;
    task->job->row.progress.running += running ? 1 : -1;
    kept_job_change(task->job);
}

void kept_task_save(struct task *task) {
    task->row.sequence = kept_job_change(task->job);
    outbox_save(task->job->keeper->outbox, &(struct row){.kind = ROW_TASK, .task = task->row});
}

void kept_task_free(struct task *task) {
    EACH_MEMBER (struct seat, seat, &task->seats)
        seat_free(seat);
    offer_seats(task, 0, 0);
    timer_stop(task->job->keeper->env, &task->patience);
    member_leave(&task->in_job);
    g_free(task);
}

bool kept_task_admits(const struct task *task, const struct public_key *seller) {
    EACH_MEMBER (const struct seat, seat, &task->seats) {
        if (!public_key_equal(&seat->row.seller, seller))
            continue;
        if (seat->bidder != NULL || seat->row.fate == FATE_PENDING || seat->row.fate == FATE_WON)
            return false;
        if (award_counts_failure(seat) && (!task->may_retry || award_lacks_command(seat)))
            return false;
    }
    return true;
}

/* Another seller ran well what this one said could not be run. */
static void contradict(const struct seat *failed) {
    struct kept_job *job = failed->task->job;
    struct showing *showing = kept_job_showing(job, &failed->row.seller);
    if (failed->row.fate == FATE_WRONG)
        bidder_note(job->keeper, &failed->row.seller, FATE_WRONG);
    if (showing->successes > 0)
        return;
    showing->contradicted++;
    /* A limit, a missing command or a flaky task is no sign of lying; a habit is. */
    if (failed->row.fate == FATE_FAILED && failed->row.result.outcome == OUTCOME_EXITED)
        bidder_note(job->keeper, &failed->row.seller,
                    showing->contradicted > 1 ? FATE_WRONG : FATE_LAPSED);
}

/* `agreed` is the result that a quorum gave, if one did. */
static void end_seats(struct task *task, const struct id *agreed) {
    EACH_MEMBER (struct seat, seat, &task->seats) {
        if (seat->row.fate == FATE_PENDING && agreed != NULL)
            seat_end(seat, id_equal(&seat->row.digest, agreed) ? FATE_WON : FATE_WRONG);
        else if (seat->row.fate == FATE_PENDING || seat->bidder != NULL)
            seat_end(seat, FATE_LOST);
        else if (task->row.state == TASK_SUCCEEDED && award_counts_failure(seat))
            contradict(seat);
    }
    set_running(task, false);
}

static void settle(struct task *task, const struct outlook *outlook) {
    struct kept_job *job = task->job;
    task->row.state = outlook->end;
    task->row.shown_run = outlook->shown != NULL ? outlook->shown->row.run : 0;
    task->row.settled_wall_us = env_wall(job->keeper->env);
    end_seats(task,
              outlook->decided && outlook->shown != NULL ? &outlook->shown->row.digest : NULL);
    job->row.progress.succeeded += outlook->end == TASK_SUCCEEDED;
    job->row.progress.failed += outlook->end != TASK_SUCCEEDED;
    if (strcmp(job->row.progress.waiting, WAITING_FOR_ANOTHER_SELLER) == 0 || canvass_explains(job))
        kept_job_set_waiting(job, "");
    kept_task_save(task);
    kept_task_free(task);
}

void kept_task_abandon(struct task *task) {
    struct outlook outlook = award_assess(task);
    if (outlook.end == TASK_SUCCEEDED) {
        settle(task, &outlook);
        return;
    }
    end_seats(task, NULL);
    kept_task_free(task);
}

static int64_t patience_us(const struct task *task, const struct outlook *outlook) {
    struct keeper *keeper = task->job->keeper;
    /* One liar must not fail a task just because the sellers that could outvote it are busy. */
    if (outlook->lacks_arbiter &&
        dht_contact_count(keeper->outbox->dht) > task_terms(task)->award_count)
        return MAX(PATIENCE_FOR_ARBITER_US, 3 * task->job->longest_run_us);
    if (outlook->has_success && outlook->end != TASK_SUCCEEDED)
        return MAX(PATIENCE_WITH_RESULTS_US, 3 * task->job->longest_run_us);
    bool alone = dht_contact_count(keeper->outbox->dht) <= 1 && keeper->hungry.length <= 1;
    if (alone)
        return PATIENCE_ALONE_US;
    return outlook->failures_distrusted && bidders_include_trusted(keeper) ? PATIENCE_WITH_LIARS_US
                                                                           : PATIENCE_US;
}

/* Whether a seller that could still take the task is sure to come asking. */
static bool another_will_come(const struct task *task, const struct outlook *outlook) {
    const struct kept_job *job = task->job;
    if (outlook->end == TASK_SUCCEEDED)
        return false;
    if (outlook->only_not_found && job->successes > 0)
        return true;
    for (GTreeNode *node = g_tree_node_first(job->showings); node; node = g_tree_node_next(node)) {
        const struct showing *showing = g_tree_node_value(node);
        if (showing->seats > 0 && kept_task_admits(task, &showing->seller))
            return true;
    }
    return false;
}

static int64_t further_wait_us(const struct task *task, const struct outlook *outlook) {
    if (another_will_come(task, outlook)) {
        kept_job_explain_standstill(task->job, WAITING_FOR_ANOTHER_SELLER);
        return PATIENCE_WITH_RESULTS_US;
    }
    return outlook->on_strangers_word ? canvass_wait_us(task, &outlook->shown->row.result) : 0;
}

static void lose_patience(void *owner) {
    struct task *task = owner;
    struct outlook outlook = award_assess(task);
    if (!outlook.stalled) {
        kept_task_review(task);
        return;
    }
    int64_t wait_us = further_wait_us(task, &outlook);
    if (wait_us > 0)
        timer_start(task->job->keeper->env, &task->patience, wait_us);
    else
        settle(task, &outlook);
}

struct task *kept_task_new(struct kept_job *job, uint32_t index) {
    struct task *task = g_new(struct task, 1);
    *task = (struct task){
        .job = job,
        .row = {.job = job->row.id, .task = index},
        .in_job = member_of(task),
        .in_level = member_of(task),
        .patience = timer_of(lose_patience, task),
    };
    member_join(&task->in_job, &job->tasks);
    return task;
}

void kept_task_review(struct task *task) {
    struct env *env = task->job->keeper->env;
    struct outlook outlook = award_assess(task);
    if (outlook.decided || (outlook.stalled && outlook.free_seats == 0)) {
        settle(task, &outlook);
        return;
    }
    /* A seat that was taken ahead is recalled for an idle seller, not competed with. */
    uint32_t free_seats = outlook.runners > 0 && outlook.queued > 0 ? 0 : outlook.free_seats;
    if (free_seats > 0 && free_seats >= task->free_seats)
        kind_has_news(task->job->kind);
    offer_seats(task, outlook.runners, free_seats);
    task->runners = outlook.live > 1 ? outlook.runners : MIN(outlook.runners, 1);
    task->may_retry = outlook.may_retry;
    set_running(task, outlook.live > outlook.queued);
    if (outlook.live == 0 && outlook.has_success && outlook.end != TASK_SUCCEEDED)
        kept_job_explain_standstill(task->job, WAITING_FOR_ANOTHER_SELLER);
    if (outlook.stalled)
        timer_start_within(env, &task->patience, patience_us(task, &outlook));
    else
        timer_stop(env, &task->patience);
    kept_job_touch(task->job);
}
