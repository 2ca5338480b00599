/* Reads the records under one key, page by page, and watches the key for new ones. */
#pragma once

#include "dht/dht.h"

enum reading_breadth {
    READ_ONE, /* A random holder, or another if that one fails. */
    READ_FEW, /* The holders that are watched; all of them after each lookup or change. */
    READ_ALL, /* Every peer that a new lookup meets, however slow. Takes all ranks; no watch. */
};

struct reading {
    enum reading_breadth breadth;
    uint32_t rank_limit; /* Only records of a lower rank. Withdrawals are RANK_WITHDRAWN. */
    uint32_t enough;     /* Paging stops after this many useful records; 0 reads all. */
    int64_t watch_us;    /* How long such records should wake this node; 0 leaves no watch. */
};

/* Records are genuine. No function may start a reading, and only `on_done` may free the reader. */
struct reader_listener {
    /* Once for each version that a reading meets. Returns whether it is useful. */
    bool (*on_record)(void *owner, const struct record *record);
    /* `complete` is false if paging stopped early. */
    void (*on_done)(void *owner, bool complete);

    /* The rest may be NULL. */
    /* One holder has been read, and slower ones have not. */
    void (*on_progress)(void *owner);
    void (*on_wake)(void *owner, const struct record *record);
    /* The key has other holders, or this node another address: the watch needs renewing. */
    void (*on_moved)(void *owner);
};

struct reader;

/* A reader is freed before its node. */
struct reader *reader_new(struct dht *dht, const struct id *key,
                          const struct reader_listener *listener, void *owner);
void reader_free(struct reader *reader); /* Accepts NULL. */
/* Takes the place of any reading under way. Never calls the listener before returning. */
void reader_start(struct reader *reader, const struct reading *reading);
/* For a coming reader_start. See base/prefetch.h. */
bool reader_prefetch(const struct reader *reader, unsigned step);
