/* Answering a seller's request for seats: always on the task with the fewest runners. */
#include "buyer/kept.h"

/* Only runs this short are worth a seat taken ahead. */
#define AHEAD_RUN_MAX_US SECOND_US

enum {
    SCAN_MAX = 64, /* Candidates tried at each level, so that a request costs little. */
    BIDDER_SEATS_MAX = 4096,
    RETURNS_MAX = 512, /* Each costs a row on disk. */
    CONTRADICTIONS_MAX = 2,
};

struct asker {
    struct keeper *keeper;
    struct session *session;
    struct kind *kind;
    struct kept_job *only_job; /* Where jobs do not share askers. */
    bool ahead;
    int64_t retry_us;
};

static void suggest_retry(struct asker *asker, int64_t wait_us) {
    asker->retry_us = asker->retry_us == 0 ? wait_us : MIN(asker->retry_us, wait_us);
}

/* A seller with a bad name gets only the seats that no better one has come for. */
static bool uncontested(struct asker *asker, int64_t free_since_us) {
    int64_t wait_us =
        free_since_us + bidder_handicap_us(asker->session->bidder) - env_now(asker->keeper->env);
    if (wait_us > 0)
        suggest_retry(asker, wait_us);
    return wait_us <= 0;
}

static bool job_admits(const struct asker *asker, const struct kept_job *job) {
    const struct bidder *bidder = asker->session->bidder;
    const struct showing *showing = g_tree_lookup(job->showings, &bidder->standing.seller);
    if (showing != NULL && showing->successes == 0 && showing->contradicted >= CONTRADICTIONS_MAX)
        return false;
    if (asker->ahead && job->call->terms.task_count > 1 &&
        (job->successes == 0 || job->mean_run_us > AHEAD_RUN_MAX_US))
        return false;
    return job->row.only_listed ==
           id_listed(&bidder->id, job->row.sellers.data, job->row.sellers.size / ID_BYTES);
}

/* Two suspects on one task could form its quorum. */
static bool would_collude(const struct asker *asker, const struct task *task) {
    if (task_terms(task)->award != AWARD_QUORUM ||
        !bidder_distrusted(asker->keeper, &asker->session->key))
        return false;
    EACH_MEMBER (const struct seat, seat, &task->seats)
        if ((seat->row.fate == FATE_RUNNING || seat->row.fate == FATE_PENDING) &&
            bidder_distrusted(asker->keeper, &seat->row.seller))
            return true;
    return false;
}

static struct task *pick_started(struct asker *asker, const GQueue *tasks, uint32_t level) {
    uint32_t tried = 0;
    EACH_MEMBER (struct task, task, tasks) {
        if (task->free_seats == 0 || task->level != level)
            continue;
        if (job_admits(asker, task->job) && kept_task_admits(task, &asker->session->key) &&
            !would_collude(asker, task) && uncontested(asker, task->wanting_us))
            return task;
        if (++tried == SCAN_MAX)
            break;
    }
    return NULL;
}

static struct task *start_fresh(struct asker *asker, struct kept_job *job) {
    if (job->in_fresh.queue == NULL || !job_admits(asker, job) ||
        !uncontested(asker, job->opened_us))
        return NULL;
    kept_job_set_cursor(job, job->cursor + 1);
    return kept_task_new(job, job->cursor - 1);
}

static struct task *pick_fresh(struct asker *asker) {
    if (asker->only_job != NULL)
        return start_fresh(asker, asker->only_job);
    uint32_t tried = 0;
    EACH_MEMBER (struct kept_job, job, &asker->kind->fresh) {
        struct task *task = start_fresh(asker, job);
        if (task != NULL || ++tried == SCAN_MAX)
            return task;
    }
    return NULL;
}

static struct task *pick(struct asker *asker, uint32_t level) {
    struct task *task = pick_started(
        asker, asker->only_job != NULL ? &asker->only_job->tasks : &asker->kind->levels[level],
        level);
    return task == NULL && level == 0 ? pick_fresh(asker) : task;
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
    uint32_t recalled = 0;
    for (GList *node = asker->kind->queued.tail; node != NULL && recalled < count;) {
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
    uint32_t left = want->now - grant_at(asker, 0, want->now);
    if (left == 0) {
        asker->ahead = true;
        grant_at(asker, 0, want->ahead);
        return;
    }
    left -= recall(asker, left);
    for (uint32_t level = 1; level < MIN(want->runners_below, asker->kind->mac); level++)
        left -= grant_at(asker, level, left);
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
