/* Makes small blobs durable without a sync of their own. Each is copied to the end of a log, and
 * those that arrive together share one sync of that. After a loss of power, the log restores what
 * the blobs' own files lack. Now and then the whole file system is synced, and the log deleted.
 *
 * Everything here blocks, and may be called from any thread. */
#pragma once

#include "files/store/blob.h"

enum { LOGGED_BYTES_MAX = 64 << 10 };

struct blob_log;

struct logged_blob {
    struct blob_key key;
    uint32_t folder; /* The caller's number for where it belongs. */
    struct bytes content;
};

/* Called for each blob that an earlier log in `folder` has whole. False ends the opening. */
typedef bool blob_restorer(void *owner, const struct logged_blob *blob);
/* The log is deleted once it has `bytes` or is `age_us` old. */
struct blob_log_limits {
    uint64_t bytes;
    int64_t age_us;
};

/* `folder` is borrowed. Returns NULL, with errno set, if a log cannot be read or restored. */
struct blob_log *blob_log_open(int folder, struct blob_log_limits limits, blob_restorer *restore,
                               void *owner);
/* Accepts NULL. The log stays on the disk. */
void blob_log_close(struct blob_log *log);

/* Returns whether the blob is durable in the log. If so, the caller gives its file its name and
 * then calls blob_log_leave, and the log is not deleted in between. */
bool blob_log_enter(struct blob_log *log, const struct logged_blob *blob);
void blob_log_leave(struct blob_log *log);
