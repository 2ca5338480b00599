#include "buyer/keeper_choice.h"

#include "base/env.h"

/* How long to wait for an unreachable keeper: briefly if the buyer can keep the job itself. */
#define SHORT_PATIENCE_US (3 * SECOND_US)
#define LONG_PATIENCE_US (20 * SECOND_US)

static bool stays_with_buyer(const struct keeper_needs *needs) {
    return needs->validated || (needs->buyer_reachable &&
                                (needs->buyer_keeps || needs->attended || needs->only_listed));
}

/* A keeper sees the job's data and pays in the buyer's name, so the buyer needs a reason to trust
 * it. A listed seller ranks highest, since it may see the data anyway. A standby ranks
 * lowest, so it keeps new jobs only while its keeper cannot. */
static int trust_in(const struct keeper_candidate *candidate) {
    return candidate->banned
               ? 0
               : 4 * candidate->listed + 2 * candidate->in_invitation + candidate->stands_by;
}

const struct keeper_candidate *keeper_choose(const struct keeper_needs *needs,
                                             const struct keeper_candidate *candidates,
                                             size_t count) {
    const struct keeper_candidate *best = NULL;
    for (size_t i = 0; i < count && !stays_with_buyer(needs); i++) {
        const struct keeper_candidate *candidate = &candidates[i];
        if (candidate->willing && candidate->room_bytes >= needs->package_bytes &&
            trust_in(candidate) > (best != NULL ? trust_in(best) : 0))
            best = candidate;
    }
    return best;
}

enum hand_over_step keeper_review_hand_over(const struct hand_over_attempt *attempt) {
    if (attempt->named || !attempt->buyer_reachable)
        return attempt->refused || attempt->unlinked_us > LONG_PATIENCE_US ? HAND_OVER_WITHDRAW
                                                                           : HAND_OVER_WAIT;
    return attempt->refused || attempt->link_broke || attempt->unlinked_us > SHORT_PATIENCE_US
               ? HAND_OVER_KEEP_HERE
               : HAND_OVER_WAIT;
}
