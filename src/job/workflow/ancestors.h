/* The order that `after` gives a workflow's steps. `parents` has, for each step, an array of the
 * indices (uint32_t) of the steps that it names. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Every step, each after its parents, and otherwise in their own order. Free with g_free. NULL if
 * there is a cycle; `cycle` then gains its steps (uint32_t), each of which names the next. */
uint32_t *steps_in_order(const GPtrArray *parents, GArray *cycle);

/* Each step has a rank, which is above those of its ancestors. Ranks are chosen so that a step's
 * ancestors have few ranges of them: one in a chain or a fan, however long or wide. Where they
 * would still be too many to keep, ranks go by depth, and each question walks up from its step.
 * That is quick for near ancestors. */
struct ancestors;

enum { ANCESTOR_RANGES_MAX = 1 << 22 };

/* `parents` has no cycle, and outlives it. */
struct ancestors *ancestors_new(const GPtrArray *parents, size_t ranges_max);
/* Whether the questions so far have taken far more than linear time. */
bool ancestors_are_overworked(const struct ancestors *ancestors);
void ancestors_free(struct ancestors *ancestors); /* Accepts NULL. */
uint32_t ancestors_rank(const struct ancestors *ancestors, uint32_t step);
uint32_t ancestors_step_at(const struct ancestors *ancestors, uint32_t rank);

struct span {
    uint32_t first, end;
};

/* The positions in a sorted list of ranks that have those from `first` up to `end`. */
struct span ranks_between(const uint32_t *ranks, uint32_t count, uint32_t first, uint32_t end);
/* The last position in such a list that has an ancestor of `step`, and perhaps those before it that
 * have one too. Empty if there is none. */
struct span ancestors_last_span(struct ancestors *ancestors, uint32_t step, const uint32_t *ranks,
                                uint32_t count);
