/* Gets a seat's list of made inputs, or its checkpoint's, from the job's keeper, which may be this
 * peer. */
#pragma once

#include "files/transfer/seat_lists.h"

struct files;

/* `list` is NULL with an error. It lasts, as do the blobs that a keeper here has made for it, until
 * the fetch is freed, which the callback may do. */
typedef void list_fetched(void *owner, GBytes *list, const GError *error);

/* `request->link` leads to the keeper. */
struct list_fetch *list_fetch_start(struct files *files, const struct seat_request *request,
                                    list_fetched *done, void *owner);
/* Also cancels, with no callback. Accepts NULL. */
void list_fetch_free(struct list_fetch *fetch);
