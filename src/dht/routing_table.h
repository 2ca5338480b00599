/* The routing table: bucket n holds up to k contacts whose ids share exactly n leading bits with
 * this node's. It sends nothing, but tells its caller which contacts to ping. */
#pragma once

#include "dht/types.h"

struct routing_entry {
    contact_handle handle;
    uint32_t prefix; /* The id's first bits, which settle most comparisons. */
    uint32_t seen_s;
    uint32_t round_trip_us;
    uint16_t range;
    bool failing;  /* Kept until a newcomer needs its place, since the outage may be this node's. */
    bool checking; /* A ping is under way. */
};

struct routing_table {
    struct env *env;
    struct contact_directory *directory;
    uint8_t *buckets; /* One block, as deep as the nearest contact needs. */
    uint32_t k, depth;
    uint32_t live, failing;
    double kth_distance; /* Caches routing_kth_distance; 0 after a change. */
};

void routing_clear(struct routing_table *table);

/* Entries and contacts are valid until the table next changes. */
struct routing_entry *routing_find(const struct routing_table *table, const struct id *id);
static inline const struct contact *routing_contact(const struct routing_table *table,
                                                    const struct routing_entry *entry) {
    return &table->directory->contacts[entry->handle];
}
/* Since it was last heard, to the second. */
int64_t routing_silent_us(const struct routing_table *table, const struct routing_entry *entry);
/* Goes through every entry, from `index` 0 until NULL. */
struct routing_entry *routing_at(const struct routing_table *table, uint32_t index);
/* The live entries closest to `target`, closest first. Returns how many, at most `count`. */
size_t routing_closest(const struct routing_table *table, const struct id *target,
                       const struct routing_entry **closest, size_t count);
/* The same in any order, which is quicker, and without `except`, which may be NULL. */
size_t routing_closest_unordered(const struct routing_table *table, const struct id *target,
                                 const struct routing_entry *except,
                                 const struct routing_entry **closest, size_t count);
/* How many live contacts are closer to `key` than `id` is, counting to k at most. */
size_t routing_count_closer(const struct routing_table *table, const struct id *key,
                            const struct id *id);
/* The same for this node's own id, and far quicker. */
size_t routing_count_closer_than_self(const struct routing_table *table, const struct id *key);
/* The share of all ids that lie within the distance of the kth live contact; 0 if there is none. */
double routing_kth_distance(struct routing_table *table);

/* Whether a contact that is not in the table would be given a place. */
bool routing_has_room(const struct routing_table *table, const struct contact *contact);
/* Adds a contact that the table lacks, if there is room. Returns its entry, or NULL. */
struct routing_entry *routing_insert(struct routing_table *table, const struct contact *contact);
void routing_remove(struct routing_table *table, const struct id *id);
void routing_mark_heard(struct routing_table *table, struct routing_entry *entry);
void routing_mark_failing(struct routing_table *table, struct routing_entry *entry);

/* Puts a contact whose bucket is full into the bucket's replacement cache. Long-lived peers tend to
 * stay, so nobody is evicted. Now and then this returns an entry for the caller to ping. */
struct routing_entry *routing_add_replacement(struct routing_table *table,
                                              const struct contact *contact);
/* Takes the newest replacement from the bucket of `id`. */
bool routing_take_replacement(struct routing_table *table, const struct id *id,
                              struct contact *replacement);
/* The least recently seen live entry that is not being pinged, if it has been silent for over
 * `silent_us`. */
struct routing_entry *routing_least_recently_seen(const struct routing_table *table,
                                                  int64_t silent_us);

/* For routing_find and routing_closest. See base/prefetch.h. */
void routing_prefetch_bucket(const struct routing_table *table, const struct id *id);
bool routing_prefetch_closest(const struct routing_table *table, const struct id *target,
                              unsigned step);
