/* A keeper builds one seat's list of made inputs from the stored results of its producers. A short
 * list is built on the loop, in memory. A long one is built a page of producers at a time, on other
 * threads, and is then a blob in new/ that lasts as long as the build.
 *
 * The list of a seat's checkpoint is that checkpoint's manifest. */
#pragma once

#include "files/transfer/package_cache.h"

struct list_builder *list_builder_new(const struct files_environment *env, struct blobs *blobs,
                                      struct cache *cache, struct package_cache *packages);
/* Every build must have been freed. */
void list_builder_free(struct list_builder *builder);

enum list_kind {
    LIST_MADE,
    LIST_MADE_OUTPUTS, /* Leaves out the temporaries. */
    LIST_CHECKPOINT,
};

struct list_order {
    struct id job, package;
    struct public_key buyer;
    uint32_t task;
    enum list_kind kind;
};

/* `done` is called once, later. */
struct list_build *list_build_start(struct list_builder *builder, const struct list_order *order,
                                    void (*done)(void *owner), void *owner);
/* The same for LIST_CHECKPOINT. It takes `manifest`, which is NULL if that is no longer kept. */
struct list_build *list_build_start_checkpoint(struct list_builder *builder,
                                               const struct list_order *order, GBytes *manifest,
                                               void (*done)(void *owner), void *owner);
/* Makes it end soon, with a failure. */
void list_build_stop(struct list_build *build);

/* The rest is for after `done`. */

void list_build_free(struct list_build *build);
/* The payload of the reply to a FRAME_LIST: the list, or why there is none. */
struct bytes list_build_reply(const struct list_build *build);
bool list_build_has_blobs(const struct list_build *build);
/* Whether that is the list's own blob, or one that it names. */
bool list_build_names_blob(const struct list_build *build, const struct id *blob);

/* For the seller. `list` borrows from `reply`. FILES_ERROR_LOST means that the keeper lacks the
 * result of a producer. */
bool list_reply_read(struct bytes reply, struct data_ref *list, GError **error);
