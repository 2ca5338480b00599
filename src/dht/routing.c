#include "dht/routing.h"

#include "base/prefetch.h"
#include "dht/metric.h"

enum { SPARES_MAX = 2, SPARE_FRESH_S = 60, CHECK_AFTER_S = 30 * 60 };

struct bucket {
    uint8_t count, live, spare_count;
    uint32_t checked_s, spared_s;
    contact_handle spares[SPARES_MAX]; /* The newest last. */
    struct route routes[];             /* In order of arrival. */
};

static uint32_t now_s(const struct routing *table) {
    return (uint32_t)(env_now(table->env) / SECOND_US);
}

static uint32_t prefix_of(const struct id *id) {
    return (uint32_t)(id_head(id) >> 32);
}

static contact_handle hold(const struct routing *table, const struct contact *contact) {
    return table->directory->hold(table->directory, contact);
}

static void release(const struct routing *table, contact_handle handle) {
    if (table->directory->release)
        table->directory->release(table->directory, handle);
}

int64_t routing_silent_us(const struct routing *table, const struct route *route) {
    return (now_s(table) - route->seen_s) * SECOND_US;
}

static size_t bucket_bytes(const struct routing *table) {
    return sizeof(struct bucket) + table->k * sizeof(struct route);
}

static struct bucket *bucket_at(const struct routing *table, uint32_t index) {
    return (struct bucket *)(table->buckets + index * bucket_bytes(table));
}

static struct bucket *bucket_of(const struct routing *table, const struct id *id) {
    uint32_t index = shared_bits(&table->env->id, id);
    return index < table->depth ? bucket_at(table, index) : NULL;
}

void routing_clear(struct routing *table) {
    for (uint32_t index = 0; table->directory->release && index < table->depth; index++) {
        struct bucket *bucket = bucket_at(table, index);
        for (size_t i = 0; i < bucket->count; i++)
            release(table, bucket->routes[i].handle);
        for (size_t i = 0; i < bucket->spare_count; i++)
            release(table, bucket->spares[i]);
    }
    g_free(table->buckets);
}

struct route *routing_find(const struct routing *table, const struct id *id) {
    struct bucket *bucket = bucket_of(table, id);
    uint32_t prefix = prefix_of(id);
    for (size_t i = 0; bucket && i < bucket->count; i++) {
        struct route *route = &bucket->routes[i];
        if (route->prefix == prefix && id_equal(&routing_contact(table, route)->id, id))
            return route;
    }
    return NULL;
}

struct route *routing_at(const struct routing *table, uint32_t index) {
    for (uint32_t depth = 0; depth < table->depth; depth++) {
        struct bucket *bucket = bucket_at(table, depth);
        if (index < bucket->count)
            return &bucket->routes[index];
        index -= bucket->count;
    }
    return NULL;
}

static bool wins_tie(const struct routing *table, const struct id *target, const struct route *a,
                     const struct route *b) {
    const struct id *a_id = &routing_contact(table, a)->id;
    return distance_order(target, a_id, &routing_contact(table, b)->id) < 0;
}

/* A search for the routes closest to an id. */
struct selection {
    const struct id *target;
    const struct route *except;
    bool ordered;
    const struct route **routes;
    size_t count, capacity;
};

/* Adds a bucket's closest to those selected so far, which are all closer. A route's place is
 * counted rather than searched for, which needs no branches. */
static void gather(const struct routing *table, const struct bucket *bucket,
                   struct selection *selection) {
    const struct route *live[DHT_K_MAX];
    uint32_t distances[DHT_K_MAX];
    size_t live_count = 0, first = selection->count;
    for (size_t i = 0; i < bucket->count; i++) {
        live[live_count] = &bucket->routes[i];
        distances[live_count] = bucket->routes[i].prefix ^ prefix_of(selection->target);
        live_count += !bucket->routes[i].failing && &bucket->routes[i] != selection->except;
    }
    selection->count = MIN(first + live_count, selection->capacity);
    if (!selection->ordered && first + live_count <= selection->capacity) {
        memcpy(selection->routes + first, live, live_count * sizeof *live);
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
            selection->routes[at] = live[i];
    }
}

/* Buckets in order of distance: first those at whose bit the target differs from this node, going
 * deeper, and then the others, coming back. */
static size_t select_closest(const struct routing *table, struct selection selection) {
    uint64_t differing = id_head(&table->env->id) ^ id_head(selection.target);
    for (uint32_t index = 0; index < table->depth && selection.count < selection.capacity; index++)
        if (differing >> (63 - index) & 1)
            gather(table, bucket_at(table, index), &selection);
    for (uint32_t index = table->depth; index-- > 0 && selection.count < selection.capacity;)
        if (!(differing >> (63 - index) & 1))
            gather(table, bucket_at(table, index), &selection);
    return selection.count;
}

size_t routing_closest(const struct routing *table, const struct id *target,
                       const struct route **closest, size_t count) {
    return select_closest(table, (struct selection){target, NULL, true, closest, 0, count});
}

size_t routing_closest_unordered(const struct routing *table, const struct id *target,
                                 const struct route *except, const struct route **closest,
                                 size_t count) {
    return select_closest(table, (struct selection){target, except, false, closest, 0, count});
}

size_t routing_count_closer(const struct routing *table, const struct id *key,
                            const struct id *id) {
    const struct route *closest[DHT_K_MAX];
    size_t count = routing_closest(table, key, closest, table->k), closer = 0;
    while (closer < count &&
           distance_order(key, &routing_contact(table, closest[closer])->id, id) < 0)
        closer++;
    return closer;
}

/* A bucket's contacts are closer to the key if the key differs from this node at its bit. */
size_t routing_own_place(const struct routing *table, const struct id *key) {
    uint64_t differing = id_head(&table->env->id) ^ id_head(key);
    size_t closer = 0;
    for (uint32_t index = 0; index < table->depth && closer < table->k; index++)
        if (differing >> (63 - index) & 1)
            closer += bucket_at(table, index)->live;
    return MIN(closer, table->k);
}

double routing_spacing(struct routing *table) {
    if (table->spacing > 0)
        return table->spacing;
    const struct id *self = &table->env->id;
    const struct route *closest[DHT_K_MAX] = {0};
    routing_closest(table, self, closest, table->k);
    const struct route *kth = closest[table->k - 1];
    table->spacing = kth ? distance_share(self, &routing_contact(table, kth)->id) : 0;
    return table->spacing;
}

static size_t count_in_range(const struct bucket *bucket, uint16_t range) {
    size_t count = 0;
    for (size_t i = 0; i < bucket->count; i++)
        count += bucket->routes[i].range == range;
    return count;
}

/* Whom a newcomer displaces from a full bucket: a failing contact, or else the latest from an
 * address range that has over half of it. So one range can fill a bucket that nobody else wants, as
 * in a lab, but cannot keep others out. */
static struct route *displaced_by(struct bucket *bucket, const struct contact *contact) {
    for (size_t i = 0; bucket->live < bucket->count; i++)
        if (bucket->routes[i].failing)
            return &bucket->routes[i];
    size_t half = bucket->count / 2;
    if (count_in_range(bucket, address_range(&contact->address)) >= half)
        return NULL;
    for (size_t i = bucket->count; i-- > half;)
        if (count_in_range(bucket, bucket->routes[i].range) > half)
            return &bucket->routes[i];
    return NULL;
}

bool routing_has_room(const struct routing *table, const struct contact *contact) {
    struct bucket *bucket = bucket_of(table, &contact->id);
    return !bucket || bucket->count < table->k || displaced_by(bucket, contact);
}

static void count_live(struct routing *table, struct bucket *bucket, int change) {
    bucket->live += change;
    table->live += change;
    table->spacing = 0;
}

static struct bucket *bucket_with(const struct routing *table, const struct route *route) {
    return bucket_at(table, ((const uint8_t *)route - table->buckets) / bucket_bytes(table));
}

static void remove_route(struct routing *table, struct bucket *bucket, struct route *route) {
    if (route->failing)
        table->failing--;
    else
        count_live(table, bucket, -1);
    release(table, route->handle);
    bucket->count--;
    memmove(route, route + 1, (size_t)(bucket->routes + bucket->count - route) * sizeof *route);
}

void routing_remove(struct routing *table, const struct id *id) {
    struct route *route = routing_find(table, id);
    if (route)
        remove_route(table, bucket_of(table, id), route);
}

static struct bucket *bucket_for(struct routing *table, const struct id *id) {
    uint32_t index = shared_bits(&table->env->id, id);
    if (index >= table->depth)
        table->buckets = g_realloc(table->buckets, (index + 1) * bucket_bytes(table));
    while (table->depth <= index)
        *bucket_at(table, table->depth++) = (struct bucket){.checked_s = now_s(table)};
    return bucket_at(table, index);
}

static struct route *append(struct routing *table, struct bucket *bucket,
                            const struct contact *contact) {
    struct route *route = &bucket->routes[bucket->count++];
    *route = (struct route){.prefix = prefix_of(&contact->id),
                            .seen_s = now_s(table),
                            .range = address_range(&contact->address)};
    route->handle = hold(table, contact);
    count_live(table, bucket, 1);
    return route;
}

struct route *routing_insert(struct routing *table, const struct contact *contact) {
    struct bucket *bucket = bucket_for(table, &contact->id);
    if (bucket->count == table->k) {
        struct route *displaced = displaced_by(bucket, contact);
        if (!displaced)
            return NULL;
        remove_route(table, bucket, displaced);
    }
    return append(table, bucket, contact);
}

void routing_mark_heard(struct routing *table, struct route *route) {
    if (route->failing)
        count_live(table, bucket_with(table, route), 1);
    table->failing -= route->failing;
    route->failing = route->checking = false;
    route->seen_s = now_s(table);
}

void routing_mark_failing(struct routing *table, struct route *route) {
    if (!route->failing)
        count_live(table, bucket_with(table, route), -1);
    table->failing += !route->failing;
    route->failing = true;
    route->checking = false;
}

static void remember_spare(struct routing *table, struct bucket *bucket,
                           const struct contact *contact) {
    contact_handle handle = hold(table, contact);
    size_t dropped = 0;
    while (dropped < bucket->spare_count && bucket->spares[dropped] != handle)
        dropped++;
    if (dropped == SPARES_MAX)
        dropped = 0;
    if (dropped < bucket->spare_count) {
        release(table, bucket->spares[dropped]);
        bucket->spare_count--;
        memmove(bucket->spares + dropped, bucket->spares + dropped + 1,
                (bucket->spare_count - dropped) * sizeof handle);
    }
    bucket->spares[bucket->spare_count++] = handle;
    bucket->spared_s = now_s(table);
}

static struct route *more_silent(struct bucket *bucket, struct route *silent) {
    for (size_t i = 0; i < bucket->count; i++) {
        struct route *route = &bucket->routes[i];
        if (!route->failing && !route->checking && (!silent || route->seen_s < silent->seen_s))
            silent = route;
    }
    return silent;
}

struct route *routing_add_spare(struct routing *table, const struct contact *contact) {
    struct bucket *bucket = bucket_of(table, &contact->id);
    uint32_t now = now_s(table);
    if (bucket->spare_count < SPARES_MAX || now - bucket->spared_s > SPARE_FRESH_S)
        remember_spare(table, bucket, contact);
    if (now - bucket->checked_s < CHECK_AFTER_S)
        return NULL;
    bucket->checked_s = now;
    struct route *silent = more_silent(bucket, NULL);
    return silent && now - silent->seen_s >= CHECK_AFTER_S ? silent : NULL;
}

bool routing_take_spare(struct routing *table, const struct id *id, struct contact *spare) {
    struct bucket *bucket = bucket_of(table, id);
    if (!bucket || bucket->spare_count == 0)
        return false;
    contact_handle handle = bucket->spares[--bucket->spare_count];
    *spare = table->directory->contacts[handle];
    release(table, handle);
    return true;
}

struct route *routing_most_silent(const struct routing *table, int64_t silent_us) {
    struct route *silent = NULL;
    for (uint32_t index = 0; index < table->depth; index++)
        silent = more_silent(bucket_at(table, index), silent);
    return silent && routing_silent_us(table, silent) > silent_us ? silent : NULL;
}

void routing_prefetch_bucket(const struct routing *table, const struct id *id) {
    prefetch(bucket_of(table, id), bucket_bytes(table));
}

bool routing_prefetch_closest(const struct routing *table, const struct id *target, unsigned step) {
    enum { BUCKETS = 4 }; /* Those near the node's own id hold few, so a search takes several. */
    uint32_t count = MIN(table->depth, BUCKETS);
    uint32_t first = MIN(shared_bits(&table->env->id, target), table->depth - count);
    const struct bucket *bucket = bucket_of(table, target);
    if (step == 0 && count > 0)
        prefetch(bucket_at(table, first), count * bucket_bytes(table));
    for (size_t i = 0; step == 1 && bucket && i < bucket->count; i++)
        prefetch(routing_contact(table, &bucket->routes[i]), sizeof(struct contact));
    return step == 0;
}
