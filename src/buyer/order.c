#include "buyer/order.h"

#include "buyer/reconciliation.h"

#define COPY_RETRY_US (5 * SECOND_US)

struct order {
    struct dealing dealing;
    struct job_row row;

    /* The page of changes in hand. It is saved once the files of all its results are here. */
    GQueue changes;
    struct progress_report page;
    bool following; /* A FOLLOW awaits its answer, or the page that answered it is in hand. */
    struct pending_op *copies;
    uint32_t copy_count, copies_left;
    bool copy_failed;
    struct timer retry;
};

static struct outbox *outbox_of(const struct order *order) {
    return dealing_outbox(&order->dealing);
}

static void save(const struct order *order) {
    outbox_save(outbox_of(order), &(struct row){.kind = ROW_JOB, .job = order->row});
}

static void drop_page(void *owner) {
    struct order *order = owner;
    for (uint32_t i = 0; i < order->copy_count; i++)
        outbox_cancel_op(outbox_of(order), &order->copies[i]);
    g_clear_pointer(&order->copies, g_free);
    order->copy_count = order->copies_left = 0;
    order->following = order->copy_failed = false;
    letters_clear(&order->changes);
    timer_stop(outbox_of(order)->env, &order->retry);
}

static void order_free(void *owner) {
    struct order *order = owner;
    drop_page(order);
    dealing_clear(&order->dealing);
    job_row_clear(&order->row);
    g_free(order);
}

static void send_command(struct order *order) {
    dealing_send(&order->dealing,
                 (struct message){.type = MESSAGE_COMMAND, .command = order->row.command});
}

static void follow(void *owner) {
    struct order *order = owner;
    const struct job_row *row = &order->row;
    if (order->following || row->command != COMMAND_NONE || !order->dealing.agent->link.open)
        return;
    order->following = true;
    dealing_send(&order->dealing,
                 (struct message){.type = MESSAGE_FOLLOW, .since = row->collected});
}

static void follow_or_finish(struct order *order) {
    if (order->row.progress.state == JOB_OPEN || order->row.command != COMMAND_NONE) {
        follow(order);
        return;
    }
    struct buyer *buyer = order->dealing.agent->buyer;
    struct job_row row = job_row_copy(&order->row);
    order_free(order);
    reconciliation_open(buyer, &row, false);
    job_row_clear(&row);
}

static void speak(void *owner) {
    struct order *order = owner;
    if (order->row.handover == HANDOVER_PENDING)
        dealing_send(&order->dealing,
                     (struct message){.type = MESSAGE_HAND_OVER,
                                      .row = {.kind = ROW_JOB, .job = order->row}});
    else if (order->row.command != COMMAND_NONE)
        send_command(order);
    else
        follow(order);
}

/* Each change is taken once, so `paid` is the buyer's own sum of the receipts that it holds. */
static void save_change(struct order *order, const struct row *change) {
    const struct terms *terms = &order->dealing.call->terms;
    struct job_row *row = &order->row;
    uint64_t sequence = change->kind == ROW_TASK ? change->task.sequence : change->run.sequence;
    uint64_t credits = change->kind == ROW_RUN && change->run.receipt.size > 0 ? terms->reward : 0;
    if (sequence <= row->collected)
        return;
    if (row->progress.paid + credits > terms_budget(terms)) {
        outbox_of(order)->counters.messages_forged++;
        return;
    }
    row->collected = sequence;
    row->progress.paid += credits;
    outbox_save(outbox_of(order), change);
}

static void save_page(struct order *order) {
    struct job_row *row = &order->row;
    EACH_MEMBER (const struct letter, letter, &order->changes) {
        struct message change;
        letter_open(letter, &change);
        save_change(order, &change.row);
    }
    order->page.progress.paid = row->progress.paid;
    row->progress = order->page.progress;
    row->collected = MAX(row->collected, order->page.through);
    /* Whoever sees that the job has ended expects all its results to be here. */
    if (row->collected < row->progress.sequence)
        row->progress.state = JOB_OPEN;
    save(order);
    drop_page(order);
    follow_or_finish(order);
}

static void on_copied(void *owner, enum collect_status status, const struct id *digest) {
    (void)digest;
    struct order *order = owner;
    order->copy_failed |= status != COLLECTED;
    if (status == COLLECT_NO_ROOM || status == COLLECT_REJECTED) {
        text_assign(order->row.progress.waiting, sizeof order->row.progress.waiting,
                    status == COLLECT_NO_ROOM ? "there is no room on this disk for its results"
                                              : "its keeper sent a malformed result");
        save(order);
    }
    if (--order->copies_left > 0)
        return;
    if (!order->copy_failed) {
        save_page(order);
        return;
    }
    drop_page(order);
    timer_start(outbox_of(order)->env, &order->retry, COPY_RETRY_US);
}

static void copy_page(struct order *order) {
    static const struct op_handlers handlers = {.on_collected = on_copied};
    order->copies = g_new(struct pending_op, order->changes.length);
    EACH_MEMBER (const struct letter, letter, &order->changes) {
        struct message change;
        letter_open(letter, &change);
        if (change.row.kind != ROW_RUN || change.row.run.result.manifest.size == 0)
            continue;
        struct pending_op *copy = &order->copies[order->copy_count++];
        *copy = pending_op_of(&handlers, order);
        outbox_collect(outbox_of(order), copy,
                       &(struct collect_request){.kind = COLLECT_COPY,
                                                 .from = order->dealing.agent->link.id,
                                                 .call = order->dealing.call,
                                                 .task = change.row.run.task,
                                                 .result = &change.row.run.result});
    }
    order->copies_left = order->copy_count;
    if (order->copy_count == 0)
        save_page(order);
}

static void on_refused(struct order *order, const struct progress_report *report) {
    struct job_row *row = &order->row;
    if (row->command == COMMAND_CANCEL)
        row->progress.state = JOB_CANCELLED;
    row->handover = HANDOVER_REFUSED;
    row->command = COMMAND_NONE;
    memcpy(row->progress.waiting, report->progress.waiting, sizeof row->progress.waiting);
    save(order);
    order_free(order);
}

static void on_progress(struct order *order, const struct progress_report *report) {
    if (report->handover == HANDOVER_REFUSED) {
        on_refused(order, report);
    } else if (order->row.handover == HANDOVER_PENDING) {
        order->row.handover = HANDOVER_KEPT;
        save(order);
        dealing_speak(&order->dealing);
    } else if (order->following && order->copies_left == 0) {
        order->page = *report;
        copy_page(order);
    }
}

static void on_change(struct order *order, const struct message *change) {
    if (order->following && order->copies_left == 0 && order->changes.length < CHANGES_PAGE_ROWS &&
        dealing_accepts_change(&order->dealing, &change->row))
        letters_push(&order->changes, LINK_NONE, 0, change);
    else
        outbox_of(order)->counters.messages_forged++;
}

/* A retry outdates any word that the job has ended, whether saved or in the page in hand. */
static void expect_more(struct order *order) {
    if (order->row.progress.state != JOB_SUCCEEDED)
        order->row.progress.state = JOB_OPEN;
    if (order->page.progress.state != JOB_SUCCEEDED)
        order->page.progress.state = JOB_OPEN;
}

static void on_command_done(struct order *order, enum job_command command) {
    if (command != order->row.command)
        return;
    order->row.command = COMMAND_NONE;
    if (command == COMMAND_RETRY)
        expect_more(order);
    save(order);
    follow_or_finish(order);
}

static void on_message(void *owner, const struct message *message) {
    if (message->type == MESSAGE_CHANGE)
        on_change(owner, message);
    else if (message->type == MESSAGE_PROGRESS)
        on_progress(owner, &message->report);
    else if (message->type == MESSAGE_COMMAND_DONE)
        on_command_done(owner, message->command);
}

/* NULL if the job's row is damaged. */
static struct order *order_get(struct buyer *buyer, const struct job_row *job) {
    static const struct dealing_handlers handlers = {speak, on_message, drop_page, NULL,
                                                     order_free};
    reconciliation_call_off(buyer, &job->id);
    const struct dealing *dealing = dealing_find(buyer, &job->id);
    if (dealing != NULL)
        return dealing->owner;
    const struct call *call = call_restore(buyer->outbox->env, job->call);
    if (call == NULL)
        return NULL;
    struct order *order = g_new(struct order, 1);
    *order = (struct order){.row = job_row_copy(job), .retry = timer_of(follow, order)};
    dealing_init(&order->dealing, buyer, call, &job->keeper, &job->keeper_address, &handlers,
                 order);
    return order;
}

void order_place(struct buyer *buyer, const struct job_row *job) {
    struct order *order = order_get(buyer, job);
    save(order);
    keeper_link_hint(&order->dealing.agent->link, &job->keeper_address);
    speak(order);
}

void order_restore(struct buyer *buyer, const struct job_row *job) {
    order_get(buyer, job);
}

void order_command(struct buyer *buyer, const struct job_row *job, enum job_command command) {
    struct order *order = order_get(buyer, job);
    if (order == NULL)
        return;
    if (order->row.command == COMMAND_RETRY)
        expect_more(order); /* The keeper may have heeded it already. */
    order->row.command = command;
    save(order);
    if (order->row.handover == HANDOVER_KEPT)
        send_command(order);
}
