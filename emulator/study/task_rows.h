/* A CSV file for each run, with a row for each task of each job. */
#pragma once

#include "emulator/model/job.h"
#include "emulator/study/study.h"

/* Writes FOLDER/jobs/cell-C-run-R.csv, both counted from 1. */
bool task_rows_write(const struct world *world, const char *folder, size_t cell, uint32_t run,
                     GError **error);

/* Copies into `folder` the files of the runs that the finished study counted, from `sources`
 * (shards' folders, ending with NULL). Deletes the files of extra runs that a precision did not
 * need. */
bool task_rows_gather(const struct study *study, const char *folder, char *const *sources,
                      GError **error);
