#include "keeper/task.h"

#include "keeper/award.h"
#include "keeper/canvass.h"
#include "keeper/hedge.h"
#include "keeper/holders.h"
#include "keeper/throttle.h"

#include <assert.h>

/* How long a task that nothing runs waits for another seller. */
#define PATIENCE_US SECOND_US
#define PATIENCE_WITH_RESULTS_US (5 * SECOND_US)
#define PATIENCE_WITH_LIARS_US (30 * SECOND_US)
#define PATIENCE_FOR_BUSY_US (10 * MINUTE_US)
/* No keeper can know every seller: some are behind NAT, and some are off. */
#define PATIENCE_MAX_US DAY_US

/* Twice what an idle seller needs to be woken through the DHT, dial, and ask. */
enum { PATIENCE_ROUND_TRIPS = 24 };

static struct env *env_of(const struct kept_task *task) {
    return kept_job_context(task->job)->env;
}

/* Sets what the task offers to sellers, and keeps the job's and the kind's sums in step. */
static void offer_seats(struct kept_task *task, uint32_t level, uint32_t free_seats) {
    struct kept_step *step = task->step;
    assert(step->free_seats >= task->free_seats && step->kind->free_seats >= task->free_seats);
    step->level_tasks[task->level] -= task->free_seats > 0;
    step->free_seats += (int64_t)free_seats - task->free_seats;
    step->kind->free_seats += (int64_t)free_seats - task->free_seats;
    if (free_seats > task->free_seats)
        task->wanting_us = kept_step_now(step);
    task->level = free_seats > 0 ? level : 0;
    task->free_seats = free_seats;
    assert(task->level < step->kind->mac);
    step->level_tasks[task->level] += free_seats > 0;
    member_join(&task->in_level, free_seats > 0 ? &step->kind->levels[level] : NULL);
}

static void set_running(struct kept_task *task, bool running) {
    if (running == task->running)
        return;
    assert(running || task->job->row.progress.running > 0);
    task->running = running;
    task->job->row.progress.running += running ? 1 : -1;
    kept_job_change(task->job);
}

/* A task is `stuck` while it needs a seller other than those that have run it. */
static void set_stuck(struct kept_task *task, bool stuck, enum wait_cause cause) {
    task->waiting = cause;
    member_join(&task->in_stuck, stuck ? &task->job->stuck : NULL);
    kept_step_touch(task->step);
}

static void set_placed(struct kept_task *task, bool placed) {
    task->job->placed_tasks += placed - task->placed;
    task->placed = placed;
}

static bool may_offer(struct kept_task *task, bool needs_place) {
    return throttle_allows(
        task->job, &(struct throttled){THROTTLED_TASKS, task, task->step->priority, task->row.task},
        needs_place);
}

void kept_task_close(struct kept_task *task) {
    EACH_MEMBER (struct seat, seat, &task->seats)
        seat_close(seat);
    checkpoints_clear(&task->checkpoints);
    set_placed(task, false);
    may_offer(task, false);
    hedge_follow(&task->hedge, &(struct hedge_advice){0});
    offer_seats(task, 0, 0);
    set_running(task, false);
    set_stuck(task, false, WAIT_NONE);
    timer_stop(env_of(task), &task->patience);
    member_leave(&task->in_job);
    member_leave(&task->in_reserved);
    if (task->job->open_tasks != NULL)
        g_hash_table_remove(task->job->open_tasks, GUINT_TO_POINTER(task->row.task));
    context_retire(kept_job_context(task->job), task);
}

struct seat *kept_task_add_seat(struct kept_task *task, const struct run_row *row) {
    return seat_new(task->step, task, &task->seats, row);
}

/* Who may take a seat. */

enum seller_part { PART_NONE, PART_FAILED, PART_DONE };

static enum seller_part part_of(const struct kept_task *task, const struct public_key *seller) {
    enum seller_part part = PART_NONE;
    EACH_MEMBER (const struct seat, seat, &task->seats) {
        if (!public_key_equal(&seat->row.seller, seller))
            continue;
        if (seat->bidder != NULL || seat->row.fate == FATE_PENDING || seat->row.fate == FATE_WON)
            return PART_DONE;
        if (award_counts_failure(&task->row, &seat->row))
            part = MAX(part, award_lacks_command(seat) ? PART_DONE : PART_FAILED);
    }
    return part;
}

static bool can_give_new_opinion(const struct kept_task *task, const struct step_score *score) {
    if (part_of(task, &score->seller) != PART_NONE)
        return false;
    struct id id = env_peer_id(env_of(task), &score->seller);
    return !kept_step_bars(task->step, &score->seller, &id);
}

/* Such a seller asks for a seat when its present run ends, and gets started tasks first. */
static bool has_other_seller_at_work(const struct kept_task *task) {
    EACH_MEMBER (const struct step_score, score, &task->step->working)
        if (can_give_new_opinion(task, score))
            return true;
    return false;
}

/* Retries go to other sellers first, or a broken one would use them all up. */
bool kept_task_admits(const struct kept_task *task, const struct public_key *seller) {
    enum seller_part part = part_of(task, seller);
    return part == PART_NONE ||
           (part == PART_FAILED && task->may_retry && !has_other_seller_at_work(task));
}

bool kept_task_waits_for(const struct seat *seat) {
    uint32_t later = 0; /* The extra seats are the last to have been granted. */
    for (const GList *node = seat->in_task.node.next; node != NULL; node = node->next)
        later += ((const struct seat *)node->data)->bidder != NULL;
    return !seat->ahead && later + 1 >= seat->task->runners;
}

/* Settling. */

/* This seller failed a task that another then ran well. */
static void note_contradicted(const struct seat *failed) {
    struct kept_job *job = failed->job;
    struct step_score *score = failed->score;
    if (failed->row.resumed != 0) /* The fault may be in the checkpoint that it was given. */
        return;
    if (failed->row.fate == FATE_WRONG)
        bidders_note(job->all->bidders, &failed->row.seller, FATE_WRONG);
    if (score->successes > 0)
        return;
    score->contradicted++;
    /* A limit, a missing command or one flaky run is no sign of lying, but many failures are. */
    if (failed->row.fate == FATE_FAILED && failed->row.result.outcome == OUTCOME_EXITED)
        bidders_note(job->all->bidders, &failed->row.seller,
                     score->contradicted > 1 ? FATE_WRONG : FATE_LAPSED);
}

static void end_loser(struct seat *seat, bool task_succeeded) {
    bool left_to_finish = task_succeeded && seat->row.ended_wall_us == 0 &&
                          !kept_job_context(seat->job)->settings->stop_losers;
    (left_to_finish ? seat_end : seat_end_with_verdict)(seat, FATE_LOST);
}

static bool needs_verdict(const struct seat *seat) {
    return seat->row.fate == FATE_PENDING || seat->bidder != NULL;
}

static void end_quorum_seat(struct seat *seat, const struct id *agreed) {
    bool agrees = id_equal(&seat->row.digest, agreed);
    if (!agrees)
        bidders_note(seat->job->all->bidders, &seat->row.seller, FATE_WRONG);
    seat_end_with_verdict(seat, agrees ? FATE_WON : FATE_WRONG);
}

static void note_made(struct kept_task *task, const struct run_row *winner) {
    task->row.lineage.made = winner->result.made;
    task->row.lineage.held_bytes = winner->result.held_bytes;
    if (winner->result.held_bytes > 0)
        holders_note(task->job, task->row.task, &winner->seller);
}

static void settle(struct kept_task *task, const struct assessment *assessment) {
    bool succeeded = assessment->end == TASK_SUCCEEDED;
    EACH_MEMBER (struct seat, seat, &task->seats) {
        bool failed = award_counts_failure(&task->row, &seat->row);
        if (seat->row.fate == FATE_PENDING && assessment->decided)
            end_quorum_seat(seat, &assessment->shown->row.digest);
        else if (needs_verdict(seat))
            end_loser(seat, succeeded);
        else if (failed && succeeded)
            note_contradicted(seat);
        else if (failed && assessment->failure_confirmed)
            seat->score->failures_in_a_row = 0;
    }
    task->row.state = assessment->end;
    task->row.shown_run = assessment->shown != NULL ? assessment->shown->row.run : 0;
    task->row.settled_wall_us = env_wall(env_of(task));
    if (succeeded)
        checkpoints_discard(&task->checkpoints, task->job);
    if (succeeded && assessment->shown != NULL && task->job->order != NULL)
        note_made(task, &assessment->shown->row);
    kept_job_save_task(task->job, &task->row);
    kept_task_close(task);
}

/* Whether the task goes on from an earlier checkpoint instead of failing. Its failures so far are
 * then wiped, as by a retry. */
static bool falls_back(struct kept_task *task, const struct assessment *assessment) {
    if (assessment->end != TASK_FAILED ||
        !checkpoints_reject_cause(&task->checkpoints, &task->row, &task->seats))
        return false;
    task->row.first_run = (uint32_t)task->job->row.progress.sequence + 1;
    kept_job_save_task(task->job, &task->row);
    return true;
}

/* Waiting for another seller. */

static struct assessment assess(const struct kept_task *task) {
    return award_assess(task->step, &task->row, &task->seats);
}

static bool has_heard_every_seller(const struct kept_job *job,
                                   const struct assessment *assessment) {
    return job->row.only_listed && assessment->sellers_heard >= job->row.sellers.size / ID_BYTES;
}

static int64_t patience_us(const struct kept_task *task, const struct assessment *assessment) {
    struct kept_job *job = task->job;
    if (assessment->end == TASK_SUCCEEDED)
        return PATIENCE_US;
    if (has_heard_every_seller(job, assessment))
        return 0;
    if (assessment->needs_tiebreak)
        return PATIENCE_MAX_US;
    int64_t wait_us = MAX(PATIENCE_US, PATIENCE_ROUND_TRIPS *
                                           dht_round_trip_us(kept_job_context(job)->outbox->dht));
    if (assessment->has_success)
        wait_us = MAX(wait_us, MAX(PATIENCE_WITH_RESULTS_US, 3 * task->step->longest_run_us));
    else if (assessment->failures_distrusted && bidders_include_trusted(job->all->bidders))
        wait_us = MAX(wait_us, PATIENCE_WITH_LIARS_US);
    int64_t sellers_back_us = job->opened_us + kept_job_context(job)->settings->lease_us;
    return job->reloaded ? MAX(wait_us, sellers_back_us - kept_job_now(job)) : wait_us;
}

/* Whether the one seller that failed the task looks broken, and a sound one has only just left. */
static bool awaits_absent_seller(const struct kept_task *task, const struct seat *failure) {
    const struct kept_step *step = task->step;
    if (failure->score->failures_in_a_row < SUSPECT_FAILURES)
        return false;
    for (GTreeNode *node = g_tree_node_first(step->scores); node; node = g_tree_node_next(node)) {
        const struct step_score *score = g_tree_node_value(node);
        if (score_is_healthy(score) &&
            kept_step_now(step) - score->seen_us < PATIENCE_FOR_BUSY_US &&
            can_give_new_opinion(task, score))
            return true;
    }
    return false;
}

static bool admits_for_canvass(const void *task, const struct public_key *seller) {
    return kept_task_admits(task, seller);
}

/* How long a failure that only one seller reports waits for a busy seller to check it. If the
 * reporter is believed and no task has succeeded, the likely cause is a mistake in the job. */
static int64_t patience_for_busy_us(const struct kept_task *task,
                                    const struct assessment *assessment) {
    if (!assessment->failure_believed)
        return PATIENCE_MAX_US;
    const struct kept_job *job = task->job;
    uint64_t successes = job->order != NULL ? task->step->successes : job->row.progress.succeeded;
    return successes > 0 ? PATIENCE_FOR_BUSY_US : 0;
}

/* How much longer to wait, now that no idle seller has come. */
static int64_t extend_patience(struct kept_task *task, const struct assessment *assessment) {
    struct kept_job *job = task->job;
    if (assessment->end == TASK_SUCCEEDED || has_heard_every_seller(job, assessment))
        return 0;
    bool unconfirmed = !assessment->has_success && !assessment->failure_confirmed;
    if (has_other_seller_at_work(task) ||
        (assessment->only_not_found && task->step->successes > 0) ||
        (unconfirmed && awaits_absent_seller(task, assessment->shown))) {
        set_stuck(task, true, WAIT_ANOTHER_SELLER);
        return PATIENCE_WITH_RESULTS_US;
    }
    if (!unconfirmed ||
        kept_job_now(job) - task->wanting_us >= patience_for_busy_us(task, assessment))
        return 0;
    struct canvass_answer answer =
        canvass_ask(&(struct canvass_question){task->step, admits_for_canvass, task});
    task->failure = assessment->shown;
    if (answer.willing)
        set_stuck(task, true, WAIT_BUSY_SELLER);
    return answer.wait_us;
}

static void on_patience_ended(void *owner) {
    struct kept_task *task = owner;
    struct assessment assessment = assess(task);
    if (!assessment.stalled) {
        kept_task_review(task);
        return;
    }
    int64_t wait_us = extend_patience(task, &assessment);
    if (wait_us > 0)
        timer_start(env_of(task), &task->patience, wait_us);
    else if (falls_back(task, &assessment))
        kept_task_review(task);
    else
        settle(task, &assessment);
}

struct kept_task *kept_task_new(struct kept_job *job, const struct task_row *row) {
    struct kept_task *task = g_new(struct kept_task, 1);
    *task = (struct kept_task){
        .job = job,
        .step = kept_step_of(job, row->task),
        .row = *row,
        .in_job = member_of(task),
        .in_level = member_of(task),
        .in_stuck = member_of(task),
        .in_reserved = member_of(task),
        .patience = timer_of(on_patience_ended, task),
    };
    task->hedge =
        (struct hedge){.in_kind = ranked_member_of(&task->hedge), .step = task->step, .task = task};
    member_join(&task->in_job, &job->tasks);
    if (job->open_tasks != NULL)
        g_hash_table_insert(job->open_tasks, GUINT_TO_POINTER(row->task), task);
    if (row->sequence == 0)
        kept_job_save_task(job, &task->row);
    return task;
}

struct kept_task *kept_task_start(struct kept_step *step, uint32_t index) {
    struct kept_job *job = step->job;
    struct task_row row = {.job = job->row.id, .task = index};
    if (job->order != NULL) {
        row.lineage.read = task_order_inputs(job->order, index);
        step->ready_tasks--;
    }
    struct kept_task *task = kept_task_new(job, &row);
    kept_step_count_fresh(step);
    return task;
}

struct kept_task *kept_task_find(const struct kept_job *job, uint32_t index) {
    return g_hash_table_lookup(job->open_tasks, GUINT_TO_POINTER(index));
}

/* Ending with the job. */

void kept_task_abandon(struct kept_task *task) {
    EACH_MEMBER (struct seat, seat, &task->seats)
        if (needs_verdict(seat))
            end_loser(seat, false);
    kept_task_close(task);
}

/* The seat that is likely to have the most output: a result on its way, or else the oldest run. */
static struct seat *seat_to_stop(const struct kept_task *task) {
    struct seat *chosen = NULL;
    EACH_MEMBER (struct seat, seat, &task->seats)
        if (seat_session(seat) != NULL && !seat->ahead &&
            (chosen == NULL || seat_is_delivering(seat) || (seat->started && !chosen->started)))
            chosen = seat;
    return chosen;
}

void kept_task_stop(struct kept_task *task) {
    struct assessment assessment = assess(task);
    if (assessment.end == TASK_SUCCEEDED) {
        settle(task, &assessment);
        return;
    }
    struct seat *stopped = seat_to_stop(task);
    EACH_MEMBER (struct seat, seat, &task->seats) {
        if (seat != stopped && needs_verdict(seat))
            end_loser(seat, false);
        if (seat != stopped)
            seat_close(seat);
    }
    if (stopped != NULL)
        seat_tell(stopped, (struct message){.type = MESSAGE_STOP});
    kept_task_review(task);
}

static void withdraw(struct kept_task *task) {
    hedge_follow(&task->hedge, &(struct hedge_advice){0});
    offer_seats(task, 0, 0);
    set_stuck(task, false, WAIT_NONE);
    timer_stop(env_of(task), &task->patience);
}

void kept_task_hold_back(struct kept_task *task) {
    EACH_MEMBER (struct seat, seat, &task->seats) {
        if (!run_is_undecided(&seat->row))
            continue;
        seat_end_with_verdict(seat, FATE_RETURNED);
        seat_close(seat);
    }
    withdraw(task);
    task->live_seats = 0;
    set_running(task, false);
}

static void review_stopping(struct kept_task *task) {
    const struct seat *stopped = g_queue_peek_head(&task->seats);
    withdraw(task);
    if (stopped != NULL && stopped->bidder != NULL)
        return;
    if (stopped != NULL && stopped->row.has_result) {
        task->row.shown_run = stopped->row.run;
        kept_job_save_task(task->job, &task->row);
    }
    kept_task_close(task);
}

static enum wait_cause cause_of(const struct assessment *assessment) {
    if (assessment->live > 0 || !assessment->has_success || assessment->end == TASK_SUCCEEDED)
        return WAIT_NONE;
    return assessment->stalled && assessment->needs_tiebreak ? WAIT_TIEBREAK : WAIT_ANOTHER_SELLER;
}

/* A seat that was taken ahead is recalled for an idle seller, not competed with. Nor is it worth
 * moving large temporaries only to compete. */
static uint32_t seats_to_offer(const struct kept_task *task, const struct assessment *assessment) {
    const struct terms *terms = &task->step->call->terms;
    bool is_costly = task->held_input_bytes >= LARGE_TEMPORARIES_BYTES && terms->award != AWARD_ALL;
    if (assessment->runners == 0)
        return MIN(assessment->free_seats, terms_initial_seats(terms));
    return assessment->queued > 0 || is_costly || terms->mac_auto ? 0 : assessment->free_seats;
}

static bool may_hedge(const struct kept_task *task, const struct assessment *assessment) {
    const struct terms *terms = &task->step->call->terms;
    return terms_allow_hedges(terms) && assessment->live > 0 &&
           !task->job->amendment.controls.held &&
           (assessment->live > 1 || assessment->free_seats > 0);
}

/* The other run hears that it is the only one, so that its seller does not offer to yield it. */
static void end_needless(struct kept_task *task, struct seat *needless) {
    seat_end_with_verdict(needless, FATE_RETURNED);
    seat_close(needless);
    EACH_MEMBER (const struct seat, seat, &task->seats)
        if (seat->row.fate == FATE_RUNNING)
            seat_tell(seat, (struct message){.type = MESSAGE_RANK, .runners = 1});
}

/* Its runs go on, but it gets no more, and waits for no seller. */
static void await_turn(struct kept_task *task, struct assessment *assessment) {
    if (assessment->live == 0 &&
        task->live_seats > 0) /* It may now give up its place in a group. */
        task_order_touch(task->job->order, task->row.task);
    assessment->free_seats = 0;
    assessment->stalled = assessment->has_success = false;
}

/* A task that waits for another seller keeps its place, or its patience could end before any seller
 * had the chance to come. */
static void obey_controls(struct kept_task *task, struct assessment *assessment) {
    bool placed = task->placed && assessment->stalled;
    EACH_MEMBER (const struct seat, seat, &task->seats)
        placed |= seat->bidder != NULL;
    task->withheld =
        !may_offer(task, !placed && assessment->free_seats > 0) && assessment->free_seats > 0;
    if (task->withheld) {
        assessment->free_seats = 0;
        assessment->stalled = assessment->has_success = false;
    } else if (assessment->stalled) {
        placed = true;
        may_offer(task, false);
    }
    set_placed(task, placed);
}

void kept_task_review(struct kept_task *task) {
    struct kept_job *job = task->job;
    assert(task->in_job.queue != NULL);
    if (job->ending != JOB_OPEN) {
        review_stopping(task);
        return;
    }
    if (kept_job_is_held_back(job))
        return;
    struct assessment assessment = assess(task);
    if (assessment.stalled && assessment.free_seats == 0 && falls_back(task, &assessment))
        assessment = assess(task);
    if (assessment.decided || (assessment.stalled && assessment.free_seats == 0)) {
        settle(task, &assessment);
        return;
    }
    if (!kept_job_is_ready(job, task->row.task))
        await_turn(task, &assessment);
    obey_controls(task, &assessment);
    struct hedge_advice advice = {0};
    if (may_hedge(task, &assessment))
        advice = hedge_advise(&task->hedge, &task->seats);
    if (advice.needless != NULL) {
        hedge_follow(&task->hedge, &advice);
        end_needless(task, advice.needless);
        kept_task_review(task);
        return;
    }
    if (advice.least_grade > 0 && task->hedge.least_grade == 0)
        task->wanting_us = kept_job_now(job);
    hedge_follow(&task->hedge, &advice);
    uint32_t free_seats = seats_to_offer(task, &assessment);
    task->live_seats = assessment.live;
    if (free_seats > 0 && free_seats >= task->free_seats)
        kind_has_news(task->step->kind);
    offer_seats(task, assessment.runners, free_seats);
    task->runners = assessment.live > 1 ? assessment.runners : MIN(assessment.runners, 1);
    task->may_retry = assessment.may_retry;
    set_running(task, assessment.live > assessment.queued);
    set_stuck(task, assessment.stalled || cause_of(&assessment) != WAIT_NONE,
              cause_of(&assessment));
    if (assessment.stalled)
        timer_start(env_of(task), &task->patience, patience_us(task, &assessment));
    else if (advice.review_us > 0)
        timer_start(env_of(task), &task->patience, advice.review_us);
    else
        timer_stop(env_of(task), &task->patience);
}

void kept_task_return_seat(struct seat *seat) {
    bidder_count_returns(bidder_get(seat->job->all->bidders, &seat->row.seller), 1);
    seat_end_with_verdict(seat, FATE_RETURNED);
    seat_close(seat);
    kept_task_review(seat->task);
}

void kept_task_recall(struct seat *seat) {
    if (seat->own_inputs) {
        seat->task->recalled = true;
        seat->task->recalled_from = seat->row.seller;
        seat->held_since_us = kept_job_now(seat->job);
    }
    seat_set_recallable(seat, false);
    seat_tell(seat, (struct message){.type = MESSAGE_RECALL});
}
