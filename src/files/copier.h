/* Copies a file on a thread of its own, so that the caller can hash the copy as it grows. */
#pragma once

#include <stdint.h>

struct copier;

/* Copies the first `size` bytes of `from` to the empty `to`, and starts writing them to disk. */
struct copier *copier_start(int from, int to, uint64_t size);
/* Blocks until more than `offset` bytes are copied, and says how many are. If they never will be,
 * returns 0 and leaves the cause in errno: ENODATA if the file was too short. */
uint64_t copier_await(struct copier *copier, uint64_t offset);
/* Stops it if need be. */
void copier_free(struct copier *copier);
