/* Lays a checkpoint into a task's working folder, over its inputs. It blocks. */
#pragma once

#include "files/package/manifest.h"
#include "files/package/tree_writer.h"

/* Whether an input has to be left out, because the task had deleted it or put something of another
 * kind in its place. `patterns` are the task's checkpoints. */
bool checkpoint_removes(const struct tree *checkpoint, char *const *patterns, const char *path,
                        enum entry_kind kind);

/* The newest file is dated `newest_wall_us`, and the others keep their distance from it. An input
 * that the checkpoint has with the same bytes and mode is left as it is, so it is still no output
 * of '*'. */
bool checkpoint_write(const struct result_contents *contents, int64_t newest_wall_us,
                      struct tree_writer *writer, GError **error);
