#include "keeper/pick.h"

#include "keeper/holders.h"

/* Only runs this short are worth a seat taken ahead. */
#define AHEAD_RUN_MAX_US SECOND_US
#define ASK_AGAIN_US (2 * SECOND_US)
#define JUDGING_US (100 * MILLISECOND_US)
/* How long a lost task is left to others before a seller that has lost files may make it again. It
 * grows fourfold with each further mishap, or one that withholds them could be paid again and
 * again. */
#define REMAKE_BY_OTHERS_US (5 * SECOND_US)
#define FINDING_INPUTS_US (2 * MILLISECOND_US)

enum {
    REST_DOUBLINGS_MAX = 9,
    MISHAPS_MAX = 8,
    BOOKMARKS_MAX = 4096,
    AWAITED_TASKS_MAX = 100000, /* A longer job does not wait for its main inputs to be found. */
};

/* Lets one seller's requests skip the steps at the front of a kind's `fresh` that it may not run.
 * It names the last of them, and is valid until that step moves in the queue, or any is overtaken.
 */
struct bookmark {
    struct public_key seller;
    struct id job;
    uint32_t step;
    uint64_t turn, overtaken_turn;
};

void pick_suggest_retry(struct grant_request *request, int64_t wait_us) {
    request->retry_us = request->retry_us == 0 ? wait_us : MIN(request->retry_us, wait_us);
}

/* A seller with a bad reputation gets only the seats that no better one has come for. */
static bool uncontested(struct grant_request *request, struct kept_step *step,
                        int64_t free_since_us) {
    int64_t wait_us = free_since_us + request->penalty_us - env_now(request->jobs->context->env);
    if (wait_us <= 0)
        return true;
    pick_suggest_retry(request, wait_us);
    if (request->withheld == NULL && wait_us > PENALTY_ALONE_US)
        request->withheld = step->job;
    return false;
}

static bool has_healthy_seller_at_work(const struct kept_step *step) {
    EACH_MEMBER (const struct step_score, score, &step->working)
        if (score_is_healthy(score))
            return true;
    return false;
}

/* A seller that keeps failing a step that another runs well is probably broken. It rests twice as
 * long after each failure, so that it spoils few tasks and comes back once it is mended. */
static bool is_resting(const struct kept_step *step, const struct step_score *score) {
    if (score->failures_in_a_row < SUSPECT_FAILURES)
        return false;
    uint32_t doublings = MIN(score->failures_in_a_row - SUSPECT_FAILURES, REST_DOUBLINGS_MAX);
    return kept_step_now(step) < score->seen_us + (SECOND_US << doublings) &&
           has_healthy_seller_at_work(step);
}

bool pick_step_admits(struct grant_request *request, const struct kept_step *step) {
    const struct step_score *score = kept_step_find_score(step, &request->session->key);
    if (score != NULL && (score->results_without_room > 0 || is_resting(step, score))) {
        pick_suggest_retry(request, ASK_AGAIN_US);
        return false;
    }
    return !kept_step_bars(step, &request->session->key, &request->session->bidder->id);
}

/* A seller that always has seats queued never has a free slot. So those must not overtake a step
 * that can only be run from a free slot. */
static bool suits_request(struct grant_request *request, const struct kept_step *step) {
    if (!request->ahead || request->reserves)
        return true;
    if (kept_step_has_own_inputs(step))
        return !request->step_awaits_slot;
    int64_t short_us =
        MAX(AHEAD_RUN_MAX_US,
            run_worth_queueing_us(dht_round_trip_us(kept_step_context(step)->outbox->dht)));
    bool is_short = step->task_count == 1 || (step->successes > 0 && step->mean_run_us <= short_us);
    /* Half of a max-running is left to the sellers that could start at once. */
    uint32_t places = step->job->amendment.controls.max_running;
    is_short &= places == 0 || step->job->placed_tasks < places / 2;
    request->step_awaits_slot |= !is_short;
    return !request->step_awaits_slot;
}

/* Two distrusted sellers on one task could form its quorum. */
static bool would_collude(struct grant_request *request, const struct kept_task *task) {
    if (task->step->call->terms.award != AWARD_QUORUM ||
        !bidders_distrust(request->jobs->bidders, &request->session->key))
        return false;
    EACH_MEMBER (const struct seat, seat, &task->seats) {
        if ((seat->row.fate == FATE_RUNNING || seat->row.fate == FATE_PENDING) &&
            bidders_distrust(request->jobs->bidders, &seat->row.seller)) {
            request->withheld = task->job;
            return true;
        }
    }
    return false;
}

/* Whether the choice of a task can be made now. It has to wait for the job's main inputs, and then
 * for the seller to say which it has. No seller is put off twice in a row for the latter, or one
 * that is far away could starve while a backlog of jobs takes turns. */
static bool knows_inputs(struct grant_request *request, const struct kept_step *step) {
    const struct terms *terms = &step->call->terms;
    struct session *session = request->session;
    if (step->job->finding_inputs.ticket != 0 && terms->task_count <= AWAITED_TASKS_MAX) {
        pick_suggest_retry(request,
                           FINDING_INPUTS_US + (kept_step_now(step) - step->opened_us) / 4);
        return false;
    }
    if (step->locality != NULL && request->unasked) /* Only a request can be asked back. */
        return false;
    if (step->locality != NULL && !session->sent_list_cached && !request->sent_list_cached &&
        locality_ask_once(step->locality, &session->key)) {
        session_send(session,
                     &(struct message){.type = MESSAGE_LIST_CACHED, .job = step->job->row.id});
        request->sent_list_cached = true;
        session->listed_step = step->index;
        pick_suggest_retry(request, 1);
    }
    return !request->sent_list_cached;
}

/* A task whose input another seller holds is left for that one, unless the holder is long in coming
 * or this seller has nothing else to run. Near a job's end, that takes a free slot. */
static bool is_left_for_holder(struct grant_request *request, const struct kept_step *step,
                               int64_t free_since_us) {
    bool needs_it = request->takes_from_holders &&
                    !(request->ahead && step->fresh_tasks <= step->kind->taken_seats);
    bool left = !needs_it &&
                kept_step_now(step) - free_since_us < HOLDER_PATIENCE_US + 2 * step->longest_run_us;
    request->left_for_holder |= left;
    return left;
}

/* A recalled task is kept for a while for the free slot that it was recalled for. */
static bool is_recalled(const struct grant_request *request, const struct kept_task *task) {
    bool may_return = request->reserves && task->overdue == 0;
    return request->ahead && task->recalled &&
           ((!may_return && public_key_equal(&task->recalled_from, &request->session->key)) ||
            kept_step_now(task->step) - task->wanting_us < HOLDER_PATIENCE_US);
}

/* False, after suggesting when to ask again, if that time has yet to come. */
static bool has_come(struct grant_request *request, int64_t time_us) {
    int64_t wait_us = time_us - env_now(request->jobs->context->env);
    if (wait_us > 0)
        pick_suggest_retry(request, wait_us);
    return wait_us <= 0;
}

static bool suits_temporaries(struct grant_request *request, const struct kept_task *task) {
    const struct session *session = request->session;
    if (task->in_reserved.queue != NULL && task->in_reserved.queue != &session->reserved)
        return has_come(request, task->reserved_until_us) &&
               !is_left_for_holder(request, task->step, task->wanting_us);
    uint32_t mishaps = task->row.lineage.first_valid_run > 0
                           ? MIN(holders_count_mishaps(task->job, &session->key), MISHAPS_MAX)
                           : 0;
    if (mishaps == 0 ||
        has_come(request, task->wanting_us + (REMAKE_BY_OTHERS_US << 2 * (mishaps - 1))))
        return true;
    if (mishaps > 1)
        request->withheld = task->job;
    return false;
}

bool pick_awaits_own_result(struct grant_request *request) {
    int64_t made_us = request->session->made_us;
    bool awaits = made_us != 0 && env_now(request->jobs->context->env) < made_us + JUDGING_US;
    if (awaits)
        pick_suggest_retry(request, FINDING_INPUTS_US);
    return awaits;
}

static bool task_admits(struct grant_request *request, const struct kept_task *task) {
    return !is_recalled(request, task) && suits_temporaries(request, task) &&
           pick_step_admits(request, task->step) &&
           kept_task_admits(task, &request->session->key) && !would_collude(request, task) &&
           uncontested(request, task->step, task->wanting_us) &&
           suits_request(request, task->step) && knows_inputs(request, task->step);
}

static bool lacks_input(const struct grant_request *request, const struct kept_task *task) {
    const struct locality *locality = task->step->locality;
    return locality != NULL &&
           !locality_is_holder(locality, &request->session->key, task->row.task);
}

/* The sellers of its own seats hold the input too, but they do not take another. */
static bool awaits_holder(struct grant_request *request, const struct kept_task *task) {
    return locality_count_holders(task->step->locality, task->row.task) > task->seats.length &&
           is_left_for_holder(request, task->step, task->wanting_us);
}

/* The first task that the seller may have, or a later one of that step whose input it holds. */
static struct kept_task *pick_started(struct grant_request *request, uint32_t level,
                                      uint32_t scan_max) {
    const GQueue *tasks =
        request->only_job != NULL ? &request->only_job->tasks : &request->kind->levels[level];
    struct kept_task *first = NULL;
    uint32_t tried = 0;
    EACH_MEMBER (struct kept_task, task, tasks) {
        if (task->free_seats == 0 || task->level != level || task->step->kind != request->kind)
            continue;
        if ((first == NULL || task->step == first->step) && task_admits(request, task)) {
            if (!lacks_input(request, task))
                return task;
            if (first == NULL && !awaits_holder(request, task))
                first = task;
        }
        if (++tried == scan_max)
            break;
    }
    return first;
}

static bool is_far_ahead_of_others(const struct grant_request *request,
                                   const struct kept_step *step) {
    return step->job->stuck.length >= STUCK_MAX &&
           !kept_task_admits(step->job->stuck.head->data, &request->session->key);
}

static uint32_t next_fresh(struct grant_request *request, struct kept_step *step) {
    if (step->locality == NULL || step->unready_tasks > 0)
        return kept_step_next_fresh(step);
    uint32_t own = locality_next_own(step->locality, &request->session->key);
    return own != NO_TASK || is_left_for_holder(request, step, step->granted_us)
               ? own
               : locality_next_of_others(step->locality);
}

static struct kept_task *start_fresh(struct grant_request *request, struct kept_step *step) {
    if (step->fresh_tasks > 0 &&
        uplink_allows(&step->kind->all->uplink, kept_step_own_bytes(step)) == 0)
        kept_step_count_fresh(step); /* Another step has taken its turn. */
    if (step->fresh_tasks == 0 || is_far_ahead_of_others(request, step) ||
        !pick_step_admits(request, step) || !uncontested(request, step, step->opened_us) ||
        !suits_request(request, step) || !knows_inputs(request, step))
        return NULL;
    uint32_t index = next_fresh(request, step);
    if (index == NO_TASK)
        return NULL;
    step->turn_tasks++;
    return kept_task_start(step, index);
}

/* A step gives its turn to one of the same job and kind that has a higher priority. */
static struct kept_task *take_turn(struct grant_request *request, struct kept_step *step) {
    if (request->only_job != NULL && request->only_job != step->job)
        return NULL;
    GTreeNode *node = step->job->by_priority ? g_tree_node_first(step->job->by_priority) : NULL;
    for (uint32_t tried = 0; node != NULL && tried < SCAN_MAX; tried++) {
        struct kept_step *urgent = g_tree_node_value(node);
        if (urgent->priority <= step->priority)
            break;
        node = g_tree_node_next(node);
        struct kept_task *task = urgent->kind == step->kind ? start_fresh(request, urgent) : NULL;
        if (task != NULL)
            return task;
    }
    return start_fresh(request, step);
}

/* A seller holds each result until its quorum is met, and has room for only so many. */
static bool is_far_ahead_of_quorums(const struct grant_request *request) {
    const GQueue *unmatched = &request->kind->levels[0];
    if (unmatched->length < STUCK_MAX)
        return false;
    const struct kept_task *oldest = unmatched->head->data;
    return oldest->step->call->terms.award == AWARD_QUORUM &&
           !kept_task_admits(oldest, &request->session->key);
}

static GList *after_bookmark(const struct grant_request *request) {
    GTree *bookmarks = request->kind->grant_bookmarks;
    const struct bookmark *mark =
        bookmarks ? g_tree_lookup(bookmarks, &request->session->key) : NULL;
    const struct kept_job *job = mark ? kept_job_find(request->jobs, &mark->job) : NULL;
    const struct kept_step *step = job ? kept_step_find(job, mark->step) : NULL;
    return step != NULL && step->turn == mark->turn &&
                   mark->overtaken_turn == request->kind->overtaken_turn
               ? step->in_fresh.member.node.next
               : request->kind->fresh.members.head;
}

void pick_forget_kind(struct kind *kind) {
    g_clear_pointer(&kind->grant_bookmarks, g_tree_unref);
}

static void set_bookmark(const struct grant_request *request, const struct kept_step *step) {
    struct kind *kind = request->kind;
    if (kind->grant_bookmarks == NULL)
        kind->grant_bookmarks = g_tree_new_full(id_order, NULL, NULL, g_free);
    else if (g_tree_nnodes(kind->grant_bookmarks) == BOOKMARKS_MAX)
        g_tree_remove_all(kind->grant_bookmarks);
    struct bookmark *mark = g_new(struct bookmark, 1);
    *mark = (struct bookmark){request->session->key, step->job->row.id, step->index, step->turn,
                              kind->overtaken_turn};
    g_tree_replace(kind->grant_bookmarks, &mark->seller, mark);
}

/* A backlog that is not for this seller is walked once, not at each of its requests. */
static GList *first_unbarred(const struct grant_request *request) {
    const struct session *session = request->session;
    const struct kept_step *barred = NULL;
    GList *node = after_bookmark(request);
    uint32_t passed = 0;
    for (; node != NULL && kept_step_bars(node->data, &session->key, &session->bidder->id);
         passed++)
        barred = members_step(&node);
    if (passed >= SCAN_MAX)
        set_bookmark(request, barred);
    return node;
}

static struct kept_task *pick_fresh(struct grant_request *request, uint32_t scan_max) {
    if (is_far_ahead_of_quorums(request))
        return NULL;
    if (request->only_job != NULL && request->only_job->order == NULL)
        return start_fresh(request, kept_step_of(request->only_job, 0));
    struct kept_step *next = kind_next_step(request->kind);
    bool passes = next != NULL && next != request->kind->fresh.members.head->data;
    struct kept_task *task = passes ? take_turn(request, next) : NULL;
    GList *node = task == NULL ? first_unbarred(request) : NULL;
    for (uint32_t tried = 0; task == NULL && node != NULL && tried < scan_max; tried++)
        task = take_turn(request, members_step(&node));
    return task;
}

static struct kept_task *pick_reserved(struct grant_request *request) {
    uint32_t tried = 0;
    EACH_MEMBER (struct kept_task, task, &request->session->reserved) {
        if (task->step->kind == request->kind && task->free_seats > 0 &&
            (request->only_job == NULL || request->only_job == task->job) &&
            task_admits(request, task))
            return task;
        if (++tried == SCAN_MAX)
            break;
    }
    return NULL;
}

static struct kept_task *pick_hedge(struct grant_request *request) {
    uint32_t tried = 0;
    EACH_MEMBER (const struct hedge, hedge, &request->kind->hedges.members) {
        if (hedge->least_grade > bidder_worth(request->session->bidder) || tried++ == SCAN_MAX)
            break;
        if ((request->only_job == NULL || request->only_job == hedge->task->job) &&
            task_admits(request, hedge->task))
            return hedge->task;
    }
    return NULL;
}

static struct kept_task *pick_among(struct grant_request *request, uint32_t level,
                                    uint32_t scan_max) {
    if (level > 0 && request->kind->mac_auto)
        return pick_hedge(request);
    struct kept_task *task = pick_started(request, level, scan_max);
    return task == NULL && level == 0 ? pick_fresh(request, scan_max) : task;
}

/* Tasks that this seller may not run can stay at the front of the queue for ever. So if a short
 * scan finds no first seat for a free slot, a much longer one follows. */
struct kept_task *pick_task(struct grant_request *request, uint32_t level) {
    request->left_for_holder = request->takes_from_holders = false;
    struct kept_task *task = level == 0 ? pick_reserved(request) : NULL;
    if (task == NULL)
        task = pick_among(request, level, SCAN_MAX);
    if (task == NULL && request->left_for_holder) {
        request->takes_from_holders = true;
        task = pick_among(request, level, SCAN_MAX);
    }
    request->takes_from_holders = true;
    return task == NULL && level == 0 && !request->ahead ? pick_among(request, 0, DEEP_SCAN_MAX)
                                                         : task;
}
