/* Turns a stranger's tar archive into a root file system. */
#pragma once

#include "util/error.h"

#include <stdatomic.h>
#include <stdint.h>

/* Blocks. Writes only below the open, empty `root`, whatever paths and links the archive holds.
 * Everything becomes readable to all, set-id bits are dropped, and devices and FIFOs are left out.
 * A bad archive, or one that takes more than `*bytes_left`, is an INPUT_ERROR. What it takes
 * is subtracted from that. */
bool unpack_image(int archive, int root, uint64_t *bytes_left, const atomic_bool *abandoned,
                  GError **error);
