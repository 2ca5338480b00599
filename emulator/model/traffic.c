#include "emulator/model/traffic.h"

/* What has travelled for one task, or for all tasks of a job, between a host and the others. */
struct arrival {
    uint32_t job, task, host;
    double input_bytes, output_bytes, passed_bytes; /* Not yet counted as used. */
};

#define ALL_TASKS UINT32_MAX

struct traffic {
    struct traffic_totals totals;
    GHashTable *arrivals;
};

static unsigned hash_arrival(const void *key) {
    const struct arrival *arrival = key;
    uint64_t task = (uint64_t)arrival->job << 32 | arrival->task;
    return random_branch((struct random){task}, arrival->host).state;
}

static gboolean same_arrival(const void *a, const void *b) {
    const struct arrival *first = a, *second = b;
    return first->job == second->job && first->task == second->task && first->host == second->host;
}

void traffic_start(struct world *world) {
    world->traffic = g_new0(struct traffic, 1);
    world->traffic->arrivals = g_hash_table_new_full(hash_arrival, same_arrival, g_free, NULL);
}

void traffic_free(struct world *world) {
    g_hash_table_unref(world->traffic->arrivals);
    g_free(world->traffic);
}

const struct traffic_totals *traffic_totals(const struct world *world) {
    return &world->traffic->totals;
}

void traffic_moved(struct world *world, const struct work_job *job, enum traffic_kind kind,
                   double bytes) {
    if (job->measured)
        world->traffic->totals.moved_bytes[kind] += bytes;
}

void traffic_used(struct world *world, const struct work_job *job, double bytes) {
    if (job->measured)
        world->traffic->totals.used_bytes += bytes;
}

static struct arrival key_of(const struct work_task *task, uint32_t host) {
    return (struct arrival){task->job->index, task - task->job->tasks, host, 0, 0, 0};
}

static struct arrival *find_or_add(struct world *world, struct arrival key) {
    struct arrival *arrival = g_hash_table_lookup(world->traffic->arrivals, &key);
    if (!arrival) {
        arrival = g_memdup2(&key, sizeof key);
        g_hash_table_add(world->traffic->arrivals, arrival);
    }
    return arrival;
}

/* Its entry outlives its use, so that a second copy on the same host is waste. */
void traffic_shared_input_arrived(struct world *world, const struct work_job *job, uint32_t host,
                                  double bytes) {
    if (job->measured)
        find_or_add(world, (struct arrival){job->index, ALL_TASKS, host, bytes, 0, 0});
}

void traffic_input_arrived(struct world *world, const struct work_task *task, uint32_t host,
                           double bytes) {
    if (task->job->measured && bytes > 0)
        find_or_add(world, key_of(task, host))->input_bytes = bytes;
}

void traffic_passed_file_arrived(struct world *world, const struct work_task *task, uint32_t host,
                                 double bytes) {
    if (task->job->measured)
        find_or_add(world, key_of(task, host))->passed_bytes += bytes;
}

void traffic_output_arrived(struct world *world, const struct work_task *task, uint32_t host,
                            double bytes) {
    if (task->job->measured && bytes > 0)
        find_or_add(world, key_of(task, host))->output_bytes = bytes;
}

static void count_as_used(struct traffic *traffic, const struct arrival *key) {
    struct arrival *arrival = g_hash_table_lookup(traffic->arrivals, key);
    if (!arrival)
        return;
    traffic->totals.used_bytes +=
        arrival->input_bytes + arrival->output_bytes + arrival->passed_bytes;
    arrival->input_bytes = arrival->output_bytes = arrival->passed_bytes = 0;
}

void traffic_note_acceptance(struct world *world, const struct work_run *run) {
    if (!run->host || g_hash_table_size(world->traffic->arrivals) == 0)
        return;
    struct arrival key = key_of(run->task, run->host->index);
    count_as_used(world->traffic, &key);
    g_hash_table_remove(world->traffic->arrivals, &key);
    key.task = ALL_TASKS;
    count_as_used(world->traffic, &key);
}
