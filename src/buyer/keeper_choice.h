/* Which peer keeps a job whose buyer has named none, and when to give up on a keeper. */
#pragma once

#include "base/id.h"

struct keeper_candidate {
    /* What it says of itself, which any member can make up. */
    uint64_t room_bytes;
    bool willing; /* It is up and reachable, and keeps jobs for others. */
    /* What the buyer knows. */
    bool in_invitation;
    bool stands_by; /* For a keeper that the buyer trusts. */
    bool listed;    /* Among the only sellers that may run the job. */
    bool banned;
    struct contact contact;
};

struct keeper_needs {
    uint64_t package_bytes;
    bool validated;   /* The job has a validator, which only its buyer may run. */
    bool only_listed; /* The job is only for some sellers. */
    bool attended;    /* The user waits for the result, as in `souk run`. */
    bool buyer_reachable, buyer_keeps;
};

/* NULL if the buyer is to keep the job itself. */
const struct keeper_candidate *keeper_choose(const struct keeper_needs *needs,
                                             const struct keeper_candidate *candidates,
                                             size_t count);

/* A job that its keeper has yet to take, while the user waits for the submission. */
struct hand_over_attempt {
    bool named; /* By the user, so no other keeper will do. */
    bool buyer_reachable;
    bool refused;
    bool link_broke;     /* Just now. */
    int64_t unlinked_us; /* For how long there has been no link to the keeper. */
};

enum hand_over_step { HAND_OVER_WAIT, HAND_OVER_KEEP_HERE, HAND_OVER_WITHDRAW };
enum hand_over_step keeper_review_hand_over(const struct hand_over_attempt *attempt);
