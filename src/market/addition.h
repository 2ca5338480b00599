/* An open job starts with no task. Its buyer then signs additions, each of which may add tasks,
 * cancel some, and close the job. They form a chain, which every copy of the job holds from its
 * start up to some point. It is no part of the job's record, since only the buyer writes it.
 *
 * The tasks' standard inputs follow the signed statement, which has only their hash. So a peer can
 * release them once those tasks have succeeded or been cancelled, and still pass the chain on. */
#pragma once

#include "market/blob.h"
#include "market/call.h"

#include <glib.h>

enum {
    ADDED_STDIN_BYTES_MAX = 16384,
    ADDED_FILES_MAX = 65,         /* Of one task, with its standard input. */
    ADDED_PATHS_BYTES_MAX = 4096, /* Of all the files of one task, with a NUL each. */
    ADDITION_BYTES_MAX = 23 * 1024 + 512,
    /* How many additions a peer sends beyond those that the other is known to hold. */
    ADDITIONS_WINDOW = 64,
};

/* How much of the chain a copy holds. All zeros for none of it, and in other jobs. */
struct chain_end {
    uint32_t additions, tasks;
    uint64_t mark; /* The start of the last addition's signature, which stands for them all. */
    bool closed;
};

void chain_end_wire(struct wire *wire, struct chain_end *end);

struct added_file {
    /* In the task's folder, or "" for a standard input that is too long for an addition. The core
     * does not check it. */
    const char *path;
    struct blob blob;
    bool executable;
};

struct added_task {
    struct bytes standard_input;
    const struct added_file *files;
    uint32_t file_count;
};

bool added_task_equal(const struct added_task *a, const struct added_task *b);

/* The file that is its standard input in place of those bytes, or NULL. */
static inline const struct blob *added_task_long_stdin(const struct added_task *task) {
    for (uint32_t i = 0; i < task->file_count; i++)
        if (*task->files[i].path == '\0' && task->files[i].blob.size > 0)
            return &task->files[i].blob;
    return NULL;
}

/* What a buyer adds at once, in this order. It may take several additions. */
struct addition_request {
    const struct added_task *tasks;
    uint32_t task_count;
    const uint32_t *cancelled; /* Indices of tasks that the job then has. */
    uint32_t cancelled_count;
    bool closes;
};

/* Reference-counted and read-only. */
struct addition {
    struct id job;
    struct chain_end before, after;
    struct addition_request content;
    const struct added_file *files; /* Of all its tasks. */
    uint32_t file_count;
    struct id inputs_hash;
    bool is_released;     /* Its tasks' standard inputs are gone, and read as empty. */
    size_t released_size; /* The start of `encoded` that is the addition without them. */
    struct bytes statement, encoded;
};

/* Signs the addition that follows `end`, and takes what fits in it off the front of `request`. NULL
 * if the first task, or the job, would be over a limit. */
const struct addition *addition_sign(struct env *env, const struct id *job,
                                     const struct chain_end *end, struct addition_request *request);
/* Checks no signature. NULL if `encoded` is malformed. */
const struct addition *addition_restore(struct bytes encoded);
/* Whether the buyer of this open job has signed it for the job. */
bool addition_is_signed(const struct env *env, const struct addition *addition,
                        const struct call *call);
/* Both accept NULL. */
const struct addition *addition_ref(const struct addition *addition);
void addition_unref(const struct addition *addition);

static inline bool addition_request_is_empty(const struct addition_request *request) {
    return request->task_count == 0 && request->cancelled_count == 0 && !request->closes;
}

static inline bool chain_end_equal(const struct chain_end *a, const struct chain_end *b) {
    return a->additions == b->additions && a->tasks == b->tasks && a->mark == b->mark &&
           a->closed == b->closed;
}

/* NULL unless it adds that task. Accepts NULL. */
const struct added_task *addition_task(const struct addition *addition, uint32_t task);

struct added_blob {
    struct blob blob;
    uint32_t first_task, last_task; /* Of those in the addition that have it. */
};

/* An array of struct added_blob: its files, each once. Empty ones are left out. */
GArray *addition_blobs(const struct addition *addition);

/* A job's additions are stored in the order of this key, which each has for itself. */
struct addition_key {
    uint32_t tasks;  /* That the job has with it. */
    uint32_t number; /* From 0. */
};

static inline struct addition_key addition_key_of(const struct addition *addition) {
    return (struct addition_key){addition->after.tasks, addition->before.additions};
}

/* The first addition from such a key on is the one that adds the task, or that follows `end`. */
static inline struct addition_key addition_key_for_task(uint32_t task) {
    return (struct addition_key){task + 1, 0};
}

static inline struct addition_key addition_key_after(const struct chain_end *end) {
    return (struct addition_key){end->tasks, end->additions};
}

static inline int addition_key_order(struct addition_key a, struct addition_key b) {
    return a.tasks != b.tasks ? (a.tasks > b.tasks) - (a.tasks < b.tasks)
                              : (a.number > b.number) - (a.number < b.number);
}

/* For an addition whose key is not below `from`: whether the one before it in the chain is. */
static inline bool addition_is_first_from(const struct addition *addition,
                                          struct addition_key from) {
    const struct chain_end *before = &addition->before;
    return before->additions == 0 ||
           addition_key_order((struct addition_key){before->tasks, before->additions - 1}, from) <
               0;
}
