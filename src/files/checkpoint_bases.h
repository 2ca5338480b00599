/* The earlier checkpoints of tasks that this peer has had. A newer checkpoint or a result is
 * compared with one, file by file, so that only the chunks that differ travel. */
#pragma once

#include "files/package/manifest.h"
#include "files/transfer/retrieval.h"

struct checkpoint_bases *checkpoint_bases_new(void);
void checkpoint_bases_free(struct checkpoint_bases *bases);

/* Remembers a task's checkpoint, whose files are here, if it is large enough to matter. */
void checkpoint_bases_note(struct checkpoint_bases *bases, const struct id *job, uint32_t task,
                           const struct result *checkpoint);
/* A reference to the manifest of the last that was noted, or NULL. */
GBytes *checkpoint_bases_find(const struct checkpoint_bases *bases, const struct id *job,
                              uint32_t task);

/* Blocks. Leaves `base` empty if `manifest` is NULL, or its files are gone. */
void checkpoint_base_load(struct result_contents *base, const struct blobs *blobs,
                          const struct public_key *buyer, GBytes *manifest);
/* Adds the blobs of the streams, outputs, checkpoint and ages, each with its version in `base`.
 * Returns whether there are any. */
bool retrieval_add_contents(struct retrieval *retrieval, const struct result_contents *contents,
                            bool with_outputs, const struct result_contents *base);
