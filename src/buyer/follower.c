#include "buyer/follower.h"

#include "buyer/reconciliation.h"
#include "market/job_reader.h"
#include "market/job_record.h"
#include "market/prerequisite_check.h"

#define RETRY_US (5 * SECOND_US)

/* Leaves run numbers room to grow within their 32 bits, should the job be taken back. */
enum { SEQUENCE_MAX = INT32_MAX / 2 };
enum { NOT_TELLING = UINT32_MAX };

struct result_copy {
    struct follower *follower;
    struct pending_op op;
    struct transfer_report transfer;
};

/* The changes that answer one FOLLOW. They are saved once the files of their results are here. */
struct change_page {
    uint64_t since; /* What the buyer had before it. */
    GQueue changes;
    struct progress_report report; /* Owns its history. */
    struct result_copy *copies;
    uint32_t copy_count, copies_left;
    bool slow;                  /* The driver has reported how far a copy has come. */
    enum collect_status status; /* Of a copy that has failed, if any has. */
};

struct follower {
    struct remote_job remote;
    struct job_row row;
    struct job_record *record; /* Complete unless `reader` is busy. NULL until it is needed. */
    struct job_reader reader;

    bool following; /* A FOLLOW awaits its answer, or that answer is being processed. */
    struct change_page page;
    struct timer retry;
    struct transfer_report at_keeper; /* The last that it has sent on this link. */
    struct prerequisite_check *check; /* NULL while the job is ready. */

    /* After the keeper has lost changes. */
    bool rewinding, must_hand_over;
    uint64_t shared;    /* The last change that it still has. */
    uint32_t next_done; /* The task from which to go on naming successes, or NOT_TELLING. */
};

static struct outbox *outbox_of(const struct follower *follower) {
    return follower->remote.all->outbox;
}

static const struct terms *terms_of(const struct follower *follower) {
    return &follower->remote.call->terms;
}

static void save(const struct follower *follower) {
    outbox_save(outbox_of(follower), &(struct row){.kind = ROW_JOB, .job = follower->row});
}

static void drop_page(struct follower *follower) {
    struct change_page *page = &follower->page;
    for (uint32_t i = 0; i < page->copy_count; i++)
        outbox_cancel_op(outbox_of(follower), &page->copies[i].op);
    g_free(page->copies);
    message_queue_clear(&page->changes);
    bytes_clear(&page->report.history);
    *page = (struct change_page){0};
    follower->following = false;
    timer_stop(outbox_of(follower)->env, &follower->retry);
}

static void follower_free(void *owner) {
    struct follower *follower = owner;
    drop_page(follower);
    job_reader_cancel(&follower->reader);
    prerequisite_check_free(follower->check);
    job_record_free(follower->record);
    remote_job_clear(&follower->remote);
    job_row_clear(&follower->row);
    g_free(follower);
}

/* Prerequisites. The buyer's copies have the last word on them, since a keeper may have cleared one
 * away, or have lost it to a restore or a take-back. */

static bool is_about_prerequisites(enum wait_cause cause) {
    return cause == WAIT_NONE || cause == WAIT_BINDING || cause == WAIT_PREREQUISITE ||
           cause == WAIT_PREREQUISITE_MISSING || cause == WAIT_PREREQUISITE_FAILED ||
           cause == WAIT_PREREQUISITE_LOST || cause == WAIT_NO_ROOM_FOR_BINDING;
}

static void on_check_changed(void *owner);

/* The caller saves the row. */
static void review_prerequisites(struct follower *follower) {
    struct job_progress *progress = &follower->row.progress;
    if (progress->readiness == READY) {
        g_clear_pointer(&follower->check, prerequisite_check_free);
        return;
    }
    struct blob before = job_bound_for_good(progress);
    if (follower->check == NULL)
        follower->check = prerequisite_check_new(outbox_of(follower), follower->remote.call,
                                                 follower->row.prerequisites, &before,
                                                 on_check_changed, follower);
    if (progress->readiness == UNREADY_ASKS_BUYER)
        prerequisite_check_allow_binding(follower->check);
    const struct wait_reason *own = prerequisite_check_reason(follower->check);
    if (own->cause == WAIT_NONE)
        progress->bound =
            *prerequisite_check_bound(follower->check); /* So that it stays on disk. */
    /* Only a keeper that has no need of the buyer knows whether it has room. */
    bool keeper_knows = progress->waiting.cause == WAIT_NO_ROOM_FOR_BINDING &&
                        progress->readiness == UNREADY_WAITING;
    if (progress->state == JOB_OPEN && is_about_prerequisites(progress->waiting.cause) &&
        !keeper_knows)
        progress->waiting =
            own->cause != WAIT_NONE ? *own : (struct wait_reason){.cause = WAIT_BINDING};
}

static void tell_if_ready(struct follower *follower) {
    const struct job_progress *progress = &follower->row.progress;
    if (follower->check != NULL && progress->readiness == UNREADY_ASKS_BUYER &&
        prerequisite_check_reason(follower->check)->cause == WAIT_NONE)
        remote_job_send(&follower->remote,
                        (struct message){.type = MESSAGE_READY, .bound = progress->bound});
}

static void on_check_changed(void *owner) {
    struct follower *follower = owner;
    review_prerequisites(follower);
    save(follower);
    tell_if_ready(follower);
}

/* Reading the buyer's own copy. */

static void on_own_change(void *owner, const struct row *row) {
    struct follower *follower = owner;
    job_record_restore(follower->record, row);
    /* The keeper will never report the end of a run that it has forgotten. */
    if (follower->rewinding && row->kind == ROW_RUN && row->run.run > follower->shared &&
        run_is_undecided(&row->run)) {
        struct row returned = *row;
        returned.run.fate = FATE_RETURNED;
        outbox_save(outbox_of(follower), &returned);
    }
}

static void end_rewind(struct follower *follower) {
    struct job_row *row = &follower->row;
    follower->rewinding = false;
    row->forked = true;
    row->collected = follower->shared;
    row->command = row->last_command; /* The keeper may have lost that too. */
    if (follower->must_hand_over)
        row->handover = HANDOVER_PENDING;
    save(follower);
}

static void on_own_copy_read(void *owner) {
    struct follower *follower = owner;
    if (follower->rewinding)
        end_rewind(follower);
    remote_job_send_next(&follower->remote);
}

static void read_own_copy(struct follower *follower) {
    static const struct job_reader_listener listener = {NULL, on_own_change, on_own_copy_read};
    job_record_free(follower->record);
    follower->record = job_record_new(follower->remote.call, &follower->row.progress);
    job_reader_start(&follower->reader, outbox_of(follower), &follower->row.id, &listener,
                     follower);
}

static void take_back_and_free(struct follower *follower) {
    const struct remote_jobs *jobs = follower->remote.all;
    struct job_row row = job_row_copy(&follower->row);
    row.command = row.last_command; /* The keeper may have lost that too. */
    jobs->take_back(jobs->owner, &row);
    job_row_clear(&row);
}

/* The keeper has lost the changes after `shared`. The buyer keeps what it has of them, and follows
 * the keeper's new history from that point. A workflow's results depend on each other, so two
 * histories cannot be mixed: it goes on here, from the buyer's copy. That frees the follower. */
static void rewind_to(struct follower *follower, uint64_t shared, bool must_hand_over) {
    if (terms_of(follower)->step_count > 0 && follower->row.collected > 0) {
        take_back_and_free(follower);
        return;
    }
    drop_page(follower);
    follower->rewinding = true;
    follower->must_hand_over = must_hand_over;
    follower->shared = shared;
    follower->next_done = NOT_TELLING;
    read_own_copy(follower);
}

/* Messages to the keeper. */

static uint32_t next_success(const struct follower *follower, uint32_t task) {
    while (task < terms_of(follower)->task_count &&
           job_record_task_state(follower->record, task) != TASK_SUCCEEDED)
        task++;
    return task;
}

/* Tells the keeper the next batch of tasks that have succeeded. The last batch confirms the
 * keeper's copy. */
static void tell_done_tasks(struct follower *follower, struct follow *follow,
                            uint8_t bits[static DONE_TASKS_BYTES_MAX]) {
    uint32_t first = next_success(follower, follower->next_done);
    uint32_t end = MIN(first + 8 * DONE_TASKS_BYTES_MAX, terms_of(follower)->task_count);
    for (uint32_t bit = 0; first + bit < end; bit++)
        if (job_record_task_state(follower->record, first + bit) == TASK_SUCCEEDED)
            bits[bit / 8] |= 1 << bit % 8;
    follow->first_done = first;
    follow->done = (struct bytes){bits, (end - first + 7) / 8};
    follow->confirms = end == terms_of(follower)->task_count;
    follower->next_done = follow->confirms ? NOT_TELLING : end;
}

static void follow(void *owner) {
    struct follower *follower = owner;
    const struct job_row *row = &follower->row;
    if (follower->following || row->command != COMMAND_NONE || row->handover == HANDOVER_PENDING ||
        job_reader_is_busy(&follower->reader) || remote_job_link(&follower->remote) == LINK_NONE)
        return;
    if (follower->record == NULL) {
        read_own_copy(follower);
        return;
    }
    uint8_t bits[DONE_TASKS_BYTES_MAX] = {0};
    struct follow request = {.position = follow_position_of(row->history, row->collected)};
    if (follower->next_done != NOT_TELLING)
        tell_done_tasks(follower, &request, bits);
    tell_if_ready(follower);
    follower->following = true;
    remote_job_send(&follower->remote, (struct message){.type = MESSAGE_FOLLOW, .follow = request});
}

static void send_command(struct follower *follower) {
    const struct job_row *row = &follower->row;
    struct command_request request = {
        row->command, follow_position_of(row->history, row->collected), row->forked};
    remote_job_send(&follower->remote,
                    (struct message){.type = MESSAGE_COMMAND, .request = request});
}

static void send_next(void *owner) {
    struct follower *follower = owner;
    if (follower->row.handover == HANDOVER_PENDING && follower->row.command != COMMAND_CANCEL)
        remote_job_send(&follower->remote, hand_over_message(&follower->row));
    else if (follower->row.command != COMMAND_NONE)
        send_command(follower);
    else
        follow(follower);
}

static void follow_or_finish(struct follower *follower) {
    if (job_is_unfinished(&follower->row) || follower->rewinding) {
        follow(follower);
        return;
    }
    struct remote_jobs *jobs = follower->remote.all;
    struct job_row row = job_row_copy(&follower->row);
    follower_free(follower);
    reconciliation_open(jobs, &row, false);
    job_row_clear(&row);
}

/* Says why the buyer cannot take the keeper's page, and asks for it again later. */
static void give_up_page(struct follower *follower, enum wait_cause cause) {
    if (cause != WAIT_NONE && cause != follower->row.progress.waiting.cause) {
        follower->row.progress.waiting = (struct wait_reason){.cause = cause};
        save(follower);
    }
    drop_page(follower);
    timer_start(outbox_of(follower)->env, &follower->retry, RETRY_US);
}

/* Taking a page. */

static bool has_files(const struct row *change) {
    return change->kind == ROW_RUN && change->run.has_result &&
           (change->run.result.manifest.size > 0 || change->run.fate == FATE_WON);
}

/* Twice the results that the award rules can ask for between two retries. */
static uint64_t results_max(const struct terms *terms) {
    enum { SECOND_OPINIONS_AND_LATE_RESULTS = 42 };
    uint64_t each = 3 * terms_winners_max(terms) + terms->mac + terms->retries +
                    SECOND_OPINIONS_AND_LATE_RESULTS;
    return 2 * each * terms->task_count;
}

/* Seats can lapse or be returned without end. Past this many, the buyer stops storing such runs. */
static uint64_t runs_max(const struct terms *terms) {
    return 4096 + 16 * results_max(terms);
}

/* The feed gives only a row's latest state, so the buyer may never see that a task was open again.
 * Its row has to say so, or after a restart its new winner would not be read back. */
static void reopen_if_remade(struct follower *follower, uint32_t task) {
    const struct job_row *job = &follower->row;
    if (!terms_of(follower)->has_temporaries ||
        job_record_task_state(follower->record, task) != TASK_SUCCEEDED)
        return;
    struct row open = {.kind = ROW_TASK,
                       .task = {.job = job->id, .task = task, .sequence = job->collected}};
    job_record_restore(follower->record, &open);
    outbox_save(outbox_of(follower), &open);
}

static void take_change(struct follower *follower, const struct row *change) {
    struct job_row *row = &follower->row;
    struct outbox *outbox = outbox_of(follower);
    uint64_t sequence = change_sequence(change);
    if (sequence <= row->collected || sequence > follower->page.report.through)
        return;
    bool is_checkpoint = change->kind == ROW_RUN && run_is_checkpoint(&change->run);
    /* Most checkpoints replace one in the same row, so only a new row counts. */
    bool counts = !is_checkpoint || change->run.run > follower->page.since;
    if (has_files(change) && !is_checkpoint)
        row->results_taken++;
    else if (change->kind == ROW_RUN && counts && row->runs_taken++ >= runs_max(terms_of(follower)))
        return;
    if (change->kind == ROW_RUN && change->run.fate == FATE_WON)
        reopen_if_remade(follower, change->run.task);
    enum change_status status = job_record_apply(follower->record, change, row->forked);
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

/* How the job has ended, now that the buyer has every change. Success and failure follow from the
 * buyer's own record. JOB_OPEN if that record contradicts the keeper. */
static enum job_state final_state(const struct follower *follower, enum job_state reported) {
    enum job_state outcome = job_record_outcome(follower->record);
    /* Only its keeper has checked that a workflow's results fit together. */
    if (outcome != JOB_OPEN && (terms_of(follower)->step_count == 0 || outcome == reported))
        return outcome;
    if (reported == JOB_EXPIRED && terms_of(follower)->deadline_wall_us != 0)
        return JOB_EXPIRED;
    bool cancelled = reported == JOB_CANCELLED || follower->row.last_command == COMMAND_CANCEL;
    return cancelled ? JOB_CANCELLED : JOB_OPEN;
}

static void take_progress(struct follower *follower, const struct job_progress *reported) {
    struct job_progress *progress = &follower->row.progress;
    uint64_t sequence = MAX(progress->sequence + 1, reported->sequence);
    struct blob bound = reported->bound.size > 0 ? reported->bound : progress->bound;
    *progress = *reported;
    enum dependence dependence = terms_of(follower)->dependence;
    progress->bound = dependence == DEPENDS_ON_OUTPUTS ? bound : (struct blob){0};
    progress->readiness = dependence == DEPENDS_ON_NOTHING ? READY : reported->readiness;
    progress->sequence = sequence;
    progress->state = JOB_OPEN;
    job_record_totals(follower->record, progress);
    progress->running = MIN(reported->running, terms_of(follower)->task_count -
                                                   progress->succeeded - progress->failed);
    review_prerequisites(follower);
}

static void take_page(struct follower *follower) {
    struct job_row *row = &follower->row;
    struct progress_report *report = &follower->page.report;
    const struct job_progress *reported = &report->progress;
    EACH_MEMBER (const struct queued_message, queued, &follower->page.changes) {
        struct message message;
        queued_message_decode(queued, &message);
        take_change(follower, &message.change);
    }
    row->collected = MAX(row->collected, report->through);
    bytes_clear(&row->history);
    row->history = bytes_copy(report->history);
    take_progress(follower, reported);

    /* Whoever sees that the job has ended expects all its results to be here. */
    bool has_all = row->collected == reported->sequence;
    if (has_all && reported->state != JOB_OPEN &&
        (row->progress.state = final_state(follower, reported->state)) == JOB_OPEN) {
        row->progress.waiting = (struct wait_reason){.cause = WAIT_RECORD_INVALID};
        save(follower);
        give_up_page(follower, WAIT_NONE);
        return;
    }
    bool keeper_lacks_some = has_all && row->progress.succeeded > reported->succeeded;
    if (follower->next_done == NOT_TELLING && reported->state == JOB_OPEN &&
        (keeper_lacks_some || reported->waiting.cause == WAIT_UNCONFIRMED))
        follower->next_done = 0;
    save(follower);
    drop_page(follower);
    follow_or_finish(follower);
}

/* The result's own size stays the total, so that the page's does not change as it is copied. */
static void on_transfer(void *owner, const struct transfer_report *report) {
    struct result_copy *copy = owner;
    copy->follower->page.slow = true;
    copy->transfer.done_bytes = MIN(report->done_bytes, copy->transfer.total_bytes);
    copy->transfer.bytes_per_s = report->bytes_per_s;
}

static void on_copied(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    static const enum wait_cause causes[] = {[COLLECT_BROKEN] = WAIT_RESULT_UNREADABLE,
                                             [COLLECT_NO_ROOM] = WAIT_BUYER_FULL,
                                             [COLLECT_REJECTED] = WAIT_RESULT_UNREADABLE};
    struct result_copy *copy = owner;
    struct follower *follower = copy->follower;
    struct change_page *page = &follower->page;
    copy->transfer.done_bytes = copy->transfer.total_bytes;
    copy->transfer.bytes_per_s = 0;
    page->status = status != COLLECTED ? status : page->status;
    if (--page->copies_left > 0)
        return;
    if (page->status == COLLECTED)
        take_page(follower);
    else
        give_up_page(follower, causes[page->status]);
}

static void copy_results(struct follower *follower) {
    static const struct op_handlers handlers = {.on_transfer = on_transfer,
                                                .on_collected = on_copied};
    struct change_page *page = &follower->page;
    page->copies = g_new(struct result_copy, page->changes.length);
    EACH_MEMBER (const struct queued_message, queued, &page->changes) {
        struct message message;
        queued_message_decode(queued, &message);
        if (!has_files(&message.change))
            continue;
        struct result_copy *copy = &page->copies[page->copy_count++];
        *copy = (struct result_copy){
            .follower = follower,
            .op = pending_op_of(&handlers, copy),
            .transfer.stage = TRANSFER_RESULTS_TO_BUYER,
            .transfer.total_bytes = MIN(message.change.run.result.file_bytes, TRANSFER_BYTES_MAX),
        };
        outbox_collect(outbox_of(follower), &copy->op,
                       &(struct collect_request){.kind = COLLECT_COPY,
                                                 .from = remote_job_link(&follower->remote),
                                                 .call = follower->remote.call,
                                                 .task = message.change.run.task,
                                                 .result = &message.change.run.result});
    }
    page->copies_left = page->copy_count;
    if (page->copy_count == 0)
        take_page(follower);
}

/* A keeper that has lost changes may have run a prerequisite again, with other outputs. */
static bool has_other_inputs(const struct job_row *job, const struct job_progress *reported) {
    struct blob before = job_bound_for_good(&job->progress);
    return before.size > 0 && reported->bound.size > 0 &&
           !id_equal(&before.id, &reported->bound.id);
}

static void on_page(struct follower *follower, const struct progress_report *report) {
    const struct job_row *row = &follower->row;
    uint64_t sequence = report->progress.sequence;
    uint64_t shared = history_shared(row->history, row->collected, report->history, sequence);
    if (sequence > SEQUENCE_MAX || row->progress.sequence > SEQUENCE_MAX ||
        report->through > sequence || row->results_taken > results_max(terms_of(follower)) ||
        has_other_inputs(row, &report->progress)) {
        give_up_page(follower, WAIT_RECORD_INVALID);
    } else if (shared < row->collected) {
        rewind_to(follower, shared, false);
    } else {
        follower->page.since = row->collected;
        follower->page.report = *report;
        follower->page.report.history = bytes_copy(report->history);
        copy_results(follower);
    }
}

/* Messages from the keeper. */

static void on_refused(struct follower *follower, const struct wait_reason *reason) {
    struct job_row *row = &follower->row;
    bool cancelled = row->last_command == COMMAND_CANCEL;
    if (reason->cause == WAIT_JOB_UNKNOWN && row->handover == HANDOVER_PENDING)
        return; /* That answers an earlier FOLLOW, and not the hand-over. */
    /* The keeper has cleared the job away, or comes from a backup older than the job. */
    if (reason->cause == WAIT_JOB_UNKNOWN && row->handover == HANDOVER_KEPT && !cancelled) {
        rewind_to(follower, 0, true);
        return;
    }
    if (cancelled)
        row->progress.state = JOB_CANCELLED;
    row->handover = HANDOVER_REFUSED;
    row->command = COMMAND_NONE;
    row->progress.running = 0;
    row->progress.waiting = *reason;
    save(follower);
    follower_free(follower);
}

static void on_progress(struct follower *follower, const struct progress_report *report) {
    /* The keeper sends no last TRANSFER when a hand-over or a job ends. */
    if (follower->row.handover == HANDOVER_PENDING || report->progress.state != JOB_OPEN)
        follower->at_keeper.stage = TRANSFER_NONE;
    if (report->handover == HANDOVER_REFUSED) {
        on_refused(follower, &report->progress.waiting);
    } else if (follower->row.handover == HANDOVER_PENDING) {
        follower->row.handover = HANDOVER_KEPT;
        save(follower);
        remote_job_send_next(&follower->remote);
    } else if (follower->following && follower->page.copies_left == 0) {
        on_page(follower, report);
    }
}

/* After a retry the job is open again, whatever the saved row or the current page says. */
static void expect_more(struct follower *follower) {
    if (follower->row.progress.state != JOB_SUCCEEDED)
        follower->row.progress.state = JOB_OPEN;
    if (follower->page.report.progress.state != JOB_SUCCEEDED)
        follower->page.report.progress.state = JOB_OPEN;
}

static void on_command_done(struct follower *follower, enum job_command command) {
    /* A cancellation has ended the hand-over. A FOLLOW shows whether the keeper had the job. */
    if (command == COMMAND_CANCEL && follower->row.handover == HANDOVER_PENDING) {
        follower->row.handover = HANDOVER_KEPT;
        if (follower->row.command != COMMAND_CANCEL)
            send_next(follower);
    }
    if (command != follower->row.command)
        return;
    follower->row.command = COMMAND_NONE;
    if (command == COMMAND_RETRY)
        expect_more(follower);
    save(follower);
    follow_or_finish(follower);
}

static void on_message(void *owner, const struct message *message) {
    struct follower *follower = owner;
    if (message->type == MESSAGE_CHANGE && follower->following && follower->page.copies_left == 0)
        remote_job_add_change(&follower->remote, &follower->page.changes, message);
    else if (message->type == MESSAGE_PROGRESS)
        on_progress(follower, &message->report);
    else if (message->type == MESSAGE_COMMAND_DONE)
        on_command_done(follower, message->command);
    else if (message->type == MESSAGE_TRANSFER)
        follower->at_keeper = message->transfer;
}

static void on_down(void *owner) {
    struct follower *follower = owner;
    follower->next_done = NOT_TELLING; /* The next link's first page shows what is left to tell. */
    follower->at_keeper.stage = TRANSFER_NONE;
    drop_page(follower);
}

static const struct remote_job_handlers remote_handlers = {send_next, on_message, on_down, NULL,
                                                           follower_free};

/* NULL if the job's row is damaged. */
static struct follower *follower_get(struct remote_jobs *jobs, const struct job_row *job) {
    reconciliation_close_if_open(jobs, &job->id);
    const struct remote_job *remote = remote_job_find(jobs, &job->id);
    if (remote != NULL)
        return remote->owner;
    const struct call *call = call_restore(jobs->outbox->env, job->call);
    if (call == NULL)
        return NULL;
    struct follower *follower = g_new(struct follower, 1);
    *follower = (struct follower){
        .row = job_row_copy(job), .retry = timer_of(follow, follower), .next_done = NOT_TELLING};
    if (job->progress.sequence == 0)
        follower->record = job_record_new(call, &job->progress);
    remote_job_init(&follower->remote, jobs, call, &job->keeper, &job->keeper_address,
                    &remote_handlers, follower);
    review_prerequisites(follower);
    return follower;
}

void follower_start(struct remote_jobs *jobs, const struct job_row *job) {
    struct follower *follower = follower_get(jobs, job);
    save(follower);
    remote_job_dial_now(&follower->remote, &job->keeper_address);
    send_next(follower);
}

void follower_restore(struct remote_jobs *jobs, const struct job_row *job) {
    follower_get(jobs, job);
}

void follower_command(struct remote_jobs *jobs, const struct job_row *job,
                      enum job_command command) {
    struct follower *follower = follower_get(jobs, job);
    if (follower == NULL)
        return;
    struct job_row *row = &follower->row;
    if (row->command == COMMAND_RETRY)
        expect_more(follower); /* The keeper may have carried it out already. */
    row->command = row->last_command = command;
    if (command == COMMAND_RETRY)
        row->runs_taken = row->results_taken = 0;
    save(follower);
    if (row->handover == HANDOVER_KEPT || command == COMMAND_CANCEL)
        send_command(follower);
}

struct transfer_report follower_transfer(const struct remote_jobs *jobs, const struct id *job) {
    const struct remote_job *remote = remote_job_find(jobs, job);
    struct transfer_report copies = {.stage = TRANSFER_NONE};
    if (remote == NULL || remote->handlers != &remote_handlers ||
        remote_job_keeper_is_silent(remote))
        return copies;
    const struct follower *follower = remote->owner;
    const struct change_page *page = &follower->page;
    for (uint32_t i = 0; page->slow && i < page->copy_count; i++)
        if (page->copies[i].transfer.total_bytes > 0)
            transfer_report_add(&copies, &page->copies[i].transfer);
    return copies.tasks > 0 ? copies : follower->at_keeper;
}

struct blob follower_bound_here(const struct remote_jobs *jobs, const struct id *job) {
    const struct remote_job *remote = remote_job_find(jobs, job);
    const struct follower *follower =
        remote != NULL && remote->handlers == &remote_handlers ? remote->owner : NULL;
    return follower != NULL && follower->check != NULL &&
                   prerequisite_check_reason(follower->check)->cause == WAIT_NONE
               ? *prerequisite_check_bound(follower->check)
               : (struct blob){0};
}
