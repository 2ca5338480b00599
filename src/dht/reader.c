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

struct version {
    uint64_t name, sequence;
    struct public_key owner;
};

struct reader {
    struct dht *dht;
    struct site_user user;
    const struct reader_listener *listener;
    void *owner;
    uint32_t read_version, read_lookups; /* Of the site, when it was last read. */

    /* The reading under way. */
    struct reading reading;
    bool unsent, complete;
    int64_t started_us;
    struct source *sources;
    uint32_t source_count, sources_open, useful;
    GTree *seen; /* Of struct version. */
};

static void stop_reading(struct reader *reader) {
    for (uint32_t i = 0; reader->sources_open > 0 && i < reader->source_count; i++)
        rpc_disown(reader->dht, &reader->sources[i]);
    g_clear_pointer(&reader->sources, g_free);
    g_clear_pointer(&reader->seen, g_tree_destroy);
    reader->source_count = reader->sources_open = reader->useful = 0;
}

static int version_order(const void *a, const void *b, void *unused) {
    (void)unused;
    return memcmp(a, b, sizeof(struct version));
}

static void take_record(struct reader *reader, const struct contact *holder,
                        const struct record *record) {
    struct version version = {record->name, record->sequence, record->owner};
    if (!reader->seen)
        reader->seen = g_tree_new_full(version_order, NULL, g_free, NULL);
    if (g_tree_lookup(reader->seen, &version) ||
        !node_record_is_genuine(reader->dht, holder, &reader->user.site->key, record))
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
    const struct reader *reader = source->reader;
    struct datagram request = {
        .type = DATAGRAM_FIND_VALUE,
        .key = reader->user.site->key,
        .token = token,
        .find = {.rank_limit = reader->reading.rank_limit,
                 .watch_us = source->watched && source->pages == 0 ? reader->reading.watch_us : 0,
                 .after = source->after},
    };
    rpc_ask(reader->dht, holder, &request, 0, on_values, source);
}

/* Whether the holder is to be asked again. The limits stop one that would page for ever. */
static bool take_reply(struct source *source, const struct contact *holder,
                       const struct datagram *reply) {
    struct reader *reader = source->reader;
    site_on_reply(reader->user.site, holder, reply);
    if (!reply->values.verified)
        return ++source->refusals <= REFUSALS_MAX;
    if (!take_page(reader, holder, reply->payload) || !reply->values.more)
        return false;
    if (reader->reading.enough > 0 && reader->useful >= reader->reading.enough) {
        reader->complete = false;
        return false;
    }
    source->after = reply->values.last;
    return ++source->pages < RECORDS_PER_KEY_MAX &&
           env_now(reader->dht->env) - reader->started_us < READING_MAX_US;
}

static void on_values(void *owner, const struct contact *holder, const struct datagram *reply) {
    struct source *source = owner;
    struct reader *reader = source->reader;
    if (reply && take_reply(source, holder, reply)) {
        ask(source, holder, reply->token);
    } else if (--reader->sources_open > 0) {
        if (reader->listener->on_progress)
            reader->listener->on_progress(reader->owner);
    } else if (!reply && reader->reading.breadth == READ_ONE) {
        reader_start(reader, &reader->reading);
    } else {
        stop_reading(reader);
        reader->listener->on_done(reader->owner, reader->complete);
    }
}

/* A node that is itself a holder also watches there: that is free, and outlasts all others. */
static void ask_holders(struct reader *reader) {
    const struct site *site = reader->user.site;
    enum reading_breadth breadth = reader->reading.breadth;
    if (breadth == READ_FEW && reader->reading.rank_limit > 0) {
        if (reader->read_version != site->version || reader->read_lookups != site->lookups)
            breadth = READ_ALL;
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
        if (breadth == READ_ONE ? i != one : breadth == READ_FEW && !watched)
            continue;
        struct source *source = &reader->sources[reader->source_count++];
        *source = (struct source){.reader = reader, .watched = watched};
        ask(source, &holder->contact, holder->token);
    }
    reader->sources_open = reader->source_count;
}

void reader_start(struct reader *reader, const struct reading *reading) {
    stop_reading(reader);
    reader->reading = *reading;
    reader->complete = reader->unsent = true;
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
                              .user = {.on_change = on_site_change,
                                       .on_wake = listener->on_wake ? on_site_wake : NULL,
                                       .owner = reader},
                              .listener = listener,
                              .owner = owner};
    site_enter(dht, key, &reader->user);
    return reader;
}

void reader_free(struct reader *reader) {
    if (!reader)
        return;
    stop_reading(reader);
    site_leave(&reader->user);
    g_free(reader);
}
