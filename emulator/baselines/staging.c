#include "emulator/baselines/staging.h"

struct host_pipes {
    struct pipe up, down;
};

struct staging {
    struct world *world;
    struct host_pipes *pipes; /* By host. NULL until a transfer needs one. */
    GHashTable *shared_inputs;
};

/* A job's shared input on one host. It has arrived once nobody waits for it. */
struct shared_input {
    uint64_t key; /* First, for g_int64_hash. */
    struct staging *staging;
    const struct work_job *job;
    uint32_t host;
    struct flow *flow; /* NULL once it has arrived. */
    GQueue waiting;    /* struct staged_files. */
};

static void free_shared_input(void *object) {
    struct shared_input *shared = object;
    g_free(shared->flow);
    g_free(shared);
}

struct staging *staging_new(struct world *world) {
    struct staging *staging = g_new0(struct staging, 1);
    staging->world = world;
    staging->shared_inputs =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, free_shared_input, NULL);
    return staging;
}

void staging_free(struct staging *staging) {
    for (uint32_t i = 0; staging->pipes && i < staging->world->scenario->host_count; i++) {
        pipe_clear(&staging->pipes[i].up);
        pipe_clear(&staging->pipes[i].down);
    }
    g_free(staging->pipes);
    g_hash_table_unref(staging->shared_inputs);
    g_free(staging);
}

/* As flow_start. */
static bool start_flow(struct staging *staging, const struct staging_request *request,
                       struct flow *flow, double bytes) {
    struct world *world = staging->world;
    if (bytes == 0)
        return false;
    if (!staging->pipes)
        staging->pipes = g_new0(struct host_pipes, world->scenario->host_count);
    uint32_t from = request->direction == TO_HOST ? request->server : request->host;
    uint32_t to = request->direction == TO_HOST ? request->host : request->server;
    flow->events = &world->events;
    flow->legs[0] = (struct flow_leg){.pipe = &staging->pipes[from].up,
                                      .bytes_per_s = world->hosts[from].bytes_per_s};
    flow->legs[1] = (struct flow_leg){.pipe = &staging->pipes[to].down,
                                      .bytes_per_s = world->hosts[to].bytes_per_s};
    return flow_start(flow, bytes);
}

static enum traffic_kind kind_of(enum direction direction) {
    return direction == TO_HOST ? TRAFFIC_FROM_KEEPER : TRAFFIC_OTHER;
}

void staging_count(struct world *world, const struct work_task *task, uint32_t host,
                   enum direction direction, double bytes) {
    traffic_moved(world, task->job, kind_of(direction), bytes);
    (direction == TO_HOST ? traffic_input_arrived : traffic_output_arrived)(world, task, host,
                                                                            bytes);
}

static void on_own_arrived(void *owner) {
    const struct staged_files *files = owner;
    const struct staging_request *request = &files->request;
    struct world *world = files->staging->world;
    staging_count(world, request->task, request->host, request->direction, request->bytes);
    event_schedule(&world->events, request->done, world_now(world));
}

static void move_own(struct staged_files *files) {
    files->awaited = NULL;
    files->flow.ended = on_own_arrived;
    files->flow.owner = files;
    if (!start_flow(files->staging, &files->request, &files->flow, files->request.bytes))
        on_own_arrived(files);
}

static void on_shared_arrived(void *owner) {
    struct shared_input *shared = owner;
    struct world *world = shared->staging->world;
    g_clear_pointer(&shared->flow, g_free);
    traffic_moved(world, shared->job, TRAFFIC_FROM_KEEPER, shared->job->shared_bytes);
    traffic_shared_input_arrived(world, shared->job, shared->host, shared->job->shared_bytes);
    for (GList *link; (link = g_queue_pop_head_link(&shared->waiting));)
        move_own(link->data);
}

static struct shared_input *find_or_send_shared(struct staging *staging,
                                                const struct staging_request *request) {
    const struct work_job *job = request->task->job;
    uint64_t key = (uint64_t)request->host * WORK_TASKS_MAX + job->index;
    struct shared_input *shared = g_hash_table_lookup(staging->shared_inputs, &key);
    if (shared)
        return shared;
    shared = g_new(struct shared_input, 1);
    *shared = (struct shared_input){
        key, staging, job, request->host, g_new0(struct flow, 1), G_QUEUE_INIT};
    g_hash_table_add(staging->shared_inputs, shared);
    shared->flow->ended = on_shared_arrived;
    shared->flow->owner = shared;
    if (!start_flow(staging, request, shared->flow, job->shared_bytes))
        on_shared_arrived(shared);
    return shared;
}

void staging_start(struct staging *staging, struct staged_files *files,
                   struct staging_request request) {
    files->staging = staging;
    files->request = request;
    if (request.needs_shared && request.task->job->shared_bytes > 0)
        files->awaited = find_or_send_shared(staging, &request);
    if (files->awaited && files->awaited->flow) {
        files->in_awaited.data = files;
        g_queue_push_tail_link(&files->awaited->waiting, &files->in_awaited);
    } else {
        move_own(files);
    }
}

static void stop_flow(const struct staged_files *files, struct flow *flow, double bytes) {
    traffic_moved(files->staging->world, files->request.task->job,
                  kind_of(files->request.direction), bytes - flow_stop(flow));
}

void staging_abandon(struct staged_files *files) {
    if (flow_is_moving(&files->flow))
        stop_flow(files, &files->flow, files->request.bytes);
    struct shared_input *shared = g_steal_pointer(&files->awaited);
    if (!shared)
        return;
    g_queue_unlink(&shared->waiting, &files->in_awaited);
    if (shared->waiting.length > 0)
        return;
    stop_flow(files, shared->flow, shared->job->shared_bytes);
    g_hash_table_remove(files->staging->shared_inputs, shared);
}
