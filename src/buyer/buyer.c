#include "buyer/buyer.h"

#include "base/member.h"
#include "market/line.h"

#define LINGER_US MINUTE_US
#define COPY_RETRY_US (5 * SECOND_US)
/* A keeper hangs up on a link with too many questions waiting, so a new link's come in batches. */
#define BATCH_GAP_US (100 * MILLISECOND_US)

enum { BATCH_ORDERS = 512 };

struct buyer {
    struct outbox *outbox;
    GTree *orders; /* By job. */
    GQueue agents;
};

/* A peer that keeps jobs for this one. */
struct agent {
    struct buyer *buyer;
    struct line line;
    struct member in_buyer;
    GQueue orders;
    GQueue unspoken; /* Orders that this link has yet to hear of. */
    struct timer next_batch;
};

/* A job that is kept elsewhere and not yet collected in full. */
struct order {
    struct agent *agent;
    struct member in_agent, in_unspoken;
    struct job_row row;
    const struct call *call;
    bool taken_back; /* All that is left is to have its former keeper cancel it. */

    /* The page of changes in hand. It is saved once the files of all its results are here. */
    GQueue changes;
    struct progress_report page;
    bool following; /* A FOLLOW awaits its answer, or the page that answered it is in hand. */
    struct errand *copies;
    uint32_t copy_count, copies_left;
    bool copy_failed;
    struct timer retry;
};

static struct outbox *outbox_of(const struct order *order) {
    return order->agent->buyer->outbox;
}

static void save(const struct order *order) {
    outbox_save(outbox_of(order), &(struct row){.kind = ROW_JOB, .job = order->row});
}

static void drop_page(struct order *order) {
    for (uint32_t i = 0; i < order->copy_count; i++)
        outbox_end_errand(outbox_of(order), &order->copies[i]);
    g_clear_pointer(&order->copies, g_free);
    order->copy_count = order->copies_left = 0;
    order->following = order->copy_failed = false;
    letters_clear(&order->changes);
    timer_stop(outbox_of(order)->env, &order->retry);
}

static void order_free(struct order *order) {
    drop_page(order);
    member_leave(&order->in_agent);
    member_leave(&order->in_unspoken);
    g_tree_remove(order->agent->buyer->orders, &order->row.id);
    job_row_clear(&order->row);
    call_unref(order->call);
    g_free(order);
}

static void send_wish(struct order *order, enum wish wish) {
    line_send(&order->agent->line,
              &(struct message){.type = MESSAGE_WISH, .job = order->row.id, .wish = wish});
}

/* Asks for the next changes. For a job that has ended, that tells the keeper that all are here. */
static void follow(void *owner) {
    struct order *order = owner;
    const struct job_row *row = &order->row;
    if (order->following || row->wish != WISH_NONE || !order->agent->line.open)
        return;
    order->following = true;
    line_send(&order->agent->line,
              &(struct message){.type = MESSAGE_FOLLOW, .job = row->id, .since = row->collected});
}

static void follow_or_finish(struct order *order) {
    follow(order);
    if (order->row.progress.state != JOB_OPEN && order->row.wish == WISH_NONE)
        order_free(order);
}

static void proceed(struct order *order) {
    member_leave(&order->in_unspoken);
    if (order->taken_back)
        send_wish(order, WISH_CANCEL);
    else if (order->row.handover == HANDOVER_PENDING)
        line_send(&order->agent->line,
                  &(struct message){.type = MESSAGE_HAND_OVER,
                                    .job = order->row.id,
                                    .row = {.kind = ROW_JOB, .job = order->row}});
    else if (order->row.wish != WISH_NONE)
        send_wish(order, order->row.wish);
    else
        follow(order);
}

/* A keeper can lie about results, but cannot put into the ledger what the buyer never allowed. */
static bool is_sound(struct order *order, const struct row *row) {
    struct env *env = outbox_of(order)->env;
    const struct id *job = row->kind == ROW_TASK ? &row->task.job : &row->run.job;
    uint32_t task = row->kind == ROW_TASK ? row->task.task : row->run.task;
    if (!id_equal(job, &order->row.id) || task >= order->call->terms.task_count)
        return false;
    struct receipt receipt;
    return row->kind == ROW_TASK || row->run.receipt.size == 0 ||
           (receipt_verify(env->crypto, env->context, row->run.receipt, &receipt) &&
            id_equal(&receipt.job, job) && public_key_equal(&receipt.buyer, &env->key) &&
            receipt.credits == order->call->terms.reward && receipt.task == task &&
            receipt.run == row->run.run && public_key_equal(&receipt.seller, &row->run.seller));
}

/* Each change is taken once, so `paid` is the buyer's own sum of the receipts that it has booked.
 */
static void save_change(struct order *order, const struct row *change) {
    const struct terms *terms = &order->call->terms;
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
    static const struct errand_handlers handlers = {.on_collected = on_copied};
    order->copies = g_new(struct errand, order->changes.length);
    EACH_MEMBER (const struct letter, letter, &order->changes) {
        struct message change;
        letter_open(letter, &change);
        if (change.row.kind != ROW_RUN || change.row.run.result.manifest.size == 0)
            continue;
        struct errand *copy = &order->copies[order->copy_count++];
        *copy = errand_of(&handlers, order);
        outbox_collect(outbox_of(order), copy,
                       &(struct collect_request){.kind = COLLECT_COPY,
                                                 .from = order->agent->line.link,
                                                 .call = order->call,
                                                 .task = change.row.run.task,
                                                 .result = &change.row.run.result});
    }
    order->copies_left = order->copy_count;
    if (order->copy_count == 0)
        save_page(order);
}

static void on_refused(struct order *order, const struct progress_report *report) {
    struct job_row *row = &order->row;
    if (row->wish == WISH_CANCEL)
        row->progress.state = JOB_CANCELLED;
    row->handover = HANDOVER_REFUSED;
    row->wish = WISH_NONE;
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
        proceed(order);
    } else if (order->following && order->copies_left == 0) {
        order->page = *report;
        copy_page(order);
    }
}

static void on_change(struct order *order, const struct message *change) {
    if (order->following && order->copies_left == 0 && order->changes.length < CHANGES_PAGE_ROWS &&
        is_sound(order, &change->row))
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

static void on_wished(struct order *order, enum wish wish) {
    if (wish != order->row.wish)
        return;
    order->row.wish = WISH_NONE;
    if (wish == WISH_RETRY)
        expect_more(order);
    save(order);
    follow_or_finish(order);
}

/* Claiming to hold every change lets the former keeper clear the job away. */
static void disown(struct order *order) {
    line_send(&order->agent->line,
              &(struct message){.type = MESSAGE_FOLLOW, .job = order->row.id, .since = UINT64_MAX});
    order_free(order);
}

static void on_message(void *owner, const struct message *message) {
    struct agent *agent = owner;
    struct order *order = g_tree_lookup(agent->buyer->orders, &message->job);
    if (order == NULL || order->agent != agent)
        return;
    if (order->taken_back) {
        if (message->type == MESSAGE_WISHED && message->wish == WISH_CANCEL)
            disown(order);
    } else if (message->type == MESSAGE_CHANGE) {
        on_change(order, message);
    } else if (message->type == MESSAGE_PROGRESS) {
        on_progress(order, &message->report);
    } else if (message->type == MESSAGE_WISHED) {
        on_wished(order, message->wish);
    }
}

static void speak_of_batch(void *owner) {
    struct agent *agent = owner;
    for (uint32_t i = 0; i < BATCH_ORDERS && agent->unspoken.head != NULL; i++)
        proceed(agent->unspoken.head->data);
    if (agent->unspoken.head != NULL)
        timer_start(agent->buyer->outbox->env, &agent->next_batch, BATCH_GAP_US);
}

static void on_open(void *owner) {
    struct agent *agent = owner;
    EACH_MEMBER (struct order, order, &agent->orders)
        member_join(&order->in_unspoken, &agent->unspoken);
    speak_of_batch(agent);
}

static void on_down(void *owner) {
    struct agent *agent = owner;
    EACH_MEMBER (struct order, order, &agent->orders)
        drop_page(order);
}

static bool is_needed(void *owner) {
    return ((struct agent *)owner)->orders.length > 0;
}

static void agent_free(void *owner) {
    struct agent *agent = owner;
    EACH_MEMBER (struct order, order, &agent->orders)
        order_free(order);
    timer_stop(agent->buyer->outbox->env, &agent->next_batch);
    line_clear(&agent->line);
    member_leave(&agent->in_buyer);
    g_free(agent);
}

static struct agent *agent_for(struct buyer *buyer, const struct job_row *job) {
    static const struct line_listener listener = {on_open, on_message, on_down, is_needed,
                                                  agent_free};
    struct line *line = line_to(buyer->outbox, &listener, &job->keeper);
    if (line != NULL)
        return line->owner;
    struct agent *agent = g_new0(struct agent, 1);
    agent->buyer = buyer;
    agent->in_buyer = member_of(agent);
    agent->next_batch = timer_of(speak_of_batch, agent);
    member_join(&agent->in_buyer, &buyer->agents);
    line_init(&agent->line, buyer->outbox, &job->keeper, &job->keeper_address, LINGER_US, &listener,
              agent);
    return agent;
}

static struct order *order_for(struct buyer *buyer, const struct job_row *job) {
    struct order *order = g_tree_lookup(buyer->orders, &job->id);
    const struct call *call = order == NULL ? call_restore(buyer->outbox->env, job->call) : NULL;
    if (call == NULL)
        return order;
    order = g_new(struct order, 1);
    *order = (struct order){
        .agent = agent_for(buyer, job),
        .in_agent = member_of(order),
        .in_unspoken = member_of(order),
        .row = job_row_copy(job),
        .call = call,
        .retry = timer_of(follow, order),
    };
    member_join(&order->in_agent, &order->agent->orders);
    g_tree_insert(buyer->orders, &order->row.id, order);
    return order;
}

struct buyer *buyer_new(struct outbox *outbox) {
    struct buyer *buyer = g_new(struct buyer, 1);
    *buyer = (struct buyer){.outbox = outbox, .orders = g_tree_new_with_data(id_order, NULL)};
    return buyer;
}

void buyer_free(struct buyer *buyer) {
    if (buyer == NULL)
        return;
    EACH_MEMBER (struct agent, agent, &buyer->agents)
        agent_free(agent);
    g_tree_unref(buyer->orders);
    g_free(buyer);
}

void buyer_restore(struct buyer *buyer, const struct job_row *job) {
    if (job->handover != HANDOVER_REFUSED)
        order_for(buyer, job);
}

static void keep_here(struct buyer *buyer, const struct job_row *job) {
    outbox_send(buyer->outbox, LINK_SELF,
                &(struct message){.type = MESSAGE_HAND_OVER,
                                  .job = job->id,
                                  .row = {.kind = ROW_JOB, .job = *job}});
}

void buyer_submit(struct buyer *buyer, const struct submission *submission) {
    struct env *env = buyer->outbox->env;
    const struct contact *keeper = submission->keeper;
    struct job_row job = {
        .id = submission->call->id,
        .call = submission->call->encoded,
        .buyer = env->key,
        .keeper = env->key,
        .only_listed = submission->only_listed,
        .sellers = submission->sellers,
        .progress.submitted_wall_us = env_wall(env),
    };
    if (keeper == NULL || public_key_equal(&keeper->key, &env->key)) {
        keep_here(buyer, &job);
        return;
    }
    uint8_t delegation[DELEGATION_BYTES_MAX];
    job.keeper = keeper->key;
    job.keeper_address = keeper->address;
    job.delegation = delegation_sign(env, submission->call, &keeper->key, job.epoch, delegation);
    struct order *order = order_for(buyer, &job);
    save(order);
    line_hint(&order->agent->line, &keeper->address);
    proceed(order);
}

void buyer_wish(struct buyer *buyer, const struct job_row *job, enum wish wish) {
    if (job->progress.state == JOB_SUCCEEDED)
        return;
    if (job->handover == HANDOVER_REFUSED)
        buyer_take_back(buyer, job);
    if (job->handover == HANDOVER_REFUSED ||
        public_key_equal(&job->keeper, &buyer->outbox->env->key)) {
        outbox_send(buyer->outbox, LINK_SELF,
                    &(struct message){.type = MESSAGE_WISH, .job = job->id, .wish = wish});
        return;
    }
    struct order *order = order_for(buyer, job);
    if (order == NULL)
        return;
    if (order->row.wish == WISH_RETRY)
        expect_more(order); /* The keeper may have heeded it already. */
    order->row.wish = wish;
    save(order);
    if (order->row.handover == HANDOVER_KEPT)
        send_wish(order, wish);
}

void buyer_take_back(struct buyer *buyer, const struct job_row *job) {
    const struct public_key *self = &buyer->outbox->env->key;
    if (public_key_equal(&job->keeper, self))
        return;
    struct job_row taken = *job;
    taken.keeper = *self;
    taken.keeper_address = (struct address){0};
    taken.delegation = (struct bytes){0};
    taken.epoch++;
    taken.handover = HANDOVER_KEPT;
    taken.wish = WISH_NONE;
    keep_here(buyer, &taken);
    struct order *order = g_tree_lookup(buyer->orders, &job->id);
    if (order != NULL) {
        drop_page(order);
        order->taken_back = true;
        proceed(order);
    }
}
