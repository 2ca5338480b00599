/* Reads the records under one key, page by page, and watches the key for new ones. */
#pragma once

#include "dht/types.h"

enum read_breadth {
    READ_ONE, /* A random holder, or another if that one fails. */
    READ_FEW, /* The holders that are watched; all after a lookup or change, and now and then. */
    READ_ALL, /* Every peer that a new lookup meets, however slow. Takes all ranks; no watch. */
};

struct key_read_options {
    enum read_breadth breadth;
    uint32_t rank_limit;        /* Only records of a lower rank. Withdrawals are RANK_WITHDRAWN. */
    struct demands demands_max; /* For the watch, and for each holder's first page. */
    struct demands later_demands_max; /* For the other pages. */
    uint32_t enough;  /* Paging stops after this many useful records; 0 reads all. */
    int64_t watch_us; /* How long such records should wake this node; 0 leaves no watch. */
};

/* Every record has been checked to be its owner's. No callback may start a reading, and only
 * `on_done` may free the reader. */
struct key_reader_listener {
    /* Once for each version that a reading meets. Returns whether it is useful. */
    bool (*on_record)(void *owner, const struct record *record);
    /* `complete` is false if paging stopped early. */
    void (*on_done)(void *owner, bool complete);

    /* The rest may be NULL. */
    /* One holder has been read to the end, while others are still being read. */
    void (*on_progress)(void *owner);
    void (*on_wake)(void *owner, const struct record *record);
    /* The key's holders or this node's address have changed, so the watch has to be renewed. */
    void (*on_moved)(void *owner);
};

struct key_reader;

/* A reader is freed before its node. */
struct key_reader *key_reader_new(struct dht *dht, const struct id *key,
                                  const struct key_reader_listener *listener, void *owner);
void key_reader_free(struct key_reader *reader); /* Accepts NULL. */
/* Takes the place of any reading under way. Never calls the listener before returning. */
void key_reader_start(struct key_reader *reader, const struct key_read_options *reading);
/* Whether the latest reading asked for a second page at any holder. */
bool key_reader_turned_page(const struct key_reader *reader);
/* For a coming key_reader_start. See base/prefetch.h. */
bool key_reader_prefetch(const struct key_reader *reader, unsigned step);
