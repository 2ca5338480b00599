/* What sellers and buyers say to a keeper on a link, and what it says back. */
#pragma once

#include "market/offer.h"
#include "market/row.h"

enum { SEATS_PER_WANT_MAX = 1024 };

enum message_type {
    /* Seller to keeper. */
    MESSAGE_IDLE, /* `idle`: whether it would take new work at once. */
    MESSAGE_WANT, /* Answered by a GRANT for each seat, then an ANSWER. */
    MESSAGE_STARTED,
    MESSAGE_RESUME, /* It still has this seat, on a new link. */
    MESSAGE_RELEASE,
    MESSAGE_YIELD, /* Answered by a VERDICT if the seat may go, or else by a RANK. */
    MESSAGE_RESULT,
    MESSAGE_DECLINE, /* Also travels as a note, so that declining costs no link. */
    MESSAGE_WILLING, /* It will ask for a seat once it has room. Also travels as a note. */
    /* Buyer to keeper. */
    MESSAGE_HAND_OVER, /* `row` is the job's. Answered by PROGRESS. */
    MESSAGE_FOLLOW,    /* Answered by CHANGEs and PROGRESS, once there is news or an end. */
    MESSAGE_COMMAND,   /* Answered by COMMAND_DONE. */
    /* Either to keeper. */
    MESSAGE_RENEW,

    /* Keeper to either. */
    MESSAGE_RENEWED, /* `lease_us`. Also the first word on a link. */
    /* Keeper to seller. */
    MESSAGE_OFFER,
    MESSAGE_CANVASS, /* An `offer` that is answered by WILLING, even when busy. Also a note. */
    MESSAGE_GRANT,
    MESSAGE_ANSWER,
    MESSAGE_RECALL, /* Give it back unless it has started. */
    MESSAGE_RANK,
    MESSAGE_VERDICT, /* The seat is over: stop it, or drop its result. */
    /* Keeper to buyer. */
    MESSAGE_CHANGE, /* `row` is a task's or a run's. */
    MESSAGE_PROGRESS,
    MESSAGE_COMMAND_DONE, /* `command` */
    MESSAGE_TYPE_COUNT,
};

struct want {
    struct id kind;
    uint32_t now;           /* Seats that would start at once. */
    uint32_t ahead;         /* First seats to queue behind those. */
    uint32_t runners_below; /* Only on tasks with fewer runners than this. */
};

struct grant {
    uint32_t task;
    uint32_t rank; /* The task's runners, counting this one; 1 for every first seat. */
    bool ahead;
    uint32_t epoch;
    struct bytes call, delegation; /* Empty if the link's last grant was of the same job. */
};

struct answer {
    struct id kind;
    struct advert advert; /* What is left of the kind. */
    int64_t retry_us;     /* If not 0, asking again after this long may be worth it. */
};

struct progress_report {
    enum handover handover;
    uint64_t through; /* The buyer has now been sent every change up to this one. */
    bool released;    /* The keeper has noted that the job has ended and the buyer has all of it. */
    struct job_progress progress;
};

struct message {
    enum message_type type;
    struct id job; /* Where the type is about a job. */
    uint32_t run;  /* Where it is about a seat. */
    union {
        bool idle;
        struct want want;
        uint32_t runners; /* YIELD: on the task that it would go to. RANK: on this seat's. */
        struct result result;
        char reason[REASON_SIZE];
        struct row row;
        uint64_t since;
        enum job_command command;
        int64_t lease_us;
        struct offer offer;
        struct grant grant;
        struct answer answer;
        struct bytes receipt; /* VERDICT: empty unless it won. */
        struct progress_report report;
    };
};

static inline bool message_is_for_keeper(enum message_type type) {
    return type <= MESSAGE_RENEW;
}

/* Whether the message vouches for something on its sender's disk, and so waits for the commit. */
bool message_needs_commit(enum message_type type);

/* Returns nothing if a field is out of range. */
struct bytes message_encode(const struct message *message, uint8_t *buffer, size_t capacity);
/* `message` borrows from `encoded`. */
bool message_decode(struct bytes encoded, struct message *message);
