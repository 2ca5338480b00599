#include "daemon/file_access.h"

#include "store/additions.h"

static bool send_frame(void *context, link_id link, struct evbuffer *frame) {
    return links_send_buffer(((struct file_access *)context)->links, link, CHANNEL_FILES, frame);
}

static size_t queued(void *context, link_id link) {
    return links_queued(((struct file_access *)context)->links, link);
}

static struct files_grant grant(void *context, link_id link, const struct id *id,
                                const struct id *blob) {
    const struct file_access *access = context;
    const struct public_key *asker = links_key(access->links, link);
    if (!asker)
        return (struct files_grant){.access = FILES_ACCESS_NONE};
    const struct peer *peer = loop_peek(access->loop);
    struct files_grant from_memory = peer_file_access(peer, link, asker, id, blob, NULL);
    if (from_memory.access != FILES_ACCESS_NONE)
        return from_memory;
    g_autofree struct loaded_job *job = journal_job(access->journal, id);
    return job ? peer_file_access(peer, link, asker, id, blob, &job->row) : from_memory;
}

static bool awaits_commit(void *context, link_id link) {
    return peer_link_awaits_commit(loop_peek(((struct file_access *)context)->loop), link);
}

static struct swarm *current_swarm(void *context) {
    return peer_swarm(loop_peer(((struct file_access *)context)->loop));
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
    const struct file_access *access = context;
    g_autofree struct loaded_job *job = journal_job(access->journal, id);
    if (job && !public_key_equal(&job->row.keeper, access->self))
        return links_find(access->links, &job->row.keeper);
    struct kept_seat_search search = {run, LINK_NONE};
    peer_visit_kept_seats(loop_peek(access->loop), id, match_kept_seat, &search);
    return search.link;
}

static bool has_run(void *context, link_id link, const struct id *job, uint32_t task,
                    uint32_t run) {
    return peer_link_has_run(loop_peek(((struct file_access *)context)->loop), link, job, task,
                             run);
}

static bool keeps_open(void *context, const struct id *id) {
    const struct file_access *access = context;
    g_autofree struct loaded_job *job = journal_job(access->journal, id);
    return job && job->row.progress.state == JOB_OPEN &&
           public_key_equal(&job->row.keeper, access->self);
}

static bool awaits_results(void *context, const struct id *id) {
    const struct file_access *access = context;
    g_autofree struct loaded_job *job = journal_job(access->journal, id);
    return job && public_key_equal(&job->row.keeper, access->self) &&
           job->row.progress.succeeded + job->row.progress.failed < job->terms.task_count;
}

static GBytes *shown_manifest(void *context, const struct id *job, uint32_t task) {
    return journal_shown_manifest(((struct file_access *)context)->journal, job, task);
}

static GBytes *resumed_manifest(void *context, const struct id *job, uint32_t task, uint32_t run) {
    const struct result *checkpoint =
        peer_resumed_checkpoint(loop_peek(((struct file_access *)context)->loop), job, task, run);
    return checkpoint ? g_bytes_new(checkpoint->manifest.data, checkpoint->manifest.size) : NULL;
}

static const struct addition *read_addition(void *context, const struct id *job,
                                            struct addition_key from) {
    return journal_addition(((struct file_access *)context)->journal, job, from);
}

static uint64_t added_file_size(void *context, const struct id *job, const struct id *blob) {
    return store_added_file_size(journal_store(((struct file_access *)context)->journal), job,
                                 blob);
}

static void put_head(void *context, const struct id *package, struct bytes head) {
    journal_put_head(((struct file_access *)context)->journal, package, head);
}

static GBytes *get_head(void *context, const struct id *package) {
    return journal_get_head(((struct file_access *)context)->journal, package);
}

const struct files_host file_access_driver = {
    .send = send_frame,
    .queued = queued,
    .grant = grant,
    .awaits_commit = awaits_commit,
    .swarm = current_swarm,
    .seat_link = seat_link,
    .has_run = has_run,
    .keeps_open = keeps_open,
    .awaits_results = awaits_results,
    .shown_manifest = shown_manifest,
    .resumed_manifest = resumed_manifest,
    .read_addition = read_addition,
    .added_file_size = added_file_size,
    .put_head = put_head,
    .get_head = get_head,
};
