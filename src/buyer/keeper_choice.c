#include "buyer/keeper_choice.h"

static bool stays_with_buyer(const struct keeper_needs *needs) {
    return needs->validated || (needs->buyer_reachable &&
                                (needs->buyer_keeps || needs->attended || needs->only_listed));
}

/* A keeper sees the job's data and pays in the buyer's name, so it takes a reason to trust it. A
 * listed seller is the best one: it may see the data anyway. */
static int trust_in(const struct keeper_candidate *candidate) {
    return candidate->banned ? 0 : 2 * candidate->listed + candidate->in_invitation;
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
