/* A project's back end: work generator, transitioner, validator, assimilator and file deleter. A
 * workunit is one task of the shared model, and a result is one run of it. */
#pragma once

#include "emulator/baselines/boinc/pool.h"
#include "emulator/baselines/boinc/servers.h"

enum result_state {
    RESULT_DOWNLOADING,
    RESULT_READY, /* Not started, or suspended. */
    RESULT_RUNNING,
    RESULT_UPLOADING,
    RESULT_UPLOADED,
    RESULT_REPORTING,
};

/* The project's view of a result. */
enum verdict { VERDICT_AWAITED, VERDICT_OVERDUE, VERDICT_RIGHT, VERDICT_WRONG, VERDICT_USELESS };

struct result {
    struct work_run run; /* `task`, `host` and `cores` are set before it starts. */
    int64_t deadline_us;

    /* The client sets these. */
    struct attachment *attachment;
    struct result *next;
    int64_t left_us;
    enum result_state state : 8;
    bool started, chosen;

    /* The project sets these. */
    enum verdict verdict : 8;
    bool failed;    /* It ends in an error, and has no output. */
    bool downloads; /* Its host lacks its input. */
    struct workunit *workunit;
    struct result *sibling;
    GList awaited;
};

enum project_count {
    COUNT_REQUESTS,
    COUNT_CREATED,
    COUNT_SENT,
    COUNT_EXECUTED,
    COUNT_RECEIVED,
    COUNT_VALID,
    COUNT_INVALID,
    COUNT_ERROR,
    COUNT_LATE,
    COUNT_TIMED_OUT,
    COUNT_WORKUNITS_VALID,
    COUNT_WORKUNITS_FAILED,
    COUNT_WRONG_ACCEPTED,
    COUNTS,
};

struct project {
    struct world *world;
    const struct work_class *class;
    const struct project_settings *settings;
    struct servers *servers;
    uint64_t counts[COUNTS]; /* In the measured time, as are the next two. */
    double gflop, credit;

    struct random random;
    GQueue jobs; /* With tasks that are not yet workunits, from `next_task` of the first. */
    uint32_t next_task, files;
    bool generates;
    GQueue unsent;  /* Workunits. */
    GQueue awaited; /* Results, in order of deadline. */
    struct event timeout;
    struct pool workunits, results;
};

/* A client asks for `results` at most, until it has both amounts. It always gets one if it can. */
struct work_request {
    double core_s;
    int64_t cores;
    uint32_t results;
};

/* It must not move afterwards. */
void project_init(struct project *project, struct world *world, const struct work_class *class,
                  const struct project_settings *settings);
void project_clear(struct project *project);

void project_add_job(struct project *project, struct work_job *job);
void project_count(struct project *project, enum project_count what);

/* Returns a list through `next`. Each result lasts until it is reported. */
struct result *project_send(struct project *project, const struct host *host,
                            struct work_request request);
/* Starts to move the result's input or output, and returns when that ends. */
int64_t project_transfer(struct project *project, struct result *result, struct path path,
                         enum direction direction);
void project_receive(struct project *project, struct result *result);
/* Prefetches the memory that the result's next step will touch. */
void project_prefetch(const struct result *result);
