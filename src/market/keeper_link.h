/* A seller's or buyer's line to one keeper: a link that is kept alive and dialled again, wherever
 * the keeper has moved, for as long as its owner needs it. */
#pragma once

#include "market/outbox.h"

struct line_listener {
    void (*on_open)(void *owner);
    void (*on_message)(void *owner, const struct message *message);
    /* The link broke, or could not be made. */
    void (*on_down)(void *owner);
    bool (*needed)(void *owner);
    /* It is down and not needed: the owner calls line_clear. */
    void (*on_finished)(void *owner);
};

/* Embedded in its owner. */
struct line {
    GList node;
    struct outbox *outbox;
    const struct line_listener *listener;
    void *owner;
    struct contact keeper;
    link_id link;
    bool open;
    uint32_t failures, silent_checks; /* Since the keeper last spoke. */
    int64_t lease_us, linger_us;
    int64_t spoken_us;      /* When this end last did. */
    int64_t redial_slow_us; /* An owner that is in no hurry may set this, to be dialled less. */
    struct timer timer;
};

/* Dials at once. An open line that is not needed is closed after `linger_us` of silence. */
void line_init(struct line *line, struct outbox *outbox, const struct public_key *key,
               const struct address *address, int64_t linger_us,
               const struct line_listener *listener, void *owner);
/* Does not hang up. */
void line_clear(struct line *line);

/* NULL if this listener has no line to `key`. */
struct line *line_to(const struct outbox *outbox, const struct line_listener *listener,
                     const struct public_key *key);
struct line *line_on_link(const struct outbox *outbox, link_id link);

/* Does nothing while the line is down: the owner says it again in `on_open`. */
void line_send(struct line *line, const struct message *message);
/* There are signs of life at `address`: a line that is down tries it without further delay. */
void line_hint(struct line *line, const struct address *address);
/* The owner may have stopped needing the line. */
void line_review(struct line *line);

void line_on_opened(struct line *line);
void line_on_closed(struct line *line);
void line_on_message(struct line *line, const struct message *message);
