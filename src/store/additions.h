/* An open job's additions (market/addition.h), and the files that they name. */
#pragma once

#include "store/store.h"

void store_put_addition(struct store *store, const struct addition *addition);
/* The first that is durable from this key on, or NULL. The caller unrefs it. */
const struct addition *store_find_addition(struct store *store, const struct id *job,
                                           struct addition_key from);
/* The size of a file that a durable addition of the job names, or 0 if none does. The file may
 * have been released. */
uint64_t store_added_file_size(struct store *store, const struct id *job, const struct id *blob);

/* A held file stays for later tasks of this peer's job, until it is released or the job ends. */
void store_hold_file(struct store *store, const struct id *job, const struct blob *blob);
void store_release_file(struct store *store, const struct id *job, const struct id *blob);
bool store_holds_file(struct store *store, const struct id *job, const struct blob *blob);

/* The rows that are left to look at. Later ones wait for the next time, or a stream of new tasks
 * would keep the work going. */
struct release_position {
    struct row_range {
        int64_t after, last;
    } additions, files;
};

struct release_position store_begin_release(struct store *store);
/* Drops the standard inputs of tasks that succeeded or were cancelled, and leaves their files to a
 * sweep. Each call queues one page of that work, and returns false if there was none left. */
bool store_release_inputs(struct store *store, struct release_position *position);

/* Shows, for each job of another buyer, the bytes that its additions take. */
typedef void addition_bytes_visitor(void *owner, const struct public_key *buyer, uint64_t bytes);
void store_visit_addition_bytes(struct store *store, addition_bytes_visitor *visit, void *owner);
