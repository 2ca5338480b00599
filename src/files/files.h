/* The daemon's whole handling of file bytes: the store, and the transfers that fill it.
 *
 * Everything here belongs to the event loop's thread unless it says "blocks", in which case it may
 * be called from any thread. No callback comes before the call that asked for it has returned. */
#pragma once

#include "market/views.h"

#include <glib.h>

struct event_base;
struct evbuffer;
struct files;
struct recipe;

#define FILES_ERROR files_error_quark()
GQuark files_error_quark(void);

enum files_error {
    FILES_ERROR_INVALID, /* The job's or a peer's data is at fault: trying again will not help. */
    FILES_ERROR_BROKEN,  /* The link closed, stalled or was refused, or the work was stopped. */
    FILES_ERROR_NO_ROOM, /* This peer's disk or quota is full. */
    FILES_ERROR_DISK,    /* Any other failure of this peer's own disk. */
};

enum {
    FILES_FRAME_BYTES_MAX = 257 * 1024,
    /* File data is sent only while a link has no more than this queued. */
    FILES_QUEUE_BYTES = 256 * 1024,
    PACKAGE_HEAD_BYTES_MAX = 33 * 1024,
};

/* None of these calls back into this module before it returns. */
struct files_host {
    /* Queues one frame on the link's file channel, draining `frame` (evbuffer_add_buffer copies
     * nothing). False if the link is closed. */
    bool (*send)(void *context, link_id link, struct evbuffer *frame);
    /* Bytes of both channels that wait to be written. */
    size_t (*queued)(void *context, link_id link);
    /* Asked for every request, so up to a few thousand times a second. */
    struct files_grant (*grant)(void *context, link_id link, const struct id *job);
    /* The link towards a running seat: to its seller if the job is kept here, otherwise to the
     * job's keeper. LINK_SELF or LINK_NONE if there is no other peer to ask. */
    link_id (*seat_link)(void *context, const struct id *job, uint32_t run);

    /* A package's head is a row, durable no later than any row saved after it, and readable at
     * once. The host deletes those that no job's call has named for FILES_GRACE_US. Putting one
     * that exists is no error. `get_head` returns NULL for an unknown id. */
    void (*put_head)(void *context, const struct id *package, struct bytes head);
    GBytes *(*get_head)(void *context, const struct id *package);
};

struct files_settings {
    uint64_t cache_bytes;  /* For inputs that no run is using. */
    uint64_t keep_bytes;   /* For the files of other buyers' jobs that are kept here. */
    uint64_t result_bytes; /* The largest result taken, unless its job asks for more storage. */
    /* NULL, or NULL-terminated host names, addresses and CIDR ranges that an input URL may lead to
     * although they are not public. */
    const char *const *url_allowed;
};

struct files_settings files_default_settings(void);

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

/* The disk that is free, or that the cache would give up. */
uint64_t files_disk_bytes(const struct files *files);
/* Evicts idle files until `bytes` can be written. Returns how much is still lacking. */
uint64_t files_make_room(struct files *files, uint64_t bytes);

/* Calls `work` on another thread, then `done` on the loop. */
void files_work(struct files *files, void (*work)(void *owner), void (*done)(void *owner),
                void *owner);

/* The recipe of a package that this peer holds. Borrowed (see recipe_ref); NULL with an error. */
typedef void recipe_found(void *owner, const struct recipe *recipe, const GError *error);
void files_find_recipe(struct files *files, const struct call *call, recipe_found *found,
                       void *owner);

/* Events of links. */

/* One whole frame of the file channel, which may be drained (use evbuffer_remove_buffer to fill
 * it). False if the peer broke the protocol, and should be hung up on. */
bool files_on_frame(struct files *files, link_id link, struct evbuffer *frame);
/* The link's queue has fallen to FILES_QUEUE_BYTES or less. Cheap when nothing waits. */
void files_on_drained(struct files *files, link_id link);
/* However it closed, also by the core's hang_up. */
void files_on_link_closed(struct files *files, link_id link);

/* The market driver's `collect`. `done` is as peer_on_collected. */
typedef void files_collected(void *owner, ticket ticket, enum collect_status status,
                             const struct id *digest);
void files_collect(struct files *files, ticket number, const struct collect_request *request,
                   files_collected *done, void *owner);

/* The most that a buyer with no files here may have kept. */
uint64_t files_keep_room(const struct files *files);
/* Whether other buyers' files take more room than is left, in the quota or on the disk, or
 * something has just failed to fit beside them. */
bool files_room_is_short(const struct files *files);
/* `on_short` is called whenever files are stored or refused while room is short. It may be called
 * from within any call to this module, and must not call back. NULL removes it. */
void files_watch_room(struct files *files, void (*on_short)(void *owner), void *owner);

/* Clearing. The host begins a sweep, waits until all rows saved so far are committed, names every
 * package and result that it still needs, over as many turns of the loop as it likes, and finishes
 * the sweep. The other durable files are then deleted, except those that work has used since the
 * sweep began, or within `grace_us` before. While room is short, other buyers' files get no grace.
 */
#define FILES_GRACE_US (10 * MINUTE_US)
struct sweep;
struct sweep *sweep_begin(struct files *files, int64_t grace_us);
void sweep_keep_package(struct sweep *sweep, const struct public_key *buyer,
                        const struct id *package);
/* Needed only for results whose `file_bytes` is not 0. */
void sweep_keep_result(struct sweep *sweep, const struct public_key *buyer,
                       const struct result *result);
/* Each frees the sweep. `done` may be NULL. */
void sweep_finish(struct sweep *sweep, void (*done)(void *owner, bool deleted_any), void *owner);
void sweep_abandon(struct sweep *sweep);

struct files_counters {
    uint64_t bytes_sent, bytes_received; /* Of files, between peers. */
    uint64_t bytes_downloaded;           /* From URLs. */
    uint64_t requests_refused, files_corrupt;
    uint64_t cache_bytes, kept_bytes, kept_for_others_bytes;
};
struct files_counters files_counters(const struct files *files);
