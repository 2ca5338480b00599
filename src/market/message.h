/* What sellers and buyers say to a keeper on a link, what it says back, and what the sellers of a
 * job say to each other. */
#pragma once

#include "market/blob.h"
#include "market/input_key.h"
#include "market/offer.h"
#include "market/row.h"
#include "market/transfer_report.h"

enum { SEATS_PER_WANT_MAX = 1024, DONE_TASKS_BYTES_MAX = 128, GRANTED_PACKAGE_BYTES_MAX = 8192 };
enum { DEAL_CHUNKS_MAX = 128, CHUNK_RUNS_BYTES_MAX = 4096 };

/* These numbers are sent: add to the end. */
enum message_type {
    /* Seller to keeper. */
    MESSAGE_IDLE, /* `idle` */
    MESSAGE_WANT, /* Answered by a GRANT for each seat, then an ANSWER. */
    MESSAGE_STARTED,
    MESSAGE_RESUME, /* It still has this seat, on a new link. */
    MESSAGE_RELEASE,
    MESSAGE_YIELD, /* Answered by a VERDICT if the seat may go, or else by a RANK. */
    MESSAGE_RESULT,
    MESSAGE_DECLINE, /* `lack`. Also travels as a note, so that declining costs no link. */
    MESSAGE_WILLING, /* It will ask for a seat once it has room. Also travels as a note. */
    /* Buyer to keeper. */
    MESSAGE_HAND_OVER, /* Answered by PROGRESS. */
    MESSAGE_FOLLOW,    /* Answered by CHANGEs and PROGRESS, once there is news or an end. */
    MESSAGE_COMMAND,   /* Answered by COMMAND_DONE. */
    /* Either to keeper. */
    MESSAGE_RENEW,

    /* Keeper to either. */
    MESSAGE_RENEWED, /* `lease_us`. Also the first message on a link. */
    /* Keeper to seller. */
    MESSAGE_OFFER,
    MESSAGE_CANVASS, /* An `offer` that is answered by WILLING, even when busy. Also a note. */
    MESSAGE_GRANT,
    MESSAGE_ANSWER,
    MESSAGE_RECALL, /* Give the seat back unless it has started. */
    MESSAGE_RANK,
    MESSAGE_STOP,    /* Stop the run, and deliver what it has printed. */
    MESSAGE_VERDICT, /* The seat is over: stop its run, or drop its result. */
    /* Keeper to buyer. */
    MESSAGE_CHANGE, /* `change` is a task's row or a run's. */
    MESSAGE_PROGRESS,
    MESSAGE_COMMAND_DONE, /* `command` */
    MESSAGE_UNCONFIRMED,  /* The keeper holds this job back. Follow it, or have it discarded. */
    /* Seller to keeper. */
    MESSAGE_AWAITS_MEMORY, /* The run cannot start until other runs free their memory. */
    MESSAGE_STOPPING,      /* It obeys a STOP, but needs longer for the result. */
    /* Each of these is about one blob, in `swarm`. Seller to the keeper's tracker. */
    MESSAGE_JOIN, /* `role`, `uploads`, and the `address` at which it can be dialled, if any. */
    MESSAGE_MORE, /* Answered by a DEAL of up to `count` chunks. */
    MESSAGE_LOST, /* It has given up on `partner`, who may be `at_fault`. */
    /* Tracker to seller. */
    MESSAGE_DEAL, /* `first`, `count`; none once all are dealt. Tells a size that is not known. */
    MESSAGE_MEET, /* `partner` has or wants the blob, and `may_read` it. Dial any `address`. */
    MESSAGE_UNSEATED, /* `partner` may read no blob of the job any more. */
    MESSAGE_DOWNLOAD, /* No partner has the blob: get it from its source. */
    /* Between partners. */
    MESSAGE_HAVE, /* `runs` of chunks. One that `greets` is answered with all that is held. */
    MESSAGE_PART,
    /* Seller to keeper. */
    MESSAGE_AWAITS_FILES, /* `transfer`: how far the run's inputs have come. */
    /* Keeper to buyer. */
    MESSAGE_TRANSFER, /* `transfer`: the files that the job waits for. */
    /* Seller to keeper. */
    MESSAGE_STARTING, /* A seat with `own_inputs` that was taken ahead has a slot now. */
    MESSAGE_CACHED,   /* `cached`. Answers LIST_CACHED. */
    /* Keeper to seller. */
    MESSAGE_LIST_CACHED, /* Asks which files of the buyer it holds. Comes before an ANSWER. */
    /* Buyer to keeper. */
    MESSAGE_READY, /* Every prerequisite has succeeded, and the job's inputs are `bound`. */
    /* Seller to keeper. */
    MESSAGE_HOLDING, /* It holds this run's temporaries. Sent after the verdict, and on each link.
                      */
    /* Keeper to seller. */
    MESSAGE_UNNEEDED, /* The run's temporaries may go. Run 0 stands for all those of the job. */
    MESSAGE_CHECKPOINT_DONE, /* The keeper has taken the checkpoint, or passed it over. */
    /* Seller to keeper. */
    MESSAGE_CHECKPOINT, /* `result`. Repeated on each link until it is answered. */
    MESSAGE_SUSPENDED,  /* The run is frozen until a RESUME, and its seat is open to others. */
    /* To one of a job's successors. Both are answered by KEEPS. */
    MESSAGE_WHO_KEEPS, /* From a peer whose keeper is silent, or from that keeper. */
    MESSAGE_STAND_BY,  /* `hand_over`, from the keeper. */
    /* From a successor, or from a keeper that has given way. */
    MESSAGE_KEEPS,
    /* Buyer to keeper. */
    MESSAGE_AMEND, /* `amendment`. The next PROGRESS shows that the keeper has it. */
    MESSAGE_ADD,   /* `addition`. Likewise. */
    /* Keeper to buyer or standby. */
    MESSAGE_ADDITION,   /* `addition`. Those that a FOLLOW lacks come before any CHANGE. */
    MESSAGE_TYPE_COUNT, /* The type of a message that only a later version knows. */
};

/* The longest run behind which a seat is worth taking ahead, to save the slot a round trip. */
static inline int64_t run_worth_queueing_us(int64_t round_trip_us) {
    return MIN(30 * round_trip_us, 4 * SECOND_US);
}

struct idleness {
    bool idle;      /* It would take new work at once. */
    uint32_t heard; /* How many offers and unasked grants it had had on this link. */
    struct resources free;
    uint32_t grade; /* Of its speed. */
    uint32_t room;  /* The most first seats of `family` that it takes unasked, within `free`. */
    struct id family;
};

/* What the kinds have in common that differ only in their resources. */
static inline void call_family(struct env *env, const struct call *call, struct id *family) {
    struct call sizeless = *call;
    sizeless.terms.resources = (struct resources){0};
    call_kind(env, &sizeless, family);
}

struct want {
    struct id kind;
    uint32_t now;           /* Seats that would start at once. */
    uint32_t ahead;         /* First seats to queue behind those. */
    uint32_t runners_below; /* Only on tasks with fewer runners than this. */
    uint32_t grade;         /* Of its speed. */
    bool reserves;          /* The one seat ahead is for a task that it will make room for. */
};

struct grant {
    uint32_t rank; /* The task's runners, counting this one; 1 for every first seat. */
    bool ahead;
    bool unasked; /* It answers no WANT, but the `room` in an IDLE. */
    /* The task has large inputs of its own. Such a seat is worth taking ahead, to fetch them
     * early, and it is then held until it starts or is recalled. */
    bool own_inputs;
    uint32_t epoch;
    struct bytes call, delegation; /* Empty if the link's last grant was of the same job. */
    struct blob bound;             /* As in struct run_request. */
    uint32_t checkpoint;           /* Likewise. */
    struct bytes succession;       /* From succession_for_sellers. It comes with the call. */
    struct bytes package;          /* So may this, from the driver's `read_package`. */
    /* That of an open job's task. Empty if the link's last grant had the same job and addition. */
    struct bytes addition;
};

struct answer {
    struct id kind;
    struct advert advert; /* What is left of the kind. */
    int64_t retry_us;     /* If not 0, asking again after this long may be worth it. */
};

/* The fields are those of the job's row. */
struct hand_over {
    struct bytes call, delegation;
    uint32_t epoch;
    bool only_listed;
    struct bytes sellers;
    uint32_t sequence; /* Not 0 for a job that has been kept before. */
    bool provisional;  /* As in struct submission. Only a peer's own keeper heeds it. */
    struct bytes prerequisites;
    struct blob bound; /* See job_bound_for_good. */
    struct bytes succession;
    struct bytes amendment;
};

enum job_knowledge { KNOWS_NOTHING, KNOWS_AS_STANDBY, KNOWS_KEEPER, KNOWLEDGE_COUNT };

struct keeper_answer {
    enum job_knowledge knows; /* If that is nothing, the other fields are empty. */
    struct successor keeper;  /* The latest that the sender knows of, who may be itself. */
    struct bytes succession;
    uint64_t sequence; /* How much a standby's copy holds. */
};

/* How far a buyer has followed: it holds every change up to `since`, which is in `segment` of the
 * keeper's history. */
struct follow_position {
    uint64_t since, segment;
};

struct follow {
    struct follow_position position;

    /* A bit for each task from `first_done` on: whether the buyer holds a success of it. */
    uint32_t first_done;
    struct bytes done;
    bool confirms; /* The keeper has now been told of all those that it lacks. */

    bool holds_chain; /* It keeps an open job's additions, and has those up to `chain`. */
    struct chain_end chain;
};

struct command_request {
    enum job_command command;
    /* So that a retry does not run tasks whose success the keeper has lost. */
    struct follow_position position;
    bool forked;
    struct bytes amendment; /* The buyer's latest, which a retried job goes on with. */
};

struct progress_report {
    enum handover handover;
    uint64_t through; /* The buyer has now been sent every change up to this one. */
    bool released;    /* The keeper has noted that the job has ended and the buyer has all of it. */
    struct bytes history;
    struct job_progress progress; /* Without `failed` and the sums of money. */
    int64_t failover_us;          /* The keeper's setting. */
    struct bytes amendment;
    /* For a standby. */
    uint64_t collected;
    bool is_cancelled; /* It is ending for that reason. */
};

enum swarm_role { SWARM_FETCHES, SWARM_HOLDS, SWARM_LEAVES, SWARM_ROLE_COUNT };

struct blob_message {
    struct blob blob;
    bool keeper_lacks; /* The keeper lacks the blob, and its size is 0 until it is known. */
    enum swarm_role role;
    bool uploads, may_read, at_fault, greets;
    uint32_t first, count;
    struct public_key partner;
    struct address address;
    struct bytes runs;
};

struct message {

    enum message_type type;
    struct id job;      /* Where the type is about a job. */
    uint32_t task, run; /* Where it is about a seat. */
    union {
        struct idleness idle;
        bool taken; /* CHECKPOINT_DONE */
        struct want want;
        uint32_t runners; /* YIELD: on the task that it would go to. RANK: on this seat's. */
        struct result result;
        struct {
            struct lack lack;
            struct id kind; /* DECLINE, WILLING: that of a workflow's step. Zero for other jobs. */
        };
        struct hand_over hand_over;
        struct follow follow;
        struct command_request request;
        enum job_command command; /* COMMAND_DONE */
        int64_t lease_us;
        struct offer offer;
        struct grant grant;
        struct answer answer;
        struct bytes receipt; /* VERDICT: empty unless it won. */
        struct bytes cached;  /* Input keys, each in big-endian order. */
        struct row change;
        struct progress_report report;
        struct blob_message swarm;
        struct transfer_report transfer;
        struct blob bound;
        struct keeper_answer keeps;
        struct bytes amendment, addition;
    };
};

static inline struct follow_position follow_position_of(struct bytes history, uint64_t since) {
    return (struct follow_position){since, history_segment_of(history, since)};
}

/* Whether the keeper's copy of a job has the changes that its buyer has. */
bool job_is_in_step(const struct job_row *job, const struct follow_position *position);
struct message hand_over_message(const struct job_row *job);
/* The row with which `keeper` starts. It borrows from `job`. */
struct job_row job_row_handed_over(const struct call *call, const struct public_key *keeper,
                                   const struct hand_over *job);

enum message_sender {
    SENT_BY_KEEPER,
    SENT_BY_SELLER,
    SENT_BY_BUYER,
    SENT_BY_SELLER_OR_BUYER,
    SENT_TO_SUCCESSOR,
    SENT_TO_TRACKER,
    SENT_BY_TRACKER,
    SENT_BY_PARTNER,
};
enum message_sender message_sender(enum message_type type);

/* Whether the message depends on rows that its sender has saved, and so waits for the commit. */
bool message_needs_commit(enum message_type type);

/* Returns nothing if a field is out of range. */
struct bytes message_encode(const struct message *message, uint8_t *buffer, size_t capacity);
/* `message` borrows from `encoded`. Fields that only a later version knows are skipped. */
bool message_decode(struct bytes encoded, struct message *message);
