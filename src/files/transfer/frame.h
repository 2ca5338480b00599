/* The transfer protocol: every request gets one reply with the same number. The client decides how
 * much is in flight, so neither side has to buffer more than it chose to. */
#pragma once

#include "base/wire.h"
#include "files/environment.h"

enum {
    RANGE_BYTES_MAX = 256 * 1024,
    FRAME_HEADER_BYTES_MAX = 1024, /* Most of it is room for later versions. */
    /* Unanswered requests on one link, in one direction. */
    REQUESTS_MAX = 128,
};

enum frame_kind { FRAME_HEAD, FRAME_RANGE, FRAME_PEEK, FRAME_REPLY, FRAME_KIND_COUNT };

enum reply_status {
    REPLY_OK,
    REPLY_REFUSED, /* Not allowed, or not now. */
    REPLY_MISSING, /* No such file, range or running seat. */
    REPLY_STATUS_COUNT,
    REPLY_LOST, /* Never sent: the link closed or stalled. */
};

/* A reply's payload follows this; a request has none. */
struct frame {
    enum frame_kind kind;
    uint64_t number;
    enum reply_status status; /* FRAME_REPLY. */
    struct id job;            /* Every request. */
    uint64_t offset;          /* FRAME_RANGE and FRAME_PEEK. */
    struct id blob;           /* FRAME_RANGE, as is `size`. */
    uint32_t size;
    uint32_t run; /* FRAME_PEEK, as are the rest. */
    enum stream stream;
    bool relayed;
};

/* Skips unknown fields. An unknown kind reads as FRAME_KIND_COUNT, and an unknown status as
 * REPLY_REFUSED. */
void frame_wire(struct wire *wire, struct frame *frame);

/* `payload` may be NULL. False if the link is closed. */
bool frame_send(const struct files_environment *env, link_id link, struct frame frame,
                struct evbuffer *payload);
