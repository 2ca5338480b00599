/* A delivered result: fetching its files, and deciding its seat's fate. */
#include "keeper/bidder.h"
#include "keeper/lease.h"

enum { COLLECT_FAILURES_MAX = 5 };

static void note_success(struct seat *seat) {
    struct kept_job *job = seat->task->job;
    /* The seller's word for a run's length is capped by what the keeper saw. */
    int64_t run_us = MIN(seat->row.result.run_us, env_now(job->keeper->env) - job->opened_us);
    job->successes++;
    job->mean_run_us += (run_us - job->mean_run_us) / (int64_t)MIN(job->successes, 16);
    job->longest_run_us = MAX(job->longest_run_us, run_us);
    kept_job_showing(job, &seat->row.seller)->successes++;
}

/* A lapsed run and its replacement can both be one seller's, but it has only one voice. */
static bool has_been_heard(const struct seat *seat) {
    EACH_MEMBER (const struct seat, other, &seat->task->seats)
        if ((other->row.fate == FATE_PENDING || other->row.fate == FATE_WON) &&
            public_key_equal(&other->row.seller, &seat->row.seller))
            return true;
    return false;
}

static enum fate judge(struct seat *seat, enum collect_status status) {
    if (has_been_heard(seat))
        return FATE_LOST;
    if (status == COLLECT_REJECTED)
        return FATE_WRONG;
    if (!result_succeeded(&seat->row.result))
        return FATE_FAILED;
    note_success(seat);
    return task_terms(seat->task)->award == AWARD_QUORUM ? FATE_PENDING : FATE_WON;
}

static void end_by_sellers_fault(struct seat *seat) {
    struct kept_job *job = seat->task->job;
    char why[sizeof "a seller could not run it: " + REASON_SIZE];
    g_snprintf(why, sizeof why, "a seller could not run it: %s", seat->row.result.detail);
    bytes_clear(&seat->row.result.manifest);
    seat->row.result.outcome = OUTCOME_SELLER_FAULT;
    seat->row.has_result = true;
    bidder_note(job->keeper, &seat->row.seller, FATE_LAPSED);
    seat_return(seat);
    kept_job_explain_standstill(job, why);
}

static void collect_later(struct seat *seat, enum collect_status status) {
    if (status == COLLECT_NO_ROOM) {
        kept_job_set_waiting(seat->task->job, "the keeper has no room on its disk for results");
    } else if (seat->confirmed && ++seat->collect_failures == COLLECT_FAILURES_MAX) {
        text_assign(seat->row.result.detail, sizeof seat->row.result.detail,
                    "its output could not be fetched");
        end_by_sellers_fault(seat);
        return;
    }
    seat->must_collect = true;
    leases_watch(seat->task->job->keeper, seat->bidder);
    seat->granted_us = env_now(seat->task->job->keeper->env);
}

static void on_collected(void *owner, enum collect_status status, const struct id *digest) {
    struct seat *seat = owner;
    struct task *task = seat->task;
    if (!kept_job_in_time(task->job))
        return;
    if (status == COLLECT_BROKEN || status == COLLECT_NO_ROOM) {
        collect_later(seat, status);
        return;
    }
    if (status == COLLECT_REJECTED)
        bytes_clear(&seat->row.result.manifest);
    else if (digest != NULL)
        seat->row.digest = *digest;
    seat->row.has_result = true;
    seat_end(seat, judge(seat, status));
    kept_task_review(task);
}

void seat_collect(struct seat *seat) {
    static const struct op_handlers handlers = {.on_collected = on_collected};
    struct kept_job *job = seat->task->job;
    seat->must_collect = false;
    outbox_cancel_op(job->keeper->outbox, &seat->collecting);
    seat->collecting = pending_op_of(&handlers, seat);
    seat->collecting_from = seat->bidder->session->link;
    outbox_collect(job->keeper->outbox, &seat->collecting,
                   &(struct collect_request){.kind = COLLECT_RESULT,
                                             .from = seat->collecting_from,
                                             .call = job->call,
                                             .task = seat->row.task,
                                             .result = &seat->row.result});
}

void seat_take_result(struct seat *seat, const struct result *result) {
    /* Or else each repeat would start another transfer, and another run of the validator. */
    if (seat->collecting.ticket != 0 && seat->collecting_from == seat->bidder->session->link)
        return;
    struct run_row *row = &seat->row;
    int64_t wall_us = env_wall(seat->task->job->keeper->env);
    bytes_clear(&row->result.manifest);
    row->result = *result;
    row->result.manifest = bytes_copy(result->manifest);
    row->ended_wall_us = wall_us;
    /* Word of the start can be held up or lost, but the run began no later than this. */
    int64_t latest_start_us =
        MAX(wall_us - result->run_us, seat->task->job->row.progress.submitted_wall_us);
    if (row->started_wall_us == 0 || row->started_wall_us > latest_start_us)
        row->started_wall_us = latest_start_us;
    member_leave(&seat->in_queued);
    if (result->outcome == OUTCOME_SELLER_FAULT)
        end_by_sellers_fault(seat);
    else
        seat_collect(seat);
}
