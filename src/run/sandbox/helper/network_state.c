#include "run/sandbox/helper/network_state.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const char *const paths[NETWORK_STATE_FILES] = {
    /* Packet counts. TIME_WAIT, TCP's metrics, cached routes and fragments all need a packet to
       have been sent. */
    "/proc/self/net/dev",
    /* A Unix socket that was sent over itself outlives its process, and may hold other sockets. */
    "/proc/self/net/unix",
    /* These are reserved without a packet, and linger after their sockets. */
    "/proc/self/net/ip6_flowlabel",
};

/* A kernel without IPv6 lacks the last file, which then always reads as empty. */
static void read_source(const struct network_state *state, int index,
                        char text[static NETWORK_STATE_TEXT_SIZE]) {
    ssize_t size = pread(state->files[index], text, NETWORK_STATE_TEXT_SIZE - 1, 0);
    text[size < 0 ? 0 : size] = '\0';
}

void network_state_open(struct network_state *state) {
    for (int i = 0; i < NETWORK_STATE_FILES; i++) {
        state->files[i] = open(paths[i], O_RDONLY | O_CLOEXEC);
        read_source(state, i, state->initial[i]);
    }
}

bool network_state_changed(const struct network_state *state) {
    for (int i = 0; i < NETWORK_STATE_FILES; i++) {
        char text[NETWORK_STATE_TEXT_SIZE];
        read_source(state, i, text);
        if (strcmp(text, state->initial[i]) != 0)
            return true;
    }
    return false;
}
