/* The virtual driver: real peers on an emulated network, clock and disk. It knows nothing of the
 * market's rules. The `market` scheduler and the tests both build on it. */
#pragma once

#include "emulator/model/events.h"
#include "emulator/model/random.h"
#include "emulator/virtual/disk.h"
#include "emulator/virtual/handles.h"
#include "peer/peer.h"

#include <glib.h>

enum node_state {
    NODE_OFF,     /* The machine answers nothing. */
    NODE_CRASHED, /* The machine is up, and refuses connections. */
    NODE_ASLEEP,  /* The peer and its runs are frozen. */
    NODE_UP,
};

enum { NODE_SEEDS = 4 };

/* One machine. Anyone may read it; the swarm's user sets the first group of fields at any time. */
struct node {
    const struct peer_settings *settings;
    double bytes_per_s;
    int64_t commit_us; /* From a save to its being durable. */
    int64_t skew_us;   /* Of its wall clock. */
    uint8_t island;    /* Only nodes on one island reach each other. */
    bool behind_nat;
    bool disk_full;       /* It has no room for the files of packages and results. */
    bool disk_is_copy;    /* It starts as if from a backup, until its next commit. */
    bool forges_receipts; /* It signs them with a key that is not its own. */

    enum node_state state;
    uint32_t index;
    contact_handle self;              /* Its key and present address. */
    contact_handle seeds[NODE_SEEDS]; /* Its inviter, and contacts that it remembers. */
    struct swarm *swarm;
    struct peer *peer; /* NULL unless it is up or asleep. */
    struct dht *dht;   /* The peer's. */
    struct disk *disk; /* NULL until its first save. */
    struct clock clock;
    struct random random;
    struct event alarm;

    GQueue chores, links;
    uint64_t saves, saves_committed; /* Since it started. */
    bool committing;
    int64_t packets_free_us, files_free_us; /* When its uplink has sent what it was given. */
    int64_t slept_us;
    struct id package;         /* The last that it fetched. */
    GHashTable *nat_mappings;  /* Node index to the second at which its mapping lapses. */
    struct identity *identity; /* With real cryptography. */
};

/* What a run will do if it is left alone. It starts out as an instant success. */
struct run_plan {
    int64_t length_us; /* NEVER_US for one that hangs. */
    enum outcome outcome;
    uint32_t code;
    uint64_t answer; /* Stands for its output: results agree if their answers do. */
    uint64_t output_bytes;
    void *note; /* The user's, shown again when it ends. */
};

struct collected_files {
    enum collect_kind kind;
    struct id job;
    uint32_t task;
    bool succeeded; /* For a result, as is `answer`. */
    uint64_t answer;
};

/* What the swarm asks of its user and tells it. All but `latency_us` and `run_starting` may be
 * NULL. None of them may call into a peer, except `turn_ended` to ask it questions. */
struct swarm_hooks {
    int64_t (*latency_us)(void *owner, uint32_t from, uint32_t to);
    void (*run_starting)(void *owner, struct node *node, const struct run_request *request,
                         struct run_plan *plan);
    /* Once for each run that started, however it ended. */
    void (*run_ended)(void *owner, struct node *node, const struct run_plan *plan);
    void (*row_committed)(void *owner, struct node *node, const struct row *row);
    void (*delivered)(void *owner, uint32_t from, uint32_t to, struct bytes message, bool on_link);
    /* After each event that a peer has handled. */
    void (*turn_ended)(void *owner, struct node *node);
    /* Just before a peer is freed. */
    void (*stopping)(void *owner, struct node *node);
    /* Files have arrived whole. False rejects them, as a validator may. */
    bool (*collected)(void *owner, struct node *node, const struct collected_files *files);
    void (*job_cleared)(void *owner, struct node *node, const struct id *job);
};

struct weather {
    double loss;        /* Of datagrams. On links it costs a retransmission instead. */
    double duplication; /* Of datagrams. */
    int64_t jitter_us;  /* The most extra delay, which reorders datagrams. */
};

struct swarm_settings {
    uint32_t node_count;
    uint64_t seed;
    bool real_crypto;
    /* How long a disk keeps a job that has ended and has been collected; 0 for ever. */
    int64_t retention_us;
    bool keep_receipts; /* Even then, as a real peer does. It costs memory for every task. */
};

struct swarm {
    struct weather weather; /* The user's to set at any time. */

    struct swarm_settings settings;
    struct events *events;
    const struct swarm_hooks *hooks;
    void *owner;
    struct node *nodes;
    uint32_t *by_key; /* The nodes' indices, in order of their keys. */
    struct peer_driver driver;
    struct random random;
    struct contact_directory directory; /* Starts with the nodes' first addresses, in order. */
    uint32_t contact_count, contact_capacity;
    GHashTable *later_contacts; /* Contact to handle, for the rest. */
    struct handles links;
};

/* What wall clocks show at time 0, before their skew. */
#define SWARM_EPOCH_US (20000 * DAY_US)

/* Its nodes are off, with no limit on bandwidth, instant disks and no settings. */
struct swarm *swarm_new(struct events *events, const struct swarm_settings *settings,
                        const struct swarm_hooks *hooks, void *owner);
/* Calls no hook. `events` must not run again. */
void swarm_free(struct swarm *swarm);

/* Gives the nodes that are up the routing tables of a long-running network, with no traffic. */
void swarm_build_tables(struct swarm *swarm);

static inline const struct contact *node_contact(const struct node *node) {
    return &node->swarm->directory.contacts[node->self];
}

/* NULL if no node has that key. */
struct node *swarm_node_with_key(const struct swarm *swarm, const struct public_key *key);

/* Makes `inviter` the seed through which `node` joins when it next starts. */
void node_invite(struct node *node, const struct node *inviter);
/* Starts the peer from what its disk holds, or wakes it. Does nothing if it is up. */
void node_start(struct node *node);
/* To NODE_CRASHED or NODE_OFF, losing its runs and whatever it had not committed. */
void node_stop(struct node *node, enum node_state state);
void node_sleep(struct node *node);
/* Its links stall, and datagrams to its old address are lost. */
void node_change_address(struct node *node);
/* Moves it for good to an address in 10.0.0.0/8 or 127.0.0.0/8, which nodes may share. */
void node_set_ip(struct node *node, const uint8_t ipv4[static 4]);

/* Any call into a peer that is up goes between these. */
struct peer *node_enter(struct node *node);
void node_leave(struct node *node);

/* Signs and submits a job. `keeper` may be NULL. False if the terms are out of range. */
bool node_submit(struct node *node, const struct terms *terms, const struct node *keeper,
                 struct id *job);
