/* The files that a job names with `stdout` and `stderr`. Any number of streams may share a file, so
 * all are gathered before the first is written. It blocks. */
#pragma once

#include "files/export.h"
#include "market/row.h"

struct named_streams;

struct named_streams *named_streams_new(struct files *files, const struct public_key *buyer);
void named_streams_free(struct named_streams *streams); /* Accepts NULL. */

/* Adds each of the run's streams whose name is not NULL to that file. A file has its streams in
 * order of task, and stdout before stderr. */
bool named_streams_add(struct named_streams *streams, const struct run_row *run,
                       char *const names[static STREAM_COUNT], GError **error);
/* Writes the files as export_task does, each dated with the latest end of its runs. Names that are
 * keys of `taken` are skipped. */
bool named_streams_write(struct named_streams *streams, int folder, GHashTable *taken,
                         struct export_counts *counts, GError **error);
