/* A small market in virtual time, audited after every event. */
#pragma once

#include "tests/simulation/addition_audit.h"
#include "tests/simulation/checkpoint_audit.h"
#include "tests/simulation/failover_audit.h"
#include "tests/simulation/input_audit.h"
#include "tests/simulation/queue_audit.h"
#include "tests/simulation/workflow_audit.h"

/* The first nodes sell nothing. KEEPER founds the market and keeps jobs for others. */
enum { KEEPER, BUYER, OTHER_BUYER, FIRST_SELLER };

/* How a machine runs tasks. A run takes its job's `estimate_us`. */
struct machine_script {
    double slowdown; /* Multiplies that. INFINITY hangs. */
    enum outcome outcome;
    uint32_t code;
    uint64_t lie; /* Added to the right answer, which in a plain job is the task's index. */
    uint64_t output_bytes;
    int64_t checkpoint_every_us; /* 0 for a third of the job's estimate. */
    uint64_t checkpoint_bytes;
    bool spoils_checkpoints, outstays_grace;
};

struct member {
    struct peer_settings settings;
    struct machine_script script;
    enum serving serving;                /* What it gives to other sellers. */
    uint32_t running, started, finished; /* Runs. */
    struct disk *backup;
};

struct testbed {
    struct events events;
    struct testnet *testnet;
    struct audit *audit;
    struct addition_audit *addition_audit;
    struct checkpoint_audit *checkpoint_audit;
    struct input_audit *input_audit;
    struct workflow_audit *workflow_audit;
    struct failover_audit *failover_audit;
    struct queue_audit *queue_audit;
    struct node *nodes;
    struct member *members; /* Beside `nodes`. */
    uint32_t count;
    int64_t latency_us;
    int64_t *heard_us; /* At [to * count + from], when a message last arrived on a link. */
    uint64_t trace;    /* A digest of every message, and when and where it arrived. */
    uint64_t messages; /* Delivered. */
    uint64_t turns;    /* Events that peers have handled. */
    double moved_bytes[TRAFFIC_KINDS];
    uint32_t url_downloads;
    bool verbose; /* Prints messages, runs and commits. */

    /* Those that the next jobs name, except for a job's own buyer and keeper. */
    uint32_t standbys[STANDBYS_MAX], standby_count;
    struct queue_controls controls; /* Those that the next jobs start with. */

    /* Each may be NULL. */
    void (*adjust_run)(struct testbed *bed, struct node *node, const struct run_request *request,
                       struct run_plan *plan);
    size_t (*inputs_of)(const struct call *call, uint32_t task, struct task_input *inputs);
    void (*after_turn)(struct testbed *bed, struct node *node);
    bool (*accepts_files)(struct testbed *bed, struct node *node,
                          const struct collected_files *files);
    void *owner;
};

/* Every seller has one slot. Nothing runs until testbed_start, so settings can still change. */
struct testbed *testbed_new(enum market_mode mode, uint32_t sellers, uint64_t seed);
void testbed_free(struct testbed *bed);
void testbed_set_slots(struct testbed *bed, uint32_t node, uint32_t slots);
/* Starts every node, and lets them join. */
void testbed_start(struct testbed *bed);

void testbed_wait(struct testbed *bed, int64_t duration_us);
/* Waits, for at most `limit_us`, until `condition` holds, and gives whether it does. */
#define testbed_until(bed, condition, limit_us)                                                    \
    ({                                                                                             \
        int64_t since_us = (bed)->events.now_us;                                                   \
        while (!(condition) && testbed_step(bed, since_us, limit_us))                              \
            continue;                                                                              \
        (bool)(condition);                                                                         \
    })
bool testbed_step(struct testbed *bed, int64_t since_us, int64_t limit_us);

/* One task of one second at a MAC of 1, for a reward of 1, where `terms` leaves those 0. An
 * `open` job has no task. */
struct terms testbed_terms(struct terms terms);
/* With those defaults. A negative `estimate_us` gives none. */
struct id testbed_submit(struct testbed *bed, uint32_t buyer, uint32_t keeper, struct terms terms);
struct id testbed_submit_after(struct testbed *bed, uint32_t buyer, uint32_t keeper,
                               struct terms terms, struct bytes prerequisites);
/* Seals and takes the workflow, and gives `terms` what follows from it. Submit those next. */
struct terms testbed_add_workflow(struct testbed *bed, struct scripted_workflow *workflow,
                                  struct terms terms);
void testbed_command(struct testbed *bed, uint32_t buyer, const struct id *job,
                     enum job_command command);
/* As on an order of that node itself. Nothing happens unless it has bought or keeps the job. */
void testbed_stop_job(struct testbed *bed, uint32_t index, const struct id *job);
void testbed_amend(struct testbed *bed, uint32_t buyer, const struct id *job,
                   struct amendment_request request);
/* Does nothing if the job has ended or been refused, or is being read from disk. */
void testbed_add(struct testbed *bed, uint32_t buyer, const struct id *job,
                 struct addition_request request);
void testbed_take_back(struct testbed *bed, uint32_t buyer, const struct id *job);
/* Stops the node, copies its disk, and starts it again. */
void testbed_back_up(struct testbed *bed, uint32_t node);
/* Starts it from that copy. `noticed` says whether its driver can tell. */
void testbed_restore(struct testbed *bed, uint32_t node, bool noticed);
void testbed_set_presence(struct testbed *bed, uint32_t node, struct presence presence);

/* As `node` has committed it. All zeros, and so open, if it has not. */
struct job_progress testbed_progress(const struct testbed *bed, uint32_t node,
                                     const struct id *job);
/* Why the job waits, as `status` on that node would find it; and in words, or NULL. */
struct wait_reason testbed_wait_reason(const struct testbed *bed, uint32_t node,
                                       const struct id *job);
char *testbed_waiting(const struct testbed *bed, uint32_t node, const struct id *job);
uint32_t testbed_runs_with_fate(const struct testbed *bed, uint32_t node, const struct id *job,
                                enum fate fate);
/* Over all sellers. */
uint32_t testbed_running(const struct testbed *bed);
uint32_t testbed_started(const struct testbed *bed);
/* The first seller with a run under way. */
uint32_t testbed_busy_seller(const struct testbed *bed);
