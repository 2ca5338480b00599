/* A keeper's lists of made inputs and of checkpoints, for each seat that has asked. A list that
 * names blobs is remembered until its seat ends, because it is that seat's right to read them. */
#pragma once

#include "files/transfer/list_build.h"

struct seat_lists *seat_lists_new(const struct files_environment *env, struct blobs *blobs,
                                  struct cache *cache, struct package_cache *packages);
/* No list may be held or still being built. */
void seat_lists_free(struct seat_lists *lists);

struct seat_request {
    link_id link; /* To the seller. */
    uint32_t run;
    struct list_order order;
};

/* Embedded in its owner. Zeroed, it holds nothing. */
struct list_hold {
    struct granted_list *list;
    void (*ready)(void *owner);
    void *owner;
    struct deferred_call report;
};

/* Builds the seat's list unless it has one. `ready` is called later, and may clear the hold. The
 * caller has made sure that the link has the seat. */
void list_hold(struct list_hold *hold, struct seat_lists *lists, const struct seat_request *request,
               void (*ready)(void *owner), void *owner);
/* As list_build_reply, and empty until the list is built. */
struct bytes list_hold_reply(const struct list_hold *hold);
/* Also cancels, with no callback. */
void list_hold_clear(struct list_hold *hold);

/* Whether the seller on `link` has a seat of the job whose list names the blob. */
bool seat_lists_allow(const struct seat_lists *lists, link_id link, const struct id *job,
                      const struct id *blob);
