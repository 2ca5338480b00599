/* What each buyer has had from this seller, and what it owes. */
#include "seller/stall.h"

#include <math.h>

#define SHARE_HALF_LIFE_US (10 * MINUTE_US)

struct debt {
    struct id buyer;
    int64_t credits;
    bool defaulted; /* It has paid with a false receipt. */
};

static uint64_t share_key(const struct public_key *buyer) {
    uint64_t key;
    memcpy(&key, buyer->bytes, sizeof key);
    return key;
}

static double faded(const struct seller *seller, const struct share *share) {
    return share->seconds *
           exp2((double)(share->at_us - env_now(seller->env)) / SHARE_HALF_LIFE_US);
}

/* Only the largest shares matter, so a new buyer takes the place of the smallest. */
void account_add_share(struct seller *seller, const struct public_key *buyer, int64_t run_us) {
    struct share *place = &seller->shares[0];
    for (size_t i = 1; i < SHARES_TRACKED && place->buyer != share_key(buyer); i++) {
        struct share *share = &seller->shares[i];
        if (share->buyer == share_key(buyer) || faded(seller, share) < faded(seller, place))
            place = share;
    }
    double earlier_s = place->buyer == share_key(buyer) ? faded(seller, place) : 0;
    *place = (struct share){share_key(buyer), earlier_s + (double)run_us / SECOND_US,
                            env_now(seller->env)};
}

double account_share_s(const struct seller *seller, const struct public_key *buyer) {
    double seconds = 0;
    for (size_t i = 0; i < SHARES_TRACKED; i++)
        if (seller->shares[i].buyer == share_key(buyer))
            seconds += faded(seller, &seller->shares[i]);
    EACH_MEMBER (const struct held_seat, seat, &seller->running)
        if (public_key_equal(&seat->call->buyer, buyer))
            seconds += 1 + (double)(env_now(seller->env) - seat->since_us) / SECOND_US;
    return seconds;
}

static struct debt *find_debt(const struct seller *seller, const struct id *buyer) {
    return seller->debts != NULL ? g_tree_lookup(seller->debts, buyer) : NULL;
}

static int64_t debt_of(const struct seller *seller, const struct id *buyer) {
    const struct debt *debt = find_debt(seller, buyer);
    return debt != NULL ? debt->credits : 0;
}

static struct debt *open_debt(struct seller *seller, const struct id *buyer) {
    struct debt *debt = find_debt(seller, buyer);
    if (debt != NULL)
        return debt;
    if (seller->debts == NULL)
        seller->debts = g_tree_new_full(id_order, NULL, NULL, g_free);
    debt = g_new(struct debt, 1);
    *debt = (struct debt){.buyer = *buyer};
    g_tree_insert(seller->debts, &debt->buyer, debt);
    return debt;
}

void account_note_default(struct seller *seller, const struct public_key *keeper) {
    struct id id = env_peer_id(seller->env, keeper);
    open_debt(seller, &id)->defaulted = true;
}

bool account_in_default(const struct seller *seller, const struct public_key *keeper) {
    if (seller->debts == NULL)
        return false;
    struct id id = env_peer_id(seller->env, keeper);
    const struct debt *debt = find_debt(seller, &id);
    return debt != NULL && debt->defaulted;
}

void seller_set_debt(struct seller *seller, const struct id *buyer, int64_t credits) {
    bool fell = credits < debt_of(seller, buyer);
    if (seller->settings->debt_max > 0)
        open_debt(seller, buyer)->credits = credits;
    if (fell)
        seller_on_settings_changed(seller);
}

void account_add_debt(struct seller *seller, const struct public_key *buyer, uint32_t credits) {
    if (seller->settings->debt_max == 0 || public_key_equal(buyer, &seller->env->key))
        return;
    struct id id = env_peer_id(seller->env, buyer);
    open_debt(seller, &id)->credits += credits;
}

static int64_t credits_at_stake(const struct seller *seller, const struct public_key *buyer) {
    int64_t credits = 0;
    EACH_MEMBER (const struct patron, patron, &seller->patrons) {
        for (GTreeNode *node = g_tree_node_first(patron->seats); node != NULL;
             node = g_tree_node_next(node)) {
            const struct held_seat *seat = g_tree_node_value(node);
            credits += public_key_equal(&seat->call->buyer, buyer) ? seat->call->terms.reward : 0;
        }
        EACH_MEMBER (const struct lead, lead, &patron->asking)
            if (public_key_equal(&lead->call->buyer, buyer))
                credits += (int64_t)lead->call->terms.reward *
                           (lead->want.now + lead->want.ahead - lead->granted);
    }
    return credits;
}

uint32_t account_credit_left(const struct seller *seller, const struct call *call, bool with_held) {
    if (seller->settings->debt_max == 0 || call->terms.reward == 0)
        return UINT32_MAX;
    struct id id = env_peer_id(seller->env, &call->buyer);
    int64_t left = (int64_t)MIN(seller->settings->debt_max, INT64_MAX / 2) - debt_of(seller, &id) -
                   (with_held ? credits_at_stake(seller, &call->buyer) : 0);
    return (uint32_t)CLAMP(left / call->terms.reward, 0, UINT32_MAX);
}
