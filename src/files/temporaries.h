/* The temporaries that this peer holds: as a seller, those of its claims, in held/; and as a
 * keeper, copies in the cache, for sellers that cannot reach their holder. */
#pragma once

#include "files/transfer/retrieval.h"

struct files;

struct temporaries *temporaries_new(struct files *files);
void temporaries_free(struct temporaries *temporaries);

/* As files_note_claim. */
void temporaries_note_claim(struct temporaries *temporaries, const struct claim_row *claim);
/* For a result that this seller has just made. Its temporaries are offered to the job's tracker,
 * and are deleted unless a claim takes them up before their run's files are freed. */
void temporaries_offer(struct temporaries *temporaries, const struct file_origin *origin,
                       const struct result *result);
/* The same for all that it holds for that keeper, whose tracker has forgotten them. */
void temporaries_offer_again(const struct temporaries *temporaries, link_id link,
                             const struct public_key *keeper);

struct copy_name {
    struct id job;
    uint64_t made;
};

/* Takes over a retrieval that has succeeded, and so its files and quota, until the job has ended.
 */
void temporaries_keep_copy(struct temporaries *temporaries, const struct copy_name *name,
                           struct retrieval *retrieval);
bool temporaries_has_copy(const struct temporaries *temporaries, const struct copy_name *name);
