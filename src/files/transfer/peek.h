/* Live output, as asked for by another peer. */
#pragma once

#include "files/export.h"
#include "files/transfer/frame.h"

/* As files_peek. A request is relayed once at most, so it cannot go round in circles. */
void peek_for_peer(struct files *files, const struct frame *request, peek_done *done, void *owner);
