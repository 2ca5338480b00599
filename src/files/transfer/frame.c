#include "files/transfer/frame.h"

#include "files/store/blobs.h"

#include <event2/buffer.h>

static void fields_wire(struct wire *wire, struct frame *frame) {
    wire_u64(wire, &frame->number);
    if (frame->kind == FRAME_REPLY) {
        frame->status = wire_open_choice(wire, frame->status, REPLY_STATUS_COUNT);
        if (frame->status == REPLY_STATUS_COUNT)
            frame->status = REPLY_REFUSED;
        return;
    }
    wire_id(wire, &frame->job);
    if (frame->kind == FRAME_HEAD)
        return;
    wire_u64(wire, &frame->offset);
    wire_require(wire, frame->offset <= BLOB_BYTES_MAX);
    if (frame->kind == FRAME_RANGE) {
        wire_id(wire, &frame->blob);
        wire_u32(wire, &frame->size);
        wire_require(wire, frame->size > 0 && frame->size <= RANGE_BYTES_MAX);
        return;
    }
    wire_u32(wire, &frame->run);
    frame->stream = wire_choice(wire, frame->stream, STREAM_COUNT);
    wire_bool(wire, &frame->relayed);
}

void frame_wire(struct wire *wire, struct frame *frame) {
    frame->kind = wire_open_choice(wire, frame->kind, FRAME_KIND_COUNT);
    if (frame->kind == FRAME_KIND_COUNT)
        return;
    size_t section = wire_begin_section(wire);
    fields_wire(wire, frame);
    wire_end_section(wire, section);
}

bool frame_send(const struct files_environment *env, link_id link, struct frame frame,
                struct evbuffer *payload) {
    if (env->closing)
        return false;
    uint8_t header[FRAME_HEADER_BYTES_MAX];
    struct wire wire = wire_writer(header, sizeof header);
    frame_wire(&wire, &frame);
    struct evbuffer *whole = evbuffer_new();
    evbuffer_add(whole, header, wire.used);
    if (payload)
        evbuffer_add_buffer(whole, payload);
    bool sent = env->host.send(env->host_context, link, whole);
    evbuffer_free(whole);
    return sent;
}
