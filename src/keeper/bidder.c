#include "keeper/bidder.h"

#include "keeper/lease.h"

/* A seller whose link has closed is probably dead; if not, it is back within moments. */
#define RECONNECT_GRACE_US (2 * SECOND_US)
#define UNRELIABLE_HANDICAP_US (2 * SECOND_US)
#define LIAR_HANDICAP_US (30 * SECOND_US)
#define LATELY_US (10 * MINUTE_US)
#define RETURN_FORGOTTEN_US (50 * MILLISECOND_US)

enum { BIDDERS_REMEMBERED_MAX = 1 << 16 };

struct bidder *bidder_get(struct keeper *keeper, const struct public_key *key) {
    struct bidder *bidder = g_tree_lookup(keeper->bidders, key);
    if (bidder != NULL)
        return bidder;
    bidder = g_new(struct bidder, 1);
    *bidder = (struct bidder){
        .reputation.seller = *key,
        .in_busy = member_of(bidder),
        .in_watched = member_of(bidder),
        .in_unsaved = member_of(bidder),
        .in_heard = member_of(bidder),
    };
    bidder->id = env_peer_id(keeper->env, key);
    g_tree_insert(keeper->bidders, &bidder->reputation.seller, bidder);
    return bidder;
}

static void forget_if_spare(struct keeper *keeper, struct bidder *bidder) {
    const struct reputation_row *reputation = &bidder->reputation;
    bool known = reputation->won || reputation->lost || reputation->wrong ||
                 reputation->abandoned || bidder_returns(keeper, bidder, 0) > 0;
    if (bidder->session != NULL || bidder->seats.length > 0 || bidder->in_unsaved.queue != NULL ||
        (known && g_tree_nnodes(keeper->bidders) <= BIDDERS_REMEMBERED_MAX))
        return;
    member_leave(&bidder->in_heard);
    g_tree_remove(keeper->bidders, &reputation->seller);
}

static void doubt_seats(struct keeper *keeper, struct bidder *bidder) {
    bidder->grace_ends_us = env_now(keeper->env) + RECONNECT_GRACE_US;
    leases_watch(keeper, bidder);
    EACH_MEMBER (struct seat, seat, &bidder->seats)
        seat->confirmed = false;
}

void bidder_attach(struct keeper *keeper, struct session *session) {
    struct bidder *bidder = bidder_get(keeper, &session->key);
    struct session *former = bidder->session;
    bidder->session = session;
    session->bidder = bidder;
    doubt_seats(keeper, bidder);
    if (former != NULL) {
        former->bidder = NULL;
        keeper_hang_up(keeper, former->link);
    }
}

void bidder_detach(struct keeper *keeper, struct session *session) {
    member_leave(&session->in_hungry);
    struct bidder *bidder = session->bidder;
    if (bidder == NULL)
        return;
    bidder->session = NULL;
    doubt_seats(keeper, bidder);
    forget_if_spare(keeper, bidder);
}

void bidder_note(struct keeper *keeper, const struct public_key *key, enum fate fate) {
    struct bidder *bidder = bidder_get(keeper, key);
    bidder->reputation.won += fate == FATE_WON;
    bidder->reputation.lost += fate == FATE_LOST;
    bidder->reputation.wrong += fate == FATE_WRONG;
    bidder->reputation.abandoned += fate == FATE_LAPSED;
    member_join(&bidder->in_unsaved, &keeper->unsaved);
    keeper_tick_within(keeper, TICK_US);
}

void bidders_save(struct keeper *keeper) {
    EACH_MEMBER (struct bidder, bidder, &keeper->unsaved) {
        outbox_save(keeper->outbox,
                    &(struct row){.kind = ROW_REPUTATION, .reputation = bidder->reputation});
        member_leave(&bidder->in_unsaved);
        forget_if_spare(keeper, bidder);
    }
}

/* Honest sellers are sometimes outvoted and sometimes switched off, so faults are weighed against
 * wins. Losing a race says nothing either way. */
int64_t bidder_handicap_us(const struct bidder *bidder) {
    const struct reputation_row *reputation = &bidder->reputation;
    if (2 * (uint64_t)reputation->wrong > reputation->won)
        return LIAR_HANDICAP_US;
    if (reputation->abandoned > (uint64_t)reputation->won + 2)
        return UNRELIABLE_HANDICAP_US;
    return 0;
}

bool bidder_distrusted(const struct keeper *keeper, const struct public_key *key) {
    const struct bidder *bidder = g_tree_lookup(keeper->bidders, key);
    return bidder != NULL && bidder_handicap_us(bidder) == LIAR_HANDICAP_US;
}

bool bidder_is_credible(const struct keeper *keeper, const struct public_key *key) {
    const struct bidder *bidder = g_tree_lookup(keeper->bidders, key);
    return public_key_equal(key, &keeper->env->key) ||
           (bidder != NULL && bidder->reputation.won > 0 && !bidder_distrusted(keeper, key));
}

bool bidders_include_trusted(struct keeper *keeper) {
    EACH_MEMBER (struct bidder, bidder, &keeper->heard) {
        if (env_now(keeper->env) < bidder->lease_ends_us + LATELY_US &&
            bidder_handicap_us(bidder) == 0)
            return true;
        member_leave(&bidder->in_heard);
    }
    return false;
}

uint32_t bidder_returns(struct keeper *keeper, struct bidder *bidder, uint32_t more) {
    int64_t forgotten = (env_now(keeper->env) - bidder->returns_at_us) / RETURN_FORGOTTEN_US;
    bidder->returns_at_us += forgotten * RETURN_FORGOTTEN_US;
    bidder->returns = (uint32_t)MAX(bidder->returns - forgotten, 0) + more;
    return bidder->returns;
}
