#include "emulator/model/hosts.h"

#include "emulator/model/scheduler.h"
#include "emulator/model/tally.h"
#include "emulator/traces/traces.h"

/* A draw of 0 would stop a host for good, or time itself. */
#define SPEED_MIN 1e-6
#define INTERVAL_MIN_US MILLISECOND_US
#define FIBRE_KM_PER_S 2e5

/* What moves one host between up and down. */
struct churn {
    struct world *world;
    struct random random;
    int64_t period_start_us; /* Of the trace's present repetition. */
    uint32_t next_edge;
    bool in_up_interval, joined; /* It is up while it is both, until it dies. */
};

static struct host *host_of(const struct churn *churn) {
    return &churn->world->hosts[churn - churn->world->churns];
}

void hosts_set_up(struct world *world, struct host *host, bool up) {
    if (host->up == up)
        return;
    host->up = up;
    tally_host(world, host, up ? 1 : -1);
    if (world->scenario->scheduler->host_changed)
        world->scenario->scheduler->host_changed(world->state, host);
}

static void update_host(struct churn *churn) {
    struct host *host = host_of(churn);
    hosts_set_up(churn->world, host, churn->in_up_interval && churn->joined && !host->dead);
}

static double draw_interval_s(struct churn *churn, bool up) {
    const struct host_group *group = host_of(churn)->group;
    return distribution_draw(up ? &group->up_s : &group->down_s, &churn->random);
}

static void post_after(struct churn *churn, double seconds, event_handler *fire) {
    int64_t due_us = world_now(churn->world) + MAX(microseconds_of(seconds), INTERVAL_MIN_US);
    events_post(&churn->world->events, due_us, fire, churn);
}

static void on_interval_ended(void *owner) {
    struct churn *churn = owner;
    churn->in_up_interval = !churn->in_up_interval;
    post_after(churn, draw_interval_s(churn, churn->in_up_interval), on_interval_ended);
    update_host(churn);
}

/* No history of a practical length holds its fair share of a long tail's longest spells. */
static void start_within_interval(struct churn *churn, struct host *host, double cycle_s) {
    const struct host_group *group = host->group;
    host->up = random_chance(&churn->random, distribution_mean(&group->up_s) / cycle_s);
    const struct distribution *interval = host->up ? &group->up_s : &group->down_s;
    post_after(churn, distribution_draw_remainder(interval, &churn->random), on_interval_ended);
}

/* Time 0 falls at a random point of a history that is already long, so that hosts neither change in
 * step nor start younger than they would later be found. */
static void start_intervals(struct churn *churn, struct host *host) {
    enum { CYCLES_BEFORE = 8 };
    const struct host_group *group = host->group;
    double cycle_s = distribution_mean(&group->up_s) + distribution_mean(&group->down_s);
    double end_s = 0;
    bool has_history = !group->starts_up && isfinite(cycle_s);
    if (has_history &&
        (distribution_has_long_tail(&group->up_s) || distribution_has_long_tail(&group->down_s))) {
        start_within_interval(churn, host, cycle_s);
        return;
    }
    if (has_history)
        end_s = -cycle_s * (CYCLES_BEFORE + random_uniform(&churn->random));
    host->up = false;
    do {
        host->up = !host->up;
        end_s += fmax(draw_interval_s(churn, host->up), seconds_of(INTERVAL_MIN_US));
    } while (end_s <= 0);
    post_after(churn, end_s, on_interval_ended);
}

static const struct traced_host *record_of(const struct host *host) {
    const struct availability_trace *trace = host->group->trace;
    return &trace->hosts[(host->index - host->group->first) % trace->count];
}

static void on_edge(void *owner);

/* Passes the edges that are due and waits for the next. Returns whether the host is now up. */
static bool follow_record(struct churn *churn) {
    const struct traced_host *record = record_of(host_of(churn));
    for (;;) {
        int64_t due_us =
            churn->period_start_us + microseconds_of(record->edges_s[churn->next_edge]);
        if (due_us > world_now(churn->world)) {
            events_post(&churn->world->events, due_us, on_edge, churn);
            return churn->next_edge % 2 == 1;
        }
        if (++churn->next_edge == record->edge_count) {
            churn->next_edge = 0;
            churn->period_start_us += MAX(microseconds_of(record->period_s), INTERVAL_MIN_US);
        }
    }
}

static void on_edge(void *owner) {
    struct churn *churn = owner;
    churn->in_up_interval = follow_record(churn);
    update_host(churn);
}

static void start_record(struct churn *churn, struct host *host, double offset_s) {
    const struct traced_host *record = record_of(host);
    host->up = false;
    if (record->edge_count == 0)
        return;
    churn->period_start_us = microseconds_of(fmod(record->start_s, record->period_s)) -
                             microseconds_of(record->period_s + fmod(offset_s, record->period_s));
    host->up = follow_record(churn);
}

static void on_joined(void *owner) {
    ((struct churn *)owner)->joined = true;
    update_host(owner);
}

static void on_died(void *owner) {
    host_of(owner)->dead = true;
    update_host(owner);
}

static void start_life(struct churn *churn, struct host *host, struct random draws) {
    double joins_s = distribution_draw(&host->group->joins_s, &draws);
    churn->joined = joins_s == 0;
    host->up &= churn->joined;
    if (!churn->joined)
        post_after(churn, joins_s, on_joined);
    post_after(churn, joins_s + distribution_draw(&host->group->lifetime_s, &draws), on_died);
}

static struct host draw_host(const struct host_group *group, uint32_t member, struct random draws) {
    const struct distribution *traits[] = {
        &group->cores,          &group->speed, &group->memory_bytes, &group->bytes_per_s,
        &group->price_per_hour, &group->x_km,  &group->y_km};
    double drawn[G_N_ELEMENTS(traits)];
    for (size_t i = 0; i < G_N_ELEMENTS(traits); i++) {
        struct random stream = random_branch(draws, i);
        drawn[i] = distribution_draw(traits[i], &stream);
    }
    return (struct host){
        .group = group,
        .index = group->first + member,
        .site = group->first_site + member % group->site_count,
        .cores = group->buys ? 0 : (uint32_t)CLAMP(round(drawn[0]), 1, UINT16_MAX),
        .up = true,
        .speed = fmax(drawn[1], SPEED_MIN),
        .memory_bytes = drawn[2],
        .bytes_per_s = fmax(drawn[3], 1),
        .price_per_hour = drawn[4],
        .x_km = (float)drawn[5],
        .y_km = (float)drawn[6],
    };
}

static void start_group(struct world *world, const struct host_group *group) {
    struct random traits = random_stream(random_stream(world->seed, group->name).state, "hosts");
    struct random intervals = random_stream(traits.state, "availability");
    struct random lives = random_stream(traits.state, "lives");
    struct random offsets = random_stream(world->seed, "trace offset");
    double offset_s = distribution_draw(&group->trace_offset_s, &offsets);
    bool changes = group->churns || group->trace || group->has_lifetime;
    if (changes && !world->churns)
        world->churns = g_new0(struct churn, world->scenario->host_count);
    for (uint32_t i = 0; i < group->count; i++) {
        struct host *host = &world->hosts[group->first + i];
        *host = draw_host(group, i, random_branch(traits, i));
        if (changes) {
            struct churn *churn = &world->churns[host->index];
            *churn = (struct churn){
                .world = world, .random = random_branch(intervals, i), .joined = true};
            if (group->trace)
                start_record(churn, host, offset_s);
            else if (group->churns)
                start_intervals(churn, host);
            churn->in_up_interval = host->up;
            if (group->has_lifetime)
                start_life(churn, host, random_branch(lives, i));
        }
        if (host->up)
            tally_host(world, host, 1);
    }
}

void hosts_start(struct world *world) {
    world->hosts = g_new(struct host, world->scenario->host_count);
    world->latencies = random_stream(world->seed, "latency");
    world->losses = random_stream(world->seed, "loss");
    for (uint32_t i = 0; i < world->scenario->group_count; i++)
        start_group(world, &world->scenario->groups[i]);
}

void hosts_free(struct world *world) {
    g_free(world->hosts);
    g_free(world->churns);
}

/* Hosts beyond the matrix's size start again at its first row. Two that share a row are placed at
 * the mean distance, since 0 would be a gift. */
static double matrix_latency_ms(const struct latency_matrix *matrix, uint32_t from, uint32_t to) {
    size_t size = matrix->count, row = from % size, column = to % size;
    if (row == column)
        return matrix->mean_rtt_ms / 2;
    return ((double)matrix->rtt_ms[row * size + column] + matrix->rtt_ms[column * size + row]) / 4;
}

static int64_t link_latency_us(const struct world *world, uint32_t from, uint32_t to) {
    const struct network *network = &world->scenario->network;
    if (network->matrix)
        return microseconds_of(matrix_latency_ms(network->matrix, from, to) / 1000);
    const struct distribution *latency_ms = &network->latency_ms;
    if (network->sites_are_near && world->hosts[from].site == world->hosts[to].site)
        latency_ms = &network->site_latency_ms;
    if (latency_ms->kind == DISTRIBUTION_CONSTANT)
        return microseconds_of(latency_ms->a * 1e-3);
    struct random pair =
        random_branch(world->latencies, (uint64_t)MIN(from, to) << 32 | MAX(from, to));
    return microseconds_of(distribution_draw(latency_ms, &pair) * 1e-3);
}

int64_t hosts_latency_us(const struct world *world, uint32_t from, uint32_t to) {
    if (from == to)
        return 0;
    int64_t latency_us = link_latency_us(world, from, to);
    if (!world->scenario->network.has_distances)
        return latency_us;
    const struct host *a = &world->hosts[from], *b = &world->hosts[to];
    return latency_us +
           microseconds_of(hypotf(a->x_km - b->x_km, a->y_km - b->y_km) / FIBRE_KM_PER_S);
}

bool hosts_lose_datagram(struct world *world) {
    double loss = world->scenario->network.loss;
    return loss > 0 && random_chance(&world->losses, loss);
}

int64_t hosts_transfer_us(const struct world *world, uint32_t from, uint32_t to, double bytes) {
    if (from == to)
        return 0;
    return microseconds_of(bytes /
                           fmin(world->hosts[from].bytes_per_s, world->hosts[to].bytes_per_s));
}
