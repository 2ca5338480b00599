/* The market's effects: what buyer, keeper and seller ask of the world.
 *
 * No function here calls back into the core before it returns; its completion is a later event
 * (peer/peer.h). Arguments are borrowed. File bytes never pass through the core. */
#pragma once

#include "market/input_key.h"
#include "market/row.h"
#include "market/task_graph.h"

enum { MESSAGE_BYTES_MAX = 32 * 1024 };

/* An ordered, private, authenticated stream of messages. The driver numbers links from LINK_FIRST
 * and never reuses a number. LINK_SELF joins a peer to itself and stays inside the core; the
 * driver meets it only as the source of files, which it then already has. */
typedef uint64_t link_id;
enum { LINK_NONE, LINK_SELF, LINK_FIRST };

/* Names an effect in its completion event. Never 0, and never reused by one peer. */
typedef uint64_t ticket;

/* How long a run that is ready waits for the slot of the run that it follows. */
enum { SLOT_WAIT_US = 100000 };

struct run_request {
    /* call_ref it to keep it. In a workflow, it has the terms of the task's step, and the driver
     * asks the keeper's driver which files of other tasks this seat reads. */
    const struct call *call;
    uint32_t task;
    uint32_t run;   /* The keeper's number for the seat. */
    link_id keeper; /* The source of the package and inputs; LINK_NONE while it is lost. */
    /* Lists further inputs, which the keeper has bound for this seat. Its size is 0 for none. */
    struct blob bound;
    /* The number of the row whose checkpoint is laid into its folder, or 0. The keeper's driver
     * finds it as the `resumed` of the seat's row. */
    uint32_t checkpoint;
    /* In an open job, the one that has the task. addition_ref it to keep it. It is NULL for a run
     * that is taken up after a restart. */
    const struct addition *addition;
    /* A run that has started, or 0. This one takes over its slot and cores: it is made ready at
     * once, and its command begins when that run's processes are gone. It may be reported as
     * started before then. If it has waited for SLOT_WAIT_US, it ends as OUTCOME_STOPPED. */
    ticket follows;
};

enum collect_kind {
    COLLECT_PACKAGE, /* A keeper takes a job's package and inputs from the buyer. */
    COLLECT_RESULT,  /* A keeper takes a result's files from a seller, and judges them. */
    COLLECT_COPY,    /* A buyer takes a result's files from the keeper. */
    COLLECT_BOUND,   /* A keeper takes bound inputs, and their list, from the buyer. */
    /* A keeper takes the temporaries of a result that it has accepted from their holder, to pass
     * them on. `from` may be LINK_NONE, and this then succeeds only if it has them already. */
    COLLECT_TEMPORARIES,
    COLLECT_ADDITION, /* Any copy of an open job takes the files of an addition, if it has room. */
};

/* Smaller inputs are durable so soon that offering their job before then would gain nothing. */
enum { EARLY_OFFER_BYTES_MIN = 256 << 10 };

struct collect_request {
    enum collect_kind kind;
    link_id from;
    const struct call *call;
    uint32_t task;
    const struct result *result; /* NULL for inputs. */
    struct blob bound;           /* For COLLECT_BOUND. */
    /* An earlier checkpoint of the task that is here, or NULL. Only what differs has to travel. A
     * follower names none, and its driver may look for one. */
    const struct result *base;
    const struct addition *addition; /* For COLLECT_ADDITION. */
    uint64_t storage_bytes;          /* As in struct amendment. A result may be that large too. */
};

enum collect_status {
    COLLECTED,        /* Every file is on disk, whole, and matches its hash. */
    COLLECT_BROKEN,   /* The link broke. */
    COLLECT_NO_ROOM,  /* This peer's disk or quota is full. */
    COLLECT_REJECTED, /* Malformed, not what the job declared, or refused by its validator. */
};

enum bind_status { BOUND, BIND_LACKS_RESULTS, BIND_NO_ROOM, BIND_CONFLICT };

struct binding {
    enum bind_status status;
    struct blob bound;
    struct id job;                 /* Whose results it lacks. */
    char detail[WAIT_DETAIL_SIZE]; /* Of a conflict. */
};

struct market_driver {
    /* Completes with peer_on_link_opened, or peer_on_link_closed if `key` cannot be reached. */
    link_id (*dial)(void *context, const struct public_key *key, const struct address *address);
    /* Does nothing on a closed link. */
    void (*send)(void *context, link_id link, struct bytes message);
    /* What was sent is still delivered. No further event mentions the link. */
    void (*hang_up)(void *context, link_id link);

    /* Rows become durable in order. They are consistent only when peer_next_deadline is not due,
     * so that is when the driver cuts a commit. Completes with peer_on_committed. */
    void (*save)(void *context, const struct row *row);
    /* Completes with peer_on_row for each row and then peer_on_read, with no event in between.
     * Reads complete in the order asked. */
    void (*read)(void *context, ticket ticket, const struct read_request *request);
    /* The job's first addition from this key on, committed or not; or NULL. The caller unrefs it.
     */
    const struct addition *(*read_addition)(void *context, const struct id *job,
                                            struct addition_key from);

    /* Fetches what is lacking and runs the task: peer_on_run_started if it gets that far, and
     * always peer_on_run_ended, by when the result's files are durable. */
    void (*start_run)(void *context, ticket ticket, const struct run_request *request);
    /* Ends a run early. Its peer_on_run_ended still comes, once its processes are gone: with
     * OUTCOME_STOPPED, unless it had ended by itself before it was asked to. With `grace`, it is
     * first asked to stop and given the call's time for that, and its result has its last
     * checkpoint. A second call, without, cuts that short. A frozen run is thawed. */
    void (*stop_run)(void *context, ticket ticket, bool grace);
    /* For a run that has started. Frozen time counts against no limit, and is not in `run_us`. The
     * driver may end a frozen run as OUTCOME_STOPPED if the machine's owner needs its memory. */
    void (*freeze_run)(void *context, ticket ticket, bool frozen);
    /* The files of the run's last peer_on_checkpoint need not stay, and it may report another.
     * Unless the keeper has `taken` them, they are due again even if they do not change. */
    void (*release_checkpoint)(void *context, ticket ticket, bool taken);

    /* Fetches a task's inputs and holds them until end_prefetch. It fetches nothing if they lack
     * room beside the `reserved_bytes` of disk that the present runs may fill. Completes with
     * peer_on_prefetched, also if it fails. */
    void (*prefetch)(void *context, ticket ticket, const struct run_request *request,
                     uint64_t reserved_bytes);
    /* Also cancels. */
    void (*end_prefetch)(void *context, ticket ticket);
    /* A small package travels with a job's first grant, which saves its run a round trip. The
     * keeper's driver copies it out, and returns its size: 0 if it is not here, or does not fit.
     * The seller's driver keeps it for a while if it matches the call. */
    size_t (*read_package)(void *context, const struct call *call, uint8_t *package,
                           size_t capacity);
    void (*take_package)(void *context, const struct call *call, struct bytes package);
    /* Writes the input keys of the buyer's cached files into `keys`, as a CACHED message has them.
     * Returns how many bytes that took. */
    size_t (*list_cached)(void *context, const struct public_key *buyer, uint8_t *keys,
                          size_t capacity);

    /* Completes with peer_on_collected. For a package, peer_on_package_accepted may come first. */
    void (*collect)(void *context, ticket ticket, const struct collect_request *request);
    /* Finds the main input of each task of a job that is kept here: the largest of those that not
     * every task has. Completes with peer_on_main_inputs. */
    void (*find_main_inputs)(void *context, ticket ticket, const struct call *call);
    /* Merges the outputs of those prerequisites that give theirs into one durable list, taking each
     * task's `shown_run` as last saved. The same results always give the same list. Completes with
     * peer_on_bound. */
    void (*bind)(void *context, ticket ticket, const struct call *call, struct bytes prerequisites);
    /* Reads the graph from the package of a workflow that is kept here. Completes with
     * peer_on_graph. */
    void (*read_graph)(void *context, ticket ticket, const struct call *call);
};
