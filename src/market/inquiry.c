#include "market/inquiry.h"

#include "market/keeper_link.h"

#define LINGER_US (15 * SECOND_US)

enum { WAITING_MAX = 4096 };

struct inquiry_link {
    struct keeper_link link;
    GTree *waiting; /* By job: a GQueue of one message. */
    int64_t asked_us;
};

static void waiting_free(void *queue) {
    message_queue_clear(queue);
    g_free(queue);
}

static void on_open(void *owner) {
    struct inquiry_link *inquiry = owner;
    for (GTreeNode *node = g_tree_node_first(inquiry->waiting); node != NULL;
         node = g_tree_node_next(node)) {
        struct message message;
        queued_message_decode(g_queue_peek_head(g_tree_node_value(node)), &message);
        keeper_link_send(&inquiry->link, &message);
    }
    g_tree_remove_all(inquiry->waiting);
}

static void ignore_message(void *owner, const struct message *message) {
    (void)owner;
    (void)message;
}

/* What is asked again is asked in its present form, so nothing out of date is sent later. */
static void on_down(void *owner) {
    g_tree_remove_all(((struct inquiry_link *)owner)->waiting);
}

static bool is_needed(void *owner) {
    const struct inquiry_link *inquiry = owner;
    return env_now(inquiry->link.outbox->env) < inquiry->asked_us + LINGER_US;
}

static void inquiry_free(void *owner) {
    struct inquiry_link *inquiry = owner;
    keeper_link_clear(&inquiry->link);
    g_tree_unref(inquiry->waiting);
    g_free(inquiry);
}

static const struct keeper_link_listener listener = {
    .on_open = on_open,
    .on_message = ignore_message,
    .on_down = on_down,
    .needed = is_needed,
    .on_finished = inquiry_free,
};

void inquiry_send(struct outbox *outbox, const struct successor *to,
                  const struct message *message) {
    if (public_key_equal(&to->key, &outbox->env->key)) {
        outbox_send(outbox, LINK_SELF, message);
        return;
    }
    const struct keeper_link *link = keeper_link_to(outbox, &listener, &to->key);
    struct inquiry_link *inquiry = link != NULL ? link->owner : g_new(struct inquiry_link, 1);
    if (link == NULL) {
        inquiry->waiting = g_tree_new_full(id_order, NULL, g_free, waiting_free);
        keeper_link_init(&inquiry->link, outbox, &to->key, &to->address, LINGER_US, &listener,
                         inquiry);
    }
    inquiry->asked_us = env_now(outbox->env);
    if (inquiry->link.open) {
        keeper_link_send(&inquiry->link, message);
    } else if (g_tree_nnodes(inquiry->waiting) < WAITING_MAX) {
        GQueue *queue = g_new0(GQueue, 1);
        message_queue_push(queue, LINK_NONE, message);
        g_tree_replace(inquiry->waiting, g_memdup2(&message->job, sizeof message->job), queue);
    }
}

void inquiry_ask_all(struct outbox *outbox, const struct id *job, struct bytes succession,
                     uint32_t epoch) {
    struct succession list = succession_read(succession);
    for (uint32_t i = 0; i < list.count; i++)
        if (list.members[i].epoch > epoch && list.members[i].address.port != 0)
            inquiry_send(outbox, &list.members[i],
                         &(struct message){.type = MESSAGE_WHO_KEEPS, .job = *job});
}

void inquiries_clear(struct outbox *outbox) {
    for (GList *node = outbox->keeper_links.head; node != NULL;) {
        const struct keeper_link *link = node->data;
        node = node->next;
        if (link->listener == &listener)
            inquiry_free(link->owner);
    }
}

bool inquiry_names_successor(struct env *env, const struct keeper_answer *answer,
                             const struct call *call, uint32_t epoch) {
    const struct successor *keeper = &answer->keeper;
    return answer->knows != KNOWS_NOTHING && keeper->epoch > epoch &&
           delegation_allows(env, keeper->delegation, call, &keeper->key, keeper->epoch);
}

struct message inquiry_answer_of(const struct outbox *outbox, const struct job_row *job) {
    struct keeper_answer answer = {
        .knows = KNOWS_KEEPER,
        .keeper = {job->keeper, job->keeper_address, job->epoch, job->delegation},
        .succession = job->succession,
    };
    if (job->successor.size > 0) {
        struct wire wire = wire_reader(job->successor);
        successor_wire(&wire, &answer.keeper);
    } else if (public_key_equal(&job->keeper, &outbox->env->key)) {
        answer.keeper.address = dht_own_address(outbox->dht);
    } else if (job_is_stood_by(job, &outbox->env->key) && job_is_unfinished(job) &&
               job->progress.sequence > 0) {
        answer.knows = KNOWS_AS_STANDBY;
        answer.sequence = job->progress.sequence;
    }
    return (struct message){.type = MESSAGE_KEEPS, .job = job->id, .keeps = answer};
}
