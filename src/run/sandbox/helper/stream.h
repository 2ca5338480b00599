/* A run's standard output or error. It is a pipe, so that /dev/stdout can be opened again and
 * again; what comes through is held in the report, or written to a file in the run's folder. */
#pragma once

#include "run/sandbox/protocol.h"

struct stream {
    /* The pipe's ends. The inlet stays open, so that a command's exit wakes the helper only once.
     */
    int outlet, inlet;
    int folder, file;
    const char *name;
    uint64_t size;
    struct stream_report *report;
};

/* Returns the inlet, or -1. Close the stream either way. */
int stream_open(struct stream *stream, int folder, const char *name, struct stream_report *report);
void stream_close(struct stream *stream);

/* Takes some of what is in the pipe, without waiting. Returns how much, or -1 with errno set. */
ssize_t stream_pump(struct stream *stream);
/* Moves what is held to the file, where the daemon can read it during the run. */
bool stream_publish(struct stream *stream);
