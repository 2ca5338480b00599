/* The keeper's sessions, the dispatch of their messages, and its two timers. */
#include "base/prefetch.h"
#include "keeper/bidder.h"
#include "keeper/canvass.h"
#include "keeper/custody.h"
#include "keeper/declines.h"
#include "keeper/inquiry.h"
#include "keeper/lease.h"
#include "keeper/listing.h"
#include "keeper/offering.h"

/* A tick this late means that the keeper itself was stopped or asleep. */
#define STALL_US (2 * SECOND_US)
/* Longer than a seller keeps an unused link open. */
#define SESSION_SILENCE_US (3 * MINUTE_US)
#define SILENCE_CHECK_GAP_US MINUTE_US

enum { DEFERRED_MAX = 1 << 16 };

struct session *keeper_session(const struct keeper *keeper, link_id link) {
    return g_hash_table_lookup(keeper->sessions_by_link, GSIZE_TO_POINTER(link));
}

void keeper_reply(struct keeper *keeper, const struct session *session,
                  const struct message *message) {
    if (session != NULL)
        outbox_send(keeper->outbox, session->link, message);
}

void keeper_hang_up(struct keeper *keeper, link_id link) {
    if (keeper_session(keeper, link) == NULL)
        return;
    outbox_hang_up(keeper->outbox, link);
    keeper_on_link_closed(keeper, link);
}

void keeper_tick_within(struct keeper *keeper, int64_t delay_us) {
    timer_start_within(keeper->env, &keeper->tick, MAX(delay_us, TICK_US));
}

void keeper_flush_soon(struct keeper *keeper) {
    timer_start_within(keeper->env, &keeper->flush, 0);
}

static void flush(void *owner) {
    struct keeper *keeper = owner;
    while (keeper->changed.head != NULL)
        kept_job_flush(keeper->changed.head->data);
    while (keeper->stirred.head != NULL)
        kind_flush(keeper->stirred.head->data);
}

static void sessions_tick(struct keeper *keeper) {
    int64_t now_us = env_now(keeper->env);
    int64_t limit_us = MAX(SESSION_SILENCE_US, 2 * keeper->settings->lease_us);
    if (now_us >= keeper->silence_due_us) {
        keeper->silence_due_us = now_us + SILENCE_CHECK_GAP_US;
        EACH_MEMBER (struct session, session, &keeper->sessions)
            if (session->link != LINK_SELF && now_us - session->heard_us > limit_us)
                keeper_hang_up(keeper, session->link);
        clients_forget(keeper, now_us - 2 * limit_us); /* Their earlier links are closed by now. */
    }
    if (keeper->sessions.length > (keeper_session(keeper, LINK_SELF) != NULL))
        keeper_tick_within(keeper, keeper->silence_due_us - now_us);
}

/* Each part asks for the next tick that it needs. */
static void tick(void *owner) {
    struct keeper *keeper = owner;
    int64_t late_us = env_now(keeper->env) - keeper->tick.due_us;
    leases_tick(keeper, late_us > STALL_US ? late_us : 0);
    kept_jobs_tick(keeper);
    kinds_tick(keeper);
    bidders_save(keeper);
    sessions_tick(keeper);
}

struct keeper *keeper_new(struct outbox *outbox, const struct keeper_settings *settings,
                          const struct discovery_settings *discovery) {
    struct keeper *keeper = g_new(struct keeper, 1);
    *keeper = (struct keeper){
        .env = outbox->env,
        .outbox = outbox,
        .settings = settings,
        .discovery = discovery,
        .jobs = g_tree_new_with_data(id_order, NULL),
        .deadlines = g_tree_new_with_data(kept_job_deadline_order, NULL),
        .kinds = g_tree_new_with_data(id_order, NULL),
        .by_news = g_tree_new_with_data(number_order, NULL),
        .listing_turn = timer_of(listings_take_turn, keeper),
        .sessions_by_link = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .clients = g_tree_new_full(id_order, NULL, NULL, g_free),
        .bidders = g_tree_new_full(id_order, NULL, NULL, g_free),
        .hand_overs = g_tree_new_with_data(id_order, NULL),
        .flush = timer_of(flush, keeper),
        .tick = timer_of(tick, keeper),
    };
    return keeper;
}

void keeper_free(struct keeper *keeper) {
    if (keeper == NULL)
        return;
    if (keeper->publisher != NULL)
        publisher_free(keeper->publisher);
    EACH_MEMBER (struct inquiry, inquiry, &keeper->inquiries)
        inquiry_free(inquiry);
    while (g_tree_nnodes(keeper->kinds) > 0)
        kind_free(g_tree_node_value(g_tree_node_first(keeper->kinds)));
    letters_clear(&keeper->deferred);
    timer_stop(keeper->env, &keeper->flush);
    timer_stop(keeper->env, &keeper->tick);
    timer_stop(keeper->env, &keeper->listing_turn);
    g_tree_unref(keeper->jobs);
    g_tree_unref(keeper->deadlines);
    g_tree_unref(keeper->kinds);
    g_tree_unref(keeper->by_news);
    g_hash_table_unref(keeper->sessions_by_link);
    g_tree_unref(keeper->clients);
    g_tree_unref(keeper->bidders);
    g_tree_unref(keeper->hand_overs);
    g_free(keeper);
}

void keeper_restore_job(struct keeper *keeper, const struct id *job) {
    kept_job_restore(keeper, job);
}

void keeper_restore_reputation(struct keeper *keeper, const struct reputation_row *reputation) {
    bidder_get(keeper, &reputation->seller)->reputation = *reputation;
}

static void on_renew(struct keeper *keeper, struct session *session,
                     const struct message *message) {
    (void)message;
    keeper_reply(
        keeper, session,
        &(struct message){.type = MESSAGE_RENEWED, .lease_us = keeper->settings->lease_us});
}

void keeper_on_link_opened(struct keeper *keeper, link_id link, const struct public_key *key) {
    struct session *session = g_new(struct session, 1);
    *session = (struct session){
        .link = link,
        .number = ++keeper->links_opened,
        .key = *key,
        .in_keeper = member_of(session),
        .in_hungry = member_of(session),
        .heard_us = env_now(keeper->env),
    };
    g_hash_table_insert(keeper->sessions_by_link, GSIZE_TO_POINTER(link), session);
    member_join(&session->in_keeper, &keeper->sessions);
    /* A listing that brings a seller has paid for the next one. */
    if (keeper->unlisted.length > 0)
        timer_start(keeper->env, &keeper->listing_turn, 0);
    on_renew(keeper, session, NULL);
    keeper_tick_within(keeper, SILENCE_CHECK_GAP_US);
}

void keeper_on_link_closed(struct keeper *keeper, link_id link) {
    struct session *session = keeper_session(keeper, link);
    if (session == NULL)
        return;
    bidder_detach(keeper, session);
    member_leave(&session->in_keeper);
    g_hash_table_remove(keeper->sessions_by_link, GSIZE_TO_POINTER(link));
}

static void on_idle(struct keeper *keeper, struct session *session, const struct message *message) {
    bool hungry = message->idle && keeper->settings->next_seat;
    member_join(&session->in_hungry, hungry ? &keeper->hungry : NULL);
    if (hungry)
        offer_news(keeper, session, NULL);
}

void keeper_on_note(struct keeper *keeper, const struct public_key *seller,
                    const struct message *message) {
    struct kept_job *job = kept_job_find(keeper, &message->job);
    if (job != NULL && message->type == MESSAGE_DECLINE)
        declines_add(job->kind, seller, message->reason);
    else if (job != NULL && message->type == MESSAGE_WILLING)
        canvass_on_willing(job->kind, seller);
}

static void on_note(struct keeper *keeper, struct session *session, const struct message *message) {
    keeper_on_note(keeper, &session->key, message);
}

static const struct {
    enum { FROM_SELLER, FROM_BUYER, FROM_EITHER } from;
    void (*handle)(struct keeper *keeper, struct session *session, const struct message *message);
} handlers[] = {
    [MESSAGE_IDLE] = {FROM_SELLER, on_idle},
    [MESSAGE_WANT] = {FROM_SELLER, keeper_on_want},
    [MESSAGE_STARTED] = {FROM_SELLER, keeper_on_seat_message},
    [MESSAGE_RESUME] = {FROM_SELLER, keeper_on_seat_message},
    [MESSAGE_RELEASE] = {FROM_SELLER, keeper_on_seat_message},
    [MESSAGE_YIELD] = {FROM_SELLER, keeper_on_seat_message},
    [MESSAGE_RESULT] = {FROM_SELLER, keeper_on_seat_message},
    [MESSAGE_DECLINE] = {FROM_SELLER, on_note},
    [MESSAGE_WILLING] = {FROM_SELLER, on_note},
    [MESSAGE_HAND_OVER] = {FROM_BUYER, keeper_on_hand_over},
    [MESSAGE_FOLLOW] = {FROM_BUYER, keeper_on_follow},
    [MESSAGE_COMMAND] = {FROM_BUYER, keeper_on_command},
    [MESSAGE_RENEW] = {FROM_EITHER, on_renew},
};

void keeper_on_message(struct keeper *keeper, link_id link, const struct message *message) {
    if (link == LINK_SELF && keeper_session(keeper, link) == NULL)
        keeper_on_link_opened(keeper, link, &keeper->env->key);
    struct session *session = keeper_session(keeper, link);
    if (session == NULL)
        return;
    if (keeper->loads > 0) {
        if (keeper->deferred.length < DEFERRED_MAX || link == LINK_SELF)
            letters_push(&keeper->deferred, link, 0, message);
        else
            keeper_hang_up(keeper, link);
        return;
    }
    if (handlers[message->type].from == FROM_BUYER && link != LINK_SELF &&
        !client_speaks_on(keeper, session))
        return;
    session->heard_us = env_now(keeper->env);
    if (handlers[message->type].from == FROM_SELLER && session->bidder == NULL)
        bidder_attach(keeper, session);
    /* It lapses a little early, so that its task runs elsewhere within the lease. */
    if (session->bidder != NULL) {
        session->bidder->lease_ends_us = session->heard_us + keeper->settings->lease_us * 9 / 10;
        member_join(&session->bidder->in_heard, &keeper->heard);
    }
    handlers[message->type].handle(keeper, session, message);
}

bool keeper_prefetch_message(const struct keeper *keeper, link_id link, unsigned step) {
    if (step == 0) {
        prefetch(keeper, sizeof *keeper);
        return true;
    }
    const struct session *session = keeper_session(keeper, link);
    if (session != NULL && step == 1)
        prefetch(session, sizeof *session);
    else if (session != NULL)
        prefetch(session->bidder, sizeof *session->bidder);
    return session != NULL && step == 1;
}

void keeper_end_load(struct keeper *keeper) {
    keeper->loads--;
    for (struct letter *letter; keeper->loads == 0 && (letter = letters_pop(&keeper->deferred));) {
        struct message message;
        letter_open(letter, &message);
        keeper_on_message(keeper, letter->link, &message);
        g_free(letter);
    }
}

bool keeper_link_has_seat(const struct keeper *keeper, link_id link, const struct id *id) {
    const struct session *session = keeper_session(keeper, link);
    const struct kept_job *job = kept_job_find(keeper, id);
    if (session == NULL || session->bidder == NULL || job == NULL)
        return false;
    const struct showing *showing = g_tree_lookup(job->showings, &session->key);
    return showing != NULL && showing->seats > 0;
}

static void show_seat(const struct seat *seat, seat_visitor *visit, void *owner) {
    if (seat->row.fate != FATE_RUNNING)
        return;
    const struct session *session = seat->bidder->session;
    visit(owner, &(struct seat_view){
                     .call = seat->task->job->call,
                     .task = seat->row.task,
                     .run = seat->row.run,
                     .other = seat->row.seller,
                     .link = session != NULL ? session->link : LINK_NONE,
                     .started = seat->started,
                 });
}

void keeper_visit_seats(const struct keeper *keeper, const struct id *id, seat_visitor *visit,
                        void *owner) {
    if (id == NULL) {
        EACH_MEMBER (const struct bidder, bidder, &keeper->busy) {
            EACH_MEMBER (const struct seat, seat, &bidder->seats)
                show_seat(seat, visit, owner);
        }
        return;
    }
    const struct kept_job *job = kept_job_find(keeper, id);
    for (GTreeNode *node = job != NULL ? g_tree_node_first(job->seats) : NULL; node != NULL;
         node = g_tree_node_next(node))
        show_seat(g_tree_node_value(node), visit, owner);
}
