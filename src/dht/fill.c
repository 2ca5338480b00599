/* dht_fill: the routing table that joining would build, made without a message. */
#include "base/prefetch.h"
#include "dht/dht.h"
#include "dht/distance.h"
#include "dht/internal.h"

enum { BUCKETS_MAX = 64 };

/* Contacts in order of id. */
struct contact_span {
    const struct contact *peers;
    size_t count;
};

static bool has_bit(const struct id *id, uint32_t bit) {
    return id_head(id) >> (63 - bit) & 1;
}

/* Removes from `span` the peers that differ from `id` at `bit`, and returns them. The span's peers
 * agree on all earlier bits. */
static struct contact_span split_off(struct contact_span *span, const struct id *id, uint32_t bit) {
    size_t low = 0;
    for (size_t high = span->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (has_bit(&span->peers[middle].id, bit))
            high = middle;
        else
            low = middle + 1;
    }
    struct contact_span zeros = {span->peers, low}, ones = {span->peers + low, span->count - low};
    *span = has_bit(id, bit) ? ones : zeros;
    return has_bit(id, bit) ? zeros : ones;
}

/* Draws up to k different peers, by Floyd's algorithm. Returns how many. */
static size_t draw(struct dht *dht, struct contact_span span, const struct contact **drawn) {
    size_t count = MIN(span.count, dht->node.table.k);
    for (size_t i = 0, last = span.count - count; i < count; i++, last++) {
        drawn[i] = &span.peers[env_random_below(dht->node.env, last + 1)];
        for (size_t earlier = 0; earlier < i; earlier++)
            if (drawn[earlier] == drawn[i])
                drawn[i] = &span.peers[last];
        prefetch(drawn[i], sizeof **drawn);
    }
    return count;
}

void dht_fill(struct dht *dht, const struct contact *everyone, size_t count) {
    const struct contact *drawn[BUCKETS_MAX * DHT_K_MAX];
    size_t drawn_count = 0;
    struct contact_span near = {everyone, count};
    for (uint32_t bit = 0; bit < BUCKETS_MAX && near.count > 0; bit++)
        drawn_count += draw(dht, split_off(&near, &dht->node.env->id, bit), drawn + drawn_count);
    while (drawn_count-- > 0) /* The deepest first, so that the table grows only once. */
        routing_insert(&dht->node.table, drawn[drawn_count]);

    bool listed = near.count > 0 && local_node_is(&dht->node, near.peers);
    reachability_assume(&dht->reachability, listed ? &near.peers->address : NULL);
    bootstrap_mark_done(&dht->bootstrap);
}
