#include "dht/key_reader.h"

#include "base/prefetch.h"
#include "dht/internal.h"
#include "dht/record_store.h"

#define READING_MAX_US (2 * MINUTE_US)
#define READ_ALL_AGAIN_US (15 * MINUTE_US)

enum { REFUSALS_MAX = 2 };

/* The progress of a reading at one holder. */
struct holder_read {
    struct key_reader *reader;
    struct record_cursor after;
    uint32_t pages, refusals;
    bool watched;
};

struct key_reader {
    struct dht *dht;
    struct id key;
    /* It joins the key's replica set when a reading first needs to. */
    struct replica_set_user user;
    const struct key_reader_listener *listener;
    void *owner;
    uint32_t read_version, read_lookups; /* Of the replica set, when it was last read. */
    int64_t read_all_us;

    /* The reading under way. */
    struct key_read_options reading;
    bool unsent, complete, turned_page;
    int64_t started_us;
    struct lookup *lookup;
    struct holder_read *sources;
    uint32_t source_count, useful;
    GQueue requests; /* One for each holder that is still being read. */
    GTree *seen;     /* Of struct record_version. */
};

static void stop_reading(struct key_reader *reader) {
    rpc_detach(&reader->requests);
    g_clear_pointer(&reader->lookup, lookup_cancel);
    g_clear_pointer(&reader->sources, g_free);
    g_clear_pointer(&reader->seen, g_tree_destroy);
    reader->source_count = reader->useful = 0;
}

static int version_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct record_version));
}

static void take_record(struct key_reader *reader, const struct contact *holder,
                        const struct record *record) {
    struct record_version version = record_version(record);
    if (!reader->seen)
        reader->seen = g_tree_new_full(version_order, NULL, g_free, NULL);
    if (g_tree_lookup(reader->seen, &version) ||
        !local_node_check_record(&reader->dht->node, holder, &reader->key, record))
        return;
    g_tree_insert(reader->seen, g_memdup2(&version, sizeof version), reader);
    reader->useful += reader->listener->on_record(reader->owner, record);
}

/* False if the page is malformed. */
static bool take_page(struct key_reader *reader, const struct contact *holder, struct bytes page) {
    for (struct wire wire = wire_reader(page); !wire_complete(&wire);) {
        struct record record = {0};
        record_wire(&wire, &record);
        if (wire.failed || record.rank >= reader->reading.rank_limit) {
            reader->dht->node.counters.dropped_malformed++;
            return false;
        }
        take_record(reader, holder, &record);
    }
    return true;
}

static reply_handler on_values;

static void ask(struct holder_read *source, const struct contact *holder, uint64_t token) {
    struct key_reader *reader = source->reader;
    struct datagram request = {
        .type = DATAGRAM_FIND_VALUE,
        .key = reader->key,
        .token = token,
        .find = {.rank_limit = reader->reading.rank_limit,
                 .demands_max = source->pages == 0 ? reader->reading.demands_max
                                                   : reader->reading.later_demands_max,
                 .watch_us = source->watched && source->pages == 0 ? reader->reading.watch_us : 0,
                 .after = source->after},
    };
    member_join(rpc_ask(&reader->dht->rpc, holder, &request, 0, on_values, source),
                &reader->requests);
}

/* Returns whether to ask the holder again. The limits stop a holder that offers pages without
 * end. */
static bool take_reply(struct holder_read *source, const struct contact *holder,
                       const struct datagram *reply) {
    struct key_reader *reader = source->reader;
    if (reader->user.set)
        replica_set_on_reply(reader->user.set, holder, reply);
    if (!reply->values.verified)
        return ++source->refusals <= REFUSALS_MAX;
    if (!take_page(reader, holder, reply->page) || !reply->values.more)
        return false;
    if (reader->reading.enough > 0 && reader->useful >= reader->reading.enough) {
        reader->complete = false;
        return false;
    }
    reader->turned_page = true;
    source->after = reply->values.last;
    return ++source->pages < RECORDS_PER_KEY_MAX &&
           env_now(reader->dht->node.env) - reader->started_us < READING_MAX_US;
}

static void end_reading(struct key_reader *reader) {
    stop_reading(reader);
    reader->listener->on_done(reader->owner, reader->complete);
}

static void on_values(void *owner, const struct contact *holder, const struct datagram *reply) {
    struct holder_read *source = owner;
    struct key_reader *reader = source->reader;
    if (reply && take_reply(source, holder, reply)) {
        ask(source, holder, reply->token);
    } else if (reader->requests.length > 0) {
        if (reader->listener->on_progress)
            reader->listener->on_progress(reader->owner);
    } else if (!reply && reader->reading.breadth == READ_ONE) {
        key_reader_start(reader, &reader->reading);
    } else {
        end_reading(reader);
    }
}

static void open_source(struct key_reader *reader, const struct lookup_result *holder,
                        bool watched) {
    struct holder_read *source = &reader->sources[reader->source_count++];
    *source = (struct holder_read){.reader = reader, .watched = watched};
    ask(source, &holder->contact, holder->token);
}

/* Reading during a lookup. */

static void list_seen(void *owner, uint64_t salt, struct version_digest *digests) {
    const struct key_reader *reader = owner;
    GTreeNode *node = reader->seen ? g_tree_node_first(reader->seen) : NULL;
    for (size_t i = 0; node && i < SEARCH_DIGESTS; node = g_tree_node_next(node))
        digests[i++] = version_digest(*(struct record_version *)g_tree_node_key(node), salt);
}

static void on_page(void *owner, const struct contact *from, struct bytes page) {
    take_page(owner, from, page);
}

/* The lookup has brought most records. This reads the rest: those of holders that had more than one
 * datagram's worth, and this node's own. */
static void on_looked_up(void *owner, const struct lookup_result *closest, size_t count) {
    struct key_reader *reader = owner;
    reader->lookup = NULL;
    reader->sources = g_new(struct holder_read, count + 1);
    for (size_t i = 0; i < count; i++)
        if (closest[i].has_more)
            open_source(reader, &closest[i], false);
    if (holder_has(&reader->dht->holder, &reader->key))
        open_source(reader,
                    &(struct lookup_result){.contact = local_node_contact(&reader->dht->node)},
                    false);
    if (reader->source_count == 0)
        end_reading(reader);
}

static void look_up(struct key_reader *reader) {
    static const struct lookup_reader also_read = {list_seen, on_page};
    reader->reading.rank_limit = RANK_LIMIT_ALL;
    reader->reading.demands_max = reader->reading.later_demands_max = DEMANDS_ANY;
    reader->started_us = env_now(reader->dht->node.env);
    reader->lookup =
        lookup_start(&reader->dht->lookups, &reader->key, LOOKUP_EXACT, on_looked_up, reader);
    lookup_also_read(reader->lookup, &also_read);
}

/* Reading from the holders in the replica set. */

/* A node that is itself a holder also leaves a watch with itself, which costs no traffic and
 * survives the failure of all other holders. */
static void ask_holders(struct key_reader *reader) {
    const struct replica_set *set = reader->user.set;
    enum read_breadth breadth = reader->reading.breadth;
    int64_t now_us = env_now(reader->dht->node.env);
    bool all = false;
    if (breadth == READ_FEW && reader->reading.rank_limit > 0) {
        all = reader->read_version != set->version || reader->read_lookups != set->lookups ||
              now_us - reader->read_all_us > READ_ALL_AGAIN_US;
        reader->read_all_us = all ? now_us : reader->read_all_us;
        reader->read_version = set->version;
        reader->read_lookups = set->lookups;
    }
    uint32_t one = breadth == READ_ONE ? env_random_below(reader->dht->node.env, set->count) : 0;
    reader->unsent = false;
    reader->started_us = now_us;
    reader->sources = g_new(struct holder_read, set->count);
    for (uint32_t i = 0; i < set->count; i++) {
        const struct lookup_result *holder = &set->holders[i].found;
        bool watched = i < WATCHED_HOLDERS || local_node_is(&reader->dht->node, &holder->contact);
        if (breadth == READ_ONE ? i == one : all || watched)
            open_source(reader, holder, watched);
    }
}

void key_reader_start(struct key_reader *reader, const struct key_read_options *reading) {
    stop_reading(reader);
    reader->reading = *reading;
    reader->complete = true;
    reader->turned_page = false;
    reader->unsent = reading->breadth != READ_ALL;
    if (reading->breadth == READ_ALL) {
        look_up(reader);
        return;
    }
    if (!reader->user.set)
        replica_set_join(&reader->dht->replica_sets, &reader->key, &reader->user);
    if (replica_set_ready(reader->user.set))
        ask_holders(reader);
}

bool key_reader_turned_page(const struct key_reader *reader) {
    return reader->turned_page;
}

static void on_holders_changed(void *owner) {
    struct key_reader *reader = owner;
    if (reader->unsent)
        ask_holders(reader);
    else if (reader->listener->on_moved)
        reader->listener->on_moved(reader->owner);
}

static void on_woken(void *owner, const struct record *record) {
    struct key_reader *reader = owner;
    reader->listener->on_wake(reader->owner, record);
}

struct key_reader *key_reader_new(struct dht *dht, const struct id *key,
                                  const struct key_reader_listener *listener, void *owner) {
    struct key_reader *reader = g_new(struct key_reader, 1);
    *reader = (struct key_reader){.dht = dht,
                                  .key = *key,
                                  .user = {.on_change = on_holders_changed,
                                           .on_wake = listener->on_wake ? on_woken : NULL,
                                           .owner = reader},
                                  .listener = listener,
                                  .owner = owner};
    return reader;
}

void key_reader_free(struct key_reader *reader) {
    if (!reader)
        return;
    stop_reading(reader);
    if (reader->user.set)
        replica_set_leave(&reader->user);
    g_free(reader);
}

bool key_reader_prefetch(const struct key_reader *reader, unsigned step) {
    enum { HOLDERS = 8 }; /* The usual k. Reading the node's own would miss the cache. */
    if (step == 0) {
        prefetch(reader, sizeof *reader);
        return true;
    }
    const struct replica_set *set = reader->user.set;
    if (step == 1) {
        prefetch(reader->dht, sizeof *reader->dht);
        prefetch(set, sizeof *set + HOLDERS * sizeof *set->holders);
        return true;
    }
    for (uint32_t i = 0; set && i < MIN(set->count, WATCHED_HOLDERS); i++)
        routing_prefetch_bucket(&reader->dht->node.table, &set->holders[i].found.contact.id);
    return false;
}
