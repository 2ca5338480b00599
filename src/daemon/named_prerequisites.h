/* A new job's prerequisites: finding those that its user has named, and where they are kept. */
#pragma once

#include "net/profile.h"
#include "store/journal.h"

struct named_prerequisites {
    GArray *list;                 /* Of struct prerequisite. */
    unsigned keeper_count;        /* Of those that have yet to succeed; 2 stands for any more. */
    struct contact keeper;        /* The first of those keepers... */
    struct id first, second;      /* ...a job of its, and a job of another. */
    struct standby_list standbys; /* Those that all its jobs have left. */
};

/* `after` and `from` hold ids, their starts or "last", and end with NULL. A job of `after` that has
 * already succeeded is left out. The caller frees `list`, also after an error. */
bool prerequisites_find(struct journal *journal, const struct public_key *buyer, char *const *after,
                        char *const *from, struct named_prerequisites *found, GError **error);
