/* The sellers that a keeper has dealt with: their links, and their first-hand reputation. */
#pragma once

#include "keeper/kept.h"

/* Makes one if need be. */
struct bidder *bidder_get(struct keeper *keeper, const struct public_key *key);
/* Either leaves the seller's seats in doubt until it speaks of them. Attaching hangs up its former
 * link, and detaching may free the bidder. */
void bidder_attach(struct keeper *keeper, struct session *session);
void bidder_detach(struct keeper *keeper, struct session *session);
/* Adds one to the reputation's count for FATE_WON, FATE_LOST, FATE_WRONG or FATE_LAPSED. */
void bidder_note(struct keeper *keeper, const struct public_key *key, enum fate fate);
void bidders_save(struct keeper *keeper);
bool bidder_distrusted(const struct keeper *keeper, const struct public_key *key);
/* Whether it is this peer's own seller, or has won here and is not distrusted. */
bool bidder_is_credible(const struct keeper *keeper, const struct public_key *key);
/* Whether a seller with a good name has been heard from lately. */
bool bidders_include_trusted(struct keeper *keeper);
/* How long a seat must go untaken before this seller may have it, if a better one is about. */
int64_t bidder_handicap_us(const struct bidder *bidder);
/* How many seats it has given back lately, after `more`. */
uint32_t bidder_returns(struct keeper *keeper, struct bidder *bidder, uint32_t more);
