#include "keeper/leases.h"

#include "keeper/results.h"
#include "keeper/task.h"

/* An honest seller gives back a seat taken ahead long before this. */
#define AHEAD_HELD_MAX_US (10 * SECOND_US)
#define OVERDUE_MIN_US (30 * SECOND_US)
#define OVERDUE_LONG_US (2 * HOUR_US)
#define OVERDUE_UNKNOWN_US DAY_US
#define CHECK_GAP_MAX_US (10 * SECOND_US)
#define OVERDUE_CHECK_GAP_MAX_US MINUTE_US

enum { OVERDUE_RUNS = 10, LAPSED_SEATS_MAX = 16 };

/* A peer's own seller renews nothing, as the two can only stop together. */
static int64_t silent_at_us(const struct leases *leases, const struct seat *seat) {
    const struct session *session = seat_session(seat);
    if (session == NULL)
        return MAX(seat->bidder->grace_ends_us, leases->redials_due_us);
    return session->link == LINK_SELF ? NEVER_US : seat->bidder->lease_ends_us;
}

static bool is_silent(const struct leases *leases, const struct seat *seat) {
    return kept_job_now(seat->job) >= silent_at_us(leases, seat);
}

/* With no run to compare it with, a stranger's may be stalled or simply long. */
static int64_t allowed_for_first_us(const struct seat *seat) {
    int64_t estimate_us = seat->step->call->terms.estimate_us;
    int64_t usual_us = MAX(seat->step->kind->all->longest_run_us, estimate_us);
    bool is_known = estimate_us > 0 && seat->checkpointed_us == 0;
    return MAX(is_known ? OVERDUE_LONG_US : OVERDUE_UNKNOWN_US, 2 * usual_us);
}

/* How long a seller may keep others from a task, judged by the step's other runs. */
static int64_t allowed_us(const struct seat *seat) {
    const struct kept_step *step = seat->step;
    int64_t estimate_us = step->call->terms.estimate_us;
    if (step->successes > 0)
        return MAX(seat->score->successes > 0 ? OVERDUE_LONG_US : OVERDUE_MIN_US,
                   OVERDUE_RUNS * step->longest_run_us);
    if (bidder_penalty_us(seat->bidder) > 0)
        return MAX(4 * OVERDUE_MIN_US, OVERDUE_RUNS * estimate_us);
    return seat->bidder->reputation.won > 0 ? NEVER_US : allowed_for_first_us(seat);
}

/* One overdue run is repeated to find out whether it has stalled, and the others get much longer
 * meanwhile. A task that can get a hedge also has the time that other jobs' runs have needed. */
static int64_t tolerated_us(const struct seat *seat) {
    const struct terms *terms = &seat->step->call->terms;
    int64_t usual_us = terms_allow_hedges(terms) ? seat->step->kind->all->longest_run_us : 0;
    return seat->bidder->has_stalled ? 0 : MAX(seat->bidder->all->tolerated_us, 2 * usual_us);
}

/* A seller can renew a lease for ever and never finish. An overdue seat is not stopped, as its
 * task may simply be long: it only stops keeping others out. */
static bool is_overdue(const struct seat *seat) {
    const struct terms *terms = &seat->step->call->terms;
    int64_t held_us = kept_job_now(seat->job) - seat->held_since_us;
    if (seat->row.fate != FATE_RUNNING || held_us < AHEAD_HELD_MAX_US)
        return false;
    if (seat->ahead && seat->reserved && seat->in_ahead.queue != NULL)
        return held_us >> MIN(seat->task->overdue, 20) >= OVERDUE_LONG_US;
    if (seat->ahead) /* One that prefetches may wait for its recall, if its seller obeys those. */
        return !seat->own_inputs || seat->in_ahead.queue == NULL ||
               seat->held_since_us <= seat->bidder->ignored_recall_us;
    if (terms->network || held_us < OVERDUE_MIN_US)
        return false;
    held_us >>= MIN(seat->task->overdue, 20);
    return (terms->time_limit_us > 0 && held_us >= 2 * terms->time_limit_us + OVERDUE_MIN_US) ||
           held_us >= MAX(allowed_us(seat), tolerated_us(seat));
}

static void forget_oldest_lapsed(struct kept_task *task) {
    uint32_t lapsed = 0;
    for (GList *node = task->seats.tail; node != NULL;) {
        struct seat *seat = node->data;
        node = node->prev;
        if (seat->row.fate == FATE_LAPSED && seat->bidder == NULL && ++lapsed > LAPSED_SEATS_MAX)
            seat_close(seat);
    }
}

static void tolerate_others(const struct seat *overdue) {
    struct bidders *bidders = overdue->bidder->all;
    int64_t held_us = kept_job_now(overdue->job) - overdue->held_since_us;
    bidders->tolerated_us = MAX(bidders->tolerated_us, OVERDUE_RUNS * held_us);
}

static void lapse(const struct leases *leases, struct seat *seat) {
    struct kept_task *task = seat->task;
    if (is_silent(leases, seat)) {
        /* A restart forgets which seats were taken ahead. */
        if (!seat->ahead && !seat->row.suspended && (seat->started || seat->granted_us != NEVER_US))
            bidders_note(seat->job->all->bidders, &seat->row.seller, FATE_LAPSED);
        /* A seller that was only asleep then dials again, and says which seats it still has. */
        session_hang_up(seat_session(seat));
        seat_set_bidder(seat, NULL);
    } else {
        seat->overdue = true;
        task->overdue++;
        if (seat->ahead && seat->in_ahead.queue == NULL)
            seat->bidder->ignored_recall_us = kept_job_now(seat->job);
        if (seat->ahead)
            kept_task_recall(seat);
        else if (!seat->bidder->has_stalled)
            tolerate_others(seat);
        seat_set_recallable(seat, false);
    }
    if (seat->row.fate == FATE_RUNNING || seat->row.suspended) {
        kept_job_context(seat->job)->outbox->counters.seats_lapsed += !seat->row.suspended;
        seat->row.fate = FATE_LAPSED;
        seat->row.suspended = false;
        seat_save(seat);
    }
    forget_oldest_lapsed(task);
    kept_task_review(task);
}

/* Returns whether the seat must be looked at again before all are. */
static bool check_seat(const struct leases *leases, struct seat *seat, GPtrArray *due) {
    if (seat->unsaved)
        seat_save(seat);
    if (is_silent(leases, seat) || is_overdue(seat))
        g_ptr_array_add(due, seat);
    else
        results_retry(seat);
    return seat->collect_due_us != 0 || silent_at_us(leases, seat) < leases->check_due_us;
}

/* A run that has lasted long is seldom about to be overdue, and need not be found so at once. */
static int64_t overdue_check_gap_us(const struct seat *seat, int64_t now_us) {
    return seat->started ? (now_us - seat->held_since_us) / 4 : 0;
}

static bool can_skip(const struct leases *leases, const struct bidder *bidder, int64_t now_us) {
    return now_us < bidder->seats_due_us && bidder->in_watched.queue == NULL &&
           bidder->lease_ends_us >= leases->check_due_us;
}

static void check_bidders(const struct leases *leases, const GQueue *bidders) {
    /* Lapsing one seat can end others, so none lapses during the walk. */
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    int64_t now_us = env_now(leases->bidders->context->env);
    EACH_MEMBER (struct bidder, bidder, bidders) {
        if (can_skip(leases, bidder, now_us))
            continue;
        bool pressing = false;
        int64_t gap_us = OVERDUE_CHECK_GAP_MAX_US;
        EACH_MEMBER (struct seat, seat, &bidder->seats) {
            pressing |= check_seat(leases, seat, due);
            gap_us = MIN(gap_us, overdue_check_gap_us(seat, now_us));
        }
        bidder->seats_due_us = pressing ? 0 : now_us + gap_us;
        bidder_set_watched(bidder, pressing);
    }
    for (guint i = 0; i < due->len; i++) {
        struct seat *seat = due->pdata[i];
        if (seat->bidder != NULL && (is_silent(leases, seat) || is_overdue(seat)))
            lapse(leases, seat);
    }
}

static void allow_for_absence(struct leases *leases, int64_t away_us) {
    struct bidders *bidders = leases->bidders;
    int64_t now_us = env_now(bidders->context->env);
    leases->redials_due_us = now_us + MIN(away_us, bidders->context->settings->lease_us);
    EACH_MEMBER (struct bidder, bidder, &bidders->busy) {
        bidder_extend_lease(bidder, away_us);
        EACH_MEMBER (struct seat, seat, &bidder->seats)
            seat->held_since_us = MIN(seat->held_since_us + away_us, now_us);
    }
}

void leases_tick(struct leases *leases, int64_t away_us) {
    struct bidders *bidders = leases->bidders;
    struct keeper_context *context = bidders->context;
    int64_t now_us = env_now(context->env);
    if (bidders->busy.length == 0)
        return;
    if (away_us > 0)
        allow_for_absence(leases, away_us);
    bool all = now_us >= leases->check_due_us;
    /* Only a late tick shows that the keeper was away, so this gap is well below a lease. */
    if (all)
        leases->check_due_us = now_us + MIN(context->settings->lease_us / 3, CHECK_GAP_MAX_US);
    check_bidders(leases, all ? &bidders->busy : &bidders->watched);
    context_tick_within(context, leases->check_due_us - now_us);
}
