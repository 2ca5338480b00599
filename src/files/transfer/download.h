/* One blob coming from a peer into cache/, continuing whatever part of it is there. */
#pragma once

#include "files/state.h"

struct download;

/* `error` is NULL if the file is whole and matches its hash. */
typedef void download_done(void *owner, const GError *error);

/* `will_sync` starts the disk as the bytes come, so that a later sync has little to wait for. */
struct download *download_start(struct files *files, const struct file_origin *origin,
                                const struct blob *blob, bool will_sync, download_done *done,
                                void *owner);
/* `done` still comes, once the file is no longer being written. */
void download_stop(struct download *download);
