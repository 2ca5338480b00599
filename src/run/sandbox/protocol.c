#include "run/sandbox/protocol.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

bool packet_send(int socket, const void *packet, size_t size, int descriptor) {
    struct iovec part = {(void *)packet, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union attachment attachment = {.space = {0}};
    if (descriptor >= 0) {
        attachment.header.cmsg_level = SOL_SOCKET;
        attachment.header.cmsg_type = SCM_RIGHTS;
        attachment.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(&attachment.header), &descriptor, sizeof descriptor);
        message.msg_control = &attachment;
        message.msg_controllen = sizeof attachment;
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t packet_receive(int socket, void *packet, size_t capacity, int *descriptor) {
    struct iovec part = {packet, capacity};
    union attachment attachment;
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = CMSG_LEN(sizeof *descriptor),
    };
    *descriptor = -1;
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (received > 0 && CMSG_FIRSTHDR(&message))
        memcpy(descriptor, CMSG_DATA(&attachment.header), sizeof *descriptor);
    return received;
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
