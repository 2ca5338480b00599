/* Detects when two copies of a job's changes have diverged, as Redis does with its replication ids.
 *
 * A keeper that is restored from a backup numbers new changes as it numbered those that it lost, so
 * a number alone does not say which change is meant. Each time that a keeper takes up a job, it
 * therefore starts a segment with a random id. Two copies hold the same changes as far as their
 * segments agree.
 *
 * A history is packed bytes. An empty one is a single segment whose id is 0. */
#pragma once

#include "base/id.h"

enum { HISTORY_SEGMENT_BYTES = 16, HISTORY_BYTES_MAX = 128 * HISTORY_SEGMENT_BYTES };

/* Starts a segment after change `start`, replacing `*history`, which is owned. `collected` is how
 * far the buyer has followed: a full history forgets only what lies before that. */
void history_extend(struct bytes *history, uint64_t id, uint64_t start, uint64_t collected);
/* The id of the segment that holds a change. */
uint64_t history_segment_of(struct bytes history, uint64_t sequence);
/* The last change that two copies have in common, each given with the last change that it holds. */
uint64_t history_shared(struct bytes a, uint64_t a_end, struct bytes b, uint64_t b_end);
