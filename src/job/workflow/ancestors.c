#include "job/workflow/ancestors.h"

#include <stdlib.h>

enum { WALKED_MAX = 1 << 30 };

/* A pass down the ranks from one step's, which goes only as far as it is asked to. */
struct walk {
    uint32_t step, number;
    uint32_t reached;
    uint32_t *marks; /* By rank: the number of the last walk that found it to be an ancestor. */
    uint64_t work;
};

struct ancestors {
    const GPtrArray *parents;
    uint32_t *steps, *ranks; /* By rank, and by step. */
    /* The ranges of the step with rank r are at starts[r] up to starts[r + 1], in order. */
    uint32_t *starts;
    GArray *firsts, *ends;
    struct walk walk; /* It has marks only if there are no ranges. */
};

struct visit {
    uint32_t step, next_parent;
};

static void copy_cycle(const struct visit *path, size_t depth, uint32_t step, GArray *cycle) {
    size_t start = 0;
    while (path[start].step != step)
        start++;
    for (size_t i = start; i < depth; i++)
        g_array_append_val(cycle, path[i].step);
}

/* A depth-first search up from each step in turn, or from each of `backwards` from its end. It has
 * its own stack, for long chains. */
static uint32_t *search_upwards(const GPtrArray *parents, const uint32_t *backwards,
                                GArray *cycle) {
    enum { UNSEEN, ON_PATH, DONE };
    uint8_t *states = g_new0(uint8_t, parents->len);
    struct visit *path = g_new0(struct visit, parents->len);
    uint32_t *order = g_new0(uint32_t, parents->len);
    uint32_t count = 0;
    for (uint32_t i = 0; order && i < parents->len; i++) {
        size_t depth = 0;
        uint32_t start = backwards ? backwards[parents->len - 1 - i] : i;
        if (states[start] == UNSEEN)
            path[depth++] = (struct visit){start, 0};
        while (depth > 0) {
            struct visit *visit = &path[depth - 1];
            const GArray *own = parents->pdata[visit->step];
            states[visit->step] = ON_PATH;
            if (visit->next_parent == own->len) {
                states[order[count++] = visit->step] = DONE;
                depth--;
                continue;
            }
            uint32_t parent = g_array_index(own, uint32_t, visit->next_parent++);
            if (states[parent] == ON_PATH) {
                copy_cycle(path, depth, parent, cycle);
                g_free(order);
                order = NULL;
                break;
            }
            if (states[parent] == UNSEEN)
                path[depth++] = (struct visit){parent, 0};
        }
    }
    g_free(states);
    g_free(path);
    return order;
}

uint32_t *steps_in_order(const GPtrArray *parents, GArray *cycle) {
    return search_upwards(parents, NULL, cycle);
}

/* Starting from the last steps puts each step right after the ancestors that it is first to reach.
 */
static uint32_t *steps_by_rank(const GPtrArray *parents) {
    uint32_t *order = steps_in_order(parents, NULL);
    g_assert(order); /* There is no cycle. */
    uint32_t *steps = search_upwards(parents, order, NULL);
    g_assert(steps);
    g_free(order);
    return steps;
}

static struct span range_at(const struct ancestors *ancestors, uint32_t position) {
    return (struct span){g_array_index(ancestors->firsts, uint32_t, position),
                         g_array_index(ancestors->ends, uint32_t, position)};
}

static int span_order(const void *a, const void *b) {
    const struct span *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

static void gather_ranges(const struct ancestors *ancestors, const GArray *parents, GArray *ranges,
                          size_t ranges_max) {
    for (guint i = 0; i < parents->len && ranges->len <= ranges_max; i++) {
        uint32_t rank = ancestors->ranks[g_array_index(parents, uint32_t, i)];
        for (uint32_t at = ancestors->starts[rank]; at < ancestors->starts[rank + 1]; at++)
            g_array_append_vals(ranges, (struct span[]){range_at(ancestors, at)}, 1);
        g_array_append_vals(ranges, &(struct span){rank, rank + 1}, 1);
    }
}

static void keep_ranges(struct ancestors *ancestors, GArray *ranges) {
    g_array_sort(ranges, span_order);
    const struct span *items = (void *)ranges->data;
    for (guint i = 0; i < ranges->len;) {
        struct span merged = items[i];
        for (; i < ranges->len && items[i].first <= merged.end; i++)
            merged.end = MAX(merged.end, items[i].end);
        g_array_append_val(ancestors->firsts, merged.first);
        g_array_append_val(ancestors->ends, merged.end);
    }
}

static bool find_ranges(struct ancestors *ancestors, size_t ranges_max) {
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct span));
    size_t gathered = 0;
    for (uint32_t rank = 0; rank < ancestors->parents->len; rank++) {
        uint32_t step = ancestors->steps[rank];
        ancestors->ranks[step] = rank;
        gather_ranges(ancestors, ancestors->parents->pdata[step], g_array_set_size(ranges, 0),
                      ranges_max);
        if ((gathered += ranges->len) > ranges_max)
            return false;
        keep_ranges(ancestors, ranges);
        ancestors->starts[rank + 1] = ancestors->ends->len;
    }
    return true;
}

static int depth_order(const void *a, const void *b, void *depths) {
    uint32_t left = ((uint32_t *)depths)[*(const uint32_t *)a];
    uint32_t right = ((uint32_t *)depths)[*(const uint32_t *)b];
    return (left > right) - (left < right);
}

static void rank_by_depth(struct ancestors *ancestors) {
    uint32_t count = ancestors->parents->len;
    g_autofree uint32_t *depths = g_new0(uint32_t, count);
    for (uint32_t rank = 0; rank < count; rank++) {
        uint32_t step = ancestors->steps[rank];
        const GArray *own = ancestors->parents->pdata[step];
        for (guint i = 0; i < own->len; i++)
            depths[step] = MAX(depths[step], depths[g_array_index(own, uint32_t, i)] + 1);
    }
    qsort_r(ancestors->steps, count, sizeof *ancestors->steps, depth_order, depths);
    for (uint32_t rank = 0; rank < count; rank++)
        ancestors->ranks[ancestors->steps[rank]] = rank;
}

struct ancestors *ancestors_new(const GPtrArray *parents, size_t ranges_max) {
    struct ancestors *ancestors = g_new(struct ancestors, 1);
    *ancestors = (struct ancestors){.parents = parents,
                                    .steps = steps_by_rank(parents),
                                    .ranks = g_new0(uint32_t, parents->len),
                                    .starts = g_new0(uint32_t, parents->len + 1),
                                    .firsts = g_array_new(false, false, sizeof(uint32_t)),
                                    .ends = g_array_new(false, false, sizeof(uint32_t))};
    if (!find_ranges(ancestors, ranges_max)) {
        rank_by_depth(ancestors);
        ancestors->walk.marks = g_new0(uint32_t, parents->len);
    }
    return ancestors;
}

bool ancestors_are_overworked(const struct ancestors *ancestors) {
    return ancestors->walk.work > WALKED_MAX;
}

void ancestors_free(struct ancestors *ancestors) {
    if (!ancestors)
        return;
    g_free(ancestors->steps);
    g_free(ancestors->ranks);
    g_free(ancestors->starts);
    g_free(ancestors->walk.marks);
    g_array_unref(ancestors->firsts);
    g_array_unref(ancestors->ends);
    g_free(ancestors);
}

uint32_t ancestors_rank(const struct ancestors *ancestors, uint32_t step) {
    return ancestors->ranks[step];
}

uint32_t ancestors_step_at(const struct ancestors *ancestors, uint32_t rank) {
    return ancestors->steps[rank];
}

static uint32_t count_below(const uint32_t *sorted, uint32_t count, uint32_t limit) {
    uint32_t low = 0;
    while (low < count) {
        uint32_t middle = low + (count - low) / 2;
        if (sorted[middle] < limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

struct span ranks_between(const uint32_t *ranks, uint32_t count, uint32_t first, uint32_t end) {
    return (struct span){count_below(ranks, count, first), count_below(ranks, count, end)};
}

static void mark_parents(struct ancestors *ancestors, uint32_t step) {
    const GArray *own = ancestors->parents->pdata[step];
    struct walk *walk = &ancestors->walk;
    for (guint i = 0; i < own->len; i++)
        walk->marks[ancestors->ranks[g_array_index(own, uint32_t, i)]] = walk->number;
    walk->work += own->len;
}

static struct span walk_to_last(struct ancestors *ancestors, uint32_t step, const uint32_t *ranks,
                                uint32_t count) {
    struct walk *walk = &ancestors->walk;
    if (walk->number == 0 || walk->step != step) {
        *walk =
            (struct walk){step, walk->number + 1, ancestors->ranks[step], walk->marks, walk->work};
        mark_parents(ancestors, step);
    }
    for (count = count_below(ranks, count, ancestors->ranks[step]); count > 0; count--) {
        uint32_t rank = ranks[count - 1];
        for (; walk->marks[rank] != walk->number && walk->reached > rank; walk->work++)
            if (walk->marks[--walk->reached] == walk->number)
                mark_parents(ancestors, ancestors->steps[walk->reached]);
        if (walk->marks[rank] == walk->number)
            return (struct span){count - 1, count};
        walk->work++;
    }
    return (struct span){0};
}

struct span ancestors_last_span(struct ancestors *ancestors, uint32_t step, const uint32_t *ranks,
                                uint32_t count) {
    if (ancestors->walk.marks)
        return walk_to_last(ancestors, step, ranks, count);
    const uint32_t *starts = &ancestors->starts[ancestors->ranks[step]];
    uint32_t range_count = starts[1] - starts[0];
    while (count > 0 && range_count > 0) {
        range_count = count_below(&g_array_index(ancestors->firsts, uint32_t, starts[0]),
                                  range_count, ranks[count - 1] + 1);
        if (range_count == 0)
            break;
        struct span range = range_at(ancestors, starts[0] + range_count - 1);
        struct span found = ranks_between(ranks, count, range.first, range.end);
        if (found.first < found.end)
            return found;
        count = found.first;
    }
    return (struct span){0};
}
