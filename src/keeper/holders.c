#include "keeper/holders.h"

struct holders {
    GTree *by_seller;
    struct holding_seller **of_task;
};

static struct holding_seller *hear_from(struct kept_job *job, const struct public_key *seller) {
    if (job->holders == NULL) {
        job->holders = g_new(struct holders, 1);
        *job->holders =
            (struct holders){g_tree_new_full(id_order, NULL, NULL, g_free),
                             g_new0(struct holding_seller *, job->call->terms.task_count)};
    }
    struct holding_seller *holder = g_tree_lookup(job->holders->by_seller, seller);
    if (holder == NULL) {
        holder = g_new(struct holding_seller, 1);
        *holder = (struct holding_seller){.seller = *seller};
        g_tree_insert(job->holders->by_seller, &holder->seller, holder);
    }
    holder->missed_us = NEVER_US;
    return holder;
}

void holders_free(struct kept_job *job) {
    g_autofree struct holders *holders = g_steal_pointer(&job->holders);
    if (holders == NULL)
        return;
    g_tree_unref(holders->by_seller);
    g_free(holders->of_task);
}

void holders_note(struct kept_job *job, uint32_t task, const struct public_key *seller) {
    struct holding_seller *holder = hear_from(job, seller);
    holder->lost_since_win = false;
    job->holders->of_task[task] = holder;
}

struct holding_seller *holder_of(const struct kept_job *job, uint32_t task) {
    return job->holders != NULL ? job->holders->of_task[task] : NULL;
}

static void send_unneeded(const struct session *session, const struct id *job, uint32_t task,
                          uint32_t run) {
    session_send(session, &(struct message){
                              .type = MESSAGE_UNNEEDED, .job = *job, .task = task, .run = run});
}

/* A run of an open task may be the first of several that its award rule needs. */
static bool may_be_needed(const struct kept_job *job, uint32_t task, uint32_t run) {
    if (job == NULL || job->order == NULL || task >= job->call->terms.task_count)
        return job != NULL && kept_job_lacks_graph(job);
    /* Its buyer may be done with it, and would then never confirm or end it. */
    if (job->row.unconfirmed)
        return false;
    const struct task_facts *facts = task_order_facts(job->order, task);
    if (facts->state == TASK_OPEN)
        return run != facts->shown_run;
    return facts->state == TASK_SUCCEEDED && run == facts->shown_run &&
           task_order_readers(job->order, task) > 0;
}

void holders_on_holding(struct kept_job *job, const struct session *session,
                        const struct message *message) {
    uint32_t task = message->task;
    if (!may_be_needed(job, task, message->run)) {
        send_unneeded(session, &message->job, task, message->run);
        return;
    }
    struct holding_seller *holder = hear_from(job, &session->key);
    if (job->order != NULL && task_order_facts(job->order, task)->state == TASK_SUCCEEDED &&
        holder_of(job, task) == NULL)
        job->holders->of_task[task] = holder;
}

bool holders_include(const struct kept_job *job, const struct public_key *seller) {
    return job->holders != NULL && g_tree_lookup(job->holders->by_seller, seller) != NULL;
}

uint32_t holders_count_mishaps(const struct kept_job *job, const struct public_key *seller) {
    const struct holding_seller *holder =
        job->holders != NULL ? g_tree_lookup(job->holders->by_seller, seller) : NULL;
    return holder != NULL ? holder->mishaps : 0;
}

/* Each lost task cancels its win. Only the mishap itself counts beyond that, so a seller that is
 * switched off once is not marked for every file that it had. */
void holders_note_loss(struct kept_job *job, uint32_t task) {
    struct holding_seller *holder = holder_of(job, task);
    if (holder == NULL)
        return;
    bidders_note(job->all->bidders, &holder->seller, FATE_LAPSED);
    if (!holder->lost_since_win)
        bidders_note(job->all->bidders, &holder->seller, FATE_LAPSED);
    holder->mishaps += !holder->lost_since_win;
    holder->lost_since_win = true;
}

void holders_release(struct kept_job *job, uint32_t task) {
    const struct holding_seller *holder = holder_of(job, task);
    if (holder == NULL)
        return;
    send_unneeded(bidders_session_of(job->all->bidders, &holder->seller), &job->row.id, task,
                  task_order_facts(job->order, task)->shown_run);
    job->holders->of_task[task] = NULL;
}

void holders_tell_all(const struct kept_job *job, const struct message *message) {
    GTreeNode *node = job->holders != NULL ? g_tree_node_first(job->holders->by_seller) : NULL;
    for (; node != NULL; node = g_tree_node_next(node))
        session_send(bidders_session_of(job->all->bidders, g_tree_node_key(node)), message);
}

void holders_release_all(const struct kept_job *job) {
    holders_tell_all(job, &(struct message){.type = MESSAGE_UNNEEDED, .job = job->row.id});
}
