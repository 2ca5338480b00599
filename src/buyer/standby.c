#include "buyer/standby.h"

#include "buyer/change_page.h"
#include "buyer/failover.h"
#include "market/job_reader.h"
#include "market/job_record.h"

#define RETRY_US (5 * SECOND_US)
/* A busy job is followed in batches, so that many changes share a commit, and a task's changes
 * replace each other. */
#define BATCH_GAP_US (25 * MILLISECOND_US)

/* Long enough to look up a keeper that has moved. */
#define FIRST_LINK_US (30 * SECOND_US)
#define ENDED_GAP_MAX_US HOUR_US

enum { BUSY_PAGE_ROWS = 8, SEQUENCE_MAX = INT32_MAX / 2 };

struct standby {
    struct remote_job remote;
    struct job_row row; /* Its `handover` is pending until the package is here. */
    struct job_record *record;
    struct job_reader reader;
    struct pending_op collecting; /* The package, or bound inputs. */
    struct change_page page;
    bool following;
    bool may_lack_ends; /* Of tasks that it could not run again, since their inputs are released. */
    struct timer next;
    int64_t ended_gap_us; /* Between two questions whether the buyer has collected an ended job. */
    struct failover failover;
};

static const struct remote_job_handlers remote_handlers;

static struct outbox *outbox_of(const struct standby *standby) {
    return standby->remote.all->outbox;
}

static struct standby *standby_find(const struct remote_jobs *jobs, const struct id *job) {
    const struct remote_job *remote = remote_job_find(jobs, job, &remote_handlers);
    return remote != NULL ? remote->owner : NULL;
}

static void save(const struct standby *standby) {
    if (standby->row.handover == HANDOVER_KEPT)
        outbox_save(outbox_of(standby), &(struct row){.kind = ROW_JOB, .job = standby->row});
}

static void drop_page(void *owner) {
    struct standby *standby = owner;
    change_page_clear(&standby->page);
    outbox_cancel_op(outbox_of(standby), &standby->collecting);
    timer_stop(outbox_of(standby)->env, &standby->next);
    standby->following = false;
}

static void standby_free(void *owner) {
    struct standby *standby = owner;
    drop_page(standby);
    job_reader_cancel(&standby->reader);
    job_record_free(standby->record);
    remote_job_clear(&standby->remote);
    job_row_clear(&standby->row);
    g_free(standby);
}

/* Its copy may then be cleared away. */
static void give_up_and_free(struct standby *standby) {
    struct job_row *row = &standby->row;
    if (row->progress.state == JOB_OPEN) {
        row->progress.state = JOB_CANCELLED;
        row->progress.running = 0;
        row->progress.ended_wall_us = env_wall(outbox_of(standby)->env);
    }
    row->command = COMMAND_NONE;
    row->collected = row->progress.sequence;
    save(standby);
    standby_free(standby);
}

static void follow_in(struct standby *standby, int64_t delay_us) {
    drop_page(standby);
    timer_start(outbox_of(standby)->env, &standby->next, delay_us);
}

static void send_follow(struct standby *standby) {
    const struct job_row *row = &standby->row;
    struct follow follow = {.position = follow_position_of(row->history, row->progress.sequence),
                            .holds_chain = standby->remote.call->terms.open,
                            .chain = row->progress.chain};
    remote_job_send(&standby->remote, (struct message){.type = MESSAGE_FOLLOW, .follow = follow});
}

static void forget_changes(struct standby *standby) {
    struct job_row *row = &standby->row;
    row->progress = (struct job_progress){.submitted_wall_us = row->progress.submitted_wall_us,
                                          .readiness = row->progress.readiness,
                                          .bound = row->progress.bound};
    row->collected = 0;
    row->taken = (struct chain_end){0};
    row->command = COMMAND_NONE;
    bytes_clear(&row->history);
    job_record_free(standby->record);
    standby->record = job_record_new(standby->remote.call, &row->progress);
}

/* The keeper's history is the one that counts, so a copy that has left it starts again. */
static void reset(struct standby *standby, int64_t delay_us) {
    outbox_save(outbox_of(standby), &(struct row){.kind = ROW_RESET, .reset = standby->row.id});
    forget_changes(standby);
    save(standby);
    follow_in(standby, delay_us);
}

/* Taking a page. */

static void take_change(struct standby *standby, const struct row *change) {
    struct outbox *outbox = outbox_of(standby);
    uint64_t sequence = change_sequence(change);
    bool is_final = job_record_task_state(standby->record, change_task(change)) == TASK_SUCCEEDED &&
                    !standby->remote.call->terms.has_temporaries;
    if (is_final || sequence <= standby->row.progress.sequence ||
        sequence > standby->page.report.through)
        return;
    /* Only the buyer holds the winner of a task that its keeper was told of after a restore. */
    bool was_told = change->kind == ROW_TASK && change->task.state == TASK_SUCCEEDED &&
                    change->task.shown_run == 0 && standby->remote.call->terms.step_count == 0;
    enum change_status status = CHANGE_APPLIED;
    if (was_told)
        job_record_restore(standby->record, change);
    else
        status = job_record_apply(standby->record, change, true);
    if (status == CHANGE_APPLIED || status == CHANGE_OVERSPENT)
        outbox_save(outbox, change);
    outbox->counters.messages_forged += status == CHANGE_REFUSED;
}

static void take_page(struct standby *standby) {
    struct job_row *row = &standby->row;
    const struct progress_report *report = &standby->page.report;
    if (!change_page_take_additions(&standby->page, row, standby->record)) {
        reset(standby, RETRY_US);
        return;
    }
    EACH_MEMBER (const struct queued_message, queued, &standby->page.changes) {
        struct message message;
        queued_message_decode(queued, &message);
        remote_job_reopen_if_remade(&standby->remote, standby->record, &message.change,
                                    row->progress.sequence);
        take_change(standby, &message.change);
    }
    bool has_all = report->through == report->progress.sequence;
    bool is_busy = has_all && standby->page.changes.length >= BUSY_PAGE_ROWS;
    bool is_belied = report->progress.state == JOB_SUCCEEDED &&
                     job_record_outcome(standby->record) != JOB_SUCCEEDED;
    struct chain_end chain = row->progress.chain;
    row->progress = report->progress;
    row->progress.chain = chain;
    row->progress.sequence = report->through;
    row->progress.state = has_all && !is_belied ? report->progress.state : JOB_OPEN;
    row->progress.standby = (struct standby_report){STANDBY_NONE, 0};
    job_record_totals(standby->record, &row->progress);
    row->collected = MIN(report->collected, report->through);
    row->last_command = report->is_cancelled ? COMMAND_CANCEL : COMMAND_NONE;
    for (const GList *node = standby->page.additions.head; node != NULL; node = node->next)
        standby->may_lack_ends |= ((const struct addition *)node->data)->is_released;
    standby->may_lack_ends &= !has_all;
    row->unconfirmed = standby->may_lack_ends || report->progress.waiting.cause == WAIT_UNCONFIRMED;
    bytes_clear(&row->history);
    row->history = bytes_copy(report->history);
    bool has_ended = has_all && report->progress.state != JOB_OPEN;
    row->command = has_ended && row->collected < report->through ? COMMAND_DISCARD : COMMAND_NONE;
    save(standby);
    if (!has_ended) {
        standby->ended_gap_us = 0;
        follow_in(standby, is_busy ? BATCH_GAP_US : 0);
    } else if (job_is_unfinished(row)) {
        follow_in(standby, standby->ended_gap_us);
        standby->ended_gap_us = MIN(2 * standby->ended_gap_us + SECOND_US, ENDED_GAP_MAX_US);
    } else {
        send_follow(standby); /* So that the keeper knows that it has all. */
        standby_free(standby);
    }
}

static void on_bound_collected(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    if (status == COLLECTED)
        take_page(owner);
    else
        follow_in(owner, RETRY_US);
}

static void on_copied(void *owner, enum collect_status status) {
    static const struct op_handlers handlers = {.on_collected = on_bound_collected};
    struct standby *standby = owner;
    const struct job_progress *reported = &standby->page.report.progress;
    if (status != COLLECTED || reported->bound.size == 0 ||
        id_equal(&reported->bound.id, &standby->row.progress.bound.id)) {
        on_bound_collected(standby, status, NULL);
        return;
    }
    standby->collecting = pending_op_of(&handlers, standby);
    outbox_collect(outbox_of(standby), &standby->collecting,
                   &(struct collect_request){.kind = COLLECT_BOUND,
                                             .from = remote_job_link(&standby->remote),
                                             .call = standby->remote.call,
                                             .bound = reported->bound});
}

static void on_progress(struct standby *standby, const struct progress_report *report) {
    const struct job_row *row = &standby->row;
    uint64_t held = row->progress.sequence, sequence = report->progress.sequence;
    standby->failover.keepers_us = report->failover_us;
    job_row_take_amendment(&standby->row, outbox_of(standby)->env, report->amendment);
    standby->page.storage_bytes = amendment_read(row->amendment).storage_bytes;
    if (report->handover == HANDOVER_REFUSED)
        give_up_and_free(standby);
    else if (history_shared(row->history, held, report->history, sequence) < held)
        reset(standby, 0);
    else if (sequence > SEQUENCE_MAX || report->through > sequence || report->through < held)
        follow_in(standby, RETRY_US);
    else
        change_page_copy(&standby->page, report, report->collected);
}

static void on_message(void *owner, const struct message *message) {
    struct standby *standby = owner;
    if (!standby->following)
        return;
    if (message->type == MESSAGE_CHANGE) {
        remote_job_add_unchecked_change(&standby->remote, &standby->page.changes, message);
    } else if (message->type == MESSAGE_ADDITION) {
        change_page_add_addition(&standby->page, message->addition);
    } else if (message->type == MESSAGE_PROGRESS) {
        standby->following = false;
        on_progress(standby, &message->report);
    }
}

/* Starting. */

static void on_own_change(void *owner, const struct row *row) {
    job_record_restore(((struct standby *)owner)->record, row);
}

static void start_following(struct standby *standby) {
    standby->row.handover = HANDOVER_KEPT;
    save(standby);
    follow_in(standby, 0);
}

/* A copy that was given up may have been cleared away while the package was fetched. */
static void on_own_copy_read(void *owner) {
    struct standby *standby = owner;
    if (!standby->reader.has_job || job_reader_lost_job(&standby->reader))
        forget_changes(standby);
    start_following(standby);
}

static void read_own_copy(struct standby *standby) {
    static const struct job_reader_listener listener = {NULL, on_own_change, on_own_copy_read};
    job_reader_start(&standby->reader, outbox_of(standby), &standby->row.id, &listener, standby);
}

static void on_package(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    struct standby *standby = owner;
    if (status != COLLECTED) /* The keeper asks again, or asks the next standby. */
        standby_free(standby);
    else if (standby->row.progress.sequence > 0 || standby->row.progress.chain.additions > 0)
        read_own_copy(standby);
    else
        start_following(standby);
}

static void ignore_acceptance(void *owner) {
    (void)owner;
}

static void send_next(void *owner) {
    static const struct op_handlers handlers = {.on_package_accepted = ignore_acceptance,
                                                .on_collected = on_package};
    struct standby *standby = owner;
    link_id link = remote_job_link(&standby->remote);
    if (link == LINK_NONE || standby->following || standby->collecting.ticket != 0 ||
        change_page_is_copying(&standby->page) || job_reader_is_busy(&standby->reader))
        return;
    if (standby->row.handover == HANDOVER_KEPT) {
        standby->following = true;
        send_follow(standby);
        return;
    }
    standby->collecting = pending_op_of(&handlers, standby);
    outbox_collect(outbox_of(standby), &standby->collecting,
                   &(struct collect_request){
                       .kind = COLLECT_PACKAGE, .from = link, .call = standby->remote.call});
}

static void standby_new(struct remote_jobs *jobs, const struct job_row *job) {
    const struct call *call = call_restore(jobs->outbox->env, job->call);
    if (call == NULL)
        return;
    struct standby *standby = g_new(struct standby, 1);
    *standby = (struct standby){
        .row = job_row_copy(job),
        .record = job_record_new(call, &job->progress),
        .may_lack_ends = call->terms.open && job->unconfirmed,
        .page = {.remote = &standby->remote, .on_copied = on_copied, .owner = standby},
        .next = timer_of(send_next, standby),
    };
    remote_job_init(&standby->remote, jobs, call, &job->keeper, &job->keeper_address,
                    &remote_handlers, standby);
    remote_job_watch_silence(&standby->remote);
    save(standby);
    if (job->progress.sequence > 0 && job->handover == HANDOVER_KEPT)
        read_own_copy(standby);
    send_next(standby);
}

/* The job may have ended since a backup, so with such a copy it would first ask the buyer. */
void standby_restore(struct remote_jobs *jobs, const struct job_row *job, bool from_backup) {
    struct job_row row = *job;
    row.unconfirmed |= from_backup;
    standby_new(jobs, &row);
}

void standby_start(struct remote_jobs *jobs, const struct job_row *offered,
                   const struct job_row *stored) {
    struct standby *present = standby_find(jobs, &offered->id);
    if (present != NULL && present->row.epoch >= offered->epoch) {
        remote_job_dial_now(&present->remote, &offered->keeper_address);
        if (present->row.progress.state != JOB_OPEN) /* It has been retried. */
            send_next(present);
        return;
    }
    const struct job_row *copy = present != NULL ? &present->row : stored;
    struct job_row row = *offered;
    if (copy != NULL) {
        /* One that it has given up counts again only once the keeper has been reached. */
        row.handover = job_is_unfinished(copy) ? copy->handover : HANDOVER_PENDING;
        row.progress = copy->progress;
        row.progress.state = JOB_OPEN;
        row.progress.ended_wall_us = 0;
        row.history = copy->history;
        row.taken = copy->taken;
        if (amendment_read(copy->amendment).number > amendment_read(row.amendment).number)
            row.amendment = copy->amendment;
    }
    row = job_row_copy(&row);
    if (present != NULL)
        standby_free(present);
    standby_new(jobs, &row);
    job_row_clear(&row);
}

bool standby_is_following(const struct remote_jobs *jobs, const struct id *job) {
    const struct standby *standby = standby_find(jobs, job);
    return standby != NULL && remote_job_link(&standby->remote) != LINK_NONE;
}

void standby_release(struct remote_jobs *jobs, const struct id *job,
                     const struct public_key *buyer) {
    struct standby *standby = standby_find(jobs, job);
    if (standby != NULL && public_key_equal(&standby->row.buyer, buyer))
        give_up_and_free(standby);
}

/* Changing keeper. */

static void take_over(struct remote_jobs *jobs, const struct job_row *job) {
    struct outbox *outbox = jobs->outbox;
    struct succession list = succession_read(job->succession);
    const struct successor *self = succession_find_after(&list, &outbox->env->key, job->epoch);
    if (self == NULL)
        return;
    struct job_row taken = *job;
    job_row_set_keeper(&taken, self);
    taken.command = job->progress.state == JOB_OPEN ? job->last_command : COMMAND_NONE;
    taken.last_command = COMMAND_NONE;
    if (taken.progress.readiness != READY)
        taken.progress.readiness = UNREADY_CHECKING;
    outbox_save(outbox, &(struct row){.kind = ROW_JOB, .job = taken});
    struct message hand_over = hand_over_message(&taken);
    outbox_send(outbox, LINK_SELF, &hand_over);
}

static void on_silent(void *owner, int64_t silent_us) {
    struct standby *standby = owner;
    /* Without a row, it could do nothing for the job. */
    if (standby->row.handover != HANDOVER_KEPT) {
        if (silent_us >= FIRST_LINK_US)
            standby_free(standby);
    } else if (failover_is_due(&standby->failover, &standby->remote, &standby->row, silent_us)) {
        if (standby->row.progress.sequence == 0) { /* It would run the whole job again. */
            give_up_and_free(standby);
            return;
        }
        take_over(standby->remote.all, &standby->row);
        standby_free(standby);
    }
}

void standby_on_answer(struct remote_jobs *jobs, const struct public_key *from,
                       const struct message *message) {
    struct standby *standby = standby_find(jobs, &message->job);
    const struct successor *keeper = &message->keeps.keeper;
    if (standby == NULL ||
        !failover_on_answer(&standby->failover, &standby->remote, &standby->row,
                            standby->row.progress.sequence, from, &message->keeps))
        return;
    struct succession list = succession_read(standby->row.succession);
    if (succession_find_after(&list, &jobs->outbox->env->key, keeper->epoch) == NULL) {
        give_up_and_free(standby); /* Its turn has passed. */
        return;
    }
    struct job_row moved = standby->row;
    job_row_set_keeper(&moved, keeper);
    standby_start(jobs, &moved, NULL);
}

static const struct remote_job_handlers remote_handlers = {
    .send_next = send_next,
    .on_message = on_message,
    .on_down = drop_page,
    .on_silent = on_silent,
    .free = standby_free,
};
