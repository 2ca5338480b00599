/* Answering a seller's request for seats: always on the task with the fewest runners. */
#include "keeper/bidder.h"
#include "keeper/offering.h"

/* Only runs this short are worth a seat taken ahead. */
#define AHEAD_RUN_MAX_US SECOND_US
/* Long enough for an idle seller that the keeper does not know to find a seat. */
#define HANDICAP_ALONE_US SECOND_US

enum {
    SCAN_MAX = 64, /* Candidates tried at each level, so that a request costs little. */
    UNMATCHED_MAX = 1024,
    DEEP_SCAN_MAX = 2 * UNMATCHED_MAX,
    BOOKMARKS_MAX = 4096,
    BIDDER_SEATS_MAX = 4096,
    RETURNS_MAX = 512, /* Each costs a row on disk. */
};

struct asker {
    struct keeper *keeper;
    struct session *session;
    struct kind *kind;
    struct kept_job *only_job; /* Where jobs do not share askers. */
    bool ahead;
    int64_t handicap_us, retry_us;
    struct kept_job *withheld; /* A job that the seller's bad name kept it from. */
};

/* The last of the jobs at the front of a kind's `fresh` that are all barred to one seller. It holds
 * while that job keeps its turn. */
struct bookmark {
    struct public_key seller;
    struct id job;
    uint64_t turn;
};

static void suggest_retry(struct asker *asker, int64_t wait_us) {
    asker->retry_us = asker->retry_us == 0 ? wait_us : MIN(asker->retry_us, wait_us);
}

/* A seller with a bad name gets only the seats that no better one has come for. */
static bool uncontested(struct asker *asker, struct kept_job *job, int64_t free_since_us) {
    int64_t wait_us = free_since_us + asker->handicap_us - env_now(asker->keeper->env);
    if (wait_us <= 0)
        return true;
    suggest_retry(asker, wait_us);
    if (asker->withheld == NULL && wait_us > HANDICAP_ALONE_US)
        asker->withheld = job;
    return false;
}

static bool job_admits(const struct asker *asker, const struct kept_job *job) {
    if (asker->ahead && job->call->terms.task_count > 1 &&
        (job->successes == 0 || job->mean_run_us > AHEAD_RUN_MAX_US))
        return false;
    return !kept_job_bars(job, &asker->session->key, &asker->session->bidder->id);
}

/* Two suspects on one task could form its quorum. */
static bool would_collude(struct asker *asker, const struct task *task) {
    if (task_terms(task)->award != AWARD_QUORUM ||
        !bidder_distrusted(asker->keeper, &asker->session->key))
        return false;
    EACH_MEMBER (const struct seat, seat, &task->seats) {
        if ((seat->row.fate == FATE_RUNNING || seat->row.fate == FATE_PENDING) &&
            bidder_distrusted(asker->keeper, &seat->row.seller)) {
            asker->withheld = task->job;
            return true;
        }
    }
    return false;
}

static struct task *pick_started(struct asker *asker, uint32_t level, uint32_t scan_max) {
    const GQueue *tasks =
        asker->only_job != NULL ? &asker->only_job->tasks : &asker->kind->levels[level];
    uint32_t tried = 0;
    EACH_MEMBER (struct task, task, tasks) {
        if (task->free_seats == 0 || task->level != level)
            continue;
        if (job_admits(asker, task->job) && kept_task_admits(task, &asker->session->key) &&
            !would_collude(asker, task) && uncontested(asker, task->job, task->wanting_us))
            return task;
        if (++tried == scan_max)
            break;
    }
    return NULL;
}

static struct task *start_fresh(struct asker *asker, struct kept_job *job) {
    if (job->in_fresh.queue == NULL || !job_admits(asker, job) ||
        !uncontested(asker, job, job->opened_us))
        return NULL;
    kept_job_set_cursor(job, job->cursor + 1);
    return kept_task_new(job, job->cursor - 1);
}

/* A seller holds each result until its quorum is met, and has room for only so many. */
static bool is_far_ahead_of_quorums(const struct asker *asker) {
    const GQueue *unmatched = &asker->kind->levels[0];
    if (unmatched->length < UNMATCHED_MAX)
        return false;
    const struct task *oldest = unmatched->head->data;
    return task_terms(oldest)->award == AWARD_QUORUM &&
           !kept_task_admits(oldest, &asker->session->key);
}

static GList *after_bookmark(const struct asker *asker) {
    GTree *bookmarks = asker->kind->bookmarks;
    const struct bookmark *mark = bookmarks ? g_tree_lookup(bookmarks, &asker->session->key) : NULL;
    const struct kept_job *job = mark ? kept_job_find(asker->keeper, &mark->job) : NULL;
    return job != NULL && job->turn == mark->turn ? job->in_fresh.node.next
                                                  : asker->kind->fresh.head;
}

static void set_bookmark(const struct asker *asker, const struct kept_job *job) {
    struct kind *kind = asker->kind;
    if (kind->bookmarks == NULL)
        kind->bookmarks = g_tree_new_full(id_order, NULL, NULL, g_free);
    else if (g_tree_nnodes(kind->bookmarks) == BOOKMARKS_MAX)
        g_tree_remove_all(kind->bookmarks);
    struct bookmark *mark = g_new(struct bookmark, 1);
    *mark = (struct bookmark){asker->session->key, job->row.id, job->turn};
    g_tree_replace(kind->bookmarks, &mark->seller, mark);
}

/* A backlog that is not for this seller is walked once, not at each of its requests. */
static GList *first_unbarred(const struct asker *asker) {
    const struct session *session = asker->session;
    const struct kept_job *barred = NULL;
    GList *node = after_bookmark(asker);
    uint32_t passed = 0;
    for (; node != NULL && kept_job_bars(node->data, &session->key, &session->bidder->id); passed++)
        barred = members_step(&node);
    if (passed >= SCAN_MAX)
        set_bookmark(asker, barred);
    return node;
}

static struct task *pick_fresh(struct asker *asker, uint32_t scan_max) {
    if (is_far_ahead_of_quorums(asker))
        return NULL;
    if (asker->only_job != NULL)
        return start_fresh(asker, asker->only_job);
    struct task *task = NULL;
    GList *node = first_unbarred(asker);
    for (uint32_t tried = 0; task == NULL && node != NULL && tried < scan_max; tried++)
        task = start_fresh(asker, members_step(&node));
    return task;
}

static struct task *pick_among(struct asker *asker, uint32_t level, uint32_t scan_max) {
    struct task *task = pick_started(asker, level, scan_max);
    return task == NULL && level == 0 ? pick_fresh(asker, scan_max) : task;
}

/* Seats that are barred to this seller can stay first in line for ever, so before a slot is left
 * without a first seat, many more. */
static struct task *pick(struct asker *asker, uint32_t level) {
    struct task *task = pick_among(asker, level, SCAN_MAX);
    return task == NULL && level == 0 && !asker->ahead ? pick_among(asker, 0, DEEP_SCAN_MAX) : task;
}

static void send_grant(struct asker *asker, const struct seat *seat, uint32_t rank) {
    const struct job_row *job = &seat->task->job->row;
    struct message message = {
        .type = MESSAGE_GRANT,
        .job = job->id,
        .run = seat->row.run,
        .grant = {.task = seat->row.task, .rank = rank, .ahead = seat->ahead, .epoch = job->epoch},
    };
    if (!id_equal(&asker->session->last_granted, &job->id)) {
        message.grant.call = job->call;
        message.grant.delegation = job->delegation;
        asker->session->last_granted = job->id;
    }
    keeper_reply(asker->keeper, asker->session, &message);
}

static void grant(struct asker *asker, struct task *task) {
    struct kept_job *job = task->job;
    kept_job_set_waiting(job, "");
    if (task->row.sequence == 0)
        kept_task_save(task);
    /* Numbering a run by its change keeps it unique across restarts, with no counter to save. */
    struct seat *seat = seat_new(task, &(struct run_row){
                                           .job = job->row.id,
                                           .run = (uint32_t)job->row.progress.sequence + 1,
                                           .task = task->row.task,
                                           .seller = asker->session->key,
                                       });
    seat->ahead = asker->ahead;
    seat_set_bidder(seat, asker->session->bidder);
    if (seat->ahead)
        member_join(&seat->in_queued, &job->kind->queued);
    seat_save(seat);
    send_grant(asker, seat, task->level + 1);
    asker->keeper->outbox->counters.seats_granted++;
    kept_task_review(task);
}

/* Returns how many it granted. */
static uint32_t grant_at(struct asker *asker, uint32_t level, uint32_t count) {
    struct bidder *bidder = asker->session->bidder;
    uint32_t granted = 0;
    for (struct task *task; granted < count && bidder->seats.length < BIDDER_SEATS_MAX &&
                            (task = pick(asker, level)) != NULL;
         granted++)
        grant(asker, task);
    if (granted > 0)
        asker->kind->answered_us = env_now(asker->keeper->env);
    return granted;
}

/* Asks busy sellers for the seats that they would start last. Returns how many it asked for. */
static uint32_t recall(struct asker *asker, uint32_t count) {
    uint32_t recalled = 0, tried = 0;
    for (GList *node = asker->kind->queued.tail;
         node != NULL && recalled < count && tried < DEEP_SCAN_MAX; tried++) {
        struct seat *seat = node->data;
        node = node->prev;
        if (seat->bidder == asker->session->bidder || !job_admits(asker, seat->task->job))
            continue;
        member_leave(&seat->in_queued);
        keeper_reply(
            asker->keeper, seat->bidder->session,
            &(struct message){.type = MESSAGE_RECALL, .job = seat->row.job, .run = seat->row.run});
        recalled++;
    }
    return recalled;
}

static void serve(struct asker *asker, const struct want *want) {
    if (bidder_returns(asker->keeper, asker->session->bidder, 0) > RETURNS_MAX) {
        suggest_retry(asker, SECOND_US);
        return;
    }
    asker->handicap_us = bidder_handicap_us(asker->session->bidder);
    if (asker->handicap_us > 0 && !bidders_include_trusted(asker->keeper))
        asker->handicap_us = HANDICAP_ALONE_US;
    uint32_t left = want->now - grant_at(asker, 0, want->now);
    if (left == 0) {
        asker->ahead = true;
        grant_at(asker, 0, want->ahead);
        return;
    }
    left -= recall(asker, left);
    for (uint32_t level = 1; level < MIN(want->runners_below, asker->kind->mac); level++)
        left -= grant_at(asker, level, left);
    if (left == want->now && asker->withheld != NULL)
        kept_job_explain_standstill(asker->withheld,
                                    "the seller that offers to run it has a bad record here, so a "
                                    "better one is awaited first");
}

void keeper_on_want(struct keeper *keeper, struct session *session, const struct message *message) {
    struct asker asker = {.keeper = keeper, .session = session};
    if (keeper->settings->next_seat)
        asker.kind = kind_find(keeper, &message->want.kind);
    else if ((asker.only_job = kept_job_find(keeper, &message->job)) != NULL)
        asker.kind = asker.only_job->kind;

    struct message answer = {
        .type = MESSAGE_ANSWER, .job = message->job, .answer.kind = message->want.kind};
    member_leave(&session->in_hungry);
    if (asker.kind != NULL) {
        serve(&asker, &message->want);
        kind_describe(asker.kind, &answer.answer.advert);
        answer.answer.retry_us = asker.retry_us;
    }
    if (keeper->settings->next_seat)
        offer_news(keeper, session, asker.kind);
    keeper_reply(keeper, session, &answer);
}
