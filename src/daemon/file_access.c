#include "daemon/file_access.h"

#include "net/links.h"
#include "store/journal.h"

static bool send_frame(void *context, link_id link, struct evbuffer *frame) {
    return links_send_buffer(((struct host *)context)->links, link, CHANNEL_FILES, frame);
}

static size_t queued(void *context, link_id link) {
    return links_queued(((struct host *)context)->links, link);
}

static struct files_grant grant(void *context, link_id link, const struct id *id) {
    struct host *host = context;
    const struct public_key *asker = links_key(host->links, link);
    if (!asker)
        return (struct files_grant){.access = FILES_ACCESS_NONE};
    g_autofree struct loaded_job *job = journal_job(host, id);
    return peer_file_access(host->peer, link, asker, id, job ? &job->row : NULL);
}

struct kept_seat_search {
    uint32_t run;
    link_id link;
};

static void match_kept_seat(void *owner, const struct seat_view *seat) {
    struct kept_seat_search *search = owner;
    if (seat->run == search->run)
        search->link = seat->link;
}

static link_id seat_link(void *context, const struct id *id, uint32_t run) {
    struct host *host = context;
    g_autofree struct loaded_job *job = journal_job(host, id);
    if (job && !public_key_equal(&job->row.keeper, &host->identity.key))
        return links_find(host->links, &job->row.keeper);
    struct kept_seat_search search = {run, LINK_NONE};
    peer_visit_kept_seats(host->peer, id, match_kept_seat, &search);
    return search.link;
}

const struct files_host file_access = {
    .send = send_frame,
    .queued = queued,
    .grant = grant,
    .seat_link = seat_link,
    .put_head = journal_put_head,
    .get_head = journal_get_head,
};
