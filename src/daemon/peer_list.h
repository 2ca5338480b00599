/* Short lists of peers, such as those that a setting allows or bans. */
#pragma once

#include "base/id.h"

#include <glib.h>

/* An array of struct id from a CONFIG_PEERS setting. */
GArray *peer_list_new(char *const *texts);
bool peer_list_has(const GArray *list, const struct id *peer);
/* Drops the members of `list` that are in `others`, or with `inside` false those that are not. */
void peer_list_drop(GArray *list, const GArray *others, bool inside);
