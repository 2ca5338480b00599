/* A seller's or buyer's link to one keeper: a link that is kept alive and dialled again, wherever
 * the keeper has moved, for as long as its owner needs it. */
#pragma once

#include "market/outbox.h"

struct keeper_link_listener {
    void (*on_open)(void *owner);
    void (*on_message)(void *owner, const struct message *message);
    /* The link broke, or could not be made. */
    void (*on_down)(void *owner);
    bool (*needed)(void *owner);
    /* It is down and not needed: the owner calls keeper_link_clear. */
    void (*on_finished)(void *owner);
    /* Comes every two seconds while the keeper is silent, if the link `watches_silence`.
     * `silent_us` leaves out time that this peer was itself asleep or cut off from all others. */
    void (*on_silent)(void *owner, int64_t silent_us);
};

/* Embedded in its owner. */
struct keeper_link {
    GList node;
    struct outbox *outbox;
    const struct keeper_link_listener *listener;
    void *owner;
    struct contact keeper;
    link_id id;
    bool open;
    uint32_t failures, silent_checks; /* Since the keeper last spoke. */
    int64_t lease_us, linger_us;
    int64_t spoken_us;      /* When this end last sent a message. */
    int64_t awaited_us;     /* Since when a sign of life is due; NEVER_US if none is. */
    int64_t redial_slow_us; /* The owner may set this to redial less often. */
    struct timer timer;
    bool watches_silence;
    int64_t silent_us;
    struct timer silence;
};

/* Dials at once. An open link that is not needed is closed after `linger_us` of silence. */
void keeper_link_init(struct keeper_link *link, struct outbox *outbox, const struct public_key *key,
                      const struct address *address, int64_t linger_us,
                      const struct keeper_link_listener *listener, void *owner);
/* Does not hang up. */
void keeper_link_clear(struct keeper_link *link);

/* NULL if this listener has no link to `key`. */
struct keeper_link *keeper_link_to(const struct outbox *outbox,
                                   const struct keeper_link_listener *listener,
                                   const struct public_key *key);
struct keeper_link *keeper_link_find(const struct outbox *outbox, link_id id);

/* Does nothing while the link is down: the owner says it again in `on_open`. */
void keeper_link_send(struct keeper_link *link, const struct message *message);
/* The keeper may be at `address`. If the link is down, it dials there at once. */
void keeper_link_hint(struct keeper_link *link, const struct address *address);
/* The owner may have stopped needing the link. */
void keeper_link_review(struct keeper_link *link);

void keeper_link_watch_silence(struct keeper_link *link);
/* Whether the keeper has been out of reach, or has not answered, for some seconds. */
bool keeper_link_is_silent(const struct keeper_link *link);

void keeper_link_on_opened(struct keeper_link *link);
void keeper_link_on_closed(struct keeper_link *link);
/* For a message that its owner is not given. */
void keeper_link_note_life(struct keeper_link *link);
void keeper_link_on_message(struct keeper_link *link, const struct message *message);
