/* The links that sellers and buyers have opened to this keeper. */
#pragma once

#include "keeper/context.h"

struct session {
    struct sessions *all;
    link_id link;
    uint64_t number; /* In the order of opening, from 1. */
    struct public_key key;
    struct member in_all, in_idle;
    struct ranked_member in_fastest;
    int64_t heard_us;
    int64_t answer_due_us;    /* To the seats that it has got unasked since; or 0. */
    struct idleness idleness; /* While it is idle. Its grade is the keeper's own view. */
    uint32_t offered;         /* Counts offers and unasked grants. */
    uint32_t last_offer;      /* What that count was after the last offer. */
    uint32_t backlog;         /* Its messages that wait for the disk. */

    struct bidder *bidder; /* Set by bidder.c, once it has spoken as a seller. */
    uint64_t news_seen;    /* Set by offers.c. */
    GQueue reserved;       /* Tasks that wait for this seller, which holds their temporaries. */
    int64_t made_us; /* When it sent a result with large temporaries, until that is judged; or 0. */

    /* Set by grant.c. */
    const struct call *last_granted;
    struct id last_kind;    /* Of that call. */
    uint32_t last_addition; /* The number of that grant's, in an open job. */
    uint32_t listed_step;   /* The one that its last LIST_CACHED was for. */
    bool sent_list_cached;  /* In answer to its last request. */
};

struct sessions {
    struct keeper_context *context;
    GHashTable *by_link; /* The driver numbers links, so no peer can choose colliding keys. */
    GQueue open;
    GQueue idle; /* Those whose seller has a free slot, longest first. */
    /* The same, fastest first. Among equals, those with the fewest free cores come first, which
     * keeps whole machines free for wide tasks. */
    struct ranked_queue fastest;
    /* Those with the most come first instead. Where runs are brief, every keeper would otherwise go
     * for the same last free core. Set by hedge.c. */
    bool spreads;
    GQueue closed; /* For the flush, which frees them. */
    uint64_t opened;
    GTree *buyers; /* By key: the latest session of each buyer that has spoken lately. */
    int64_t check_due_us;
};

void sessions_init(struct sessions *sessions, struct keeper_context *context);
void sessions_clear(struct sessions *sessions);
/* Hangs up on those that have been silent for minutes. */
void sessions_tick(struct sessions *sessions);

struct session *session_open(struct sessions *sessions, link_id link, const struct public_key *key);
/* NULL once it is closed. */
struct session *session_find(const struct sessions *sessions, link_id link);
/* These three accept NULL. */
void session_send(const struct session *session, const struct message *message);
void session_close(struct session *session);
void session_hang_up(struct session *session);
void session_free(struct session *closed);

void session_note_heard(struct session *session);
/* Call it when its seller has been granted seats unasked, which it answers at once. */
void session_note_unasked(struct session *session, uint32_t seats);
/* Whether that answer is overdue. Accepts NULL. */
bool session_is_silent(const struct session *session);
/* False if its seller may be gone, and would hold up a task that it is given unasked. */
bool session_is_there(const struct session *session);

/* NULL says that it is not. */
void session_set_idle(struct session *session, const struct idleness *idleness);
/* How many tasks with these needs fit in what its seller has free. 0 unless it is idle. */
uint32_t session_fits(const struct session *session, const struct resources *needs);
/* Its seller is taken to have started so many tasks unasked. */
void session_take_room(struct session *session, const struct resources *needs, uint32_t tasks);
/* Adds a task to `reserved`. If the seller is idle, it is then the first to hear of free seats. */
void session_reserve(struct session *session, struct member *task);

/* Counts a message that has to wait for the disk. False, after hanging up, if too many do. */
bool session_add_backlog(struct session *session);
void sessions_drop_backlog(struct sessions *sessions, link_id link);

enum buyer_session { BUYER_SESSION_NEW, BUYER_SESSION_CURRENT, BUYER_SESSION_OUTDATED };
/* Notes that a buyer has spoken on this session. What it said on a link that it has since left can
 * arrive late, and must not count: a retry would undo a later cancellation. */
enum buyer_session session_note_buyer(struct session *session);
