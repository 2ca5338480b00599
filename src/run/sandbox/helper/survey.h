/* Adds up the disk that a run's working folder and /tmp take, a little at a time, so that a large
 * tree does not keep the supervisor from its other duties. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>

enum { SURVEY_DEPTH_MAX = 256 };

struct survey {
    uint64_t bytes;         /* So far. Every entry counts for a block at least. */
    uint64_t largest_bytes; /* The greatest length of a file, holes included. */
    bool too_deep;
    unsigned depth; /* 0 when the survey is complete. */
    DIR *listings[SURVEY_DEPTH_MAX];
};

/* Drops a survey in progress, and its sums. A zeroed or cleared survey is complete. */
void survey_clear(struct survey *survey);
/* Clears it and begins anew. */
void survey_begin(struct survey *survey, int run_folder);
/* Looks at up to `entries` more. True once complete. */
bool survey_continue(struct survey *survey, uint64_t entries);
