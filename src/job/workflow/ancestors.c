#include "job/workflow/ancestors.h"

enum { RANGES_KEPT_MAX = 1 << 24, RANGES_MERGED_MAX = 1 << 26 };

struct ancestors {
    uint32_t *steps, *ranks; /* By rank, and by step. */
    /* The ranges of the step with rank r are at starts[r] up to starts[r + 1], in order. */
    uint32_t *starts;
    GArray *firsts, *ends;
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

/* A depth-first search up from each of `starts` in turn. It has its own stack, for long chains. */
static uint32_t *search_upwards(const GPtrArray *parents, const uint32_t *starts, GArray *cycle) {
    enum { UNSEEN, ON_PATH, DONE };
    g_autofree uint8_t *states = g_new0(uint8_t, parents->len);
    g_autofree struct visit *path = g_new0(struct visit, parents->len);
    g_autofree uint32_t *order = g_new(uint32_t, parents->len);
    uint32_t count = 0;
    for (uint32_t i = 0; i < parents->len; i++) {
        size_t depth = 0;
        uint32_t start = starts ? starts[i] : i;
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
                return NULL;
            }
            if (states[parent] == UNSEEN)
                path[depth++] = (struct visit){parent, 0};
        }
    }
    return g_steal_pointer(&order);
}

uint32_t *steps_in_order(const GPtrArray *parents, GArray *cycle) {
    return search_upwards(parents, NULL, cycle);
}

/* Starting from the last steps puts each step right after the ancestors that it is first to reach.
 */
static uint32_t *steps_by_rank(const GPtrArray *parents) {
    g_autofree uint32_t *order = steps_in_order(parents, NULL);
    g_autofree uint32_t *backwards = g_new(uint32_t, parents->len);
    for (uint32_t i = 0; i < parents->len; i++)
        backwards[i] = order[parents->len - 1 - i];
    return search_upwards(parents, backwards, NULL);
}

static struct span range_at(const struct ancestors *ancestors, uint32_t position) {
    return (struct span){g_array_index(ancestors->firsts, uint32_t, position),
                         g_array_index(ancestors->ends, uint32_t, position)};
}

static int span_order(const void *a, const void *b) {
    const struct span *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

static void gather_ranges(const struct ancestors *ancestors, const GArray *parents,
                          GArray *ranges) {
    for (guint i = 0; i < parents->len && ranges->len <= RANGES_KEPT_MAX; i++) {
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

struct ancestors *ancestors_new(const GPtrArray *parents) {
    struct ancestors *ancestors = g_new(struct ancestors, 1);
    *ancestors = (struct ancestors){.steps = steps_by_rank(parents),
                                    .ranks = g_new0(uint32_t, parents->len),
                                    .starts = g_new0(uint32_t, parents->len + 1),
                                    .firsts = g_array_new(false, false, sizeof(uint32_t)),
                                    .ends = g_array_new(false, false, sizeof(uint32_t))};
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct span));
    uint64_t merged = 0;
    for (uint32_t rank = 0; rank < parents->len; rank++) {
        uint32_t step = ancestors->steps[rank];
        ancestors->ranks[step] = rank;
        gather_ranges(ancestors, parents->pdata[step], g_array_set_size(ranges, 0));
        merged += ranges->len;
        if (merged > RANGES_MERGED_MAX || ancestors->ends->len + ranges->len > RANGES_KEPT_MAX) {
            ancestors_free(ancestors);
            return NULL;
        }
        keep_ranges(ancestors, ranges);
        ancestors->starts[rank + 1] = ancestors->ends->len;
    }
    return ancestors;
}

void ancestors_free(struct ancestors *ancestors) {
    if (!ancestors)
        return;
    g_free(ancestors->steps);
    g_free(ancestors->ranks);
    g_free(ancestors->starts);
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

struct span ancestors_last_span(const struct ancestors *ancestors, uint32_t step,
                                const uint32_t *ranks, uint32_t count) {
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
