#include "buyer/follower.h"

#include "buyer/addition_feed.h"
#include "buyer/change_page.h"
#include "buyer/failover.h"
#include "buyer/own_copy.h"
#include "buyer/reconciliation.h"
#include "market/job_reader.h"
#include "market/job_record.h"
#include "market/prerequisite_check.h"

#define RETRY_US (5 * SECOND_US)

enum { NOT_TELLING = UINT32_MAX };

struct follower {
    struct remote_job remote;
    struct job_row row;
    struct job_record *record; /* Complete unless `reader` is busy. NULL until it is needed. */
    struct job_reader reader;

    bool following; /* A FOLLOW awaits its answer, or that answer is being processed. */
    struct change_page page;
    uint64_t page_since; /* What the buyer had before it. */
    struct addition_feed feed;
    struct timer retry;
    struct failover failover;
    struct transfer_report at_keeper; /* The last that it has sent on this link. */
    struct prerequisite_check *check; /* NULL while the job is ready. */

    /* After the keeper has lost changes. */
    bool rewinding, must_hand_over;
    uint64_t shared;    /* The last change that it still has. */
    uint32_t next_done; /* The task from which to go on naming successes, or NOT_TELLING. */
    /* The keeper needs these before that. They may cancel tasks whose inputs are gone. */
    uint32_t additions_first;
};

static struct outbox *outbox_of(const struct follower *follower) {
    return follower->remote.all->outbox;
}

static const struct terms *terms_of(const struct follower *follower) {
    return &follower->remote.call->terms;
}

static uint32_t task_count_of(const struct follower *follower) {
    return job_task_count(terms_of(follower), &follower->row.progress);
}

static void send_additions(struct follower *follower) {
    addition_feed_send(&follower->feed, &follower->remote, &follower->row.progress.chain);
}

static void save(const struct follower *follower) {
    outbox_save(outbox_of(follower), &(struct row){.kind = ROW_JOB, .job = follower->row});
}

static void drop_page(struct follower *follower) {
    change_page_clear(&follower->page);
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

/* Prerequisites. */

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
    own_copy_take_prerequisites(progress, follower->check);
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
    jobs->take_back(jobs->owner, &row, false);
    job_row_clear(&row);
}

/* The buyer's copy is dropped, and is made again from the keeper's. */
static void reset(struct follower *follower) {
    struct job_row *row = &follower->row;
    drop_page(follower);
    job_reader_cancel(&follower->reader);
    outbox_save(outbox_of(follower), &(struct row){.kind = ROW_RESET, .reset = row->id});
    row->collected = row->runs_taken = row->results_taken = 0;
    row->progress.paid = row->progress.succeeded = row->progress.failed = 0;
    row->forked = true;
    row->command = row->last_command;
    job_record_free(follower->record);
    follower->record = job_record_new(follower->remote.call, &row->progress);
    save(follower);
    remote_job_send_next(&follower->remote);
}

/* The keeper has lost the changes after `shared`. The buyer keeps what it has of them, and follows
 * the keeper's new history from that point. A workflow's results depend on each other, so two
 * histories cannot be mixed: it goes on from a standby's history if one has taken over, and
 * otherwise here, which frees the follower. */
static void rewind_to(struct follower *follower, uint64_t shared, bool must_hand_over) {
    if (terms_of(follower)->step_count > 0 && follower->row.collected > 0) {
        (follower->row.epoch > 0 && !must_hand_over ? reset : take_back_and_free)(follower);
        return;
    }
    drop_page(follower);
    follower->feed = (struct addition_feed){0};
    follower->rewinding = true;
    follower->must_hand_over = must_hand_over;
    follower->shared = shared;
    follower->next_done = NOT_TELLING;
    read_own_copy(follower);
}

/* Messages to the keeper. */

static uint32_t next_success(const struct follower *follower, uint32_t task) {
    while (task < task_count_of(follower) &&
           job_record_task_state(follower->record, task) != TASK_SUCCEEDED)
        task++;
    return task;
}

/* Tells the keeper the next batch of tasks that have succeeded. The last batch confirms the
 * keeper's copy. */
static void tell_done_tasks(struct follower *follower, struct follow *follow,
                            uint8_t bits[static DONE_TASKS_BYTES_MAX]) {
    if (follower->feed.reported.additions < follower->additions_first)
        return;
    uint32_t first = next_success(follower, follower->next_done);
    uint32_t known = task_count_of(follower);
    if (terms_of(follower)->open && first < known) {
        known = MIN(known, follower->feed.reported.tasks);
        if (first >= known) /* The keeper has yet to be sent that task. */
            return;
    }
    uint32_t end = MIN(first + 8 * DONE_TASKS_BYTES_MAX, known);
    for (uint32_t bit = 0; first + bit < end; bit++)
        if (job_record_task_state(follower->record, first + bit) == TASK_SUCCEEDED)
            bits[bit / 8] |= 1 << bit % 8;
    follow->first_done = first;
    follow->done = (struct bytes){bits, (end - first + 7) / 8};
    follow->confirms = end == task_count_of(follower);
    follower->next_done = follow->confirms ? NOT_TELLING : end;
}

static void send_amendment(struct follower *follower) {
    remote_job_send(&follower->remote,
                    (struct message){.type = MESSAGE_AMEND, .amendment = follower->row.amendment});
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
    struct follow request = {.position = follow_position_of(row->history, row->collected),
                             .holds_chain = terms_of(follower)->open,
                             .chain = row->progress.chain};
    if (follower->next_done != NOT_TELLING)
        tell_done_tasks(follower, &request, bits);
    if (row->amendment_pending)
        send_amendment(follower);
    tell_if_ready(follower);
    follower->following = true;
    remote_job_send(&follower->remote, (struct message){.type = MESSAGE_FOLLOW, .follow = request});
}

static void send_command(struct follower *follower) {
    const struct job_row *row = &follower->row;
    struct command_request request = {row->command,
                                      follow_position_of(row->history, row->collected), row->forked,
                                      row->amendment};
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
    reconciliation_open_with_others(jobs, &row, UINT32_MAX, false);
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

static struct own_copy own_copy_of(struct follower *follower) {
    return (struct own_copy){&follower->remote, &follower->row, follower->record};
}

static void take_page(struct follower *follower) {
    struct job_row *row = &follower->row;
    struct progress_report *report = &follower->page.report;
    const struct job_progress *reported = &report->progress;
    if (!change_page_take_additions(&follower->page, row, follower->record)) {
        save(follower);
        give_up_page(follower, WAIT_RECORD_INVALID);
        return;
    }
    struct own_copy copy = own_copy_of(follower);
    own_copy_take_changes(&copy, &follower->page, follower->page_since);
    own_copy_take_progress(&copy, reported);
    review_prerequisites(follower);

    /* Whoever sees that the job has ended expects all its results to be here. */
    bool has_all = row->collected == reported->sequence;
    if (has_all && reported->state != JOB_OPEN &&
        (row->progress.state = own_copy_final_state(&copy, reported->state)) == JOB_OPEN) {
        row->progress.waiting = (struct wait_reason){.cause = WAIT_RECORD_INVALID};
        save(follower);
        give_up_page(follower, WAIT_NONE);
        return;
    }
    bool keeper_lacks_some = has_all && row->progress.succeeded > reported->succeeded;
    if (follower->next_done == NOT_TELLING && reported->state == JOB_OPEN &&
        (keeper_lacks_some || reported->waiting.cause == WAIT_UNCONFIRMED)) {
        follower->next_done = 0;
        follower->additions_first = row->progress.chain.additions;
    }
    save(follower);
    drop_page(follower);
    follow_or_finish(follower);
}

static void on_copied(void *owner, enum collect_status status) {
    if (status == COLLECTED)
        take_page(owner);
    else
        give_up_page(owner, status == COLLECT_NO_ROOM ? WAIT_BUYER_FULL : WAIT_RESULT_UNREADABLE);
}

/* Either side may have come from a backup, so the later of their amendments counts. */
static void compare_amendments(struct follower *follower, struct bytes keepers) {
    struct job_row *row = &follower->row;
    job_row_take_amendment(row, outbox_of(follower)->env, keepers);
    struct amendment own = amendment_read(row->amendment);
    row->amendment_pending = own.number > amendment_read(keepers).number;
    follower->page.storage_bytes = own.storage_bytes;
}

static void on_page(struct follower *follower, const struct progress_report *report) {
    const struct job_row *row = &follower->row;
    uint64_t sequence = report->progress.sequence;
    uint64_t shared = history_shared(row->history, row->collected, report->history, sequence);
    struct own_copy copy = own_copy_of(follower);
    compare_amendments(follower, report->amendment);
    if (report->handover == HANDOVER_PENDING && row->epoch > 0) {
        /* The keeper comes from a backup made before it took over, so nobody keeps the job. */
        take_back_and_free(follower);
    } else if (!own_copy_allows(&copy, report)) {
        give_up_page(follower, WAIT_RECORD_INVALID);
    } else if (shared < row->collected) {
        rewind_to(follower, shared, false);
    } else {
        addition_feed_on_report(&follower->feed, &report->progress.chain);
        send_additions(follower);
        follower->page_since = row->collected;
        change_page_copy(&follower->page, report, 0);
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
    if (cancelled)
        reconciliation_open_with_others(follower->remote.all, row, UINT32_MAX, false);
    follower_free(follower);
}

static void on_progress(struct follower *follower, const struct progress_report *report) {
    if (report->history.size > 0)
        follower->failover.keepers_us = report->failover_us;
    /* The keeper sends no last TRANSFER when a hand-over or a job ends. */
    if (follower->row.handover == HANDOVER_PENDING || report->progress.state != JOB_OPEN)
        follower->at_keeper.stage = TRANSFER_NONE;
    if (report->handover == HANDOVER_REFUSED) {
        on_refused(follower, &report->progress.waiting);
    } else if (follower->row.handover == HANDOVER_PENDING) {
        follower->row.handover = HANDOVER_KEPT;
        save(follower);
        remote_job_send_next(&follower->remote);
    } else if (follower->following && !change_page_is_copying(&follower->page)) {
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
    if (command == COMMAND_RETRY) {
        addition_feed_rewind(&follower->feed);
        send_additions(follower);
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
    bool awaits_page = follower->following && !change_page_is_copying(&follower->page);
    if (message->type == MESSAGE_CHANGE && awaits_page)
        remote_job_add_change(&follower->remote, &follower->page.changes, message);
    else if (message->type == MESSAGE_ADDITION && awaits_page)
        change_page_add_addition(&follower->page, message->addition);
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
    follower->feed = (struct addition_feed){0};
    follower->at_keeper.stage = TRANSFER_NONE;
    drop_page(follower);
}

static bool may_take_over(const struct follower *follower) {
    return follower->remote.all->settings->buyer_takes_over &&
           dht_reach(outbox_of(follower)->dht) == DHT_REACHABLE &&
           follower->row.handover == HANDOVER_KEPT;
}

static void on_silent(void *owner, int64_t silent_us) {
    struct follower *follower = owner;
    const struct remote_jobs *jobs = follower->remote.all;
    if (!failover_is_due(&follower->failover, &follower->remote, &follower->row, silent_us) ||
        !may_take_over(follower))
        return;
    struct job_row row = job_row_copy(&follower->row);
    jobs->take_back(jobs->owner, &row, true);
    job_row_clear(&row);
}

static const struct remote_job_handlers remote_handlers = {
    .send_next = send_next,
    .on_message = on_message,
    .on_down = on_down,
    .on_silent = on_silent,
    .free = follower_free,
};

static struct follower *follower_find(const struct remote_jobs *jobs, const struct id *job) {
    const struct remote_job *remote = remote_job_find(jobs, job, &remote_handlers);
    return remote != NULL ? remote->owner : NULL;
}

/* NULL if the job's row is damaged. */
static struct follower *follower_get(struct remote_jobs *jobs, const struct job_row *job) {
    reconciliation_close_if_open(jobs, job);
    if (follower_find(jobs, &job->id) != NULL)
        return follower_find(jobs, &job->id);
    const struct call *call = call_restore(jobs->outbox->env, job->call);
    if (call == NULL)
        return NULL;
    struct follower *follower = g_new(struct follower, 1);
    *follower = (struct follower){
        .row = job_row_copy(job),
        .retry = timer_of(follow, follower),
        .next_done = NOT_TELLING,
        .page = {.remote = &follower->remote, .on_copied = on_copied, .owner = follower}};
    if (job->progress.sequence == 0)
        follower->record = job_record_new(call, &job->progress);
    remote_job_init(&follower->remote, jobs, call, &job->keeper, &job->keeper_address,
                    &remote_handlers, follower);
    if (job->succession.size > 0 || jobs->settings->buyer_takes_over)
        remote_job_watch_silence(&follower->remote);
    review_prerequisites(follower);
    return follower;
}

void follower_start(struct remote_jobs *jobs, const struct job_row *job) {
    struct follower *follower = follower_get(jobs, job);
    follower->row.amendment_pending = job->handover == HANDOVER_KEPT && job->amendment.size > 0;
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
    if (job->progress.waiting.cause == WAIT_STOPPED)
        row->progress.waiting =
            command == COMMAND_CANCEL ? job->progress.waiting : (struct wait_reason){0};
    row->amendment_pending |= job_row_take_amendment(row, jobs->outbox->env, job->amendment);
    if (command == COMMAND_RETRY)
        row->runs_taken = row->results_taken = 0;
    save(follower);
    if (row->handover == HANDOVER_KEPT || command == COMMAND_CANCEL)
        send_command(follower);
}

void follower_amend(struct remote_jobs *jobs, const struct job_row *job, struct bytes amendment) {
    struct follower *follower = follower_get(jobs, job);
    if (follower == NULL || !job_row_take_amendment(&follower->row, jobs->outbox->env, amendment))
        return;
    follower->row.amendment_pending = true;
    save(follower);
    send_amendment(follower);
}

void follower_add(struct remote_jobs *jobs, const struct job_row *job,
                  const struct addition *addition) {
    struct follower *follower = follower_get(jobs, job);
    if (follower == NULL || !chain_end_equal(&addition->before, &follower->row.progress.chain))
        return;
    outbox_save(jobs->outbox, &(struct row){.kind = ROW_ADDITION, .addition = addition->encoded});
    follower->row.progress.chain = addition->after;
    if (follower->record != NULL)
        job_record_extend(follower->record, &addition->after);
    save(follower);
    send_additions(follower);
}

void follower_stop(struct remote_jobs *jobs, const struct id *job) {
    struct follower *follower = follower_find(jobs, job);
    if (follower != NULL)
        follower_free(follower);
}

/* The former keeper is settled with when the job has ended. */
void follower_on_answer(struct remote_jobs *jobs, const struct public_key *from,
                        const struct message *message) {
    struct follower *follower = follower_find(jobs, &message->job);
    if (follower == NULL ||
        !failover_on_answer(&follower->failover, &follower->remote, &follower->row,
                            follower->row.collected, from, &message->keeps))
        return;
    struct job_row moved = follower->row;
    job_row_set_keeper(&moved, &message->keeps.keeper);
    moved.handover = HANDOVER_KEPT;
    moved.command = moved.last_command; /* The new keeper may not have heard of it. */
    moved = job_row_copy(&moved);
    follower_free(follower);
    follower_start(jobs, &moved);
    job_row_clear(&moved);
}

struct transfer_report follower_transfer(const struct remote_jobs *jobs, const struct id *job) {
    const struct follower *follower = follower_find(jobs, job);
    if (follower == NULL || remote_job_keeper_is_silent(&follower->remote))
        return (struct transfer_report){.stage = TRANSFER_NONE};
    struct transfer_report copies = change_page_transfer(&follower->page);
    return copies.tasks > 0 ? copies : follower->at_keeper;
}

struct blob follower_bound_here(const struct remote_jobs *jobs, const struct id *job) {
    const struct follower *follower = follower_find(jobs, job);
    return follower != NULL && follower->check != NULL &&
                   prerequisite_check_reason(follower->check)->cause == WAIT_NONE
               ? *prerequisite_check_bound(follower->check)
               : (struct blob){0};
}
