/* Tells the inputs that a task left alone from what it made or changed. It blocks. */
#pragma once

#include "files/package/tree.h"

struct untouched;

struct untouched *untouched_new(void);
void untouched_free(struct untouched *untouched); /* Accepts NULL. */

/* For another process. The first returns a floating reference, and the second NULL if `variant` is
 * of another type. */
GVariant *untouched_to_variant(const struct untouched *untouched);
struct untouched *untouched_from_variant(GVariant *variant);

/* Notes an input, and the folders above it, once it is laid out in the open `folder`. Its date
 * must be in the past, so that any write moves it. */
void untouched_note(struct untouched *untouched, int folder, const char *path);
/* For a folder, says only that it was there before. False if `untouched` is NULL. */
bool untouched_has(const struct untouched *untouched, const char *path, const struct stat *status);
