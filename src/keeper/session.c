#include "keeper/session.h"

#include <assert.h>

/* Longer than a seller keeps an unused link open. */
#define SILENCE_US (3 * MINUTE_US)
#define CHECK_GAP_US MINUTE_US
#define ANSWER_US (2 * SECOND_US) /* Beyond a round trip. It includes the commit of a grant. */

/* Above the results that an honest seller delivers at once after an outage. */
enum { BACKLOG_MAX = 8192 };

struct latest_session {
    struct public_key buyer;
    uint64_t number;
    int64_t heard_us;
};

static void release(struct session *session) {
    ranked_queue_leave(&session->all->fastest, &session->in_fastest);
    call_unref(session->last_granted);
    g_free(session);
}

void sessions_init(struct sessions *sessions, struct keeper_context *context) {
    *sessions = (struct sessions){
        .context = context,
        .by_link = g_hash_table_new(NULL, NULL),
        .buyers = g_tree_new_full(id_order, NULL, NULL, g_free),
    };
}

void sessions_clear(struct sessions *sessions) {
    EACH_MEMBER (struct session, session, &sessions->open)
        release(session);
    EACH_MEMBER (struct session, closed, &sessions->closed)
        release(closed);
    g_hash_table_unref(sessions->by_link);
    g_tree_unref(sessions->buyers);
}

struct session *session_open(struct sessions *sessions, link_id link,
                             const struct public_key *key) {
    struct session *session = g_new(struct session, 1);
    *session = (struct session){
        .all = sessions,
        .link = link,
        .number = ++sessions->opened,
        .key = *key,
        .in_all = member_of(session),
        .in_idle = member_of(session),
        .in_fastest = ranked_member_of(session),
        .heard_us = env_now(sessions->context->env),
    };
    g_hash_table_insert(sessions->by_link, GSIZE_TO_POINTER(link), session);
    member_join(&session->in_all, &sessions->open);
    context_tick_within(sessions->context, CHECK_GAP_US);
    return session;
}

struct session *session_find(const struct sessions *sessions, link_id link) {
    return g_hash_table_lookup(sessions->by_link, GSIZE_TO_POINTER(link));
}

static bool is_open(const struct session *session) {
    return session != NULL && session->in_all.queue == &session->all->open;
}

void session_send(const struct session *session, const struct message *message) {
    if (is_open(session))
        outbox_send(session->all->context->outbox, session->link, message);
}

void session_close(struct session *session) {
    if (!is_open(session))
        return;
    g_hash_table_remove(session->all->by_link, GSIZE_TO_POINTER(session->link));
    session_set_idle(session, NULL);
    member_join(&session->in_all, &session->all->closed);
    context_flush_soon(session->all->context);
}

void session_hang_up(struct session *session) {
    if (is_open(session))
        outbox_hang_up(session->all->context->outbox, session->link);
    session_close(session);
}

void session_free(struct session *closed) {
    assert(!is_open(closed) && closed->bidder == NULL);
    member_leave(&closed->in_all);
    while (closed->reserved.head != NULL)
        member_leave((struct member *)closed->reserved.head);
    release(closed);
}

void session_reserve(struct session *session, struct member *task) {
    member_join(task, &session->reserved);
    if (session->in_idle.queue == NULL)
        return;
    member_lead(&session->in_idle, &session->all->idle);
    ranked_queue_join(&session->all->fastest, &session->in_fastest, INT64_MIN);
}

static int64_t now_of(const struct session *session) {
    return env_now(session->all->context->env);
}

void session_note_heard(struct session *session) {
    session->heard_us = now_of(session);
    session->answer_due_us = 0;
}

void session_note_unasked(struct session *session, uint32_t seats) {
    const struct dht *dht = session->all->context->outbox->dht;
    session->offered += seats;
    if (seats > 0 && session->answer_due_us == 0 && session->link != LINK_SELF)
        session->answer_due_us = now_of(session) + ANSWER_US + dht_round_trip_us(dht);
}

bool session_is_silent(const struct session *session) {
    return session != NULL && session->answer_due_us != 0 &&
           now_of(session) >= session->answer_due_us;
}

bool session_is_there(const struct session *session) {
    return session->link == LINK_SELF ||
           (now_of(session) - session->heard_us < session->all->context->settings->lease_us / 3 &&
            !session_is_silent(session));
}

void session_set_idle(struct session *session, const struct idleness *idleness) {
    struct sessions *sessions = session->all;
    bool idle = idleness != NULL && is_open(session);
    session->idleness = idle ? *idleness : (struct idleness){0};
    member_join(&session->in_idle, idle ? &sessions->idle : NULL);
    int64_t cpus = session->idleness.free.cpus;
    int64_t rank = (sessions->spreads ? -cpus : cpus) - ((int64_t)session->idleness.grade << 33);
    if (!idle)
        ranked_queue_leave(&sessions->fastest, &session->in_fastest);
    else if (session->in_fastest.member.queue == NULL || session->in_fastest.rank != rank)
        ranked_queue_join(&sessions->fastest, &session->in_fastest, rank);
}

static uint64_t at_most(uint64_t tasks, uint64_t free, uint64_t each) {
    return each > 0 ? MIN(tasks, free / each) : tasks;
}

uint32_t session_fits(const struct session *session, const struct resources *needs) {
    const struct resources *free = &session->idleness.free;
    uint64_t tasks = at_most(free->cpus / MAX(needs->cpus, 1), free->gpus, needs->gpus);
    tasks = at_most(tasks, free->ram_bytes, needs->ram_bytes);
    return (uint32_t)at_most(tasks, free->storage_bytes, needs->storage_bytes);
}

void session_take_room(struct session *session, const struct resources *needs, uint32_t tasks) {
    if (tasks == 0)
        return;
    struct idleness left = session->idleness;
    bool stays_idle = tasks < left.room;
    tasks = MIN(tasks, session_fits(session, needs));
    left.room -= tasks;
    left.free.cpus -= tasks * MAX(needs->cpus, 1);
    left.free.gpus -= tasks * needs->gpus;
    left.free.ram_bytes -= tasks * needs->ram_bytes;
    left.free.storage_bytes -= tasks * needs->storage_bytes;
    session_set_idle(session, stays_idle && left.free.cpus > 0 ? &left : NULL);
}

bool session_add_backlog(struct session *session) {
    if (session->link != LINK_SELF && session->backlog >= BACKLOG_MAX) {
        session_hang_up(session);
        return false;
    }
    session->backlog++;
    return true;
}

void sessions_drop_backlog(struct sessions *sessions, link_id link) {
    struct session *session = session_find(sessions, link);
    if (session == NULL)
        return;
    assert(session->backlog > 0);
    session->backlog--;
}

enum buyer_session session_note_buyer(struct session *session) {
    struct latest_session *latest = g_tree_lookup(session->all->buyers, &session->key);
    if (latest == NULL) {
        latest = g_new0(struct latest_session, 1);
        latest->buyer = session->key;
        g_tree_insert(session->all->buyers, &latest->buyer, latest);
    }
    if (session->number < latest->number)
        return BUYER_SESSION_OUTDATED;
    bool is_new = session->number > latest->number;
    latest->number = session->number;
    latest->heard_us = env_now(session->all->context->env);
    return is_new ? BUYER_SESSION_NEW : BUYER_SESSION_CURRENT;
}

static void forget_buyers(struct sessions *sessions, int64_t heard_before_us) {
    for (GTreeNode *node = g_tree_node_first(sessions->buyers); node != NULL;) {
        struct latest_session latest = *(struct latest_session *)g_tree_node_value(node);
        if (latest.heard_us < heard_before_us)
            g_tree_remove(sessions->buyers, &latest.buyer);
        node = g_tree_upper_bound(sessions->buyers, &latest.buyer);
    }
}

void sessions_tick(struct sessions *sessions) {
    struct keeper_context *context = sessions->context;
    int64_t now_us = env_now(context->env);
    int64_t limit_us = MAX(SILENCE_US, 2 * context->settings->lease_us);
    if (now_us >= sessions->check_due_us) {
        sessions->check_due_us = now_us + CHECK_GAP_US;
        EACH_MEMBER (struct session, session, &sessions->open)
            if (session->link != LINK_SELF && now_us - session->heard_us > limit_us)
                session_hang_up(session);
        forget_buyers(sessions, now_us - 2 * limit_us); /* Their earlier links are closed by now. */
    }
    const struct session *first = g_queue_peek_head(&sessions->open);
    if (sessions->open.length > 1 || (first != NULL && first->link != LINK_SELF))
        context_tick_within(context, sessions->check_due_us - now_us);
}
