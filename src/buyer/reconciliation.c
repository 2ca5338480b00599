#include "buyer/reconciliation.h"

#define LIFE_US (90 * DAY_US)

struct reconciliation {
    struct dealing dealing;
    struct reconciliation_row row; /* Its call is the dealing's. */
    bool cancelled; /* The keeper has said so on this link, or the job ended there. */
};

static void save(const struct reconciliation *reconciliation, struct bytes receipt) {
    struct row row = {.kind = ROW_RECONCILIATION, .reconciliation = reconciliation->row};
    row.reconciliation.receipt = receipt;
    outbox_save(dealing_outbox(&reconciliation->dealing), &row);
}

static void reconciliation_free(void *owner) {
    struct reconciliation *reconciliation = owner;
    dealing_clear(&reconciliation->dealing);
    g_free(reconciliation);
}

static void reconciliation_close(struct reconciliation *reconciliation) {
    reconciliation->row.closed = true;
    save(reconciliation, (struct bytes){0});
    reconciliation_free(reconciliation);
}

static void speak(void *owner) {
    struct reconciliation *reconciliation = owner;
    dealing_send(
        &reconciliation->dealing,
        reconciliation->cancelled
            ? (struct message){.type = MESSAGE_FOLLOW, .since = reconciliation->row.collected}
            : (struct message){.type = MESSAGE_COMMAND, .command = COMMAND_CANCEL});
}

static void on_change(struct reconciliation *reconciliation, const struct row *change) {
    struct reconciliation_row *row = &reconciliation->row;
    const struct terms *terms = &reconciliation->dealing.call->terms;
    if (change->kind != ROW_RUN || change->run.receipt.size == 0 ||
        change->run.sequence <= row->collected)
        return;
    if (!dealing_accepts_change(&reconciliation->dealing, change) ||
        row->paid + row->overspent + terms->reward > terms_budget(terms)) {
        dealing_outbox(&reconciliation->dealing)->counters.messages_forged++;
        return;
    }
    row->collected = change->run.sequence;
    row->overspent += terms->reward;
    save(reconciliation, change->run.receipt);
}

static void on_progress(struct reconciliation *reconciliation,
                        const struct progress_report *report) {
    struct reconciliation_row *row = &reconciliation->row;
    bool reopened = !row->taken_back && report->progress.sequence > row->collected;
    if (report->released || report->handover == HANDOVER_REFUSED || reopened) {
        reconciliation_close(reconciliation);
        return;
    }
    reconciliation->cancelled = !row->taken_back || report->progress.state != JOB_OPEN;
    row->collected = MAX(row->collected, report->through);
    save(reconciliation, (struct bytes){0});
    speak(reconciliation);
}

/* What comes before the cancellation may be the rest of a page whose start was dropped. */
static void on_message(void *owner, const struct message *message) {
    struct reconciliation *reconciliation = owner;
    if (!reconciliation->cancelled) {
        reconciliation->cancelled =
            message->type == MESSAGE_COMMAND_DONE && message->command == COMMAND_CANCEL;
        if (reconciliation->cancelled)
            speak(reconciliation);
    } else if (message->type == MESSAGE_CHANGE && reconciliation->row.taken_back) {
        on_change(reconciliation, &message->row);
    } else if (message->type == MESSAGE_PROGRESS) {
        on_progress(reconciliation, &message->report);
    }
}

static void on_down(void *owner) {
    struct reconciliation *reconciliation = owner;
    reconciliation->cancelled = !reconciliation->row.taken_back;
}

/* Both clocks must agree, so that a step of the date drops no receipt. */
static void on_absent(void *owner, int64_t absent_us) {
    struct reconciliation *reconciliation = owner;
    const struct env *env = dealing_outbox(&reconciliation->dealing)->env;
    if (absent_us > DAY_US && env_wall(env) - reconciliation->row.opened_wall_us > LIFE_US)
        reconciliation_close(reconciliation);
}

static const struct dealing_handlers handlers = {speak, on_message, on_down, on_absent,
                                                 reconciliation_free};

/* NULL if the row is damaged. */
static struct reconciliation *reconciliation_new(struct buyer *buyer,
                                                 const struct reconciliation_row *row) {
    const struct call *call = call_restore(buyer->outbox->env, row->call);
    if (call == NULL)
        return NULL;
    struct reconciliation *reconciliation = g_new(struct reconciliation, 1);
    *reconciliation = (struct reconciliation){.row = *row, .cancelled = !row->taken_back};
    reconciliation->row.call = call->encoded;
    dealing_init(&reconciliation->dealing, buyer, call, &row->keeper, &row->keeper_address,
                 &handlers, reconciliation);
    return reconciliation;
}

void reconciliation_open(struct buyer *buyer, const struct job_row *job, bool taken_back) {
    struct reconciliation_row row = {
        .job = job->id,
        .call = job->call,
        .keeper = job->keeper,
        .keeper_address = job->keeper_address,
        .opened_wall_us = env_wall(buyer->outbox->env),
        .taken_back = taken_back,
        .collected = job->collected,
        .paid = job->progress.paid,
    };
    struct reconciliation *reconciliation = reconciliation_new(buyer, &row);
    if (reconciliation == NULL)
        return;
    save(reconciliation, (struct bytes){0});
    speak(reconciliation);
}

void reconciliation_restore(struct buyer *buyer, const struct reconciliation_row *row) {
    if (!row->closed)
        reconciliation_new(buyer, row);
}

void reconciliation_call_off(struct buyer *buyer, const struct id *job) {
    const struct dealing *dealing = dealing_find(buyer, job);
    if (dealing != NULL && dealing->handlers == &handlers)
        reconciliation_close(dealing->owner);
}
