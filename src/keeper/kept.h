/* The keeper's state in memory, shared by its files and by nobody else.
 *
 * A kind has jobs, a job has the tasks that have been started and not settled, and a task has
 * seats. Jobs and kinds are freed only when flushed, as a rule at the end of a batch of events. No
 * event and no tick walks a whole backlog: whatever needs attention is in a queue of its own. */
#pragma once

#include "base/member.h"
#include "keeper/keeper.h"
#include "keeper/publisher.h"

/* What needs the time is done in ticks, at most this often, and only while there is any. */
#define TICK_US SECOND_US

/* A reason to wait that ends with its task. */
#define WAITING_FOR_ANOTHER_SELLER "a task needs a result from another seller"

struct keeper {
    struct env *env;
    struct outbox *outbox;
    const struct keeper_settings *settings;
    const struct discovery_settings *discovery;
    struct publisher *publisher; /* NULL until it is needed. */

    GTree *jobs;      /* By id. */
    GTree *deadlines; /* The jobs that have one, soonest first. */
    GQueue changed;   /* Jobs, for the flush. */

    GTree *kinds;   /* By id. */
    GTree *by_news; /* Kinds with free seats, by their `news`. */
    uint64_t news;  /* Counts the times that seats have come free. */
    GQueue stirred; /* Kinds, for the flush. */
    GQueue wanting; /* Kinds that lack a first runner, for the tick. */

    GQueue listed;   /* Jobs in the DHT, longest first. */
    GQueue unlisted; /* Kinds that wait for a place among those. */
    struct timer listing_turn;

    GHashTable *sessions_by_link; /* The driver numbers links, so no peer can flood it. */
    GQueue sessions;
    GQueue hungry; /* Sessions whose seller is idle, longest first. */
    uint64_t links_opened;
    GTree *clients;         /* By key: the latest link of each buyer that has spoken lately. */
    int64_t silence_due_us; /* When sessions are next looked at. */

    GTree *bidders;        /* By key. */
    GQueue busy;           /* Bidders with seats. */
    int64_t leases_due_us; /* When those are next looked at. */
    GQueue watched;        /* Bidders whose seats cannot wait for that. */
    GQueue unsaved;        /* Bidders whose reputation has changed. */
    GQueue heard;          /* Bidders that have spoken, among them all that did so lately. */

    GQueue inquiries;  /* Reads and hand-overs under way. */
    GTree *hand_overs; /* The latter, by job. */
    uint32_t loads;    /* While a job is being read back... */
    GQueue deferred;   /* ...messages wait here, as they may be about it. */

    struct timer flush, tick;
};

/* A link that a seller or a buyer has opened. */
struct session {
    link_id link;
    uint64_t number; /* In the order of opening. */
    struct public_key key;
    struct bidder *bidder; /* Once it has spoken as a seller. */
    struct member in_keeper, in_hungry;
    uint64_t news_seen;
    struct id last_granted;
    int64_t heard_us;
    uint32_t inquiries;
};

/* A seller, as this keeper knows it. */
struct bidder {
    struct reputation_row reputation;
    struct id id;
    struct session *session;
    GQueue seats;
    struct member in_busy, in_watched, in_unsaved, in_heard;
    int64_t lease_ends_us;
    int64_t grace_ends_us; /* For seats that it has not confirmed on its present link. */
    uint32_t returns;      /* Seats given back lately. */
    int64_t returns_at_us;
};

/* Jobs that are interchangeable to a seller (call_kind), and their free seats. */
struct kind {
    struct keeper *keeper;
    struct member in_stirred, in_wanting, in_unlisted;
    struct id id;
    uint32_t mac;
    GQueue jobs;
    GQueue fresh;     /* Jobs with tasks that were never started, served in turn. */
    GQueue queued;    /* Seats taken ahead, and neither started nor recalled. */
    uint64_t turns;   /* Counts the times that a job has joined `fresh`. */
    GTree *bookmarks; /* By seller's key: how far `fresh` is barred to it. May be NULL. */
    uint64_t free_seats;
    uint32_t taken_seats; /* That a seller is thought to be at work on. */

    uint64_t news;      /* The keeper's count when seats last came free here. */
    uint64_t announced; /* The news that idle sellers were last told of. */
    uint32_t rounds;    /* Of announcing, since then. */
    struct timer follow_up;

    GQueue listed, unlisted_first, unlisted_extra; /* Jobs with free seats. */
    struct kept_job *searcher; /* The one listed job that may search every shard. */
    bool has_new_job;          /* Since it last asked for a listing. */
    double listing_credit;
    int64_t credited_us;
    uint64_t credited_links;

    int64_t answered_us; /* When a seat was last taken, or no first seat was free. */
    int64_t reminded_us;
    bool shunned; /* No seller is at work on it, and none has come for a while. */
    struct declines *declines;
    GQueue explained;        /* Jobs whose `waiting` gives those. */
    struct canvass *canvass; /* NULL until one is needed. Freed with g_free. */

    GQueue levels[]; /* Tasks with a free seat, by their runners. */
};

struct kept_job {
    struct keeper *keeper;
    struct job_row row;
    const struct call *call;
    struct kind *kind;
    struct member in_kind, in_fresh, in_listings, in_listed, in_explained, in_changed;
    uint64_t turn; /* Its number in `fresh`. */
    bool unsaved;

    uint32_t cursor; /* Tasks from here on were never started. */
    GQueue tasks;
    GTree *seats;    /* By run. */
    GTree *showings; /* By seller's key. */
    int64_t opened_us;
    uint64_t successes;
    int64_t mean_run_us, longest_run_us;

    struct listing *listing;
    struct advert listed; /* As the publisher last heard. */
    link_id follower;     /* A buyer that has every change up to `followed`, and waits for more. */
    uint64_t followed;

    uint64_t free_seats;    /* On started tasks. */
    uint32_t level_tasks[]; /* How many of them are at each level. */
};

/* How one seller has done on one job. */
struct showing {
    struct public_key seller;
    uint32_t seats, successes;
    uint32_t contradicted; /* Failures on tasks that another then ran well. */
};

struct task {
    struct kept_job *job;
    struct task_row row;
    GQueue seats;
    struct member in_job, in_level;
    uint32_t level, free_seats;
    uint32_t runners; /* Live seats, with all first seats counted as one. */
    bool running;
    bool may_retry;        /* A seller that failed it may try again. */
    uint32_t overdue;      /* Seats that were taken for too slow. */
    int64_t wanting_us;    /* Since when it has had this free seat. */
    struct timer patience; /* Ends the wait for another seller. */
};

struct seat {
    struct task *task;
    struct run_row row;
    struct bidder *bidder; /* While it is thought to be running, or delivering. */
    struct member in_task, in_bidder, in_queued;
    int64_t granted_us;
    bool ahead; /* Taken ahead and not yet started. */
    bool started, confirmed, overdue, unsaved;
    bool must_collect;
    uint32_t collect_failures;
    struct pending_op collecting;
    link_id collecting_from;
};

static inline const struct terms *task_terms(const struct task *task) {
    return &task->job->call->terms;
}

/* keeper.c */
struct session *keeper_session(const struct keeper *keeper, link_id link);
/* Does nothing if `session` is NULL. */
void keeper_reply(struct keeper *keeper, const struct session *session,
                  const struct message *message);
/* Frees the link's session, if it has one. */
void keeper_hang_up(struct keeper *keeper, link_id link);
void keeper_flush_soon(struct keeper *keeper);
void keeper_tick_within(struct keeper *keeper, int64_t delay_us);
/* After the last load, handles the messages that waited. */
void keeper_end_load(struct keeper *keeper);

/* kept_job.c */
struct kept_job *kept_job_find(const struct keeper *keeper, const struct id *id);
/* Copies `row` and takes a reference to `call`. */
struct kept_job *kept_job_new(struct keeper *keeper, const struct job_row *row,
                              const struct call *call);
void kept_job_free(struct kept_job *job);
struct showing *kept_job_showing(struct kept_job *job, const struct public_key *seller);
/* Whether the seller gets no seat of the job, by its buyer's list or by its own showing. */
bool kept_job_bars(const struct kept_job *job, const struct public_key *seller,
                   const struct id *seller_id);
/* Marks the job's row as changed, and returns the change's number. */
uint64_t kept_job_change(struct kept_job *job);
/* Has the flush look at the job, though its row is as it was. */
void kept_job_touch(struct kept_job *job);
void kept_job_set_waiting(struct kept_job *job, const char *why);
/* The same, unless some task is running. */
void kept_job_explain_standstill(struct kept_job *job, const char *why);
void kept_job_set_cursor(struct kept_job *job, uint32_t cursor);
void kept_job_end(struct kept_job *job, enum job_state state);
/* Ends the job if its deadline has passed. Returns whether it is open. */
bool kept_job_in_time(struct kept_job *job);
/* Saves and publishes what has changed, and frees the job if it has ended. */
void kept_job_flush(struct kept_job *job);
int kept_job_deadline_order(const void *a, const void *b, void *unused);
/* Ends the jobs that are past their deadline. */
void kept_jobs_tick(struct keeper *keeper);

/* load.c */
void kept_job_restore(struct keeper *keeper, const struct id *id);
/* Acknowledged on `link`. */
void kept_job_retry(struct keeper *keeper, const struct id *id, link_id link);

/* kept_task.c */
struct task *kept_task_new(struct kept_job *job, uint32_t index);
void kept_task_free(struct task *task);
void kept_task_save(struct task *task);
/* Draws the consequences of a change to its seats, which may be to settle and free the task. */
void kept_task_review(struct task *task);
/* Ends every seat of a task whose job is ending, and frees it. */
void kept_task_abandon(struct task *task);
/* Whether its seats so far leave the seller free to take one. */
bool kept_task_admits(const struct task *task, const struct public_key *seller);

/* seat.c */
struct seat *seat_new(struct task *task, const struct run_row *row);
void seat_free(struct seat *seat);
void seat_save(struct seat *seat);
/* NULL when the seller is no longer thought to be at work on it. */
void seat_set_bidder(struct seat *seat, struct bidder *bidder);
/* Saves the fate, paying if it is FATE_WON, and tells the seller if that is the last word. */
void seat_end(struct seat *seat, enum fate fate);
void seat_tell_verdict(struct seat *seat);
/* The seat has ended with nothing to remember. Frees it and reviews its task. */
void seat_return(struct seat *seat);

static inline bool seat_awaits_result(const struct seat *seat) {
    return seat->row.fate == FATE_RUNNING || seat->row.fate == FATE_LAPSED;
}

/* grant.c */
void keeper_on_want(struct keeper *keeper, struct session *session, const struct message *message);

/* collect.c */
/* Either may end the seat later, and the first may free it at once. */
void seat_take_result(struct seat *seat, const struct result *result);
void seat_collect(struct seat *seat);
