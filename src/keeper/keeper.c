/* Puts the keeper's parts together, hands each message to its part, and runs the flush and tick. */
#include "keeper/keeper.h"

#include "base/prefetch.h"
#include "keeper/adding.h"
#include "keeper/amending.h"
#include "keeper/canvass.h"
#include "keeper/change_feed.h"
#include "keeper/declines.h"
#include "keeper/ending.h"
#include "keeper/giving_way.h"
#include "keeper/grant.h"
#include "keeper/hand_over.h"
#include "keeper/holders.h"
#include "keeper/leases.h"
#include "keeper/pick.h"
#include "keeper/readiness.h"
#include "keeper/recovery.h"
#include "keeper/seat_messages.h"
#include "keeper/task.h"
#include "keeper/transfers.h"
#include "keeper/waiting.h"
#include "keeper/workflow.h"

/* A tick this late means that the keeper itself was stopped or asleep. */
#define AWAY_US (2 * SECOND_US)

struct keeper {
    struct keeper_context context;
    struct sessions sessions;
    struct bidders bidders;
    struct kinds kinds;
    struct replications replications;
    struct kept_jobs jobs;
    struct queries queries;
    struct leases leases;
    struct listings *listings;
    struct offers offers;
    struct loading *loading;
    struct hand_overs hand_overs;
    struct change_feed feed;
};

/* The flush and the tick. */

static void forget_step(void *listings, struct kept_step *step) {
    listings_forget_step(listings, step);
}

static void drop_job(void *owner, struct kept_job *job) {
    struct keeper *keeper = owner;
    EACH_MEMBER (struct kept_task, task, &job->tasks)
        kept_task_close(task);
    readiness_forget_job(job);
    adding_free(job);
    recovery_free(job);
    workflow_free(job);
    holders_free(job);
    kept_job_free_steps(job, forget_step, keeper->listings);
    kept_job_free(job);
}

static void drop_kind(struct kind *kind) {
    pick_forget_kind(kind);
    offers_forget_kind(kind);
    listings_forget_kind(kind);
    canvass_free(kind);
    declines_free(kind);
    kind_free(kind);
}

static void flush_job(struct keeper *keeper, struct kept_job *job) {
    ending_review(job);
    while (amending_review(job))
        ending_review(job);
    readiness_review(job);
    waiting_review(job);
    member_leave(&job->in_changed);
    kept_job_save(job);
    EACH_MEMBER (struct kept_step, step, &job->changed_steps) {
        member_leave(&step->in_changed);
        listings_review(keeper->listings, step);
    }
    change_feed_review(&keeper->feed, job);
    if (job->row.progress.state == JOB_OPEN)
        return;
    holders_release_all(job);
    replication_finish(&keeper->replications, &job->row);
    drop_job(keeper, job);
}

static void flush_kind(struct keeper *keeper, struct kind *kind) {
    kind_flushed(kind);
    if (kind->steps.length == 0)
        drop_kind(kind);
    else
        offers_review(&keeper->offers, kind);
}

static void flush(void *owner) {
    struct keeper *keeper = owner;
    EACH_MEMBER (struct session, closed, &keeper->sessions.closed) {
        bidders_detach(&keeper->bidders, closed);
        session_free(closed);
    }
    while (keeper->jobs.changed.head != NULL)
        flush_job(keeper, keeper->jobs.changed.head->data);
    while (keeper->kinds.changed.head != NULL)
        flush_kind(keeper, keeper->kinds.changed.head->data);
    g_ptr_array_set_size(keeper->context.retired, 0);
}

/* Each part asks for the next tick that it needs. */
static void tick(void *owner) {
    struct keeper *keeper = owner;
    int64_t late_us = env_now(keeper->context.env) - keeper->context.tick.due_us;
    leases_tick(&keeper->leases, late_us > AWAY_US ? late_us : 0);
    ending_tick(&keeper->jobs);
    offers_tick(&keeper->offers);
    bidders_save(&keeper->bidders);
    sessions_tick(&keeper->sessions);
}

/* Messages. */

static void on_renew(struct keeper *keeper, struct session *session,
                     const struct message *message) {
    (void)message;
    session_send(session, &(struct message){.type = MESSAGE_RENEWED,
                                            .lease_us = keeper->context.settings->lease_us});
}

static void on_idle(struct keeper *keeper, struct session *session, const struct message *message) {
    grant_on_idle(&keeper->offers, session, message);
}

static void on_want(struct keeper *keeper, struct session *session, const struct message *message) {
    grant_on_want(&keeper->offers, session, message);
}

static void on_cached(struct keeper *keeper, struct session *session,
                      const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    const struct kept_step *step = job != NULL ? kept_step_find(job, session->listed_step) : NULL;
    if (job != NULL && job->order == NULL)
        step = kept_step_find(job, 0);
    if (step != NULL && step->locality != NULL)
        locality_on_answer(step->locality, &session->key, message->cached);
}

static void on_holding(struct keeper *keeper, struct session *session,
                       const struct message *message) {
    holders_on_holding(kept_job_find(&keeper->jobs, &message->job), session, message);
}

static void on_seat(struct keeper *keeper, struct session *session, const struct message *message) {
    seat_messages_handle(&keeper->jobs, &keeper->queries, session, message);
    /* A lapsed run that is back takes a place again. */
    struct kept_job *job =
        message->type == MESSAGE_RESUME ? kept_job_find(&keeper->jobs, &message->job) : NULL;
    if (job != NULL)
        amending_review(job);
}

void keeper_on_note(struct keeper *keeper, const struct public_key *seller,
                    const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    if (job == NULL || (message->type != MESSAGE_DECLINE && message->type != MESSAGE_WILLING))
        return;
    struct kind *kind = job->call->terms.step_count > 0 ? kind_find(&keeper->kinds, &message->kind)
                                                        : kept_step_find(job, 0)->kind;
    if (kind != NULL && message->type == MESSAGE_DECLINE) {
        offers_on_decline(kind, seller, &message->lack);
    } else if (kind != NULL) {
        canvass_on_willing(kind, seller);
        listings_on_willing(kind, seller);
    }
}

static void on_note(struct keeper *keeper, struct session *session, const struct message *message) {
    keeper_on_note(keeper, &session->key, message);
}

static void on_hand_over(struct keeper *keeper, struct session *session,
                         const struct message *message) {
    hand_overs_on_message(&keeper->hand_overs, session, message);
}

static void on_follow(struct keeper *keeper, struct session *session,
                      const struct message *message) {
    change_feed_on_follow(&keeper->feed, session, message);
}

static void on_ready(struct keeper *keeper, struct session *session,
                     const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    if (job != NULL && public_key_equal(&job->row.buyer, &session->key))
        readiness_on_ready(job, session->link, &message->bound);
}

static void on_amend(struct keeper *keeper, struct session *session,
                     const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    if (job != NULL && public_key_equal(&job->row.buyer, &session->key))
        amending_take(job, keeper->listings, message->amendment);
}

static void on_add(struct keeper *keeper, struct session *session, const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    if (job != NULL && public_key_equal(&job->row.buyer, &session->key))
        adding_on_message(job, session, message->addition);
}

static void cancel(struct kept_job *job, bool discard) {
    if (discard) {
        ending_force(job, JOB_CANCELLED);
        waiting_review(job);
        job->row.collected = job->row.progress.sequence;
    } else {
        ending_begin(job, JOB_CANCELLED);
    }
    kept_job_save(job);
}

bool keeper_stop_job(struct keeper *keeper, const struct id *id, const struct wait_reason *reason) {
    struct kept_job *job = kept_job_find(&keeper->jobs, id);
    if (job == NULL || job->provisional || loading_has(keeper->loading, id))
        return false;
    if (job->ending == JOB_OPEN) {
        job->row.progress.waiting = *reason;
        cancel(job, false);
    }
    return true;
}

static void on_command(struct keeper *keeper, struct session *session,
                       const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    enum job_command command = message->request.command;
    if (command == COMMAND_NONE ||
        (job != NULL && !public_key_equal(&job->row.buyer, &session->key))) {
        keeper->context.outbox->counters.messages_forged++;
        return;
    }
    if (job != NULL)
        amending_take(job, keeper->listings, message->request.amendment);
    if (command == COMMAND_RETRY) {
        loading_retry(keeper->loading, &message->job, &message->request, session);
        return;
    }
    if (job != NULL && !job->provisional)
        cancel(job, command == COMMAND_DISCARD);
    uint64_t sequence = job != NULL ? job->row.progress.sequence : 0;
    hand_overs_cancel(&keeper->hand_overs, &message->job, session);
    if (session->link != LINK_SELF)
        replication_send(&keeper->replications, session, sequence,
                         &(struct message){.type = MESSAGE_COMMAND_DONE,
                                           .job = message->job,
                                           .command = command});
}

static const struct {
    void (*handle)(struct keeper *keeper, struct session *session, const struct message *message);
    bool needs_job; /* It has to wait while its job is read from disk. */
} handlers[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_IDLE] = {on_idle, false},      [MESSAGE_WANT] = {on_want, false},
    [MESSAGE_STARTED] = {on_seat, true},    [MESSAGE_RESUME] = {on_seat, true},
    [MESSAGE_RELEASE] = {on_seat, true},    [MESSAGE_YIELD] = {on_seat, true},
    [MESSAGE_RESULT] = {on_seat, true},     [MESSAGE_DECLINE] = {on_note, false},
    [MESSAGE_WILLING] = {on_note, false},   [MESSAGE_HAND_OVER] = {on_hand_over, true},
    [MESSAGE_FOLLOW] = {on_follow, true},   [MESSAGE_COMMAND] = {on_command, true},
    [MESSAGE_RENEW] = {on_renew, false},    [MESSAGE_AWAITS_MEMORY] = {on_seat, true},
    [MESSAGE_STOPPING] = {on_seat, true},   [MESSAGE_AWAITS_FILES] = {on_seat, true},
    [MESSAGE_STARTING] = {on_seat, true},   [MESSAGE_CACHED] = {on_cached, false},
    [MESSAGE_READY] = {on_ready, true},     [MESSAGE_HOLDING] = {on_holding, true},
    [MESSAGE_CHECKPOINT] = {on_seat, true}, [MESSAGE_SUSPENDED] = {on_seat, true},
    [MESSAGE_AMEND] = {on_amend, true},     [MESSAGE_ADD] = {on_add, true},
};

/* False, after hanging up, if the buyer has since spoken on a newer link. */
static bool hear_buyer(struct keeper *keeper, struct session *session) {
    enum buyer_session age = session_note_buyer(session);
    if (age == BUYER_SESSION_NEW)
        change_feed_on_new_link(&keeper->feed, session);
    else if (age == BUYER_SESSION_OUTDATED)
        session_hang_up(session);
    return age != BUYER_SESSION_OUTDATED;
}

void keeper_on_message(struct keeper *keeper, link_id link, const struct message *message) {
    struct session *session = session_find(&keeper->sessions, link);
    if (session == NULL && link == LINK_SELF)
        session = session_open(&keeper->sessions, link, &keeper->context.env->key);
    enum message_sender sender = message_sender(message->type);
    if (session == NULL ||
        (sender == SENT_BY_BUYER && link != LINK_SELF && !hear_buyer(keeper, session)))
        return;
    session_note_heard(session);
    if (sender == SENT_BY_SELLER && session->bidder == NULL)
        bidders_attach(&keeper->bidders, session);
    if (session->bidder != NULL)
        bidder_renew_lease(session->bidder);
    if (!handlers[message->type].needs_job || !loading_defer(keeper->loading, session, message))
        handlers[message->type].handle(keeper, session, message);
}

void keeper_on_keeps(struct keeper *keeper, const struct public_key *from,
                     const struct message *message) {
    struct kept_job *job = kept_job_find(&keeper->jobs, &message->job);
    /* A retry that is being read would take the job up again. The question is repeated. */
    if (job == NULL || loading_has(keeper->loading, &message->job))
        return;
    if (!giving_way_is_due(job, from, &message->keeps)) {
        replication_on_answer(&keeper->replications, from, message);
        return;
    }
    giving_way_to(job, &keeper->feed, message);
    drop_job(keeper, job);
}

static void on_standby_changed(void *owner, const struct id *id) {
    struct keeper *keeper = owner;
    struct kept_job *job = kept_job_find(&keeper->jobs, id);
    if (job == NULL)
        return;
    job->row.progress.standby = replication_report(&keeper->replications, id);
    kept_job_change(job);
}

static void replay(void *keeper, link_id link, const struct message *message) {
    keeper_on_message(keeper, link, message);
}

void keeper_on_settings_changed(struct keeper *keeper) {
    change_feed_on_settings_changed(&keeper->feed);
    listings_touch_all(keeper->listings);
}

void keeper_on_link_opened(struct keeper *keeper, link_id link, const struct public_key *key) {
    on_renew(keeper, session_open(&keeper->sessions, link, key), NULL);
    listings_on_link_opened(keeper->listings);
}

void keeper_on_link_closed(struct keeper *keeper, link_id link) {
    session_close(session_find(&keeper->sessions, link));
}

/* The keeper's life. */

static void on_uplink_turn(void *step) {
    kept_step_count_fresh(step);
}

struct keeper *keeper_new(struct outbox *outbox, const struct keeper_settings *settings,
                          const struct discovery_settings *discovery,
                          const struct failover_settings *failover) {
    struct keeper *keeper = g_new(struct keeper, 1);
    keeper->context = (struct keeper_context){
        .env = outbox->env,
        .outbox = outbox,
        .settings = settings,
        .discovery = discovery,
        .failover = failover,
        .flush = timer_of(flush, keeper),
        .tick = timer_of(tick, keeper),
        .retired = g_ptr_array_new_with_free_func(g_free),
    };
    sessions_init(&keeper->sessions, &keeper->context);
    bidders_init(&keeper->bidders, &keeper->context);
    kinds_init(&keeper->kinds, &keeper->context);
    uplink_init(&keeper->kinds.uplink, &keeper->sessions, on_uplink_turn);
    replications_init(&keeper->replications, &keeper->sessions, on_standby_changed, keeper);
    kept_jobs_init(&keeper->jobs, &keeper->sessions, &keeper->bidders, &keeper->kinds,
                   &keeper->replications);
    keeper->queries = (struct queries){.sessions = &keeper->sessions};
    keeper->leases = (struct leases){.bidders = &keeper->bidders};
    keeper->listings = listings_new(&keeper->sessions);
    keeper->offers = (struct offers){
        .jobs = &keeper->jobs, .listings = keeper->listings, .grant_unasked = grant_unasked};
    keeper->loading = loading_new(&keeper->jobs, replay, keeper);
    hand_overs_init(&keeper->hand_overs, &keeper->jobs, &keeper->queries, keeper->loading, drop_job,
                    keeper);
    change_feed_init(&keeper->feed, &keeper->jobs, &keeper->queries, keeper->loading);
    return keeper;
}

static void *first_in(GTree *tree) {
    GTreeNode *node = g_tree_node_first(tree);
    return node != NULL ? g_tree_node_value(node) : NULL;
}

void keeper_free(struct keeper *keeper) {
    if (keeper == NULL)
        return;
    queries_clear(&keeper->queries);
    change_feed_clear(&keeper->feed);
    hand_overs_clear(&keeper->hand_overs);
    loading_free(keeper->loading);
    listings_stop_publishing(keeper->listings);
    for (struct kept_job *job; (job = first_in(keeper->jobs.by_id)) != NULL;)
        drop_job(keeper, job);
    for (struct kind *kind; (kind = first_in(keeper->kinds.by_id)) != NULL;)
        drop_kind(kind);
    listings_free(keeper->listings);
    kept_jobs_clear(&keeper->jobs);
    replications_clear(&keeper->replications);
    uplink_clear(&keeper->kinds.uplink);
    kinds_clear(&keeper->kinds);
    bidders_clear(&keeper->bidders);
    sessions_clear(&keeper->sessions);
    timer_stop(keeper->context.env, &keeper->context.flush);
    timer_stop(keeper->context.env, &keeper->context.tick);
    g_ptr_array_unref(keeper->context.retired);
    g_free(keeper);
}

void keeper_restore_job(struct keeper *keeper, const struct job_row *job, bool from_backup) {
    /* Only the buyer knows which of its tasks were paid for after the backup was made. */
    if (from_backup && !public_key_equal(&job->buyer, &job->keeper)) {
        struct row held = {.kind = ROW_JOB, .job = *job};
        held.job.unconfirmed = true;
        outbox_save(keeper->context.outbox, &held);
    }
    loading_restore(keeper->loading, &job->id);
}

void keeper_restore_reputation(struct keeper *keeper, const struct reputation_row *reputation) {
    bidders_restore(&keeper->bidders, reputation);
}

/* Questions. */

struct transfer_report keeper_transfer(const struct keeper *keeper, const struct id *id) {
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    return job != NULL ? transfers_of(job) : (struct transfer_report){.stage = TRANSFER_NONE};
}

bool keeper_has_standby(const struct keeper *keeper, const struct id *id,
                        const struct public_key *key) {
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    if (job == NULL)
        return false;
    struct succession list = succession_read(job->row.succession);
    return succession_find_after(&list, key, job->row.epoch) != NULL;
}

bool keeper_is_loading(const struct keeper *keeper, const struct id *job) {
    return loading_has(keeper->loading, job);
}

bool keeper_link_has_seat(const struct keeper *keeper, link_id link, const struct id *id) {
    const struct session *session = session_find(&keeper->sessions, link);
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    return session != NULL && session->bidder != NULL && job != NULL &&
           kept_job_has_seated(job, session->bidder);
}

bool keeper_link_has_run(const struct keeper *keeper, link_id link, const struct id *id,
                         uint32_t task, uint32_t run) {
    const struct session *session = session_find(&keeper->sessions, link);
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    const struct seat *seat = job != NULL ? seat_find(job, task, run) : NULL;
    return seat != NULL && session != NULL && seat->bidder != NULL &&
           seat->bidder == session->bidder;
}

const struct result *keeper_resumed_checkpoint(const struct keeper *keeper, const struct id *id,
                                               uint32_t task, uint32_t run) {
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    const struct seat *seat = job != NULL ? seat_find(job, task, run) : NULL;
    return seat != NULL ? checkpoints_find(&seat->task->checkpoints, seat->row.resumed) : NULL;
}

bool keeper_link_is_holder(const struct keeper *keeper, link_id link, const struct id *id) {
    const struct session *session = session_find(&keeper->sessions, link);
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    return session != NULL && job != NULL && holders_include(job, &session->key);
}

const struct public_key *keeper_link_key(const struct keeper *keeper, link_id link) {
    const struct session *session = session_find(&keeper->sessions, link);
    return session != NULL ? &session->key : NULL;
}

struct files_grant keeper_file_access(const struct keeper *keeper, link_id link,
                                      const struct id *id) {
    if (!keeper_link_has_seat(keeper, link, id))
        return (struct files_grant){.access = FILES_ACCESS_NONE};
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    const struct session *session = session_find(&keeper->sessions, link);
    struct succession list = succession_read(job->row.succession);
    bool follows = public_key_equal(&session->key, &job->call->buyer) ||
                   succession_find_after(&list, &session->key, job->row.epoch) != NULL;
    struct files_grant grant = {follows ? FILES_ACCESS_RESULTS : FILES_ACCESS_INPUTS,
                                job->call->buyer, job->call->terms.package, !follows,
                                job->row.progress.bound};
    for (GList *node = session->bidder->seats.head; node && grant.spare_only; node = node->next) {
        const struct seat *seat = node->data;
        grant.spare_only = seat->job != job || seat->started || !kept_task_waits_for(seat);
    }
    return grant;
}

static void show_seat(const struct seat *seat, seat_visitor *visit, void *owner) {
    if (seat->row.fate != FATE_RUNNING)
        return;
    const struct session *session = seat->bidder->session;
    visit(owner, &(struct seat_view){
                     .call = seat->step->call,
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
        EACH_MEMBER (const struct bidder, bidder, &keeper->bidders.busy) {
            EACH_MEMBER (const struct seat, seat, &bidder->seats)
                show_seat(seat, visit, owner);
        }
        return;
    }
    const struct kept_job *job = kept_job_find(&keeper->jobs, id);
    for (GTreeNode *node = job != NULL ? g_tree_node_first(job->seats) : NULL; node != NULL;
         node = g_tree_node_next(node))
        show_seat(g_tree_node_value(node), visit, owner);
}

bool keeper_prefetch_message(const struct keeper *keeper, link_id link, unsigned step) {
    if (step == 0) {
        prefetch(keeper, offsetof(struct keeper, kinds));
        return true;
    }
    const struct session *session = session_find(&keeper->sessions, link);
    if (session != NULL && step == 1)
        prefetch(session, sizeof *session);
    else if (session != NULL)
        prefetch(session->bidder, sizeof *session->bidder);
    return session != NULL && step == 1;
}
