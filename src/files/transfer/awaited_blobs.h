/* The blobs that this peer is collecting to keep. A request for one of them can wait for its bytes,
 * where it would otherwise be refused. */
#pragma once

#include "files/store/blobs.h"
#include "files/transfer/origin.h"

struct awaited_blobs *awaited_blobs_new(const struct blobs *blobs);
void awaited_blobs_free(struct awaited_blobs *awaited);

/* Each awaited_blobs_add needs one awaited_blobs_remove. */
void awaited_blobs_add(struct awaited_blobs *awaited, const struct blob_key *key,
                       const struct file_origin *origin);
void awaited_blobs_remove(struct awaited_blobs *awaited, const struct blob_key *key, bool has_come);
/* More of the blob's bytes have been stored. */
void awaited_blobs_note_bytes(struct awaited_blobs *awaited, const struct blob_key *key);

/* Whether the blob is being collected, and is not yet here. */
bool awaited_blobs_has(struct awaited_blobs *awaited, const struct blob_key *key);
/* The origin that it was last added with, or NULL if it is not being collected. */
const struct file_origin *awaited_blobs_origin(const struct awaited_blobs *awaited,
                                               const struct blob_key *key);
/* `on_change` is called when more of such a blob has come, or it is no longer being collected. It
 * must not call back. NULL removes it. */
void awaited_blobs_watch(struct awaited_blobs *awaited, void (*on_change)(void *owner),
                         void *owner);
