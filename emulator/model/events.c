/* A radix heap. An event sits at the level of the highest digit in which its time differs from
 * `base_us`, so it moves down a few times at most, and always through arrays read in order. */
#include "emulator/model/events.h"

#include "base/prefetch.h"

#include <glib.h>

enum { BUCKET_CAPACITY_MIN = 8, BUCKET_CAPACITY_KEPT = 1024 };
enum { FORESEEN_MAX = 256 }; /* The memory that this many events touch fits the cache. */
enum { FORESEEN_MIN = 24 };  /* Enough for their misses to overlap. */

/* With no `fire`, `owner` is a struct event; with neither, the entry was cancelled. */
struct event_entry {
    int64_t due_us;
    event_handler *fire;
    void *owner;
};

static bool is_live(const struct event_entry *entry) {
    return entry->fire || entry->owner;
}

static unsigned level_of(const struct events *events, int64_t due_us) {
    uint64_t difference = (uint64_t)(due_us ^ events->base_us) | 1;
    return (unsigned)(63 - __builtin_clzll(difference)) / EVENT_DIGIT_BITS;
}

static unsigned digit_of(int64_t due_us, unsigned level) {
    uint64_t key = (uint64_t)due_us ^ UINT64_C(1) << 63; /* Negative times come first. */
    return (key >> (level * EVENT_DIGIT_BITS)) & (EVENT_DIGITS - 1);
}

static inline void append(struct event_bucket *bucket, struct event_entry entry) {
    bucket->entries[bucket->count++] = entry;
    if (!entry.fire)
        ((struct event *)entry.owner)->position = bucket->count;
}

/* Drops cancelled entries first, so that a timer that is postponed again and again does not grow
 * the bucket. Level 0 is left alone because run() may be reading it. */
static void make_room(struct event_bucket *bucket, unsigned level) {
    if (level > 0) {
        uint32_t count = bucket->count;
        bucket->count = 0;
        for (uint32_t i = 0; i < count; i++)
            if (is_live(&bucket->entries[i]))
                append(bucket, bucket->entries[i]);
    }
    if (bucket->count >= bucket->capacity / 2) {
        bucket->capacity = MAX(BUCKET_CAPACITY_MIN, 2 * bucket->capacity);
        bucket->entries = g_renew(struct event_entry, bucket->entries, bucket->capacity);
    }
}

static inline struct event_bucket *insert(struct events *events, struct event_entry entry) {
    unsigned level = level_of(events, entry.due_us);
    unsigned digit = digit_of(entry.due_us, level);
    struct event_bucket *bucket = &events->buckets[level][digit];
    if (bucket->count == bucket->capacity)
        make_room(bucket, level);
    append(bucket, entry);
    events->occupied[level] |= UINT64_C(1) << digit;
    return bucket;
}

void events_post(struct events *events, int64_t due_us, event_handler *fire, void *owner) {
    insert(events, (struct event_entry){MAX(due_us, events->now_us), fire, owner});
}

void event_cancel(struct events *events, struct event *event) {
    if (!event_pending(event))
        return;
    unsigned level = level_of(events, event->due_us);
    struct event_bucket *bucket = &events->buckets[level][digit_of(event->due_us, level)];
    g_assert(event->position <= bucket->count &&
             bucket->entries[event->position - 1].owner == event);
    bucket->entries[event->position - 1].owner = NULL;
    event->position = 0;
}

void event_schedule(struct events *events, struct event *event, int64_t due_us) {
    event_cancel(events, event);
    event->due_us = MAX(due_us, events->now_us);
    if (due_us != NEVER_US)
        insert(events, (struct event_entry){event->due_us, NULL, event});
}

static void empty_bucket(struct events *events, unsigned level, unsigned digit) {
    struct event_bucket *bucket = &events->buckets[level][digit];
    bucket->count = bucket->foreseen = 0;
    events->occupied[level] &= ~(UINT64_C(1) << digit);
    if (bucket->capacity > BUCKET_CAPACITY_KEPT) {
        g_free(bucket->entries);
        *bucket = (struct event_bucket){0};
    }
}

static struct event_entry resolved(struct event_entry entry) {
    const struct event *event = entry.owner;
    return entry.fire ? entry : (struct event_entry){entry.due_us, event->fire, event->owner};
}

/* Shows `prefetch` what is new in the earliest bucket of `level`, and in as many of the next as
 * make that worthwhile. */
static void foresee(struct events *events, unsigned level) {
    struct event_entry coming[FORESEEN_MAX];
    size_t count = 0;
    for (uint64_t left = events->occupied[level]; left && count < FORESEEN_MIN; left &= left - 1) {
        struct event_bucket *bucket = &events->buckets[level][__builtin_ctzll(left)];
        if (count + bucket->count > FORESEEN_MAX)
            break;
        for (; bucket->foreseen < bucket->count; bucket->foreseen++) {
            struct event_entry entry = bucket->entries[bucket->foreseen];
            if (!is_live(&entry))
                continue;
            prefetch(entry.owner, CACHE_LINE_BYTES);
            coming[count++] = entry;
        }
    }
    for (size_t i = 0; i < count; i++)
        coming[i] = resolved(coming[i]);
    for (unsigned step = 0; count > 0; step++) {
        size_t left = 0;
        for (size_t i = 0; i < count; i++)
            if (events->prefetch(coming[i].fire, coming[i].owner, step))
                coming[left++] = coming[i];
        count = left;
    }
}

/* Moves the earliest bucket of `level` down, unless all of it is due after `until_us`. */
static bool cascade(struct events *events, unsigned level, int64_t until_us) {
    unsigned digit = (unsigned)__builtin_ctzll(events->occupied[level]);
    const struct event_bucket *bucket = &events->buckets[level][digit];
    int64_t earliest_us = NEVER_US;
    for (uint32_t i = 0; i < bucket->count; i++)
        earliest_us = MIN(earliest_us, bucket->entries[i].due_us);
    if (earliest_us > until_us)
        return false;
    events->base_us = earliest_us;
    bool near = events->prefetch && bucket->count <= FORESEEN_MAX;
    if (near && bucket->foreseen < bucket->count)
        foresee(events, level);
    for (uint32_t i = 0; i < bucket->count; i++)
        if (is_live(&bucket->entries[i]))
            insert(events, bucket->entries[i])->foreseen += near;
    empty_bucket(events, level, digit);
    return true;
}

/* Moves `base_us` to the next microsecond that has events, if that is by `until_us`. */
static bool advance(struct events *events, int64_t until_us) {
    while (!events->occupied[0]) {
        unsigned level = 1;
        while (level < EVENT_LEVELS && !events->occupied[level])
            level++;
        if (level == EVENT_LEVELS || !cascade(events, level, until_us))
            return false;
    }
    int64_t due_us = (events->base_us & -EVENT_DIGITS) | __builtin_ctzll(events->occupied[0]);
    if (due_us > until_us)
        return false;
    events->base_us = due_us;
    return true;
}

static void fire_entry(struct events *events, struct event_entry entry) {
    if (!entry.fire)
        ((struct event *)entry.owner)->position = 0;
    entry = resolved(entry);
    events->fired++;
    entry.fire(entry.owner);
}

/* Returns whether it was stopped. */
static bool run(struct events *events, int64_t until_us) {
    while (advance(events, until_us)) {
        g_assert(events->base_us >= events->now_us);
        events->now_us = events->base_us;
        unsigned digit = digit_of(events->base_us, 0);
        const struct event_bucket *bucket = &events->buckets[0][digit];
        while (events->next < bucket->count) {
            struct event_entry *slot = &bucket->entries[events->next++];
            struct event_entry entry = *slot;
            if (!is_live(&entry))
                continue;
            slot->fire = NULL; /* So that events_release passes over it. */
            fire_entry(events, entry);
            if (events->stopping)
                return true;
        }
        events->next = 0;
        empty_bucket(events, 0, digit);
    }
    events->now_us = MAX(events->now_us, until_us == NEVER_US ? events->base_us : until_us);
    return false;
}

void events_run(struct events *events, int64_t until_us) {
    events->stopping = false;
    run(events, until_us);
}

bool events_step(struct events *events, int64_t until_us) {
    events->stopping = true;
    return run(events, until_us);
}

void events_stop(struct events *events) {
    events->stopping = true;
}

void events_set_clock(struct events *events, int64_t now_us) {
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(struct event_entry));
    for (unsigned i = 0; i < EVENT_LEVELS * EVENT_DIGITS; i++) {
        const struct event_bucket *bucket = &events->buckets[i / EVENT_DIGITS][i % EVENT_DIGITS];
        g_array_append_vals(pending, bucket->entries, bucket->count);
        empty_bucket(events, i / EVENT_DIGITS, i % EVENT_DIGITS);
    }
    events->now_us = events->base_us = now_us;
    for (guint i = 0; i < pending->len; i++) {
        struct event_entry entry = g_array_index(pending, struct event_entry, i);
        g_assert(!is_live(&entry) || entry.due_us >= now_us);
        if (is_live(&entry))
            insert(events, entry);
    }
}

void events_release(struct events *events, event_handler *fire, event_handler *release) {
    for (unsigned i = 0; i < EVENT_LEVELS * EVENT_DIGITS; i++) {
        struct event_bucket *bucket = &events->buckets[i / EVENT_DIGITS][i % EVENT_DIGITS];
        for (uint32_t j = 0; j < bucket->count; j++) {
            struct event_entry entry = bucket->entries[j];
            if (entry.fire != fire)
                continue;
            bucket->entries[j] = (struct event_entry){.due_us = entry.due_us};
            release(entry.owner);
        }
    }
}

void events_clear(struct events *events) {
    for (unsigned i = 0; i < EVENT_LEVELS * EVENT_DIGITS; i++)
        g_free(events->buckets[i / EVENT_DIGITS][i % EVENT_DIGITS].entries);
    *events = (struct events){0};
}
