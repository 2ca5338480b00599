/* What each buyer owes this seller, and which keepers have paid with a false receipt. Credits are
 * tracked only if the settings have a `debt_max`. */
#pragma once

#include "seller/context.h"

struct debts {
    const struct seller_context *context;
    GTree *by_peer; /* NULL until there is an entry. */
};

void debts_clear(struct debts *debts);

/* Returns whether the debt has fallen. */
bool debts_set(struct debts *debts, const struct id *buyer, int64_t credits);
void debts_add(struct debts *debts, const struct public_key *buyer, uint32_t credits);

/* Whether `debt_max` limits the seats taken on this call. */
static inline bool debts_limit(const struct debts *debts, const struct call *call) {
    return debts->context->settings->debt_max > 0 && call->terms.reward > 0;
}

/* How many more of the call's rewards its buyer may come to owe, after `pending_credits` more. */
uint32_t debts_rewards_left(const struct debts *debts, const struct call *call,
                            int64_t pending_credits);

/* A keeper that pays with a false receipt is not served again until the seller restarts. */
void debts_note_default(struct debts *debts, const struct public_key *keeper);
bool debts_has_defaulted(const struct debts *debts, const struct public_key *keeper);
