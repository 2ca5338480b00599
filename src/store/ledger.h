/* Receipts, payments made outside the market, and the balances that follow from both. */
#pragma once

#include "store/store.h"

/* In credits, as this peer sees them. */
struct ledger_balance {
    int64_t earned, spent, settled;
};

/* What the other side owes this peer; negative if this peer owes. */
static inline int64_t balance_owed(struct ledger_balance balance) {
    return balance.earned - balance.spent - balance.settled;
}

struct ledger_balance store_balance(struct store *store, const struct id *peer);
/* Summed over all peers. */
struct ledger_balance store_total_balance(struct store *store);

typedef void balance_visitor(void *owner, const struct id *peer, struct ledger_balance balance);
/* Those with the most trade come first. Returns their sum. */
struct ledger_balance store_visit_balances(struct store *store, balance_visitor *visit,
                                           void *owner);

typedef void receipt_visitor(void *owner, int64_t number, struct bytes receipt);
/* Up to `limit` receipts with a number below `before`, newest first. One that the peer `self` both
 * paid and earned comes once. */
void store_visit_receipts(struct store *store, const struct id *self, int64_t before, int64_t limit,
                          receipt_visitor *visit, void *owner);

/* Records `credits` that `peer` paid this one outside the market, or if negative was paid by it. */
void store_add_settlement(struct store *store, const struct id *peer, int64_t credits);
/* The credits of all this buyer's receipts for the job, whichever keeper signed them. */
int64_t store_spent_on_job(struct store *store, const struct id *job);
