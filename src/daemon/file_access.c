#include "daemon/file_access.h"

#include "net/links.h"
#include "store/journal.h"

static bool send_frame(void *context, link_id link, struct evbuffer *frame) {
    return links_send_buffer(((struct host *)context)->links, link, CHANNEL_FILES, frame);
}

static size_t queued(void *context, link_id link) {
    return links_queued(((struct host *)context)->links, link);
}

/* As a buyer or keeper. */
static struct files_grant grant_of_job(struct host *host, link_id link,
                                       const struct public_key *asker, const struct id *id) {
    g_autofree struct loaded_job *job = journal_job(host, id);
    struct files_grant grant = {.access = FILES_ACCESS_NONE};
    if (!job)
        return grant;
    grant.buyer = job->row.buyer;
    grant.package = job->terms.package;
    if (public_key_equal(asker, &job->row.buyer))
        grant.access = FILES_ACCESS_RESULTS;
    else if (public_key_equal(asker, &job->row.keeper) || peer_link_has_seat(host->peer, link, id))
        grant.access = FILES_ACCESS_INPUTS;
    return grant;
}

struct held_seat_search {
    const struct id *job;
    const struct public_key *keeper;
    struct files_grant grant;
};

static void match_held_seat(void *owner, const struct seat_view *seat) {
    struct held_seat_search *search = owner;
    if (id_equal(&seat->call->id, search->job) && public_key_equal(&seat->other, search->keeper))
        search->grant = (struct files_grant){FILES_ACCESS_RESULTS, seat->call->buyer,
                                             seat->call->terms.package};
}

/* As a seller, to the keeper of a seat or of a claim. */
static struct files_grant grant_of_seat(struct host *host, const struct public_key *asker,
                                        const struct id *job) {
    struct held_seat_search search = {job, asker, {.access = FILES_ACCESS_NONE}};
    peer_visit_held_seats(host->peer, match_held_seat, &search);
    if (search.grant.access != FILES_ACCESS_NONE)
        return search.grant;

    struct id keeper = identity_id_of(asker);
    g_autoptr(store_cursor) claims =
        store_select(host->store, "SELECT row FROM claims WHERE job = ? AND keeper = ?",
                     VALUES(value_id(job), value_id(&keeper)));
    struct row row;
    struct public_key buyer;
    struct terms terms;
    if (sqlite3_step(claims) == SQLITE_ROW && store_column_row(claims, 0, &row) &&
        call_read(row.claim.call, &buyer, &terms))
        return (struct files_grant){FILES_ACCESS_RESULTS, buyer, terms.package};
    return search.grant;
}

static struct files_grant grant(void *context, link_id link, const struct id *job) {
    struct host *host = context;
    const struct public_key *asker = links_key(host->links, link);
    if (!asker)
        return (struct files_grant){.access = FILES_ACCESS_NONE};
    struct files_grant of_seat = grant_of_seat(host, asker, job);
    return of_seat.access != FILES_ACCESS_NONE ? of_seat : grant_of_job(host, link, asker, job);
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
