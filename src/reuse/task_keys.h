/* The keys of one job's tasks. Two tasks with the same key, in whichever jobs, are given the same
 * command, environment and files. A key is made in three stages, so that a task that differs in the
 * first costs no file's hash. It blocks.
 *
 *   outline   all that the recipe says: the command, the environment, and the files' places
 *   own key   that, and the bytes of the inputs that come from the buyer or from other jobs
 *   key       that, and what the tasks whose files it reads have made */
#pragma once

#include "files/package/package.h"

/* All is borrowed. */
struct keyed_job {
    const struct package *package; /* Only its recipe, tree and sources are read. */
    const struct terms *terms;
    struct id from; /* Stands for the outputs that it takes from other jobs. */
    /* The hash of each entry that is a file within a pack; or NULL to read packs from `blobs`. */
    const struct id *hashes;
    const struct blobs *blobs;
};

struct task_keys;

struct task_keys *task_keys_new(const struct keyed_job *job);
void task_keys_free(struct task_keys *keys);

/* The terms of the task's step, or else the job's. */
struct terms task_keys_terms(const struct task_keys *keys, uint32_t task);

/* Each is false if the task can match no other, because it may use the network, has a URL without a
 * hash, or the like. */
bool task_keys_outline(struct task_keys *keys, uint32_t task, struct id *outline);
bool task_keys_own(struct task_keys *keys, struct id *own);  /* Of the last outline's task. */
const char *task_keys_program(const struct task_keys *keys); /* Likewise. */

/* As in struct result. A producer's must be set before the next two are asked of its readers. */
void task_keys_set_made(struct task_keys *keys, uint32_t task, uint64_t made);
/* The `read` of struct lineage, if the task has read just that. */
uint64_t task_keys_read(struct task_keys *keys, uint32_t task);
struct id task_keys_finish(struct task_keys *keys, uint32_t task, const struct id *own);
