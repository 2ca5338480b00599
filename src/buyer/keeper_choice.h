/* Which peer keeps a job whose buyer has named none. */
#pragma once

#include "base/id.h"

struct keeper_candidate {
    struct contact contact;
    /* What it says of itself, which any member can make up. */
    bool willing; /* It is up and reachable, and keeps jobs for others. */
    uint64_t room_bytes;
    /* What the buyer knows. */
    bool in_invitation;
    bool listed; /* Among the only sellers that may run the job. */
    bool banned;
};

struct keeper_needs {
    uint64_t package_bytes;
    bool validated;   /* The job has a validator, which only its buyer may run. */
    bool only_listed; /* The job is only for some sellers. */
    bool attended;    /* The user stays for the result. */
    bool buyer_reachable, buyer_keeps;
};

/* NULL if the buyer is to keep the job itself. */
const struct keeper_candidate *keeper_choose(const struct keeper_needs *needs,
                                             const struct keeper_candidate *candidates,
                                             size_t count);
