/* Whether the seller would take a call at all, by its machine and its owner's settings. */
#pragma once

#include "seller/debts.h"

/* Whether it sells anything at the moment. */
bool admission_is_open(const struct seller_context *context);
/* If the seller would not take the call, sets `lack` to the reason. */
bool admission_accepts(const struct seller_context *context, const struct debts *debts,
                       const struct public_key *keeper, const struct call *call,
                       const struct advert *advert, struct lack *lack);
