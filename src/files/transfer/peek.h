/* Reads the output of a run that is still going, here or on another peer. */
#pragma once

#include "files/transfer/transfer_client.h"

enum { PEEK_BYTES_MAX = 64 * 1024 };

/* `running` is false if the seat has not started, has ended or cannot be reached. */
typedef void peek_done(void *owner, bool running, struct bytes bytes);

/* Answers a FRAME_PEEK from this peer's runner, or else asks the next peer towards the seat. */
void peek_start(const struct files_environment *env, struct transfer_client *client,
                const struct frame *request, peek_done *done, void *owner);
/* The same for another peer's request. It is relayed once at most, so it cannot go round in
 * circles. */
void peek_relay(const struct files_environment *env, struct transfer_client *client,
                const struct frame *request, peek_done *done, void *owner);
