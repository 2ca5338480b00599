/* Reads a job's rows from disk a page at a time, so that a large job holds up no other. */
#pragma once

#include "market/outbox.h"

struct job_reader_listener {
    /* Comes first, unless the job is unknown. False stops the reading. May be NULL. */
    bool (*on_job)(void *owner, const struct job_row *job);
    /* Each task and run, as READ_JOB gives them. */
    void (*on_change)(void *owner, const struct row *row);
    /* Comes last, always. It may free the reader. */
    void (*on_end)(void *owner);
};

/* Embedded in its owner. Zeroed, it reads nothing. */
struct job_reader {
    struct outbox *outbox;
    const struct job_reader_listener *listener;
    void *owner;
    struct pending_op op;
    struct read_request page;
    uint32_t rows; /* In this page so far. */
    bool has_job, page_has_job, stopped;
};

void job_reader_start(struct job_reader *reader, struct outbox *outbox, const struct id *job,
                      const struct job_reader_listener *listener, void *owner);
/* The listener hears nothing more. */
void job_reader_cancel(struct job_reader *reader);

static inline bool job_reader_is_busy(const struct job_reader *reader) {
    return reader->op.ticket != 0;
}

/* For `on_end`: whether the job was deleted between two pages, so that rows are missing. */
static inline bool job_reader_lost_job(const struct job_reader *reader) {
    return reader->has_job && !reader->page_has_job;
}
