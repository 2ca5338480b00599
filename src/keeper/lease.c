#include "keeper/lease.h"

#include "keeper/bidder.h"
#include "keeper/inquiry.h"

/* An honest seller gives back a seat taken ahead long before this. */
#define AHEAD_HELD_MAX_US (10 * SECOND_US)
/* How long a seller that has yet to finish a task of the job may keep others from one. */
#define OVERDUE_MIN_US (30 * SECOND_US)
#define OVERDUE_STRANGER_US (2 * HOUR_US)
#define COLLECT_RETRY_US (5 * SECOND_US)
#define CHECK_GAP_MAX_US (10 * SECOND_US)

enum { OVERDUE_RUNS = 10, LAPSED_SEATS_MAX = 16 };

static void on_started(struct seat *seat, const struct message *message) {
    (void)message;
    if (seat->started)
        return;
    seat->started = seat->unsaved = true;
    leases_watch(seat->task->job->keeper, seat->bidder);
    seat->row.started_wall_us = env_wall(seat->task->job->keeper->env);
    if (!seat->ahead)
        return;
    seat->ahead = false;
    seat->granted_us = env_now(seat->task->job->keeper->env);
    member_leave(&seat->in_queued);
    kept_task_review(seat->task);
}

/* A lapsed seat comes back if there is room. If not, it runs on beside the others. */
static void on_resume(struct seat *seat, const struct message *message) {
    (void)message;
    if (seat->row.fate != FATE_LAPSED || seat->overdue || seat->task->free_seats == 0)
        return;
    EACH_MEMBER (const struct seat, other, &seat->task->seats)
        if (other != seat && other->bidder == seat->bidder)
            return;
    seat->row.fate = FATE_RUNNING;
    seat_save(seat);
    kept_task_review(seat->task);
}

static void on_release(struct seat *seat, const struct message *message) {
    (void)message;
    seat_return(seat);
}

static void on_yield(struct seat *seat, const struct message *message) {
    struct keeper *keeper = seat->task->job->keeper;
    if (seat->task->runners >= message->runners + 2 && seat->collecting.ticket == 0) {
        keeper->outbox->counters.seats_yielded++;
        seat_return(seat);
        return;
    }
    keeper_reply(
        keeper, seat->bidder->session,
        &(struct message){.type = MESSAGE_RANK,
                          .job = seat->row.job,
                          .run = seat->row.run,
                          .runners = MIN(seat->task->runners, MIN(message->runners + 1, MAC_MAX))});
}

static void on_result(struct seat *seat, const struct message *message) {
    seat_take_result(seat, &message->result);
}

static void (*const seat_handlers[])(struct seat *seat, const struct message *message) = {
    [MESSAGE_STARTED] = on_started, [MESSAGE_RESUME] = on_resume, [MESSAGE_RELEASE] = on_release,
    [MESSAGE_YIELD] = on_yield,     [MESSAGE_RESULT] = on_result,
};

static void send_stored_verdict(struct inquiry *inquiry, struct bytes receipt) {
    outbox_send(inquiry->keeper->outbox, inquiry->link,
                &(struct message){.type = MESSAGE_VERDICT,
                                  .job = inquiry->read.job,
                                  .run = (uint32_t)inquiry->read.number,
                                  .receipt = receipt});
    inquiry->found = true;
}

static void on_stored_run(void *owner, const struct row *row) {
    struct inquiry *inquiry = owner;
    struct receipt receipt;
    if (row->kind != ROW_RUN || !receipt_read(row->run.receipt, &receipt) ||
        !public_key_equal(&receipt.keeper, &inquiry->keeper->env->key))
        return;
    if (public_key_equal(&receipt.seller, &inquiry->asker))
        send_stored_verdict(inquiry, row->run.receipt);
    else
        inquiry->keeper->outbox->counters.results_unasked++;
}

static void on_stored_run_read(void *owner) {
    struct inquiry *inquiry = owner;
    if (!inquiry->found)
        send_stored_verdict(inquiry, (struct bytes){0});
    inquiry_free(inquiry);
}

/* The seat is over, but its seller may never have heard how, and may be owed a receipt. */
static void repeat_verdict(struct keeper *keeper, link_id link, const struct message *message) {
    static const struct op_handlers handlers = {.on_row = on_stored_run,
                                                .on_read = on_stored_run_read};
    struct inquiry *inquiry = inquiry_new(keeper, link, &handlers);
    if (inquiry != NULL)
        inquiry_read(inquiry, READ_RUN, &message->job, message->run);
}

void keeper_on_seat_message(struct keeper *keeper, struct session *session,
                            const struct message *message) {
    struct kept_job *job = kept_job_find(keeper, &message->job);
    struct seat *seat =
        job != NULL ? g_tree_lookup(job->seats, GUINT_TO_POINTER(message->run)) : NULL;
    if (seat == NULL) {
        if (message->type == MESSAGE_RESULT || message->type == MESSAGE_RESUME ||
            message->type == MESSAGE_YIELD)
            repeat_verdict(keeper, session->link, message);
    } else if (!public_key_equal(&seat->row.seller, &session->key)) {
        keeper->outbox->counters.results_unasked++;
    } else if (seat_awaits_result(seat)) {
        seat_set_bidder(seat, session->bidder);
        seat_handlers[message->type](seat, message);
    } else if (seat->row.fate != FATE_PENDING) {
        seat_tell_verdict(seat);
    }
}

/* A peer's own seller renews nothing, as the two can only stop together. */
static int64_t silent_at_us(const struct seat *seat) {
    const struct bidder *bidder = seat->bidder;
    if (!seat->confirmed)
        return bidder->grace_ends_us;
    return bidder->session->link == LINK_SELF ? NEVER_US : bidder->lease_ends_us;
}

static bool is_silent(const struct seat *seat, int64_t now_us) {
    return now_us >= silent_at_us(seat);
}

/* A seller can renew a lease for ever and never finish. An overdue seat is not stopped, as its
 * task may simply be long: it only stops keeping others out. */
static bool is_overdue(const struct seat *seat, int64_t now_us) {
    struct kept_job *job = seat->task->job;
    int64_t held_us = now_us - seat->granted_us;
    if (seat->row.fate != FATE_RUNNING || held_us < AHEAD_HELD_MAX_US)
        return false;
    if (seat->ahead)
        return true;
    if (job->call->terms.network || held_us < OVERDUE_MIN_US)
        return false;
    int64_t limit_us = job->call->terms.time_limit_us;
    held_us >>= MIN(seat->task->overdue, 20);
    if (limit_us > 0 && held_us >= 2 * limit_us + OVERDUE_MIN_US)
        return true;
    int64_t allowed_us = MAX(OVERDUE_STRANGER_US, 2 * job->call->terms.estimate_us);
    if (job->successes > 0)
        allowed_us = MAX(OVERDUE_MIN_US, OVERDUE_RUNS * job->longest_run_us);
    else if (bidder_handicap_us(seat->bidder) > 0)
        allowed_us = MAX(4 * OVERDUE_MIN_US, OVERDUE_RUNS * job->call->terms.estimate_us);
    else if (seat->bidder->reputation.won > 0)
        return false;
    return held_us >= allowed_us && kept_job_showing(job, &seat->row.seller)->successes == 0;
}

static void forget_oldest_lapsed(struct task *task) {
    uint32_t lapsed = 0;
    for (GList *node = task->seats.tail; node != NULL;) {
        struct seat *seat = node->data;
        node = node->prev;
        if (seat->row.fate == FATE_LAPSED && seat->bidder == NULL && ++lapsed > LAPSED_SEATS_MAX)
            seat_free(seat);
    }
}

static void lapse(struct keeper *keeper, struct seat *seat) {
    struct task *task = seat->task;
    if (is_silent(seat, env_now(keeper->env))) {
        if (!seat->ahead)
            bidder_note(keeper, &seat->row.seller, FATE_LAPSED);
        seat_set_bidder(seat, NULL);
    } else {
        seat->overdue = true;
        task->overdue++;
        member_leave(&seat->in_queued);
    }
    if (seat->row.fate == FATE_RUNNING) {
        seat->row.fate = FATE_LAPSED;
        keeper->outbox->counters.seats_lapsed++;
        seat_save(seat);
    }
    forget_oldest_lapsed(task);
    kept_task_review(task);
}

struct seat_name {
    struct kept_job *job;
    uint32_t run;
    link_id silent_link; /* Its seller's, if that is open and says nothing. */
};

/* Returns whether it must be looked at again before all seats are. */
static bool check_seat(struct seat *seat, int64_t now_us, GArray *due) {
    if (seat->unsaved)
        seat_save(seat);
    struct seat_name name = {seat->task->job, seat->row.run, LINK_NONE};
    if (seat->confirmed && is_silent(seat, now_us))
        name.silent_link = seat->bidder->session->link;
    if (is_silent(seat, now_us) || is_overdue(seat, now_us))
        g_array_append_val(due, name);
    else if (seat->must_collect && seat->confirmed && now_us - seat->granted_us >= COLLECT_RETRY_US)
        seat_collect(seat);
    return seat->must_collect || silent_at_us(seat) < name.job->keeper->leases_due_us;
}

static void lapse_all(struct keeper *keeper, const GArray *due) {
    for (guint i = 0; i < due->len; i++) {
        const struct seat_name *name = &g_array_index(due, struct seat_name, i);
        struct seat *seat = g_tree_lookup(name->job->seats, GUINT_TO_POINTER(name->run));
        if (seat != NULL && seat->bidder != NULL)
            lapse(keeper, seat);
    }
    /* A seller that was only asleep then dials again, and says which seats it still has. */
    for (guint i = 0; i < due->len; i++)
        keeper_hang_up(keeper, g_array_index(due, struct seat_name, i).silent_link);
}

static void check_bidders(struct keeper *keeper, const GQueue *bidders) {
    /* Lapsing one seat can end others, so they are named first and found again afterwards. */
    GArray *due = g_array_new(FALSE, FALSE, sizeof(struct seat_name));
    EACH_MEMBER (struct bidder, bidder, bidders) {
        bool pressing = false;
        EACH_MEMBER (struct seat, seat, &bidder->seats)
            pressing |= check_seat(seat, env_now(keeper->env), due);
        member_join(&bidder->in_watched, pressing ? &keeper->watched : NULL);
    }
    lapse_all(keeper, due);
    g_array_unref(due);
}

/* What has happened since the keeper woke needs no allowance, hence the caps. */
static void allow_for_stall(struct keeper *keeper, int64_t stalled_us) {
    int64_t now_us = env_now(keeper->env), latest_us = now_us + keeper->settings->lease_us;
    EACH_MEMBER (struct bidder, bidder, &keeper->busy) {
        bidder->lease_ends_us = MIN(bidder->lease_ends_us + stalled_us, latest_us);
        bidder->grace_ends_us = MIN(bidder->grace_ends_us + stalled_us, latest_us);
        EACH_MEMBER (struct seat, seat, &bidder->seats)
            seat->granted_us = MIN(seat->granted_us + stalled_us, now_us);
    }
}

void leases_watch(struct keeper *keeper, struct bidder *bidder) {
    if (bidder == NULL || bidder->seats.length == 0)
        return;
    member_join(&bidder->in_watched, &keeper->watched);
    keeper_tick_within(keeper, TICK_US);
}

void leases_tick(struct keeper *keeper, int64_t stalled_us) {
    int64_t now_us = env_now(keeper->env);
    if (keeper->busy.length == 0)
        return;
    if (stalled_us > 0)
        allow_for_stall(keeper, stalled_us);
    bool all = now_us >= keeper->leases_due_us;
    /* A stall is seen only from the tick that it delays, so a lease must outlast this gap too. */
    if (all)
        keeper->leases_due_us = now_us + MIN(keeper->settings->lease_us / 3, CHECK_GAP_MAX_US);
    check_bidders(keeper, all ? &keeper->busy : &keeper->watched);
    keeper_tick_within(keeper,
                       keeper->watched.length > 0 ? TICK_US : keeper->leases_due_us - now_us);
}
