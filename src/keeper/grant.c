#include "keeper/grant.h"

#include "keeper/task.h"

/* Only runs this short are worth a seat taken ahead. */
#define AHEAD_RUN_MAX_US SECOND_US
/* The penalty when no better seller is known: long enough for an unknown one to find the seat. */
#define PENALTY_ALONE_US SECOND_US
#define ASK_AGAIN_US (2 * SECOND_US)

enum {
    SCAN_MAX = 64, /* Candidates tried at each level, so that a request costs little. */
    /* Tasks that a seller may leave waiting for another seller, before it gets no new ones. */
    STUCK_MAX = 1024,
    DEEP_SCAN_MAX = 2 * STUCK_MAX,
    REST_DOUBLINGS_MAX = 9,
    BOOKMARKS_MAX = 4096,
    BIDDER_SEATS_MAX = 4096,
    RETURNS_MAX = 512, /* Each costs a row on disk. */
};

struct grant_request {
    struct kept_jobs *jobs;
    struct session *session;
    struct kind *kind;
    struct kept_job *only_job; /* In the paper's market, where a request names one job. */
    bool ahead;
    int64_t penalty_us, retry_us;
    struct kept_job *withheld; /* A job that the seller's bad reputation kept it from. */
};

/* Lets one seller's requests skip the jobs at the front of a kind's `fresh` that it may not run. It
 * names the last of them, and is valid until that job moves in the queue. */
struct bookmark {
    struct public_key seller;
    struct id job;
    uint64_t turn;
};

static void suggest_retry(struct grant_request *request, int64_t wait_us) {
    request->retry_us = request->retry_us == 0 ? wait_us : MIN(request->retry_us, wait_us);
}

/* A seller with a bad reputation gets only the seats that no better one has come for. */
static bool uncontested(struct grant_request *request, struct kept_job *job,
                        int64_t free_since_us) {
    int64_t wait_us = free_since_us + request->penalty_us - env_now(request->jobs->context->env);
    if (wait_us <= 0)
        return true;
    suggest_retry(request, wait_us);
    if (request->withheld == NULL && wait_us > PENALTY_ALONE_US)
        request->withheld = job;
    return false;
}

static bool has_healthy_seller_at_work(const struct kept_job *job) {
    EACH_MEMBER (const struct job_score, score, &job->working)
        if (score_is_healthy(score))
            return true;
    return false;
}

/* A seller that keeps failing a job that another runs well is probably broken. It rests twice as
 * long after each failure, so that it spoils few tasks and comes back once it is mended. */
static bool is_resting(const struct kept_job *job, const struct job_score *score) {
    if (score->failures_in_a_row < SUSPECT_FAILURES)
        return false;
    uint32_t doublings = MIN(score->failures_in_a_row - SUSPECT_FAILURES, REST_DOUBLINGS_MAX);
    return kept_job_now(job) < score->seen_us + (SECOND_US << doublings) &&
           has_healthy_seller_at_work(job);
}

static bool job_admits(struct grant_request *request, const struct kept_job *job) {
    if (request->ahead && job->call->terms.task_count > 1 &&
        (job->successes == 0 || job->mean_run_us > AHEAD_RUN_MAX_US))
        return false;
    const struct job_score *score = kept_job_find_score(job, &request->session->key);
    if (score != NULL && (score->results_without_room > 0 || is_resting(job, score))) {
        suggest_retry(request, ASK_AGAIN_US);
        return false;
    }
    return !kept_job_bars(job, &request->session->key, &request->session->bidder->id);
}

/* Two distrusted sellers on one task could form its quorum. */
static bool would_collude(struct grant_request *request, const struct kept_task *task) {
    if (task->job->call->terms.award != AWARD_QUORUM ||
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

static struct kept_task *pick_started(struct grant_request *request, uint32_t level,
                                      uint32_t scan_max) {
    const GQueue *tasks =
        request->only_job != NULL ? &request->only_job->tasks : &request->kind->levels[level];
    uint32_t tried = 0;
    EACH_MEMBER (struct kept_task, task, tasks) {
        if (task->free_seats == 0 || task->level != level)
            continue;
        if (job_admits(request, task->job) && kept_task_admits(task, &request->session->key) &&
            !would_collude(request, task) && uncontested(request, task->job, task->wanting_us))
            return task;
        if (++tried == scan_max)
            break;
    }
    return NULL;
}

static bool is_far_ahead_of_others(const struct grant_request *request,
                                   const struct kept_job *job) {
    return job->stuck.length >= STUCK_MAX &&
           !kept_task_admits(job->stuck.head->data, &request->session->key);
}

static struct kept_task *start_fresh(struct grant_request *request, struct kept_job *job) {
    if (job->fresh_tasks == 0 || is_far_ahead_of_others(request, job) ||
        !job_admits(request, job) || !uncontested(request, job, job->opened_us))
        return NULL;
    struct kept_task *task = kept_task_new(
        job, &(struct task_row){.job = job->row.id, .task = kept_job_next_fresh(job)});
    kept_job_count_fresh(job);
    return task;
}

/* A seller holds each result until its quorum is met, and has room for only so many. */
static bool is_far_ahead_of_quorums(const struct grant_request *request) {
    const GQueue *unmatched = &request->kind->levels[0];
    if (unmatched->length < STUCK_MAX)
        return false;
    const struct kept_task *oldest = unmatched->head->data;
    return oldest->job->call->terms.award == AWARD_QUORUM &&
           !kept_task_admits(oldest, &request->session->key);
}

static GList *after_bookmark(const struct grant_request *request) {
    GTree *bookmarks = request->kind->grant_bookmarks;
    const struct bookmark *mark =
        bookmarks ? g_tree_lookup(bookmarks, &request->session->key) : NULL;
    const struct kept_job *job = mark ? kept_job_find(request->jobs, &mark->job) : NULL;
    return job != NULL && job->turn == mark->turn ? job->in_fresh.node.next
                                                  : request->kind->fresh.head;
}

void grant_forget_kind(struct kind *kind) {
    g_clear_pointer(&kind->grant_bookmarks, g_tree_unref);
}

static void set_bookmark(const struct grant_request *request, const struct kept_job *job) {
    struct kind *kind = request->kind;
    if (kind->grant_bookmarks == NULL)
        kind->grant_bookmarks = g_tree_new_full(id_order, NULL, NULL, g_free);
    else if (g_tree_nnodes(kind->grant_bookmarks) == BOOKMARKS_MAX)
        g_tree_remove_all(kind->grant_bookmarks);
    struct bookmark *mark = g_new(struct bookmark, 1);
    *mark = (struct bookmark){request->session->key, job->row.id, job->turn};
    g_tree_replace(kind->grant_bookmarks, &mark->seller, mark);
}

/* A backlog that is not for this seller is walked once, not at each of its requests. */
static GList *first_unbarred(const struct grant_request *request) {
    const struct session *session = request->session;
    const struct kept_job *barred = NULL;
    GList *node = after_bookmark(request);
    uint32_t passed = 0;
    for (; node != NULL && kept_job_bars(node->data, &session->key, &session->bidder->id); passed++)
        barred = members_step(&node);
    if (passed >= SCAN_MAX)
        set_bookmark(request, barred);
    return node;
}

static struct kept_task *pick_fresh(struct grant_request *request, uint32_t scan_max) {
    if (is_far_ahead_of_quorums(request))
        return NULL;
    if (request->only_job != NULL)
        return start_fresh(request, request->only_job);
    struct kept_task *task = NULL;
    GList *node = first_unbarred(request);
    for (uint32_t tried = 0; task == NULL && node != NULL && tried < scan_max; tried++)
        task = start_fresh(request, members_step(&node));
    return task;
}

static struct kept_task *pick_among(struct grant_request *request, uint32_t level,
                                    uint32_t scan_max) {
    struct kept_task *task = pick_started(request, level, scan_max);
    return task == NULL && level == 0 ? pick_fresh(request, scan_max) : task;
}

/* Tasks that this seller may not run can stay at the front of the queue for ever. So if a short
 * scan finds no first seat for a free slot, a much longer one follows. */
static struct kept_task *pick(struct grant_request *request, uint32_t level) {
    struct kept_task *task = pick_among(request, level, SCAN_MAX);
    return task == NULL && level == 0 && !request->ahead ? pick_among(request, 0, DEEP_SCAN_MAX)
                                                         : task;
}

static void send_grant(struct grant_request *request, const struct seat *seat, uint32_t rank) {
    const struct job_row *job = &seat->job->row;
    struct grant grant = {.rank = rank, .ahead = seat->ahead, .epoch = job->epoch};
    if (!id_equal(&request->session->last_granted, &job->id)) {
        grant.call = job->call;
        grant.delegation = job->delegation;
        request->session->last_granted = job->id;
    }
    seat_tell(seat, (struct message){.type = MESSAGE_GRANT, .grant = grant});
}

static void grant(struct grant_request *request, struct kept_task *task) {
    struct kept_job *job = task->job;
    kept_job_set_obstacle(job, WAIT_NONE, NULL);
    /* Numbering a run by its change keeps it unique across restarts, with no counter to save. */
    struct run_row row = {
        .job = job->row.id,
        .run = (uint32_t)job->row.progress.sequence + 1,
        .task = task->row.task,
        .seller = request->session->key,
    };
    struct seat *seat = kept_task_add_seat(task, &row);
    seat->ahead = request->ahead;
    seat_confirm(seat, request->session);
    if (seat->ahead)
        member_join(&seat->in_ahead, &job->kind->ahead);
    seat_save(seat);
    send_grant(request, seat, task->level + 1);
    request->jobs->context->outbox->counters.seats_granted++;
    kept_task_review(task);
}

/* Returns how many it granted. */
static uint32_t grant_at(struct grant_request *request, uint32_t level, uint32_t count) {
    struct bidder *bidder = request->session->bidder;
    uint32_t granted = 0;
    for (struct kept_task *task; granted < count && bidder->seats.length < BIDDER_SEATS_MAX &&
                                 (task = pick(request, level)) != NULL;
         granted++)
        grant(request, task);
    if (granted > 0)
        kind_note_answered(request->kind);
    return granted;
}

/* Asks busy sellers for the seats that they would start last. Returns how many it asked for. */
static uint32_t recall(struct grant_request *request, uint32_t count) {
    uint32_t recalled = 0, tried = 0;
    for (GList *node = request->kind->ahead.tail;
         node != NULL && recalled < count && tried < DEEP_SCAN_MAX; tried++) {
        struct seat *seat = node->data;
        node = node->prev;
        if (seat->bidder == request->session->bidder || !job_admits(request, seat->job))
            continue;
        member_leave(&seat->in_ahead);
        seat_tell(seat, (struct message){.type = MESSAGE_RECALL});
        recalled++;
    }
    return recalled;
}

static void serve(struct grant_request *request, const struct want *want) {
    if (bidder_count_returns(request->session->bidder, 0) > RETURNS_MAX) {
        suggest_retry(request, SECOND_US);
        return;
    }
    request->penalty_us = bidder_penalty_us(request->session->bidder);
    if (request->penalty_us > 0 && !bidders_include_trusted(request->jobs->bidders))
        request->penalty_us = PENALTY_ALONE_US;
    uint32_t left = want->now - grant_at(request, 0, want->now);
    if (left == 0) {
        request->ahead = true;
        grant_at(request, 0, want->ahead);
        return;
    }
    left -= recall(request, left);
    for (uint32_t level = 1; level < MIN(want->runners_below, request->kind->mac); level++)
        left -= grant_at(request, level, left);
    if (left == want->now && request->withheld != NULL)
        kept_job_set_obstacle(request->withheld, WAIT_BAD_REPUTATION, NULL);
}

void grant_on_want(struct offers *offers, struct session *session, const struct message *message) {
    struct kept_jobs *jobs = offers->jobs;
    bool next_seat = jobs->context->settings->next_seat;
    struct grant_request request = {.jobs = jobs, .session = session};
    if (next_seat)
        request.kind = kind_find(jobs->kinds, &message->want.kind);
    else if ((request.only_job = kept_job_find(jobs, &message->job)) != NULL)
        request.kind = request.only_job->kind;

    struct message answer = {
        .type = MESSAGE_ANSWER, .job = message->job, .answer.kind = message->want.kind};
    session_set_idle(session, false);
    if (request.kind != NULL) {
        serve(&request, &message->want);
        offers_describe(request.kind, &answer.answer.advert);
        answer.answer.retry_us = request.retry_us;
    }
    if (next_seat)
        offers_send_news(offers, session, request.kind);
    session_send(session, &answer);
}
