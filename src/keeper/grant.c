#include "keeper/grant.h"

#include "keeper/adding.h"
#include "keeper/amending.h"
#include "keeper/hedge.h"
#include "keeper/pick.h"

#define RESERVATION_PATIENCE_US (10 * MINUTE_US)

enum {
    BIDDER_SEATS_MAX = 4096,
    RETURNS_MAX = 512, /* Each costs a row on disk. */
    SIBLING_STEPS_MAX = 16,
    SELLERS_PER_RESERVATION = 8,
};

static struct bytes small_package(const struct grant_request *request, const struct call *call,
                                  uint8_t buffer[static GRANTED_PACKAGE_BYTES_MAX]) {
    const struct keeper_context *context = request->jobs->context;
    if (request->session->link == LINK_SELF || !context->settings->next_seat)
        return (struct bytes){0};
    return (struct bytes){buffer,
                          context->outbox->driver->read_package(context->env->context, call, buffer,
                                                                GRANTED_PACKAGE_BYTES_MAX)};
}

static void send_grant(struct grant_request *request, const struct seat *seat, uint32_t rank) {
    const struct job_row *job = &seat->job->row;
    struct grant grant = {.rank = rank,
                          .ahead = seat->ahead,
                          .unasked = request->unasked,
                          .own_inputs = seat->own_inputs,
                          .epoch = job->epoch,
                          .bound = job->progress.bound,
                          .checkpoint = seat->row.resumed};
    request->session->last_kind = request->kind->id;
    const struct call **last = &request->session->last_granted, *call = seat->step->call;
    const struct addition *addition =
        call->terms.open ? adding_find(seat->job, seat->row.task) : NULL;
    uint8_t succession[SUCCESSION_BYTES_MAX], package[GRANTED_PACKAGE_BYTES_MAX];
    if (*last == NULL || !id_equal(&(*last)->id, &call->id) ||
        !bytes_equal((*last)->step_terms, call->step_terms) ||
        !bytes_equal((*last)->limits, call->limits)) {
        grant.call = call->encoded;
        grant.delegation = job->delegation;
        if (job->succession.size > 0)
            grant.succession = succession_for_sellers(job->succession, job->epoch, succession);
        /* A message has no room for both a package and a large addition. */
        if ((*last == NULL || !id_equal(&(*last)->terms.package, &call->terms.package)) &&
            (addition == NULL || addition->encoded.size <= 2 * GRANTED_PACKAGE_BYTES_MAX))
            grant.package = small_package(request, call, package);
        call_unref(*last);
        *last = call_ref(call);
    }
    if (addition != NULL &&
        (grant.call.size > 0 || request->session->last_addition != addition->before.additions)) {
        grant.addition = addition->encoded;
        request->session->last_addition = addition->before.additions;
    }
    seat_tell(seat, (struct message){.type = MESSAGE_GRANT, .grant = grant});
}

static void add_holder(const GQueue *steps, const struct public_key *seller, input_key key) {
    GList *node = steps->head;
    for (uint32_t seen = 0; node != NULL && seen < SIBLING_STEPS_MAX; seen++) {
        const struct kept_step *sibling = members_step(&node);
        if (sibling->locality != NULL)
            locality_add_holder(sibling->locality, seller, key);
    }
}

/* Steps that take turns in one kind, or on the keeper's link, often read the same files. */
static void note_holder(const struct kept_task *task, const struct public_key *seller) {
    const struct kept_step *step = task->step;
    input_key key = locality_key_of(step->locality, task->row.task);
    locality_add_holder(step->locality, seller, key);
    add_holder(&step->kind->fresh.members, seller, key);
    add_holder(uplink_waiters(&step->kind->all->uplink, kept_step_own_bytes(step)), seller, key);
}

/* A task that was recalled may go back to a seller that has fetched its inputs already. */
static void note_inputs(struct seat *seat) {
    struct uplink *uplink = &seat->step->kind->all->uplink;
    uint64_t bytes = kept_step_own_bytes(seat->step);
    const struct locality *locality = seat->step->locality;
    if (bytes == 0 || (locality && locality_is_holder(locality, &seat->row.seller, seat->row.task)))
        return;
    uplink_begin(uplink, &seat->fetch, bytes,
                 seat->ahead || seat->task->recalled ? NULL : &seat->bidder->fetching);
    if (uplink_allows(uplink, bytes) != UINT32_MAX)
        kept_step_count_fresh(seat->step);
}

static void grant(struct grant_request *request, struct kept_task *task, uint32_t rank) {
    struct kept_job *job = task->job;
    kept_job_set_obstacle(job, WAIT_NONE, NULL);
    /* Numbering a run by its change keeps it unique across restarts, with no counter to save. */
    struct run_row row = {
        .job = job->row.id,
        .run = (uint32_t)job->row.progress.sequence + 1,
        .task = task->row.task,
        .seller = request->session->key,
    };
    const struct run_row *checkpoint =
        checkpoints_choose(&task->checkpoints, task->step, &row.seller);
    row.resumed = checkpoint != NULL ? checkpoint->run : 0;
    row.resumed_us = checkpoint != NULL ? checkpoint->result.run_us : 0;
    struct seat *seat = kept_task_add_seat(task, &row);
    member_leave(&task->in_reserved);
    seat->ahead = request->ahead;
    seat->reserved = request->reserves;
    seat->own_inputs = seat->reserved || kept_step_has_own_inputs(task->step);
    seat_confirm(seat, request->session);
    hedge_note_grant(seat, &task->seats);
    if (rank == 1 && request->session->link != LINK_SELF)
        note_inputs(seat);
    seat_set_recallable(seat, seat->ahead);
    task->step->granted_us = kept_job_now(job);
    if (task->step->locality != NULL)
        note_holder(task, &row.seller);
    seat_save(seat);
    send_grant(request, seat, rank);
    request->jobs->context->outbox->counters.seats_granted++;
    request->granted++;
    kept_task_review(task);
    amending_review(job);
}

/* Returns how many it granted. */
static uint32_t grant_at(struct grant_request *request, uint32_t level, uint32_t count) {
    struct bidder *bidder = request->session->bidder;
    uint32_t granted = 0;
    for (struct kept_task *task; granted < count && bidder->seats.length < BIDDER_SEATS_MAX &&
                                 (task = pick_task(request, level)) != NULL;
         granted++)
        grant(request, task, level + 1);
    if (granted > 0)
        kind_note_answered(request->kind);
    return granted;
}

/* A job's last tasks must not wait behind a long run while later jobs keep the other sellers busy.
 */
static void recall_overtaken(const struct grant_request *request) {
    const struct kind *kind = request->kind;
    int64_t before_us =
        env_now(request->jobs->context->env) - HOLDER_PATIENCE_US - 2 * kind->mean_run_us;
    GList *node = kind->mean_run_us > 0 && kind->fresh.members.length > 0 ? kind->ahead.head : NULL;
    for (uint32_t tried = 0; node != NULL && tried < SCAN_MAX; tried++) {
        struct seat *seat = members_step(&node);
        if (seat->held_since_us > before_us)
            return;
        if (seat->step->fresh_tasks == 0 && seat->step->paced.band == NULL && !seat->reserved &&
            seat->bidder != request->session->bidder)
            kept_task_recall(seat);
    }
}

/* Where the MAC allows two seats for a moment, the idle seller need not wait for the answer. It
 * does if that could fetch large inputs twice. */
static bool can_replace_at_once(const struct seat *seat) {
    const struct terms *terms = &seat->step->call->terms;
    return terms_allow_hedges(terms) && seat->task->live_seats < terms->mac &&
           (seat->reserved || !seat->own_inputs) && kept_job_is_on_offer(seat->job) &&
           kept_job_is_ready(seat->job, seat->row.task);
}

/* Asks busy sellers for the seats that they would start last. Returns how many it asked for. */
static uint32_t recall(struct grant_request *request, uint32_t count) {
    uint32_t recalled = 0, tried = 0;
    for (GList *node = request->kind->ahead.tail;
         node != NULL && recalled < count && tried < DEEP_SCAN_MAX; tried++) {
        struct seat *seat = node->data;
        node = node->prev;
        if (seat->bidder == request->session->bidder || !pick_step_admits(request, seat->step) ||
            !kept_task_admits(seat->task, &request->session->key))
            continue;
        bool at_once = request->penalty_us == 0 && can_replace_at_once(seat);
        kept_task_recall(seat);
        if (at_once)
            grant(request, seat->task, 1);
        recalled++;
    }
    return recalled;
}

/* A seller that makes room leaves cores idle, so only a few do so at a time. Another may join them
 * when they take longer than any run should, so that none can hold up the rest. */
static bool may_reserve(const struct grant_request *request) {
    const struct kinds *kinds = request->jobs->kinds;
    EACH_MEMBER (const struct seat, seat, &request->session->bidder->seats)
        if (seat->reserved && seat->in_ahead.queue != NULL)
            return false;
    int64_t waited_us = env_now(kinds->context->env) - kinds->reserved_us;
    return kinds->reservations <= request->jobs->bidders->busy.length / SELLERS_PER_RESERVATION ||
           waited_us > MAX(2 * kinds->longest_run_us, RESERVATION_PATIENCE_US);
}

static void serve(struct grant_request *request, const struct want *want) {
    if (bidder_count_returns(request->session->bidder, 0) > RETURNS_MAX) {
        pick_suggest_retry(request, SECOND_US);
        return;
    }
    request->penalty_us = bidder_penalty_us(request->session->bidder);
    if (request->penalty_us > 0 && !bidders_include_trusted(request->jobs->bidders))
        request->penalty_us = PENALTY_ALONE_US;
    if (pick_awaits_own_result(request))
        return;
    recall_overtaken(request);
    uint32_t left = want->now - grant_at(request, 0, want->now);
    if (left == 0) {
        request->ahead = true;
        request->reserves = want->reserves;
        grant_at(request, 0, want->reserves ? may_reserve(request) : want->ahead);
        return;
    }
    if (request->sent_list_cached)
        return;
    left -= recall(request, left);
    for (uint32_t level = 1; level < MIN(want->runners_below, request->kind->mac); level++)
        left -= grant_at(request, level, left);
    if (left == want->now && request->withheld != NULL)
        kept_job_set_obstacle(request->withheld, WAIT_BAD_REPUTATION, NULL);
}

void grant_on_want(struct offers *offers, struct session *session, const struct message *message) {
    struct kept_jobs *jobs = offers->jobs;
    bool next_seat = jobs->context->settings->next_seat;
    struct grant_request request = {.jobs = jobs, .session = session};
    if (next_seat || (request.only_job = kept_job_find(jobs, &message->job)) != NULL)
        request.kind = kind_find(jobs->kinds, &message->want.kind);

    struct message answer = {
        .type = MESSAGE_ANSWER, .job = message->job, .answer.kind = message->want.kind};
    session_set_idle(session, NULL);
    bidder_claim_grade(session->bidder, message->want.grade);
    if (request.kind != NULL) {
        serve(&request, &message->want);
        offers_describe(request.kind, &answer.answer.advert);
        answer.answer.retry_us = request.retry_us;
    }
    session->sent_list_cached = request.sent_list_cached;
    if (next_seat)
        offers_send_news(offers, session, request.kind);
    if (next_seat && message->want.now > 0 && request.granted == 0 &&
        answer.answer.advert.free_seats == 0)
        offers_send_next_in_turn(offers, session);
    session_send(session, &answer);
}

uint64_t grant_unasked(struct offers *offers, struct session *session, struct kind *kind) {
    uint32_t room = MIN(session->idleness.room, session_fits(session, &kind->needs));
    if (room == 0 || !kind->mac_auto || !id_equal(&session->idleness.family, &kind->family) ||
        !session_is_there(session) || session->bidder == NULL)
        return 0;
    struct grant_request request = {
        .jobs = offers->jobs, .session = session, .kind = kind, .unasked = true};
    serve(&request, &(struct want){.now = room, .runners_below = 1});
    session_note_unasked(session, request.granted);
    session_take_room(session, &kind->needs, request.granted);
    return request.granted;
}

void grant_on_idle(struct offers *offers, struct session *session, const struct message *message) {
    struct idleness idleness = message->idle;
    bool idle = idleness.idle && offers->jobs->context->settings->next_seat;
    bidder_claim_grade(session->bidder, idleness.grade);
    /* Its answer to an offer will follow. Seats that are on their way only lessen its room. */
    uint32_t unheard = session->offered - idleness.heard;
    if (idle && (unheard > session->offered - session->last_offer ||
                 (unheard > 0 && session->last_granted == NULL)))
        return;
    idleness.grade = bidder_worth(session->bidder);
    session_set_idle(session, idle ? &idleness : NULL);
    if (idle && unheard > 0)
        session_take_room(session, &session->last_granted->terms.resources, unheard);
    if (session->in_idle.queue == NULL)
        return;
    struct kind *kind = kind_find(offers->jobs->kinds, &session->last_kind);
    if (kind != NULL && !offers_has_news_besides(offers, session, kind))
        grant_unasked(offers, session, kind);
    offers_send_news(offers, session, NULL);
}
