#include "seller/debts.h"

struct debt {
    struct id peer;
    int64_t credits;
    bool defaulted;
};

static struct debt *find(const struct debts *debts, const struct id *peer) {
    return debts->by_peer != NULL ? g_tree_lookup(debts->by_peer, peer) : NULL;
}

static struct debt *find_or_add(struct debts *debts, const struct id *peer) {
    struct debt *debt = find(debts, peer);
    if (debt != NULL)
        return debt;
    if (debts->by_peer == NULL)
        debts->by_peer = g_tree_new_full(id_order, NULL, NULL, g_free);
    debt = g_new(struct debt, 1);
    *debt = (struct debt){.peer = *peer};
    g_tree_insert(debts->by_peer, &debt->peer, debt);
    return debt;
}

static int64_t credits_owed(const struct debts *debts, const struct id *buyer) {
    const struct debt *debt = find(debts, buyer);
    return debt != NULL ? debt->credits : 0;
}

void debts_clear(struct debts *debts) {
    g_clear_pointer(&debts->by_peer, g_tree_unref);
}

bool debts_set(struct debts *debts, const struct id *buyer, int64_t credits) {
    bool fell = credits < credits_owed(debts, buyer);
    if (debts->context->settings->debt_max > 0)
        find_or_add(debts, buyer)->credits = credits;
    return fell;
}

void debts_add(struct debts *debts, const struct public_key *buyer, uint32_t credits) {
    const struct seller_context *context = debts->context;
    if (context->settings->debt_max == 0 || public_key_equal(buyer, &context->env->key))
        return;
    struct id id = env_peer_id(context->env, buyer);
    find_or_add(debts, &id)->credits += credits;
}

uint32_t debts_rewards_left(const struct debts *debts, const struct call *call,
                            int64_t pending_credits) {
    if (!debts_limit(debts, call))
        return UINT32_MAX;
    const struct seller_context *context = debts->context;
    struct id id = env_peer_id(context->env, &call->buyer);
    int64_t left = (int64_t)MIN(context->settings->debt_max, INT64_MAX / 2) -
                   credits_owed(debts, &id) - pending_credits;
    return (uint32_t)CLAMP(left / call->terms.reward, 0, UINT32_MAX);
}

void debts_note_default(struct debts *debts, const struct public_key *keeper) {
    struct id id = env_peer_id(debts->context->env, keeper);
    find_or_add(debts, &id)->defaulted = true;
}

bool debts_has_defaulted(const struct debts *debts, const struct public_key *keeper) {
    if (debts->by_peer == NULL)
        return false;
    struct id id = env_peer_id(debts->context->env, keeper);
    const struct debt *debt = find(debts, &id);
    return debt != NULL && debt->defaulted;
}
