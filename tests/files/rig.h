/* Several file stores in one process, joined by links in memory, in a temporary folder that is also
 * the current one. Peer N reaches peer M on link LINK_FIRST + M. Each has a real swarm, but no
 * tracker names partners to it, so it fetches from the origin alone. */
#pragma once

#include "files/capture.h"
#include "files/export.h"
#include "job/job.h"
#include "swarm/swarm.h"
#include "util/alarm.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { BUYER, SELLER, KEEPER, RIVAL, NODE_COUNT };

#define LINK_TO(node) ((link_id)LINK_FIRST + (node))

struct node {
    struct rig *rig;
    int number;
    struct public_key key;
    struct files *files;
    struct files_settings settings;
    GTree *heads;
    enum files_access grants[NODE_COUNT]; /* To each other peer, for every job. */
    link_id seat_link;
    size_t queued;
    int frames_left; /* Its links break after it has sent this many; negative for never. */
    bool garbles;    /* Flips the last byte of each large frame that it sends. */
    bool spare_only[NODE_COUNT]; /* In its grants. */
    bool unseated[NODE_COUNT];   /* The others have every seat. */
    struct blob bound;           /* The bound inputs of every job, as this node has been told. */
    int hang_ups;
    int commit_checks_left; /* Its messages await a commit until it has been asked this often. */

    struct clock clock;
    struct env env;
    struct outbox outbox;
    struct swarm_driver swarm_driver;
    struct swarm *swarm;
    struct alarm turn;
    bool accepted, synced; /* Set by its package_listener. */
};

struct rig {
    bool offers_temporaries; /* As a seller does once a run has ended. */
    bool has_short_runs;
    struct event_base *base;
    char *folder;
    struct vocabulary *vocabulary;
    struct node nodes[NODE_COUNT];
    GQueue frames;
    struct event *post;
    GPtrArray *calls, *manifests;
    GHashTable *shown; /* See rig_show. */
    bool job_has_ended;
    GRand *random;
};

/* What an asynchronous call came to. */
struct outcome_note {
    bool done, failed;
    int code;
    char message[1024];
};

int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

void rig_restart(struct rig *rig, int number);
void rig_wait(struct rig *rig, const bool *done);
/* `owner` is a struct outcome_note. */
void rig_note(void *owner, const GError *error);
struct files_counters rig_counters(const struct rig *rig, int node);

/* The buyer captures a job, given as JSON with ' for ". The rig owns the call; NULL on failure. */
const struct call *rig_try_submit(struct rig *rig, const char *text, struct outcome_note *note);
const struct call *rig_submit(struct rig *rig, const char *json);
/* A copy with another id, for a test to change. */
struct call *rig_copy_call(struct rig *rig, const struct call *call);

struct task_files *rig_start_fetch(struct rig *rig, int node, int from, const struct call *call,
                                   uint32_t task, struct outcome_note *note);
struct outcome_note rig_fetch(struct rig *rig, int node, int from, const struct call *call,
                              uint32_t task);
/* Fetches from the buyer and runs `script` in an empty folder "work", as a seller would. The rig
 * owns the manifest. */
struct result rig_run(struct rig *rig, int node, const struct call *call, uint32_t task,
                      const char *script);
enum { RIG_OUTPUT_BYTES_MAX = 16 << 20 };

/* From now on, every keeper takes this for that task's result, in every job. */
void rig_show(struct rig *rig, uint32_t task, const struct result *result);

struct collecting {
    bool done;
    enum collect_status status;
    struct id *digest;
};

/* A NULL `result` collects the package. `digest` may be NULL. */
void rig_start_collect(struct rig *rig, int node, int from, const struct call *call,
                       const struct result *result, struct collecting *collecting);
enum collect_status rig_collect(struct rig *rig, int node, int from, const struct call *call,
                                const struct result *result, struct id *digest);
/* The buyer writes task "1" into the folder at `path`. */
bool rig_export(struct rig *rig, const struct result *result, const char *path,
                struct export_counts *counts, GError **error);

struct web_server {
    GPid pid;
    FILE *log; /* A line for each request. */
    char port[16];
};

/* Serves a new folder "www" on 127.0.0.1, which the seller then allows, and on 127.0.0.2. */
void rig_start_web(struct rig *rig, struct web_server *server, bool tls);
void web_server_stop(struct web_server *server);

void rig_write_noise(struct rig *rig, const char *path, size_t size);
/* Fails the test unless the script succeeds. */
void shell(const char *script);
void assert_contains(const char *text, const char *part);
