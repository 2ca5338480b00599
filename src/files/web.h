/* One input coming from a URL into cache/, behind the address guard. */
#pragma once

#include "files/state.h"

struct web_get;

/* `content` is what was written, and its hash. A URL that cannot be had is FILES_ERROR_INVALID. */
typedef void web_get_done(void *owner, const struct blob *content, const GError *error);

/* With `check_hash`, the key's id is the SHA-256 that the content must have, and what
 * cache/ has under that key is continued. */
struct web_get *web_get_start(struct files *files, const char *url, const struct blob_key *key,
                              bool check_hash, uint64_t bytes_max, web_get_done *done, void *owner);
/* `done` still comes. */
void web_get_stop(struct web_get *get);
