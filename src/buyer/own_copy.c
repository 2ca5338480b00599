#include "buyer/own_copy.h"

/* Leaves run numbers room to grow within their 32 bits, should the job be taken back. */
enum { SEQUENCE_MAX = INT32_MAX / 2 };

static const struct terms *terms_of(const struct own_copy *copy) {
    return &copy->remote->call->terms;
}

static uint32_t task_count_of(const struct own_copy *copy) {
    return job_task_count(terms_of(copy), &copy->row->progress);
}

/* Twice the results that the award rules can ask for between two retries. */
static uint64_t results_max(const struct own_copy *copy) {
    const struct terms *terms = terms_of(copy);
    enum { SECOND_OPINIONS_AND_LATE_RESULTS = 42 };
    uint64_t each = 3 * terms_winners_max(terms) + terms->mac + terms->retries +
                    SECOND_OPINIONS_AND_LATE_RESULTS;
    return 2 * each * task_count_of(copy);
}

/* Seats can lapse or be returned without end. Past this many, the buyer stops storing such runs. */
static uint64_t runs_max(const struct own_copy *copy) {
    return 4096 + 16 * results_max(copy);
}

static void take_change(const struct own_copy *copy, const struct row *change, uint64_t since,
                        uint64_t through) {
    struct job_row *row = copy->row;
    struct outbox *outbox = copy->remote->all->outbox;
    uint64_t sequence = change_sequence(change);
    if (sequence <= row->collected || sequence > through)
        return;
    bool is_checkpoint = change->kind == ROW_RUN && run_is_checkpoint(&change->run);
    /* Most checkpoints replace one in the same row, so only a new row counts. */
    bool counts = !is_checkpoint || change->run.run > since;
    if (change_has_files(change) && !is_checkpoint)
        row->results_taken++;
    else if (change->kind == ROW_RUN && counts && row->runs_taken++ >= runs_max(copy))
        return;
    remote_job_reopen_if_remade(copy->remote, copy->record, change, row->collected);
    enum change_status status = job_record_apply(copy->record, change, row->forked);
    if (status == CHANGE_REFUSED) {
        outbox->counters.messages_forged++;
        return;
    }
    row->collected = sequence;
    if (status != CHANGE_SUPERSEDED)
        outbox_save(outbox, change);
    else if (change->kind == ROW_RUN && change->run.receipt.size > 0)
        outbox_save(outbox, &(struct row){.kind = ROW_RECEIPT, .receipt = change->run.receipt});
}

void own_copy_take_changes(const struct own_copy *copy, const struct change_page *page,
                           uint64_t since) {
    struct job_row *row = copy->row;
    EACH_MEMBER (const struct queued_message, queued, &page->changes) {
        struct message message;
        queued_message_decode(queued, &message);
        take_change(copy, &message.change, since, page->report.through);
    }
    row->collected = MAX(row->collected, page->report.through);
    bytes_clear(&row->history);
    row->history = bytes_copy(page->report.history);
}

enum job_state own_copy_final_state(const struct own_copy *copy, enum job_state reported) {
    enum job_state outcome = job_record_outcome(copy->record);
    /* Only its keeper has checked that a workflow's results fit together. */
    if (outcome != JOB_OPEN && (terms_of(copy)->step_count == 0 || outcome == reported))
        return outcome;
    if (reported == JOB_EXPIRED && terms_of(copy)->deadline_wall_us != 0)
        return JOB_EXPIRED;
    bool cancelled = reported == JOB_CANCELLED || copy->row->last_command == COMMAND_CANCEL;
    return cancelled ? JOB_CANCELLED : JOB_OPEN;
}

/* Its keeper takes that for the buyer's own cancellation, and so does not say who ordered it. */
static bool is_stopped_here(const struct job_row *row) {
    return row->last_command == COMMAND_CANCEL && row->progress.waiting.cause == WAIT_STOPPED;
}

void own_copy_take_progress(const struct own_copy *copy, const struct job_progress *reported) {
    struct job_progress *progress = &copy->row->progress;
    uint64_t sequence = MAX(progress->sequence + 1, reported->sequence);
    struct blob bound = reported->bound.size > 0 ? reported->bound : progress->bound;
    struct wait_reason reason = is_stopped_here(copy->row) ? progress->waiting : reported->waiting;
    struct chain_end chain = progress->chain;
    *progress = *reported;
    progress->chain = chain;
    progress->waiting = reason;
    enum dependence dependence = terms_of(copy)->dependence;
    progress->bound = dependence == DEPENDS_ON_OUTPUTS ? bound : (struct blob){0};
    progress->readiness = dependence == DEPENDS_ON_NOTHING ? READY : reported->readiness;
    progress->sequence = sequence;
    progress->state = JOB_OPEN;
    job_record_totals(copy->record, progress);
    progress->running =
        MIN(reported->running, task_count_of(copy) - progress->succeeded - progress->failed);
}

/* A keeper that has lost changes may have run a prerequisite again, with other outputs. */
static bool has_other_inputs(const struct job_row *job, const struct job_progress *reported) {
    struct blob before = job_bound_for_good(&job->progress);
    return before.size > 0 && reported->bound.size > 0 &&
           !id_equal(&before.id, &reported->bound.id);
}

bool own_copy_allows(const struct own_copy *copy, const struct progress_report *report) {
    const struct job_row *row = copy->row;
    uint64_t sequence = report->progress.sequence;
    return sequence <= SEQUENCE_MAX && row->progress.sequence <= SEQUENCE_MAX &&
           report->through <= sequence && row->results_taken <= results_max(copy) &&
           !has_other_inputs(row, &report->progress);
}

static bool is_about_prerequisites(enum wait_cause cause) {
    return cause == WAIT_NONE || cause == WAIT_BINDING || cause == WAIT_PREREQUISITE ||
           cause == WAIT_PREREQUISITE_MISSING || cause == WAIT_PREREQUISITE_FAILED ||
           cause == WAIT_PREREQUISITE_LOST || cause == WAIT_NO_ROOM_FOR_BINDING;
}

void own_copy_take_prerequisites(struct job_progress *progress, struct prerequisite_check *check) {
    if (progress->readiness == UNREADY_ASKS_BUYER)
        prerequisite_check_allow_binding(check);
    const struct wait_reason *own = prerequisite_check_reason(check);
    if (own->cause == WAIT_NONE)
        progress->bound = *prerequisite_check_bound(check); /* So that it stays on disk. */
    /* Only a keeper that has no need of the buyer knows whether it has room. */
    bool keeper_knows = progress->waiting.cause == WAIT_NO_ROOM_FOR_BINDING &&
                        progress->readiness == UNREADY_WAITING;
    if (progress->state == JOB_OPEN && is_about_prerequisites(progress->waiting.cause) &&
        !keeper_knows)
        progress->waiting =
            own->cause != WAIT_NONE ? *own : (struct wait_reason){.cause = WAIT_BINDING};
}
