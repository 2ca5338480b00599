#include "dht/routing_table.h"

#include "base/prefetch.h"
#include "dht/address_checks.h"
#include "dht/distance.h"

#include <assert.h>

enum { REPLACEMENTS_MAX = 2, REPLACEMENT_FRESH_S = 60, CHECK_AFTER_S = 30 * 60 };

struct k_bucket {
    uint8_t count, live, replacement_count;
    bool is_diverse; /* No address range holds over half of it. False may only mean not known. */
    uint32_t checked_s, replacement_s;
    contact_handle replacements[REPLACEMENTS_MAX]; /* The newest last. */
    struct routing_entry entries[];                /* In order of arrival. */
};

static uint32_t now_s(const struct routing_table *table) {
    return (uint32_t)(env_now(table->env) / SECOND_US);
}

static uint32_t prefix_of(const struct id *id) {
    return (uint32_t)(id_head(id) >> 32);
}

static contact_handle hold(const struct routing_table *table, const struct contact *contact) {
    return table->directory->hold(table->directory, contact);
}

static void release(const struct routing_table *table, contact_handle handle) {
    if (table->directory->release)
        table->directory->release(table->directory, handle);
}

int64_t routing_silent_us(const struct routing_table *table, const struct routing_entry *entry) {
    return (now_s(table) - entry->seen_s) * SECOND_US;
}

static size_t bucket_bytes(const struct routing_table *table) {
    return sizeof(struct k_bucket) + table->k * sizeof(struct routing_entry);
}

static struct k_bucket *bucket_at(const struct routing_table *table, uint32_t index) {
    return (struct k_bucket *)(table->buckets + index * bucket_bytes(table));
}

static struct k_bucket *bucket_of(const struct routing_table *table, const struct id *id) {
    uint32_t index = shared_bits(&table->env->id, id);
    return index < table->depth ? bucket_at(table, index) : NULL;
}

void routing_clear(struct routing_table *table) {
    for (uint32_t index = 0; table->directory->release && index < table->depth; index++) {
        struct k_bucket *bucket = bucket_at(table, index);
        for (size_t i = 0; i < bucket->count; i++)
            release(table, bucket->entries[i].handle);
        for (size_t i = 0; i < bucket->replacement_count; i++)
            release(table, bucket->replacements[i]);
    }
    g_free(table->buckets);
}

struct routing_entry *routing_find(const struct routing_table *table, const struct id *id) {
    struct k_bucket *bucket = bucket_of(table, id);
    uint32_t prefix = prefix_of(id);
    for (size_t i = 0; bucket && i < bucket->count; i++) {
        struct routing_entry *entry = &bucket->entries[i];
        if (entry->prefix == prefix && id_equal(&routing_contact(table, entry)->id, id))
            return entry;
    }
    return NULL;
}

struct routing_entry *routing_at(const struct routing_table *table, uint32_t index) {
    for (uint32_t depth = 0; depth < table->depth; depth++) {
        struct k_bucket *bucket = bucket_at(table, depth);
        if (index < bucket->count)
            return &bucket->entries[index];
        index -= bucket->count;
    }
    return NULL;
}

static bool wins_tie(const struct routing_table *table, const struct id *target,
                     const struct routing_entry *a, const struct routing_entry *b) {
    const struct id *a_id = &routing_contact(table, a)->id;
    return distance_order(target, a_id, &routing_contact(table, b)->id) < 0;
}

/* A search for the entries closest to an id. */
struct closest_search {
    const struct id *target;
    const struct routing_entry *except;
    bool ordered;
    const struct routing_entry **entries;
    size_t count, capacity;
};

/* Appends a bucket's closest entries to those selected so far, which are all closer. Each entry's
 * position is found by counting the closer ones, which needs no branches. */
static void gather(const struct routing_table *table, const struct k_bucket *bucket,
                   struct closest_search *selection) {
    const struct routing_entry *live[DHT_K_MAX];
    uint32_t distances[DHT_K_MAX];
    size_t live_count = 0, first = selection->count;
    for (size_t i = 0; i < bucket->count; i++) {
        if (bucket->entries[i].failing || &bucket->entries[i] == selection->except)
            continue;
        live[live_count] = &bucket->entries[i];
        distances[live_count++] = bucket->entries[i].prefix ^ prefix_of(selection->target);
    }
    selection->count = MIN(first + live_count, selection->capacity);
    if (!selection->ordered && first + live_count <= selection->capacity) {
        memcpy(selection->entries + first, live, live_count * sizeof *live);
        return;
    }
    for (size_t i = 0; i < live_count; i++) {
        size_t at = first, equals = 0;
        for (size_t j = 0; j < live_count; j++) {
            at += distances[j] < distances[i];
            equals += distances[j] == distances[i];
        }
        for (size_t j = 0; equals > 1 && j < live_count; j++)
            at += distances[j] == distances[i] &&
                  wins_tie(table, selection->target, live[j], live[i]);
        if (at < selection->capacity)
            selection->entries[at] = live[i];
    }
}

/* Visits the buckets in order of their distance from the target. First come those at whose bit the
 * target differs from this node, by rising index, and then the others, by falling index. */
static size_t select_closest(const struct routing_table *table, struct closest_search selection) {
    uint64_t differing = id_head(&table->env->id) ^ id_head(selection.target);
    for (uint32_t index = 0; index < table->depth && selection.count < selection.capacity; index++)
        if (differing >> (63 - index) & 1)
            gather(table, bucket_at(table, index), &selection);
    for (uint32_t index = table->depth; index-- > 0 && selection.count < selection.capacity;)
        if (!(differing >> (63 - index) & 1))
            gather(table, bucket_at(table, index), &selection);
    return selection.count;
}

size_t routing_closest(const struct routing_table *table, const struct id *target,
                       const struct routing_entry **closest, size_t count) {
    return select_closest(table, (struct closest_search){target, NULL, true, closest, 0, count});
}

size_t routing_closest_unordered(const struct routing_table *table, const struct id *target,
                                 const struct routing_entry *except,
                                 const struct routing_entry **closest, size_t count) {
    return select_closest(table, (struct closest_search){target, except, false, closest, 0, count});
}

size_t routing_count_closer(const struct routing_table *table, const struct id *key,
                            const struct id *id) {
    const struct routing_entry *closest[DHT_K_MAX];
    size_t count = routing_closest(table, key, closest, table->k), closer = 0;
    while (closer < count &&
           distance_order(key, &routing_contact(table, closest[closer])->id, id) < 0)
        closer++;
    return closer;
}

/* A bucket's contacts are closer to the key if the key differs from this node at its bit. */
size_t routing_count_closer_than_self(const struct routing_table *table, const struct id *key) {
    uint64_t differing = id_head(&table->env->id) ^ id_head(key);
    size_t closer = 0;
    for (uint32_t index = 0; index < table->depth && closer < table->k; index++)
        if (differing >> (63 - index) & 1)
            closer += bucket_at(table, index)->live;
    return MIN(closer, table->k);
}

double routing_kth_distance(struct routing_table *table) {
    if (table->kth_distance > 0)
        return table->kth_distance;
    const struct id *self = &table->env->id;
    const struct routing_entry *closest[DHT_K_MAX] = {0};
    routing_closest(table, self, closest, table->k);
    const struct routing_entry *kth = closest[table->k - 1];
    table->kth_distance = kth ? distance_share(self, &routing_contact(table, kth)->id) : 0;
    return table->kth_distance;
}

static size_t count_in_range(const struct k_bucket *bucket, uint16_t range) {
    size_t count = 0;
    for (size_t i = 0; i < bucket->count; i++)
        count += bucket->entries[i].range == range;
    return count;
}

/* The newest entry of the address range that holds over half of the bucket, if one does. It is
 * found in one pass, by Boyer and Moore's majority vote. */
static struct routing_entry *newest_of_majority(struct k_bucket *bucket) {
    struct routing_entry *newest = NULL;
    size_t lead = 0;
    for (size_t i = 0; i < bucket->count; i++) {
        if (lead == 0 || bucket->entries[i].range == newest->range) {
            newest = &bucket->entries[i];
            lead++;
        } else {
            lead--;
        }
    }
    return lead > 0 && count_in_range(bucket, newest->range) > bucket->count / 2 ? newest : NULL;
}

/* The entry that a newcomer replaces in a full bucket, if any: a failing contact, or else the
 * newest from an address range that holds over half of the bucket. So one range, such as a lab's,
 * can fill a bucket, but cannot keep other ranges out. */
static struct routing_entry *displaced_by(struct k_bucket *bucket, const struct contact *contact) {
    for (size_t i = 0; bucket->live < bucket->count; i++)
        if (bucket->entries[i].failing)
            return &bucket->entries[i];
    struct routing_entry *newest = bucket->is_diverse ? NULL : newest_of_majority(bucket);
    bucket->is_diverse = !newest;
    if (newest && count_in_range(bucket, address_range(&contact->address)) >= bucket->count / 2)
        return NULL;
    return newest;
}

bool routing_has_room(const struct routing_table *table, const struct contact *contact) {
    struct k_bucket *bucket = bucket_of(table, &contact->id);
    return !bucket || bucket->count < table->k || displaced_by(bucket, contact);
}

static void count_live(struct routing_table *table, struct k_bucket *bucket, int change) {
    bucket->live += change;
    table->live += change;
    assert(bucket->live <= bucket->count && bucket->count <= table->k);
    table->kth_distance = 0;
}

static struct k_bucket *bucket_with(const struct routing_table *table,
                                    const struct routing_entry *entry) {
    return bucket_at(table, ((const uint8_t *)entry - table->buckets) / bucket_bytes(table));
}

static void remove_entry(struct routing_table *table, struct k_bucket *bucket,
                         struct routing_entry *entry) {
    assert(entry->failing ? table->failing > 0 : table->live > 0);
    if (entry->failing)
        table->failing--;
    else
        count_live(table, bucket, -1);
    release(table, entry->handle);
    bucket->count--;
    memmove(entry, entry + 1, (size_t)(bucket->entries + bucket->count - entry) * sizeof *entry);
}

void routing_remove(struct routing_table *table, const struct id *id) {
    struct routing_entry *entry = routing_find(table, id);
    if (entry)
        remove_entry(table, bucket_of(table, id), entry);
}

static struct k_bucket *bucket_for(struct routing_table *table, const struct id *id) {
    uint32_t index = shared_bits(&table->env->id, id);
    if (index >= table->depth)
        table->buckets = g_realloc(table->buckets, (index + 1) * bucket_bytes(table));
    while (table->depth <= index)
        *bucket_at(table, table->depth++) = (struct k_bucket){.checked_s = now_s(table)};
    return bucket_at(table, index);
}

static struct routing_entry *append(struct routing_table *table, struct k_bucket *bucket,
                                    const struct contact *contact) {
    struct routing_entry *entry = &bucket->entries[bucket->count++];
    *entry = (struct routing_entry){.prefix = prefix_of(&contact->id),
                                    .seen_s = now_s(table),
                                    .range = address_range(&contact->address)};
    entry->handle = hold(table, contact);
    bucket->is_diverse = false;
    count_live(table, bucket, 1);
    return entry;
}

struct routing_entry *routing_insert(struct routing_table *table, const struct contact *contact) {
    struct k_bucket *bucket = bucket_for(table, &contact->id);
    if (bucket->count == table->k) {
        struct routing_entry *displaced = displaced_by(bucket, contact);
        if (!displaced)
            return NULL;
        remove_entry(table, bucket, displaced);
    }
    return append(table, bucket, contact);
}

void routing_mark_heard(struct routing_table *table, struct routing_entry *entry) {
    if (entry->failing)
        count_live(table, bucket_with(table, entry), 1);
    table->failing -= entry->failing;
    entry->failing = entry->checking = false;
    entry->seen_s = now_s(table);
}

void routing_mark_failing(struct routing_table *table, struct routing_entry *entry) {
    if (!entry->failing)
        count_live(table, bucket_with(table, entry), -1);
    table->failing += !entry->failing;
    entry->failing = true;
    entry->checking = false;
}

static void remember_replacement(struct routing_table *table, struct k_bucket *bucket,
                                 const struct contact *contact) {
    contact_handle handle = hold(table, contact);
    size_t dropped = 0;
    while (dropped < bucket->replacement_count && bucket->replacements[dropped] != handle)
        dropped++;
    if (dropped == REPLACEMENTS_MAX)
        dropped = 0;
    if (dropped < bucket->replacement_count) {
        release(table, bucket->replacements[dropped]);
        bucket->replacement_count--;
        memmove(bucket->replacements + dropped, bucket->replacements + dropped + 1,
                (bucket->replacement_count - dropped) * sizeof handle);
    }
    bucket->replacements[bucket->replacement_count++] = handle;
    bucket->replacement_s = now_s(table);
}

static struct routing_entry *less_recently_seen(struct k_bucket *bucket,
                                                struct routing_entry *silent) {
    for (size_t i = 0; i < bucket->count; i++) {
        struct routing_entry *entry = &bucket->entries[i];
        if (!entry->failing && !entry->checking && (!silent || entry->seen_s < silent->seen_s))
            silent = entry;
    }
    return silent;
}

struct routing_entry *routing_add_replacement(struct routing_table *table,
                                              const struct contact *contact) {
    struct k_bucket *bucket = bucket_of(table, &contact->id);
    uint32_t now = now_s(table);
    if (bucket->replacement_count < REPLACEMENTS_MAX ||
        now - bucket->replacement_s > REPLACEMENT_FRESH_S)
        remember_replacement(table, bucket, contact);
    if (now - bucket->checked_s < CHECK_AFTER_S)
        return NULL;
    bucket->checked_s = now;
    struct routing_entry *silent = less_recently_seen(bucket, NULL);
    return silent && now - silent->seen_s >= CHECK_AFTER_S ? silent : NULL;
}

bool routing_take_replacement(struct routing_table *table, const struct id *id,
                              struct contact *replacement) {
    struct k_bucket *bucket = bucket_of(table, id);
    if (!bucket || bucket->replacement_count == 0)
        return false;
    contact_handle handle = bucket->replacements[--bucket->replacement_count];
    *replacement = table->directory->contacts[handle];
    release(table, handle);
    return true;
}

struct routing_entry *routing_least_recently_seen(const struct routing_table *table,
                                                  int64_t silent_us) {
    struct routing_entry *silent = NULL;
    for (uint32_t index = 0; index < table->depth; index++)
        silent = less_recently_seen(bucket_at(table, index), silent);
    return silent && routing_silent_us(table, silent) > silent_us ? silent : NULL;
}

void routing_prefetch_bucket(const struct routing_table *table, const struct id *id) {
    prefetch(bucket_of(table, id), bucket_bytes(table));
}

bool routing_prefetch_closest(const struct routing_table *table, const struct id *target,
                              unsigned step) {
    enum { BUCKETS = 4 }; /* The deepest buckets are nearly empty, so a search spans several. */
    uint32_t count = MIN(table->depth, BUCKETS);
    uint32_t first = MIN(shared_bits(&table->env->id, target), table->depth - count);
    const struct k_bucket *bucket = bucket_of(table, target);
    if (step == 0 && count > 0)
        prefetch(bucket_at(table, first), count * bucket_bytes(table));
    for (size_t i = 0; step == 1 && bucket && i < bucket->count; i++)
        prefetch(routing_contact(table, &bucket->entries[i]), sizeof(struct contact));
    return step == 0;
}
