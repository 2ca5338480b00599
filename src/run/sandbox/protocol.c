#include "run/sandbox/protocol.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(SPEC_DESCRIPTORS * sizeof(int))];
};

static bool send_with(int socket, struct iovec packet, const int *descriptors, size_t count) {
    struct msghdr message = {.msg_iov = &packet, .msg_iovlen = 1};
    union attachment attachment = {.space = {0}};
    if (count > 0) {
        attachment.header.cmsg_level = SOL_SOCKET;
        attachment.header.cmsg_type = SCM_RIGHTS;
        attachment.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(&attachment.header), descriptors, count * sizeof(int));
        message.msg_control = &attachment;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)packet.iov_len;
}

/* Those of the `count` descriptors that did not come are -1. */
static ssize_t receive_with(int socket, struct iovec packet, int *descriptors, size_t count) {
    union attachment attachment;
    struct msghdr message = {
        .msg_iov = &packet,
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = CMSG_LEN(count * sizeof(int)),
    };
    for (size_t i = 0; i < count; i++)
        descriptors[i] = -1;
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (received > 0 && CMSG_FIRSTHDR(&message))
        memcpy(descriptors, CMSG_DATA(&attachment.header),
               attachment.header.cmsg_len - CMSG_LEN(0));
    return received;
}

bool packet_send(int socket, const void *packet, size_t size, int descriptor) {
    return send_with(socket, (struct iovec){(void *)packet, size}, &descriptor, descriptor >= 0);
}

ssize_t packet_receive(int socket, void *packet, size_t capacity, int *descriptor) {
    return receive_with(socket, (struct iovec){packet, capacity}, descriptor, 1);
}

bool spec_send(int socket, const struct run_spec *spec) {
    int present[SPEC_DESCRIPTORS];
    size_t count = 0;
    for (int i = 0; i < SPEC_DESCRIPTORS; i++)
        if (spec->descriptors[i] > 0)
            present[count++] = spec->descriptors[i];
    return send_with(socket, (struct iovec){(void *)spec, sizeof *spec}, present, count);
}

bool spec_receive(int socket, struct run_spec *spec) {
    int present[SPEC_DESCRIPTORS];
    if (receive_with(socket, (struct iovec){spec, sizeof *spec}, present, SPEC_DESCRIPTORS) !=
        sizeof *spec)
        return false;
    for (int i = 0, count = 0; i < SPEC_DESCRIPTORS; i++)
        spec->descriptors[i] = spec->descriptors[i] > 0 ? present[count++] : -1;
    return true;
}

bool report_fail(struct run_report *report, enum outcome outcome, const char *format, ...) {
    if (report_failed(report))
        return false;
    report->result.outcome = outcome;
    report->result.code = 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report->result.detail, sizeof report->result.detail, format, arguments);
    va_end(arguments);
    return false;
}

bool report_errno(struct run_report *report, const char *action) {
    return report_fail(report, OUTCOME_SELLER_FAULT, "cannot %s: %s", action, strerror(errno));
}
