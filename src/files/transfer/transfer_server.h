/* The answering side of a link's file channel. Requests are answered in order, and only while the
 * link's queue is short, so the market's own messages never wait behind much file data. */
#pragma once

#include "files/state.h"
#include "files/transfer/frame.h"

/* False if the peer has more requests open than the protocol allows. */
bool transfer_server_on_request(struct files *files, link_id link, const struct frame *request);
void transfer_server_on_drained(struct files *files, link_id link);
void transfer_server_on_closed(struct files *files, link_id link);
