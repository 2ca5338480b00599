/* The files that a job names with `stdout` and `stderr`. Any number of streams may share a file, so
 * all are gathered before the first is written. It blocks. */
#pragma once

#include "files/export.h"

struct named_streams;

struct named_streams *named_streams_new(struct files *files, const struct public_key *buyer);
void named_streams_free(struct named_streams *streams); /* Accepts NULL. */

/* Appends each of the result's streams whose name is not NULL to that file, stdout first. */
bool named_streams_add(struct named_streams *streams, const struct result *result,
                       int64_t ended_wall_us, char *const names[static STREAM_COUNT],
                       GError **error);
/* Writes the files as export_task does, each dated with the latest end of its runs. Names that are
 * keys of `taken` are skipped. */
bool named_streams_write(struct named_streams *streams, int folder, GHashTable *taken,
                         struct export_counts *counts, GError **error);
