/* Shares the keeper's quota and the disk among other buyers, and tells when they run short. */
#pragma once

#include "files/state.h"

/* Sets room aside for a file of another buyer, until room_release. A file that is `on_disk`
 * already needs only quota. */
bool room_promise(struct files *files, const struct public_key *buyer, uint64_t size, bool on_disk,
                  GError **error);
void room_release(struct files *files, const struct public_key *buyer, uint64_t size);

/* Files of another buyer have been stored. */
void room_note_use(struct files *files);
/* Something did not fit. */
void room_note_lack(struct files *files);
