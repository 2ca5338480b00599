/* The files of one run: fetching its inputs, laying them out, and gathering its outputs. */
#pragma once

#include "files/files.h"
#include "job/recipe.h"

#include <sys/types.h>

struct task_files;

/* `error` is NULL, or borrowed: FILES_ERROR_INVALID stands for OUTCOME_BAD_INPUT, and any other
 * code for OUTCOME_SELLER_FAULT. The callback may free the task's files. */
typedef void task_files_ready(void *owner, const GError *error);

/* Gets the package and whatever this task needs and the store lacks, URLs included, and keeps them
 * in the store until task_files_free. A package in use or recently used costs no I/O. */
struct task_files *task_files_fetch(struct files *files, const struct run_request *request,
                                    task_files_ready *ready, void *owner);
/* Cancels a fetch, with no callback. No blocking call may be in progress. Accepts NULL. */
void task_files_free(struct task_files *task);
/* Makes blocking calls, present and future, fail soon. */
void task_files_interrupt(struct task_files *task);

/* The rest is for use after a successful fetch. */

const struct recipe *task_files_recipe(const struct task_files *task);

/* What task_files_lay_out will write. With no entries there is no need to call it, and with a few
 * small ones no need to leave the loop's thread. */
struct task_size {
    uint64_t entries, bytes;
};
struct task_size task_files_size(const struct task_files *task);

/* Blocks. Copies the inputs into the empty, open `folder`, giving them to `user` and `group`
 * unless those are -1. A full folder is FILES_ERROR_NO_ROOM. */
bool task_files_lay_out(struct task_files *task, int folder, uid_t user, gid_t group,
                        GError **error);

/* Offered each large file, by task_files_lay_out, once the folders above `path` exist. It returns
 * true if it has made the store's own `file` appear there with that mode and date, in a way that
 * cannot change its content, and so spared the copy. */
enum { LEND_BYTES_MIN = 4 << 20 };
typedef bool file_lender(void *owner, const char *path, int file, uint32_t mode,
                         struct timespec date);
void task_files_set_lender(struct task_files *task, file_lender *lend, void *owner);

/* A file that is not laid out. The descriptor is the caller's, read-only and close-on-exec. It is
 * the store's own file: give an untrusted run a copy or a pipe, since /proc/self/fd could reopen it
 * for writing. */
struct task_file {
    int descriptor; /* -1 if the task has no such file. */
    uint64_t size;
    struct id id; /* The SHA-256 of its content. */
};
bool task_files_open_stdin(struct task_files *task, struct task_file *file, GError **error);
bool task_files_open_image(struct task_files *task, struct task_file *file, GError **error);

/* A finished run's stdout or stderr: `bytes`, or else the whole regular file at `descriptor`. */
struct run_stream {
    struct bytes bytes;
    int descriptor; /* -1 for none. */
};

struct gather_request {
    struct run_stream out, err;
    int folder;         /* The working folder, with no process left in it; -1 to take no outputs. */
    uint64_t bytes_max; /* For the streams and outputs together. */
};

/* Streams up to this size, and outputs up to it in all, stay in the manifest and touch no disk. */
enum { GATHER_INLINE_BYTES = 4096 };

/* Blocks. `result` comes with how the run ended, and gains `file_bytes` and `manifest`, which lasts
 * as long as `task`. Its files are then durable. A success becomes OUTCOME_MISSING_OUTPUT or
 * OUTCOME_OUTPUT_LIMIT if it has to, and any outcome becomes OUTCOME_SELLER_FAULT if the store
 * fails. A result that was never gathered has an empty manifest, which is valid unless it claims
 * success with outputs declared. */
void task_files_gather(struct task_files *task, const struct gather_request *request,
                       struct result *result);

bool task_files_declares_outputs(const struct task_files *task);

/* For a run that outlives this process. Once the task is laid out, the memo, a floating reference,
 * holds all that gathering needs. What is recalled from it can only be gathered and freed. */
GVariant *task_files_memo(const struct task_files *task);
struct task_files *task_files_recall(struct files *files, const struct call *call, GVariant *memo);

/* What the runner does for this module. */

enum verdict { VERDICT_ACCEPTED, VERDICT_REFUSED, VERDICT_UNAVAILABLE };
struct judging;

struct files_runner {
    /* Copies what a running seat has written from `offset` on. Returns how many bytes, or -1 if
     * that seat is not running here. */
    ssize_t (*read_live)(void *context, const struct id *job, uint32_t run, enum stream stream,
                         uint64_t offset, uint8_t *buffer, size_t capacity);
    /* Runs the job's validator on a successful result whose files are in the store (see
     * files/export.h; task_files_fetch from LINK_SELF gives the inputs). The arguments last until
     * the runner calls judging_finish, from a later turn of the loop. */
    void (*judge)(void *context, struct judging *judging, const struct call *call, uint32_t task,
                  const struct result *result);
};

/* Copies `runner`. NULL removes it. */
void files_set_runner(struct files *files, const struct files_runner *runner, void *context);
void judging_finish(struct judging *judging, enum verdict verdict);
