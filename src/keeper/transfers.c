#include "keeper/transfers.h"

#include "keeper/task.h"

#define REPORT_GAP_US (500 * MILLISECOND_US)

static uint64_t bytes_left(const struct transfer_report *report) {
    return report->total_bytes > 0 ? report->total_bytes - report->done_bytes : TRANSFER_BYTES_MAX;
}

/* The figures of a seller that has lost its link are out of date. */
static bool is_at(const struct seat *seat, enum transfer_stage stage) {
    return seat->transfer.stage == stage && seat_session(seat) != NULL;
}

/* The report of the task's seat that has least left at this stage, or NULL. */
static const struct transfer_report *nearest_at(const struct kept_task *task,
                                                enum transfer_stage stage) {
    const struct transfer_report *nearest = NULL;
    EACH_MEMBER (const struct seat, seat, &task->seats)
        if (is_at(seat, stage) &&
            (nearest == NULL || bytes_left(&seat->transfer) < bytes_left(nearest)))
            nearest = &seat->transfer;
    return nearest;
}

static bool has_started(const struct kept_task *task) {
    EACH_MEMBER (const struct seat, seat, &task->seats)
        if (seat->started && seat->row.fate == FATE_RUNNING)
            return true;
    return false;
}

/* A seller has no figures while it waits for another to download a URL, and that one's say more. */
static bool is_slower(const struct transfer_report *a, const struct transfer_report *b) {
    bool a_has_figures = a->done_bytes > 0 || a->total_bytes > 0;
    bool b_has_figures = b->done_bytes > 0 || b->total_bytes > 0;
    return a_has_figures == b_has_figures ? bytes_left(a) > bytes_left(b) : a_has_figures;
}

struct transfer_report transfers_of(const struct kept_job *job) {
    struct transfer_report results = {0}, slowest = {0};
    uint32_t fetching = 0;
    EACH_MEMBER (const struct kept_task, task, &job->tasks) {
        const struct transfer_report *result = nearest_at(task, TRANSFER_RESULTS_TO_KEEPER);
        const struct transfer_report *inputs =
            has_started(task) ? NULL : nearest_at(task, TRANSFER_INPUTS_TO_SELLER);
        if (result != NULL)
            transfer_report_add(&results, result);
        if (inputs != NULL && (fetching++ == 0 || is_slower(inputs, &slowest)))
            slowest = *inputs;
    }
    slowest.tasks = fetching;
    return results.tasks > 0 ? results : slowest;
}

/* It goes on until it has said that nothing travels any more. */
static void tell_buyer(void *owner) {
    struct kept_job *job = owner;
    struct transfer_report report = transfers_of(job);
    session_send(
        session_find(job->all->sessions, job->follower_link),
        &(struct message){.type = MESSAGE_TRANSFER, .job = job->row.id, .transfer = report});
    if (report.stage != TRANSFER_NONE)
        timer_start(kept_job_context(job)->env, &job->transfer_timer, REPORT_GAP_US);
}

void transfers_note(struct seat *seat, const struct transfer_report *report) {
    struct kept_job *job = seat->job;
    seat->transfer = *report;
    if (job->follower_link == LINK_NONE || timer_running(&job->transfer_timer))
        return;
    job->transfer_timer = timer_of(tell_buyer, job);
    timer_start(kept_job_context(job)->env, &job->transfer_timer, REPORT_GAP_US);
}
