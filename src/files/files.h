/* All that the daemon does with the bytes of files.
 *
 *   store/     the files on this peer's disk, and the room that they take
 *   package/   the formats of inputs and results, and reading and writing them as folders
 *   image/     images: their layers, registries, and unpacking them
 *   software/  trees of software, which are read again only where they have changed
 *   url/       downloads and uploads over HTTP
 *   transfer/  serving files to other peers, and fetching them
 *
 * Each folder uses only those before it. The files beside this one are the operations built on
 * them.
 *
 * Everything here belongs to the event loop's thread unless it says "blocks", in which case it may
 * be called from any thread. No callback comes before the call that asked for it has returned. */
#pragma once

#include "files/collect.h"
#include "files/environment.h"
#include "files/error.h"
#include "files/main_inputs.h"
#include "files/sweep.h"
#include "swarm/driver.h"

struct files;
struct recipe;

struct files_settings files_default_settings(void);
/* For the core whose swarm the host gives. It ignores its context. */
struct swarm_driver files_swarm_driver(void);

/* Works in `folder`, which it creates. Copies its arguments. `self` is this peer's key. */
struct files *files_new(struct event_base *base, const char *folder, const struct public_key *self,
                        const struct files_settings *settings, const struct files_host *host,
                        void *context, GError **error);
/* Makes all work give up, waits for it, and makes the callbacks that are still owed, so their
 * owners must still exist. None comes after this. */
void files_shut_down(struct files *files);
/* Makes no callback. Every task_files and sweep must have been freed. Accepts NULL. */
void files_free(struct files *files);
void files_configure(struct files *files, const struct files_settings *settings);

/* Copies `runner`. NULL removes it. */
void files_set_runner(struct files *files, const struct files_runner *runner, void *context);

/* Copies `listener`. Call it before any capture or collection. */
void files_listen(struct files *files, const struct package_listener *listener);

/* The disk that is free, or that the cache would give up. */
uint64_t files_disk_bytes(const struct files *files);
/* The setting `cache`. */
uint64_t files_cache_bytes_max(const struct files *files);
/* Evicts idle files until `bytes` can be written. Returns how much is still lacking. */
uint64_t files_make_room(struct files *files, uint64_t bytes);

/* Calls `work` on another thread, then `done` on the loop. */
void files_work(struct files *files, void (*work)(void *owner), void (*done)(void *owner),
                void *owner);

/* The recipe of a package that this peer holds. Borrowed (see recipe_ref); NULL with an error. */
typedef void recipe_found(void *owner, const struct recipe *recipe, const GError *error);
void files_find_recipe(struct files *files, const struct call *call, recipe_found *found,
                       void *owner);

/* For each claim's row that is saved. Its temporaries stay until the row is closed, and
 * are deleted soon after. This does not call the host. */
void files_note_claim(struct files *files, const struct claim_row *claim);
/* The same for a row that is restored. A crash loses the files of a short run that has just ended.
 * Its claim is then marked unfinished, as if the crash had come a moment sooner. */
void files_restore_claim(struct files *files, struct claim_row *claim);

/* Events of links. */

/* After the core has heard of it. */
void files_on_link_opened(struct files *files, link_id link, const struct public_key *key);
/* One whole frame of the file channel, which may be drained (use evbuffer_remove_buffer to fill
 * it). False if the peer broke the protocol, and should be hung up on. */
bool files_on_frame(struct files *files, link_id link, struct evbuffer *frame);
/* The link's queue has fallen to FILES_QUEUE_BYTES or less. Cheap when nothing waits. */
void files_on_drained(struct files *files, link_id link);
/* However it closed, also by the core's hang_up. */
void files_on_link_closed(struct files *files, link_id link);

/* Other buyers' additions to open jobs count against the quota. Each is counted as it is collected.
 * The host, which stores and deletes them, counts them anew from time to time. */
void files_uncount_additions(struct files *files);
void files_count_additions(struct files *files, const struct public_key *buyer, uint64_t bytes);
/* The most that a buyer with no files here may have kept. */
uint64_t files_keep_room(const struct files *files);
/* Whether other buyers' files take more room than is left, in the quota or on the disk, or
 * something has just failed to fit. */
bool files_room_is_short(const struct files *files);
/* `on_short` is called whenever files are stored or refused while room is short. It may be called
 * from within any call to this module, and must not call back. NULL removes it. */
void files_watch_room(struct files *files, void (*on_short)(void *owner), void *owner);

struct files_counters files_counters(const struct files *files);

/* The market driver's `read_package` and `take_package`. */
size_t files_read_package(struct files *files, const struct call *call, uint8_t *package,
                          size_t capacity);
void files_take_package(struct files *files, const struct call *call, struct bytes package);
