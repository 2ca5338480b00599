#include "market/history.h"

#include <endian.h>
#include <glib.h>

struct segment {
    uint64_t id, start;
};
G_STATIC_ASSERT(sizeof(struct segment) == HISTORY_SEGMENT_BYTES);

static size_t segment_count(struct bytes history) {
    return MAX(history.size / HISTORY_SEGMENT_BYTES, 1);
}

static struct segment segment_at(struct bytes history, size_t index) {
    struct segment packed = {0};
    if (history.size >= (index + 1) * sizeof packed)
        memcpy(&packed, history.data + index * sizeof packed, sizeof packed);
    return (struct segment){le64toh(packed.id), le64toh(packed.start)};
}

static uint64_t segment_end(struct bytes history, size_t index, uint64_t end) {
    return index + 1 < segment_count(history) ? MIN(segment_at(history, index + 1).start, end)
                                              : end;
}

static struct segment pack(struct segment segment) {
    return (struct segment){htole64(segment.id), htole64(segment.start)};
}

void history_extend(struct bytes *history, uint64_t id, uint64_t start, uint64_t collected) {
    size_t first = 0, end = segment_count(*history);
    if (history->size >= HISTORY_BYTES_MAX && segment_at(*history, 1).start < collected)
        first++;
    else if (history->size >= HISTORY_BYTES_MAX)
        start = segment_at(*history, --end).start; /* The new segment takes over the last one. */
    struct segment *segments = g_new(struct segment, end - first + 1);
    for (size_t i = first; i < end; i++)
        segments[i - first] = pack(segment_at(*history, i));
    segments[end - first] = pack((struct segment){id, start});
    bytes_clear(history);
    *history = (struct bytes){(const uint8_t *)segments, (end - first + 1) * sizeof *segments};
}

uint64_t history_segment_of(struct bytes history, uint64_t sequence) {
    size_t index = segment_count(history) - 1;
    while (index > 0 && segment_at(history, index).start >= sequence)
        index--;
    return segment_at(history, index).id;
}

uint64_t history_shared(struct bytes a, uint64_t a_end, struct bytes b, uint64_t b_end) {
    for (size_t i = segment_count(a); i-- > 0;)
        for (size_t j = segment_count(b); j-- > 0;)
            if (segment_at(a, i).id == segment_at(b, j).id)
                return MIN(segment_end(a, i, a_end), segment_end(b, j, b_end));
    return 0;
}
