#include "keeper/offers.h"

#include "keeper/declines.h"
#include "keeper/task.h"

/* How long linked sellers have to take a seat before the DHT hears of it. */
#define LINKED_HEAD_START_US (50 * MILLISECOND_US)
#define UNANSWERED_AFTER_US (900 * MILLISECOND_US)
#define REMINDER_MAX_US (5 * MINUTE_US)

enum {
    OFFERS_AT_ONCE_MAX = 32,
    LEFT_OUT_MAX = 256,
    KINDS_PER_TICK = 256,
    DECLINED_STEPS_PER_TICK = 1024,
    BUSY_SELLERS_SEEN_PER_TICK = 256,
    BUSY_SELLERS_TOLD_PER_TICK = 8,
};

struct kind_offers {
    struct offers *all;
    struct kind *kind;
    struct member in_wanting;
    uint64_t announced; /* The kind's `news` when idle sellers were last told. */
    uint32_t rounds;    /* Of announcing, since then. */
    struct timer follow_up;
    int64_t reminded_us;
    GQueue declined; /* Steps whose job's reason to wait may be the kind's declines. */
};

struct kept_step *offers_describe(const struct kind *kind, struct advert *advert) {
    struct kept_step *step = NULL;
    for (uint32_t level = 0; step == NULL && level < kind->mac; level++) {
        if (kind->levels[level].head != NULL)
            step = ((struct kept_task *)kind->levels[level].head->data)->step;
        else if (level == 0 && kind->fresh.members.head != NULL)
            step = kind_next_step(kind);
        else if (level == 0 && kind->ahead.head != NULL)
            step = ((struct seat *)kind->ahead.head->data)->step;
    }
    if (step == NULL && kind->hedges.members.length > 0)
        step = kind_first_hedge(kind)->step;
    *advert = step != NULL ? kept_step_advert(step) : (struct advert){0};
    const struct seat *queued = kind->ahead.head != NULL ? kind->ahead.head->data : NULL;
    advert->only_queued = queued != NULL && !queued->own_inputs && !kind_has_first_seat(kind);
    advert->free_seats = (uint32_t)MIN(MAX(kind->free_seats, step != NULL), UINT32_MAX);
    return step;
}

static void offer_kind(struct session *session, const struct kind *kind) {
    struct message message = {.type = MESSAGE_OFFER};
    const struct kept_step *step = offers_describe(kind, &message.offer.advert);
    message.offer.call = step->call->encoded;
    message.offer.delegation = step->job->row.delegation;
    session_send(session, &message);
    session->last_offer = ++session->offered;
    session_set_idle(session, NULL);
}

static uint32_t grade_of(const struct session *session) {
    return session->bidder != NULL ? bidder_worth(session->bidder) : GRADE_OF_SPEED_1;
}

bool offers_has_news_besides(const struct offers *offers, const struct session *session,
                             const struct kind *kind) {
    GTreeNode *unseen =
        g_tree_upper_bound(offers->jobs->kinds->by_news, GSIZE_TO_POINTER(session->news_seen));
    return unseen != NULL &&
           (g_tree_node_value(unseen) != kind || g_tree_node_next(unseen) != NULL);
}

/* A busy seller remembers only so many kinds. If there are more, it is offered one for each that it
 * asks about. */
void offers_send_news(struct offers *offers, struct session *session, const struct kind *except) {
    GTree *by_news = offers->jobs->kinds->by_news;
    bool has_room = session->in_idle.queue != NULL || g_tree_nnodes(by_news) <= OFFERS_AT_ONCE_MAX;
    uint32_t left = has_room ? OFFERS_AT_ONCE_MAX : 1;
    GTreeNode *unseen = g_tree_upper_bound(by_news, GSIZE_TO_POINTER(session->news_seen));
    for (; unseen != NULL && left > 0; unseen = g_tree_node_next(unseen)) {
        const struct kind *kind = g_tree_node_value(unseen);
        session->news_seen = kind->news;
        if (kind != except && kind_has_seat_for(kind, grade_of(session))) {
            offer_kind(session, kind);
            left--;
        }
    }
}

/* Sellers that all read the news in order would all ask for the same kinds. */
void offers_send_next_in_turn(struct offers *offers, struct session *session) {
    GTree *by_news = offers->jobs->kinds->by_news;
    for (int left = MIN(g_tree_nnodes(by_news), OFFERS_AT_ONCE_MAX); left > 0; left--) {
        GTreeNode *next = g_tree_upper_bound(by_news, GSIZE_TO_POINTER(offers->news_in_turn));
        const struct kind *kind =
            g_tree_node_value(next != NULL ? next : g_tree_node_first(by_news));
        offers->news_in_turn = kind->news;
        if (kind_has_first_seat(kind)) {
            offer_kind(session, kind);
            return;
        }
    }
}

/* How many seats the seller should take once it hears of them. Without this, slower sellers would
 * race it for those. */
static uint64_t seats_expected(const struct kind *kind, const struct session *session) {
    uint64_t tasks = kind->mac_auto ? kind->free_seats / kind->initial_seats : 1;
    return MAX(MIN(session_fits(session, &kind->needs), tasks), 1);
}

/* Returns whether another round may tell more. Some will turn out busy, so each round tells twice
 * as many. The first leaves out those that have too little free now. */
static bool tell_idle_sellers(struct kind_offers *state) {
    struct kind *kind = state->kind;
    struct sessions *sessions = state->all->jobs->sessions;
    uint64_t told = 0, left_out = 0;
    EACH_MEMBER (struct session, session,
                 kind->mac_auto ? &sessions->fastest.members : &sessions->idle) {
        if (told >= kind_seats_on_offer(kind) << MIN(state->rounds, 16) ||
            !kind_has_seat_for(kind, grade_of(session)))
            break;
        if (session->news_seen >= kind->news)
            continue;
        if (state->rounds == 0 && left_out < LEFT_OUT_MAX &&
            !resources_cover(&session->idleness.free, &kind->needs)) {
            left_out++;
            continue;
        }
        if (told < kind->free_seats && state->all->grant_unasked(state->all, session, kind) > 0)
            continue;
        told += seats_expected(kind, session);
        offers_send_news(state->all, session, NULL);
    }
    return told > 0 || (left_out > 0 && kind_seats_on_offer(kind) > 0);
}

/* A busy seller remembers an offer for its next free slot, or yields an extra seat for it. Returns
 * whether more may be left to tell. */
static bool tell_busy_sellers(struct offers *offers, uint64_t news) {
    GQueue *busy = &offers->jobs->bidders->busy;
    uint32_t unseen = MIN(busy->length, BUSY_SELLERS_SEEN_PER_TICK);
    uint32_t told = 0;
    for (; unseen > 0 && told < BUSY_SELLERS_TOLD_PER_TICK; unseen--) {
        const struct bidder *bidder = members_rotate(busy);
        if (bidder->session != NULL && bidder->session->news_seen < news) {
            offers_send_news(offers, bidder->session, NULL);
            told++;
        }
    }
    return told > 0 || busy->length > BUSY_SELLERS_SEEN_PER_TICK;
}

static void follow_up_within(struct kind_offers *state, int64_t delay_us) {
    if (delay_us != NEVER_US)
        timer_start_within(state->all->jobs->context->env, &state->follow_up, delay_us);
}

static void follow_up(void *owner) {
    struct kind_offers *state = owner;
    state->rounds++;
    if (tell_idle_sellers(state))
        follow_up_within(state, LINKED_HEAD_START_US << MIN(state->rounds, 4));
    follow_up_within(state, listings_fill(state->all->listings, state->kind));
}

static struct kind_offers *state_of(struct offers *offers, struct kind *kind) {
    if (kind->offers == NULL) {
        kind->offers = g_new(struct kind_offers, 1);
        *kind->offers = (struct kind_offers){.all = offers,
                                             .kind = kind,
                                             .in_wanting = member_of(kind->offers),
                                             .follow_up = timer_of(follow_up, kind->offers)};
    }
    return kind->offers;
}

void offers_forget_kind(struct kind *kind) {
    g_autofree struct kind_offers *state = g_steal_pointer(&kind->offers);
    if (state == NULL)
        return;
    timer_stop(kind->all->context->env, &state->follow_up);
    member_leave(&state->in_wanting);
}

static int64_t waited_us(const struct kind *kind) {
    return env_now(kind->all->context->env) - kind->answered_us;
}

static bool is_unanswered(const struct kind *kind) {
    return waited_us(kind) >= UNANSWERED_AFTER_US;
}

void offers_review(struct offers *offers, struct kind *kind) {
    struct kind_offers *state = state_of(offers, kind);
    if (kind_has_first_seat(kind) && state->in_wanting.queue == NULL) {
        kind_note_answered(kind);
        member_lead(&state->in_wanting, &offers->wanting);
    }
    /* A tick that finds declines brings the kind here, which must not cause the next one. */
    if (state->in_wanting.queue != NULL &&
        (declines_reason(kind) == NULL || state->announced != kind->news || !is_unanswered(kind)))
        context_tick_within(offers->jobs->context, TICK_US);
    if (state->announced != kind->news) {
        state->announced = kind->news;
        state->rounds = 0;
        if (tell_idle_sellers(state))
            follow_up_within(state, LINKED_HEAD_START_US);
    }
    if (!timer_running(&state->follow_up))
        follow_up_within(state, listings_fill(offers->listings, kind));
}

/* Has the flush bring jobs' reasons up to date with the declines, a part of a backlog at a time. */
static void touch_declined_steps(struct kind_offers *state) {
    struct kind *kind = state->kind;
    bool declined = declines_reason(kind) != NULL;
    GQueue *steps = declined ? &kind->steps : &state->declined;
    for (uint32_t left = MIN(steps->length, DECLINED_STEPS_PER_TICK); left > 0; left--) {
        struct kept_step *step = members_rotate(steps);
        /* A workflow's step stays in its kind when it has nothing to offer. */
        bool waits = declined && (step->job->order == NULL || step->fresh_tasks > 0 ||
                                  step->level_tasks[0] > 0);
        member_join(&step->in_declined, waits ? &state->declined : NULL);
        member_join(&step->in_declined_of_job, waits ? &step->job->declined_steps : NULL);
        kept_step_touch(step);
    }
}

void offers_on_decline(struct kind *kind, const struct public_key *seller,
                       const struct lack *lack) {
    bool had_reason = declines_reason(kind) != NULL;
    declines_add(kind, seller, lack);
    /* Each new reason rewrites the kind's jobs, so all but the first wait for the tick. */
    if (!had_reason && declines_reason(kind) != NULL)
        touch_declined_steps(kind->offers);
    context_tick_within(kind->all->context, TICK_US);
}

static int64_t reminder_gap_us(const struct kind *kind) {
    return MIN(waited_us(kind) / 2, CLAMP(waited_us(kind) / 10, MINUTE_US, REMINDER_MAX_US));
}

/* Returns whether a first seat has gone untaken for long. */
static bool tick_kind(struct kind_offers *state) {
    struct kind *kind = state->kind;
    int64_t now_us = env_now(kind->all->context->env);
    if (!kind_has_first_seat(kind))
        kind_note_answered(kind);
    bool unanswered = is_unanswered(kind);
    /* A backlog that sellers are working through is never unwanted, however slowly it moves: each
     * change here has all its listings stored again, and every watcher woken. */
    if (declines_set_unwanted(kind, unanswered && kind->taken_seats == 0))
        listings_touch(kind);
    touch_declined_steps(state);
    if (!kind_has_first_seat(kind) && state->declined.length == 0)
        member_leave(&state->in_wanting);
    /* A seller that passed these seats over may have reason to take them now. */
    if (unanswered && now_us - state->reminded_us >= reminder_gap_us(kind)) {
        state->reminded_us = now_us;
        kind_has_news(kind);
    }
    return unanswered;
}

/* A kind that has long gone unanswered needs a tick only for its next reminder. */
static int64_t tick_needed_in_us(const struct kind_offers *state) {
    const struct kind *kind = state->kind;
    int64_t now_us = env_now(kind->all->context->env);
    if (kind->steps.length > DECLINED_STEPS_PER_TICK)
        return TICK_US;
    return state->reminded_us + reminder_gap_us(kind) - now_us;
}

void offers_tick(struct offers *offers) {
    struct keeper_context *context = offers->jobs->context;
    uint64_t unanswered_news = 0;
    int64_t next_us = offers->wanting.length > KINDS_PER_TICK ? TICK_US : REMINDER_MAX_US;
    for (uint32_t left = MIN(offers->wanting.length, KINDS_PER_TICK); left > 0; left--) {
        struct kind_offers *state = members_rotate(&offers->wanting);
        bool unanswered = tick_kind(state);
        if (unanswered)
            unanswered_news = MAX(unanswered_news, state->kind->news);
        next_us = MIN(next_us, unanswered ? tick_needed_in_us(state) : TICK_US);
    }
    if (unanswered_news > 0 && context->settings->next_seat &&
        tell_busy_sellers(offers, unanswered_news))
        next_us = TICK_US;
    if (offers->wanting.length > 0)
        context_tick_within(context, next_us);
}
