/* Shares the keeper's quota and the disk among other buyers, and tells when they run short. */
#pragma once

#include "files/store/cache.h"

struct room *room_new(const struct files_environment *env, const struct blobs *blobs,
                      const struct cache *cache);
void room_free(struct room *room);

/* Sets room aside for a file of another buyer, until room_release. A file that is `on_disk`
 * already needs only quota. One that `gives_way` leaves a third of the quota free, for results. */
bool room_promise(struct room *room, const struct public_key *buyer, uint64_t size, bool on_disk,
                  bool gives_way, GError **error);
void room_release(struct room *room, const struct public_key *buyer, uint64_t size);

/* Other buyers' additions to open jobs, which are rows and no files. */
struct quota *room_additions(const struct room *room);

/* As files_keep_room, files_room_is_short and files_watch_room. */
uint64_t room_for_new_buyer(const struct room *room);
bool room_is_short(const struct room *room);
void room_watch(struct room *room, void (*on_short)(void *owner), void *owner);

/* Files of another buyer have been stored. */
void room_note_use(struct room *room);
/* Something did not fit. */
void room_note_lack(struct room *room);
