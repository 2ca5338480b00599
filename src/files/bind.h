/* Binding a job's inputs: merging the outputs of other jobs' results into one list, which is a blob
 * that holds a tree. The list names the results' own blobs, so only the smallest files are copied.
 * The same results in the same order always give the same list. */
#pragma once

#include "market/driver.h"

#include <glib.h>

struct files;

enum result_page_status { RESULT_PAGE_READ, RESULT_PAGE_NONE_LEFT, RESULT_PAGE_LACKING };

struct bind_source {
    /* Appends the manifests of the next results to `manifests`, as GBytes, and names their job. */
    enum result_page_status (*next_page)(void *owner, struct id *job, GPtrArray *manifests);
    /* Comes last, once. As peer_on_bound. */
    void (*done)(void *owner, const struct binding *binding);
    void *owner;
};

/* The job's package is on this peer. One buyer's jobs are bound one after another, since each holds
 * its whole list in memory. */
void files_bind(struct files *files, const struct call *call, const struct bind_source *source);
