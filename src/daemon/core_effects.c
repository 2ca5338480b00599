#include "daemon/core_effects.h"

#include "daemon/binding.h"
#include "run/runner/runner.h"

static void send_datagram(void *context, const struct contact *to, struct bytes message) {
    network_send(((struct core_effects *)context)->network, to, message);
}

static void send_from_other_port(void *context, const struct contact *to, struct bytes message) {
    network_send_from_other_port(((struct core_effects *)context)->network, to, message);
}

static link_id dial(void *context, const struct public_key *key, const struct address *address) {
    return network_dial(((struct core_effects *)context)->network, key, address);
}

static void send_message(void *context, link_id link, struct bytes message) {
    links_send(network_links(((struct core_effects *)context)->network), link, CHANNEL_MARKET,
               message);
}

static void hang_up(void *context, link_id link) {
    links_hang_up(network_links(((struct core_effects *)context)->network), link);
}

static void save_row(void *context, const struct row *row) {
    const struct core_effects *parts = context;
    bool is_job = row->kind == ROW_JOB;
    journal_save(parts->journal, row,
                 is_job && submissions_can_wait(parts->submissions, &row->job.id));
    if (is_job)
        submissions_on_saved(parts->submissions, &row->job.id);
    if (row->kind == ROW_CLAIM)
        files_note_claim(parts->files, &row->claim);
}

static void read_rows(void *context, ticket number, const struct read_request *request) {
    journal_read(((struct core_effects *)context)->journal, number, request);
}

static const struct addition *read_addition(void *context, const struct id *job,
                                            struct addition_key from) {
    return journal_addition(((struct core_effects *)context)->journal, job, from);
}

static void start_run(void *context, ticket number, const struct run_request *request) {
    selling_start_run(((struct core_effects *)context)->selling, number, request);
}

static void stop_run(void *context, ticket number, bool grace) {
    runner_stop(selling_runner(((struct core_effects *)context)->selling), number, grace);
}

static void freeze_run(void *context, ticket number, bool frozen) {
    runner_freeze(selling_runner(((struct core_effects *)context)->selling), number, frozen);
}

static void release_checkpoint(void *context, ticket number, bool taken) {
    runner_release_checkpoint(selling_runner(((struct core_effects *)context)->selling), number,
                              taken);
}

static void on_transferred(void *owner, ticket number, const struct transfer_report *report) {
    peer_on_transfer(loop_peer(((struct core_effects *)owner)->loop), number, report);
}

static void prefetch_inputs(void *context, ticket number, const struct run_request *request,
                            uint64_t reserved_bytes) {
    runner_prefetch(selling_runner(((struct core_effects *)context)->selling), number, request,
                    reserved_bytes);
}

static void end_prefetch(void *context, ticket number) {
    runner_end_prefetch(selling_runner(((struct core_effects *)context)->selling), number);
}

static size_t read_package(void *context, const struct call *call, uint8_t *package,
                           size_t capacity) {
    return files_read_package(((struct core_effects *)context)->files, call, package, capacity);
}

static void take_package(void *context, const struct call *call, struct bytes package) {
    files_take_package(((struct core_effects *)context)->files, call, package);
}

static size_t list_cached(void *context, const struct public_key *buyer, uint8_t *keys,
                          size_t capacity) {
    return files_list_cached(((struct core_effects *)context)->files, buyer, keys, capacity);
}

static void on_main_inputs(void *owner, ticket number, const input_key *keys) {
    peer_on_main_inputs(loop_peer(((struct core_effects *)owner)->loop), number, keys);
}

static void find_main_inputs(void *context, ticket number, const struct call *call) {
    files_find_main_inputs(((struct core_effects *)context)->files, number, call, on_main_inputs,
                           context);
}

static void bind_inputs(void *context, ticket number, const struct call *call,
                        struct bytes prerequisites) {
    const struct core_effects *parts = context;
    binding_start(parts->loop, parts->journal, parts->files, number, call, prerequisites);
}

struct graph_read {
    struct loop *loop;
    ticket ticket;
};

static void on_recipe(void *owner, const struct recipe *recipe, const GError *error) {
    g_autofree struct graph_read *read = owner;
    peer_on_graph(loop_peer(read->loop), read->ticket, error ? NULL : recipe->graph);
}

static void read_graph(void *context, ticket number, const struct call *call) {
    const struct core_effects *parts = context;
    struct graph_read read = {parts->loop, number};
    files_find_recipe(parts->files, call, on_recipe, g_memdup2(&read, sizeof read));
}

static void on_collected(void *owner, ticket number, enum collect_status status,
                         const struct id *digest) {
    const struct core_effects *parts = owner;
    if (status == COLLECT_NO_ROOM)
        clearing_request(parts->clearing);
    peer_on_collected(loop_peer(parts->loop), number, status, digest);
}

static void collect(void *context, ticket number, const struct collect_request *request) {
    files_collect(((struct core_effects *)context)->files, number, request, on_transferred,
                  on_collected, context);
}

static void on_note(void *context, const struct contact *from, struct bytes note) {
    const struct core_effects *parts = context;
    if (!questions_on_note(parts->questions, from, note) &&
        !revoking_on_note(parts->revoking, from, note))
        peer_directory_on_note(parts->directory, from, note);
}

static const struct dht_driver dht_driver = {.send = send_datagram,
                                             .send_from_other_port = send_from_other_port};

static const struct market_driver market_driver = {
    .dial = dial,
    .send = send_message,
    .hang_up = hang_up,
    .save = save_row,
    .read = read_rows,
    .read_addition = read_addition,
    .start_run = start_run,
    .stop_run = stop_run,
    .freeze_run = freeze_run,
    .release_checkpoint = release_checkpoint,
    .prefetch = prefetch_inputs,
    .end_prefetch = end_prefetch,
    .read_package = read_package,
    .take_package = take_package,
    .list_cached = list_cached,
    .collect = collect,
    .find_main_inputs = find_main_inputs,
    .bind = bind_inputs,
    .read_graph = read_graph,
};

struct peer_driver core_effects_driver(void) {
    return (struct peer_driver){.crypto = identity_crypto,
                                .dht = dht_driver,
                                .market = market_driver,
                                .swarm = files_swarm_driver(),
                                .on_note = on_note};
}
