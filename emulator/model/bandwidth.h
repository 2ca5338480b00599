/* Bandwidth that transfers share. A pipe is one direction of a host's link, and divides its rate
 * equally among the flows in it. A flow goes through a few pipes at once, and ends when each has
 * carried its bytes. Starting or ending one touches no other flow, and costs an event a pipe. */
#pragma once

#include "emulator/model/events.h"

#include <glib.h>

/* All flows of a tier advance at the same rate, so one running count of bytes serves them all. */
struct pipe_tier {
    GTree *legs; /* In the order in which they will end. */
    double carried_bytes;
};

/* Zeroed, it is empty. It must not move in memory. */
struct pipe {
    struct events *events;
    double bytes_per_s;
    struct pipe_tier first, spare; /* The second stands still while the first has a flow. */
    int64_t counted_us;
    uint64_t legs_started;
    struct event next_end;
};

/* No event of the pipe may fire afterwards. */
void pipe_clear(struct pipe *pipe);

enum { FLOW_PIPES_MAX = 3 };

/* A flow's passage through one pipe. */
struct flow_leg {
    struct pipe *pipe;
    double bytes_per_s; /* The whole pipe's. With INFINITY, `pipe` is not touched. */
    bool spare;         /* It gets only what other flows leave idle. */

    /* The rest is private. */
    struct flow *flow; /* NULL unless it is in the pipe. */
    double end_bytes;
    uint64_t number;
};

/* Embedded in its owner, which sets the first four before flow_start. Unused legs are zeroed. */
struct flow {
    struct events *events;
    event_handler *ended;
    void *owner;
    struct flow_leg legs[FLOW_PIPES_MAX];

    double slice_bytes, unsent_bytes; /* The part that is in the pipes, and the rest. */
    double slice_bytes_max;
};

/* False if it takes no time. `ended` is then not called. */
bool flow_start(struct flow *flow, double bytes);
bool flow_is_moving(const struct flow *flow);
/* Returns the bytes that had yet to arrive: 0 if it was not moving. */
double flow_stop(struct flow *flow);
