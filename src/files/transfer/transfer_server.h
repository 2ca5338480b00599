/* Serves packages, files and live output to the peers that may read them. Requests are answered
 * only while the link's queue is short, so the market's own messages never wait behind much file
 * data. */
#pragma once

#include "files/transfer/blob_reader.h"
#include "files/transfer/seat_lists.h"

struct transfer_server_parts {
    struct files_environment *env;
    struct blob_reader *reader;
    struct awaited_blobs *awaited;
    struct package_cache *packages;
    struct seat_lists *lists;
    struct transfer_client *client; /* For relaying peeks. */
};

struct transfer_server *transfer_server_new(const struct transfer_server_parts *parts);
/* Drops the requests that wait. Those being served end on later turns of the loop. */
void transfer_server_close_links(struct transfer_server *server);
/* Every link must have finished closing. */
void transfer_server_free(struct transfer_server *server);

/* Forgets what was sent under the old upload limit. */
void transfer_server_on_limit_changed(struct transfer_server *server);

/* False if the peer has more requests open than the protocol allows. */
bool transfer_server_on_request(struct transfer_server *server, link_id link,
                                const struct frame *request);
void transfer_server_on_drained(struct transfer_server *server, link_id link);
void transfer_server_on_closed(struct transfer_server *server, link_id link);
