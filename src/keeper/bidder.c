#include "keeper/bidder.h"

#include <assert.h>

/* A seller whose link has closed is probably dead; if not, it is back within moments. */
#define RECONNECT_GRACE_US (2 * SECOND_US)
#define UNRELIABLE_PENALTY_US (2 * SECOND_US)
#define LIAR_PENALTY_US (30 * SECOND_US)
#define LATELY_US (10 * MINUTE_US)
#define RETURN_FORGOTTEN_US (50 * MILLISECOND_US)
#define PACE_KEPT 0.97 /* The weight that earlier runs keep at each new one. */

enum { SEATS_ON_TRUST = 8, BIDDERS_REMEMBERED_MAX = 1 << 16 };

void bidders_init(struct bidders *bidders, struct keeper_context *context) {
    *bidders = (struct bidders){.context = context,
                                .by_key = g_tree_new_full(id_order, NULL, NULL, g_free)};
}

void bidders_clear(struct bidders *bidders) {
    g_tree_unref(bidders->by_key);
}

static int64_t now_us(const struct bidder *bidder) {
    return env_now(bidder->all->context->env);
}

struct bidder *bidder_find(const struct bidders *bidders, const struct public_key *key) {
    return g_tree_lookup(bidders->by_key, key);
}

struct bidder *bidder_get(struct bidders *bidders, const struct public_key *key) {
    struct bidder *bidder = bidder_find(bidders, key);
    if (bidder != NULL)
        return bidder;
    bidder = g_new(struct bidder, 1);
    *bidder = (struct bidder){
        .all = bidders,
        .reputation.seller = *key,
        .id = env_peer_id(bidders->context->env, key),
        .claimed_grade = GRADE_OF_SPEED_1,
        .grade = GRADE_OF_SPEED_1,
        .in_busy = member_of(bidder),
        .in_watched = member_of(bidder),
        .in_unsaved = member_of(bidder),
        .in_heard = member_of(bidder),
    };
    g_tree_insert(bidders->by_key, &bidder->reputation.seller, bidder);
    return bidder;
}

struct session *bidders_session_of(const struct bidders *bidders, const struct public_key *key) {
    const struct bidder *bidder = bidder_find(bidders, key);
    const struct session *session = bidder != NULL ? bidder->session : NULL;
    return session != NULL ? session_find(session->all, session->link) : NULL;
}

void bidders_restore(struct bidders *bidders, const struct reputation_row *reputation) {
    bidder_get(bidders, &reputation->seller)->reputation = *reputation;
}

static void forget_if_unneeded(struct bidders *bidders, struct bidder *bidder) {
    const struct reputation_row *reputation = &bidder->reputation;
    bool known = reputation->won || reputation->lost || reputation->wrong ||
                 reputation->abandoned || bidder_count_returns(bidder, 0) > 0;
    if (bidder->session != NULL || bidder->seats.length > 0 || bidder->in_unsaved.queue != NULL ||
        (known && g_tree_nnodes(bidders->by_key) <= BIDDERS_REMEMBERED_MAX))
        return;
    member_leave(&bidder->in_heard);
    g_tree_remove(bidders->by_key, &reputation->seller);
}

void bidders_save(struct bidders *bidders) {
    EACH_MEMBER (struct bidder, bidder, &bidders->unsaved) {
        outbox_save(bidders->context->outbox,
                    &(struct row){.kind = ROW_REPUTATION, .reputation = bidder->reputation});
        member_leave(&bidder->in_unsaved);
        forget_if_unneeded(bidders, bidder);
    }
}

void bidder_set_watched(struct bidder *bidder, bool watched) {
    watched = watched && bidder->seats.length > 0;
    member_join(&bidder->in_watched, watched ? &bidder->all->watched : NULL);
    if (watched)
        context_tick_within(bidder->all->context, TICK_US);
}

void bidder_grant_grace(struct bidder *bidder, int64_t grace_us) {
    bidder->grace_ends_us = now_us(bidder) + grace_us;
    bidder_set_watched(bidder, true);
}

void bidders_attach(struct bidders *bidders, struct session *session) {
    struct bidder *bidder = bidder_get(bidders, &session->key);
    if (bidder->session != NULL)
        bidder->session->bidder = NULL;
    session_hang_up(bidder->session);
    bidder->session = session;
    session->bidder = bidder;
    bidder_grant_grace(bidder, RECONNECT_GRACE_US);
}

void bidders_detach(struct bidders *bidders, struct session *closed) {
    struct bidder *bidder = g_steal_pointer(&closed->bidder);
    if (bidder == NULL)
        return;
    assert(bidder->session == closed);
    bidder->session = NULL;
    bidder_grant_grace(bidder, RECONNECT_GRACE_US);
    forget_if_unneeded(bidders, bidder);
}

/* A lease ends a little early, so that its tasks run elsewhere within the time that was set. */
void bidder_renew_lease(struct bidder *bidder) {
    bidder->lease_ends_us = now_us(bidder) + bidder->all->context->settings->lease_us * 9 / 10;
    member_join(&bidder->in_heard, &bidder->all->heard);
}

/* Capped, since a lease that was renewed after the keeper came back needs no extension. */
void bidder_extend_lease(struct bidder *bidder, int64_t away_us) {
    int64_t latest_us = now_us(bidder) + bidder->all->context->settings->lease_us;
    bidder->lease_ends_us = MIN(bidder->lease_ends_us + away_us, latest_us);
    bidder->grace_ends_us = MIN(bidder->grace_ends_us + away_us, latest_us);
}

void bidder_add_seat(struct bidder *bidder, struct member *seat) {
    member_join(seat, &bidder->seats);
    member_join(&bidder->in_busy, &bidder->all->busy);
    bidder_set_watched(bidder, true);
}

void bidder_remove_seat(struct bidder *bidder, struct member *seat) {
    assert(seat->queue == &bidder->seats);
    member_leave(seat);
    if (bidder->seats.length > 0)
        return;
    member_leave(&bidder->in_busy);
    member_leave(&bidder->in_watched);
}

uint32_t bidder_count_returns(struct bidder *bidder, uint32_t more) {
    int64_t forgotten = (now_us(bidder) - bidder->returns_at_us) / RETURN_FORGOTTEN_US;
    bidder->returns_at_us += forgotten * RETURN_FORGOTTEN_US;
    bidder->returns = (uint32_t)MAX(bidder->returns - forgotten, 0) + more;
    return bidder->returns;
}

/* A claim is corrected only by as much as chance cannot explain: beyond two standard errors. It
 * takes four to begin, as the test is repeated after every run, and a seller that is wrongly marked
 * down gets few runs to clear itself. */
static void review_grade(struct bidder *bidder) {
    double weight = bidder->pace_weight, pace = weight > 0 ? bidder->pace_sum / weight : 0;
    double errors = fabs(pace) * sqrt(weight);
    double sure = errors > 4 ? fabs(pace) * (1 - 2 / errors) : 0;
    bidder->grade =
        sure > 0 ? speed_grade(grade_speed(bidder->claimed_grade) * exp(copysign(sure, pace)))
                 : bidder->claimed_grade;
    struct bidders *all = bidder->all;
    if (bidder->grade >= all->fastest_grade || now_us(bidder) - all->fastest_us > HOUR_US) {
        all->fastest_grade = bidder->grade;
        all->fastest_us = now_us(bidder);
    }
}

/* A seller cannot shed a correction by raising its claim. */
void bidder_claim_grade(struct bidder *bidder, uint32_t grade) {
    grade = MAX(grade, GRADE_MIN);
    if (grade > bidder->claimed_grade)
        bidder->pace_sum -=
            bidder->pace_weight * log(grade_speed(grade) / grade_speed(bidder->claimed_grade));
    bidder->claimed_grade = grade;
    review_grade(bidder);
}

uint32_t bidder_worth(const struct bidder *bidder) {
    double kept = (double)bidder->reputation.won + bidder->reputation.lost + SEATS_ON_TRUST;
    if (bidder->reputation.abandoned == 0)
        return bidder->grade;
    return speed_grade(grade_speed(bidder->grade) * kept / (kept + bidder->reputation.abandoned));
}

void bidder_note_pace(struct bidder *bidder, double pace, double variance) {
    pace += log(grade_speed(bidder->grade) / grade_speed(bidder->claimed_grade));
    bidder->pace_sum = PACE_KEPT * bidder->pace_sum + pace / variance;
    bidder->pace_weight = PACE_KEPT * bidder->pace_weight + 1 / variance;
    review_grade(bidder);
}

void bidders_note(struct bidders *bidders, const struct public_key *key, enum fate fate) {
    struct bidder *bidder = bidder_get(bidders, key);
    bidder->reputation.won += fate == FATE_WON;
    bidder->reputation.lost += fate == FATE_LOST;
    bidder->reputation.wrong += fate == FATE_WRONG;
    bidder->reputation.abandoned += fate == FATE_LAPSED;
    member_join(&bidder->in_unsaved, &bidders->unsaved);
    context_tick_within(bidders->context, TICK_US);
}

/* Honest sellers are sometimes outvoted and sometimes switched off, so faults are weighed against
 * wins. Losing a race says nothing either way. */
int64_t bidder_penalty_us(const struct bidder *bidder) {
    const struct reputation_row *reputation = &bidder->reputation;
    if (2 * (uint64_t)reputation->wrong > reputation->won)
        return LIAR_PENALTY_US;
    if (reputation->abandoned > (uint64_t)reputation->won + 2)
        return UNRELIABLE_PENALTY_US;
    return 0;
}

bool bidders_distrust(const struct bidders *bidders, const struct public_key *key) {
    const struct bidder *bidder = bidder_find(bidders, key);
    return bidder != NULL && bidder_penalty_us(bidder) == LIAR_PENALTY_US;
}

bool bidders_believe(const struct bidders *bidders, const struct public_key *key) {
    const struct bidder *bidder = bidder_find(bidders, key);
    return public_key_equal(key, &bidders->context->env->key) ||
           (bidder != NULL && bidder->reputation.won > 0 && !bidders_distrust(bidders, key));
}

bool bidders_include_trusted(struct bidders *bidders) {
    EACH_MEMBER (struct bidder, bidder, &bidders->heard) {
        if (now_us(bidder) < bidder->lease_ends_us + LATELY_US && bidder_penalty_us(bidder) == 0)
            return true;
        member_leave(&bidder->in_heard);
    }
    return false;
}
