#include "dht/reader.h"

#include "dht/node.h"
#include "dht/shelf.h"

#define READING_MAX_US (2 * MINUTE_US)

enum { REFUSALS_MAX = 2 };

/* The reading of one holder. */
struct source {
    struct reader *reader;
    struct cursor after;
    uint32_t pages, refusals;
    bool watched;
};

struct reader {
    struct dht *dht;
    struct id key;
    struct site_user user; /* It has no site until a reading needs one. */
    const struct reader_listener *listener;
    void *owner;
    uint32_t read_version, read_lookups; /* Of the site, when it was last read. */

    /* The reading under way. */
    struct reading reading;
    bool unsent, complete;
    int64_t started_us;
    struct lookup *lookup;
    struct source *sources;
    uint32_t source_count, useful;
    GQueue requests; /* One for each source that is still being read. */
    GTree *seen;     /* Of struct version. */
};

static void stop_reading(struct reader *reader) {
    rpc_disown(&reader->requests);
    g_clear_pointer(&reader->lookup, lookup_cancel);
    g_clear_pointer(&reader->sources, g_free);
    g_clear_pointer(&reader->seen, g_tree_destroy);
    reader->source_count = reader->useful = 0;
}

static int version_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct version));
}

static void take_record(struct reader *reader, const struct contact *holder,
                        const struct record *record) {
    struct version version = record_version(record);
    if (!reader->seen)
        reader->seen = g_tree_new_full(version_order, NULL, g_free, NULL);
    if (g_tree_lookup(reader->seen, &version) ||
        !node_record_is_genuine(reader->dht, holder, &reader->key, record))
        return;
    g_tree_insert(reader->seen, g_memdup2(&version, sizeof version), reader);
    reader->useful += reader->listener->on_record(reader->owner, record);
}

/* False if the page is malformed. */
static bool take_page(struct reader *reader, const struct contact *holder, struct bytes page) {
    for (struct wire wire = wire_reader(page); !wire_complete(&wire);) {
        struct record record = {0};
        record_wire(&wire, &record);
        if (wire.failed || record.rank >= reader->reading.rank_limit) {
            reader->dht->counters.dropped_malformed++;
            return false;
        }
        take_record(reader, holder, &record);
    }
    return true;
}

static reply_handler on_values;

static void ask(struct source *source, const struct contact *holder, uint64_t token) {
    struct reader *reader = source->reader;
    struct datagram request = {
        .type = DATAGRAM_FIND_VALUE,
        .key = reader->key,
        .token = token,
        .find = {.rank_limit = reader->reading.rank_limit,
                 .watch_us = source->watched && source->pages == 0 ? reader->reading.watch_us : 0,
                 .after = source->after},
    };
    member_join(rpc_ask(reader->dht, holder, &request, 0, on_values, source), &reader->requests);
}

/* Whether the holder is to be asked again. The limits stop one that would page for ever. */
static bool take_reply(struct source *source, const struct contact *holder,
                       const struct datagram *reply) {
    struct reader *reader = source->reader;
    if (reader->user.site)
        site_on_reply(reader->user.site, holder, reply);
    if (!reply->values.verified)
        return ++source->refusals <= REFUSALS_MAX;
    if (!take_page(reader, holder, reply->page) || !reply->values.more)
        return false;
    if (reader->reading.enough > 0 && reader->useful >= reader->reading.enough) {
        reader->complete = false;
        return false;
    }
    source->after = reply->values.last;
    return ++source->pages < RECORDS_PER_KEY_MAX &&
           env_now(reader->dht->env) - reader->started_us < READING_MAX_US;
}

static void end_reading(struct reader *reader) {
    stop_reading(reader);
    reader->listener->on_done(reader->owner, reader->complete);
}

static void on_values(void *owner, const struct contact *holder, const struct datagram *reply) {
    struct source *source = owner;
    struct reader *reader = source->reader;
    if (reply && take_reply(source, holder, reply)) {
        ask(source, holder, reply->token);
    } else if (reader->requests.length > 0) {
        if (reader->listener->on_progress)
            reader->listener->on_progress(reader->owner);
    } else if (!reply && reader->reading.breadth == READ_ONE) {
        reader_start(reader, &reader->reading);
    } else {
        end_reading(reader);
    }
}

static void open_source(struct reader *reader, const struct found *holder, bool watched) {
    struct source *source = &reader->sources[reader->source_count++];
    *source = (struct source){.reader = reader, .watched = watched};
    ask(source, &holder->contact, holder->token);
}

/* Reading during a lookup. */

static void mark_seen(void *owner, uint64_t salt, struct mark *marks) {
    const struct reader *reader = owner;
    GTreeNode *node = reader->seen ? g_tree_node_first(reader->seen) : NULL;
    for (size_t i = 0; node && i < SEARCH_MARKS; node = g_tree_node_next(node))
        marks[i++] = version_mark(*(struct version *)g_tree_node_key(node), salt);
}

static void on_page(void *owner, const struct contact *from, struct bytes page) {
    take_page(owner, from, page);
}

/* What is left to read is this node's own shelf, and those of holders that had too much. */
static void on_looked_up(void *owner, const struct found *closest, size_t count) {
    struct reader *reader = owner;
    reader->lookup = NULL;
    reader->sources = g_new(struct source, count + 1);
    for (size_t i = 0; i < count; i++)
        if (closest[i].has_more)
            open_source(reader, &closest[i], false);
    if (holder_has(reader->dht, &reader->key))
        open_source(reader, &(struct found){.contact = node_contact(reader->dht)}, false);
    if (reader->source_count == 0)
        end_reading(reader);
}

static void look_up(struct reader *reader) {
    static const struct lookup_reader on_the_way = {mark_seen, on_page};
    reader->reading.rank_limit = RANK_LIMIT_ALL;
    reader->started_us = env_now(reader->dht->env);
    reader->lookup = lookup_start(reader->dht, &reader->key, LOOKUP_EXACT, on_looked_up, reader);
    lookup_read_on_the_way(reader->lookup, &on_the_way);
}

/* Reading from the holders that the site remembers. */

/* A node that is itself a holder also watches there: that is free, and outlasts all others. */
static void ask_holders(struct reader *reader) {
    const struct site *site = reader->user.site;
    enum reading_breadth breadth = reader->reading.breadth;
    bool all = false;
    if (breadth == READ_FEW && reader->reading.rank_limit > 0) {
        all = reader->read_version != site->version || reader->read_lookups != site->lookups;
        reader->read_version = site->version;
        reader->read_lookups = site->lookups;
    }
    uint32_t one = breadth == READ_ONE ? env_random_below(reader->dht->env, site->count) : 0;
    reader->unsent = false;
    reader->started_us = env_now(reader->dht->env);
    reader->sources = g_new(struct source, site->count);
    for (uint32_t i = 0; i < site->count; i++) {
        const struct found *holder = &site->holders[i].found;
        bool watched = i < WATCHED_HOLDERS || node_is_self(reader->dht, &holder->contact);
        if (breadth == READ_ONE ? i == one : all || watched)
            open_source(reader, holder, watched);
    }
}

void reader_start(struct reader *reader, const struct reading *reading) {
    stop_reading(reader);
    reader->reading = *reading;
    reader->complete = true;
    reader->unsent = reading->breadth != READ_ALL;
    if (reading->breadth == READ_ALL) {
        look_up(reader);
        return;
    }
    if (!reader->user.site)
        site_enter(reader->dht, &reader->key, &reader->user);
    if (site_ready(reader->user.site))
        ask_holders(reader);
}

static void on_site_change(void *owner) {
    struct reader *reader = owner;
    if (reader->unsent)
        ask_holders(reader);
    else if (reader->listener->on_moved)
        reader->listener->on_moved(reader->owner);
}

static void on_site_wake(void *owner, const struct record *record) {
    struct reader *reader = owner;
    reader->listener->on_wake(reader->owner, record);
}

struct reader *reader_new(struct dht *dht, const struct id *key,
                          const struct reader_listener *listener, void *owner) {
    struct reader *reader = g_new(struct reader, 1);
    *reader = (struct reader){.dht = dht,
                              .key = *key,
                              .user = {.on_change = on_site_change,
                                       .on_wake = listener->on_wake ? on_site_wake : NULL,
                                       .owner = reader},
                              .listener = listener,
                              .owner = owner};
    return reader;
}

void reader_free(struct reader *reader) {
    if (!reader)
        return;
    stop_reading(reader);
    if (reader->user.site)
        site_leave(&reader->user);
    g_free(reader);
}

bool reader_prefetch(const struct reader *reader, unsigned step) {
    enum { HOLDERS = 8 }; /* The usual k, as the node's own is not in the cache yet. */
    if (step == 0) {
        prefetch(reader, sizeof *reader);
        return true;
    }
    const struct site *site = reader->user.site;
    if (step == 1) {
        prefetch(reader->dht, sizeof *reader->dht);
        prefetch(site, sizeof *site + HOLDERS * sizeof *site->holders);
        return true;
    }
    for (uint32_t i = 0; site && i < MIN(site->count, WATCHED_HOLDERS); i++)
        routing_prefetch_bucket(&reader->dht->table, &site->holders[i].found.contact.id);
    return false;
}
