/* A task's declared outputs, temporaries or checkpoint: the one definition of what may come back,
 * for the seller that gathers and the keeper that checks.
 *
 * A pattern stands for the path that it spells and for those that it matches as a shell's glob,
 * with all that is in them. "." stands for everything. Lists of patterns end with NULL. */
#pragma once

#include "files/package/tree.h"

/* Blocks. The paths below the open `folder` that the patterns stand for, in path order, without
 * those inside another. They need not exist. Never looks outside the folder. */
GPtrArray *declared_expand(char *const *patterns, int folder);

/* Whether `path` is one that the patterns stand for, or is inside one. */
bool declared_covers(char *const *patterns, const char *path);

/* The first pattern that neither tree has anything for, or NULL. `also` may be NULL. */
const char *declared_missing(char *const *patterns, const struct tree *tree,
                             const struct tree *also);

/* Whether the tree holds only declared outputs, in path order, each in a real folder, with links
 * that are inside a declared folder and lead nowhere outside the working folder. */
bool declared_check(char *const *patterns, const struct tree *tree, GError **error);
