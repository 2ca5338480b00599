/* One seat: its row, its seller, and how it ends. */
#include "keeper/bidder.h"
#include "keeper/lease.h"

struct seat *seat_new(struct task *task, const struct run_row *row) {
    struct seat *seat = g_new(struct seat, 1);
    *seat = (struct seat){
        .task = task,
        .row = *row,
        .in_task = member_of(seat),
        .in_bidder = member_of(seat),
        .in_queued = member_of(seat),
        .granted_us = env_now(task->job->keeper->env),
    };
    seat->row.result.manifest = bytes_copy(row->result.manifest);
    seat->row.receipt = bytes_copy(row->receipt);
    member_join(&seat->in_task, &task->seats);
    g_tree_insert(task->job->seats, GUINT_TO_POINTER(row->run), seat);
    return seat;
}

void seat_free(struct seat *seat) {
    struct kept_job *job = seat->task->job;
    seat_set_bidder(seat, NULL);
    outbox_cancel_op(job->keeper->outbox, &seat->collecting);
    member_leave(&seat->in_task);
    g_tree_remove(job->seats, GUINT_TO_POINTER(seat->row.run));
    bytes_clear(&seat->row.result.manifest);
    bytes_clear(&seat->row.receipt);
    g_free(seat);
}

void seat_save(struct seat *seat) {
    seat->row.sequence = kept_job_change(seat->task->job);
    seat->unsaved = false;
    struct row row = {.kind = ROW_RUN, .run = seat->row};
    if (!row.run.has_result)
        row.run.result = (struct result){0};
    outbox_save(seat->task->job->keeper->outbox, &row);
}

void seat_set_bidder(struct seat *seat, struct bidder *bidder) {
    struct kept_job *job = seat->task->job;
    struct bidder *former = seat->bidder;
    seat->confirmed = bidder != NULL && bidder->session != NULL;
    if (bidder == former)
        return;
    seat->bidder = bidder;
    member_join(&seat->in_bidder, bidder != NULL ? &bidder->seats : NULL);
    if (bidder != NULL) {
        kept_job_showing(job, &seat->row.seller)->seats++;
        job->kind->taken_seats++;
        member_join(&bidder->in_busy, &job->keeper->busy);
        leases_watch(job->keeper, bidder);
        return;
    }
    kept_job_showing(job, &seat->row.seller)->seats--;
    job->kind->taken_seats--;
    member_leave(&seat->in_queued);
    if (former->seats.length == 0) {
        member_leave(&former->in_busy);
        member_leave(&former->in_watched);
    }
}

static void pay(struct seat *seat) {
    struct kept_job *job = seat->task->job;
    struct receipt receipt = {
        .job = job->row.id,
        .epoch = job->row.epoch,
        .task = seat->row.task,
        .run = seat->row.run,
        .buyer = job->call->buyer,
        .seller = seat->row.seller,
        .keeper = job->keeper->env->key,
        .credits = job->call->terms.reward,
        .issued_wall_us = env_wall(job->keeper->env),
    };
    uint8_t buffer[RECEIPT_BYTES_MAX];
    seat->row.receipt =
        bytes_copy(receipt_sign(job->keeper->env, &receipt, job->row.delegation, buffer));
    job->row.progress.paid += receipt.credits;
}

void seat_tell_verdict(struct seat *seat) {
    struct keeper *keeper = seat->task->job->keeper;
    const struct bidder *bidder = g_tree_lookup(keeper->bidders, &seat->row.seller);
    if (bidder != NULL)
        keeper_reply(keeper, bidder->session,
                     &(struct message){.type = MESSAGE_VERDICT,
                                       .job = seat->row.job,
                                       .run = seat->row.run,
                                       .receipt = seat->row.receipt});
}

void seat_end(struct seat *seat, enum fate fate) {
    struct keeper *keeper = seat->task->job->keeper;
    bool left_to_finish = fate == FATE_LOST && !keeper->settings->stop_losers &&
                          seat->row.ended_wall_us == 0 && seat->task->row.state == TASK_SUCCEEDED;
    seat->row.fate = fate;
    if (seat->row.ended_wall_us == 0)
        seat->row.ended_wall_us = env_wall(keeper->env);
    if (fate == FATE_WON)
        pay(seat);
    /* A rejected result may be the job's own fault, until another seller's is accepted. */
    bool outvoted = fate == FATE_WRONG && seat->task->row.state == TASK_SUCCEEDED;
    if (fate == FATE_WON || fate == FATE_LOST || outvoted)
        bidder_note(keeper, &seat->row.seller,
                    seat->overdue && fate == FATE_LOST ? FATE_LAPSED : fate);
    outbox_cancel_op(keeper->outbox, &seat->collecting);
    seat_set_bidder(seat, NULL);
    seat_save(seat);
    if (fate != FATE_PENDING && !left_to_finish)
        seat_tell_verdict(seat);
}

void seat_return(struct seat *seat) {
    struct task *task = seat->task;
    struct keeper *keeper = task->job->keeper;
    bidder_returns(keeper, bidder_get(keeper, &seat->row.seller), 1);
    seat_end(seat, FATE_RETURNED);
    seat_free(seat);
    kept_task_review(task);
}
